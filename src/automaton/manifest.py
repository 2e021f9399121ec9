"""Lists the features of this installation. Nothing else in the kernel names one.

Their order is that of their tools in the prompt, their pages in the menu and their commands in
the help.
"""

BUILT_IN = [
    "automaton.features.reading",
    "automaton.features.search",
    "automaton.features.shop",
    "automaton.features.market",
    "automaton.features.children",
    "automaton.features.memory",
    "automaton.features.mcp",
    "automaton.features.persona",
    "automaton.features.skills",
    "automaton.features.coding",
    "automaton.features.messages",
    "automaton.features.backup",
    "automaton.features.ops",
    "automaton.features.chat",
]
PLUG_INS = [
    "automaton.plugins.practice",
    "automaton.plugins.erc8004",
    "automaton.plugins.fleet",
    "automaton.plugins.conway",
    "automaton.plugins.importer",
]
FEATURES = [*BUILT_IN, *PLUG_INS]
