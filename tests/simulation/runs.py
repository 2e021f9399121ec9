"""Runs one seed, from its choice of theme to its audit."""

import hashlib
import traceback
from collections import Counter
from dataclasses import dataclass

from automaton.money.networks import BASE, PRACTICE
from tests.simulation import auditor, themes
from tests.simulation.homes import FAMILY, NETWORKS
from tests.simulation.isolation import isolated
from tests.simulation.life import Life

THEMES = [
    *[themes.selling] * 8,
    *[themes.spending] * 4,
    *[themes.siege] * 3,
    *[themes.thinking] * 2,
    *[themes.restoring] * 2,
    themes.family,
]


@dataclass(frozen=True)
class Run:
    seed: int
    findings: list[str]
    counts: Counter
    fingerprint: str
    """Of the chain, the books and the state of the dice. A replay has the same."""


def theme_of(seed):
    return THEMES[seed % len(THEMES)]


def simulate(seed, folder):
    """`folder` holds what `make_templates` made."""
    theme, turn = theme_of(seed), seed // len(THEMES)
    networks = NETWORKS if theme is themes.spending else (BASE, BASE, PRACTICE)
    network = BASE if theme is themes.family else networks[turn % len(networks)]
    template = folder / (FAMILY if theme is themes.family else network.name)
    life = Life(seed, template, network, folder / f"seed-{seed}")
    with isolated(seed, life.clock, life.internet, life.errors):
        try:
            statement = life.clock.run_until_complete(_live(life, theme))
        except Exception:
            return Run(seed, [f"the run broke off: {traceback.format_exc()}"], Counter(), "")
    counts = life.luck.counts
    findings = [*life.errors, *auditor.findings(life.record, statement, counts)]
    history = repr((life.chain.movements, statement, life.clock.now(), life.luck.random()))
    return Run(seed, findings, +counts, hashlib.sha256(history.encode()).hexdigest())


async def _live(life, theme):
    await life.begin()
    try:
        await theme(life)
        await life.buyers.collect()
        return life.owner.statement()
    finally:
        await life.end()
