"""Runs many agents at once, on this machine or as pods in Kubernetes."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Operate": ["supervise", "fleet"]},
    choices={"lineage.host": {"kubernetes": "kubernetes.host:open_host"}},
)
