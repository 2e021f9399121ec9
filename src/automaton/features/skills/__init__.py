"""Keeps the agent's skills: instructions in the Agent Skills format, read when they are needed.

Start with `library`, which loads and changes them. A third party's skill is fetched by `sources`,
checked by `bundle` and `format`, and offered to the model by `index`.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"What it knows and is": ["skills"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "index:SkillIndex",
    },
)
