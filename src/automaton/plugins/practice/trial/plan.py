"""Holds what the owner asked of a trial, and makes the agent for each of its lives."""

import os
from dataclasses import dataclass
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import HOUR, Clock
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import model_name
from automaton.core.home import Home, scratch_folder
from automaton.core.settings_file import SettingsFile
from automaton.core.usd import ZERO, Usd
from automaton.models.selection import Model
from automaton.plugins.practice.market.needs import agents_key
from automaton.plugins.practice.market.simulation import RICHNESS
from automaton.runtime import admin
from automaton.runtime.creation import Blueprint, create, unmet_needs


@dataclass(frozen=True)
class TrialPlan:
    model: str
    base_url: str | None
    genesis: str
    budget: Usd
    cap: Usd
    """On the real thinking of one life."""
    days: int
    demand: str
    seeds: list[int]
    page: Path | None
    keep: Path | None

    @property
    def demand_is_invented(self) -> bool:
        return RICHNESS[self.demand] != 1

    def kept_home(self, seed: int) -> Path | None:
        return self.keep and self.keep / f"seed-{seed}"

    def check(self, owners: Home) -> None:
        """Raise now for all that would otherwise fail after money was spent."""
        if self.page and (self.page.is_dir() or not _takes_files(self.page.parent)):
            raise InputError(f"The page cannot be written to {self.page}. Name another --page.")
        for kept in filter(None, map(self.kept_home, self.seeds)):
            if kept.exists():
                raise InputError(f"{kept} exists, and is never overwritten. Name another --keep.")
            if not _takes_files(next(each for each in kept.absolute().parents if each.exists())):
                raise InputError(f"{kept} cannot be made. Name another --keep.")
        with scratch_folder() as folder:
            core = self.create_agent(Home.at(folder / "home"), owners, 0, Clock())
            needs = unmet_needs(core)
            core.database.close()
        if needs:
            raise AutomatonError(
                f"{needs[0]} A trial takes keys from the environment, and keys and prices from "
                "your own agent's home."
            )

    def create_agent(self, home: Home, owners: Home, seed: int, clock: Clock) -> Core:
        variable = Model(model_name(self.model)).key_variable
        blueprint = Blueprint(
            "Ada",
            self.genesis,
            self.model,
            ZERO,
            base_url=self.base_url,
            network="practice",
            keys={variable: owners.secret(variable) or ""},
            wallet_key=agents_key(seed),
        )
        core = create(home, blueprint, clock)
        admin.change_setting(core, "in_trial", "true")
        if Model(self.model, self.base_url).local:
            # The fast clock stands still meanwhile, so a slow server costs the agent nothing.
            admin.change_setting(core, "models.timeout_seconds", str(HOUR))
        prices = (
            SettingsFile(owners.settings).current.models.prices if owners.settings.exists() else {}
        )
        for name, price in prices.items():
            parts = (
                f"{part}={usd.decimal}" for part, usd in vars(price).items() if usd is not None
            )
            admin.change_setting(core, f"models.prices.{name}", ",".join(parts))
        return core


def _takes_files(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK)
