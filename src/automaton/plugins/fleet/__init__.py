"""Runs many agents at once, on this machine or as pods in Kubernetes.

`fleet.py` asks many agents the same thing. `supervisor.py` is a container's main process, which
keeps one agent as `plan.py` says. `kubernetes.py` reaches pods, and is a host for children.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Operate": ["supervise", "fleet"]},
    choices={"lineage.host": {"kubernetes": "kubernetes:open_host"}},
)
