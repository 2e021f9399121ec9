"""Creates an agent: its settings, constitution, key and first allowance."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import tomlkit

from automaton.agent.constitution import Constitution, founding_constitution
from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import model_name
from automaton.core.home import Home, write_atomically
from automaton.core.settings import Models
from automaton.core.settings_file import parse_settings
from automaton.core.text import storable
from automaton.core.usd import Usd
from automaton.core.zones import zone_name
from automaton.models.prices import UnpricedError, tariff_of
from automaton.models.selection import PROVIDERS, Model
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.runtime.hooks import ON_CREATE


@dataclass(frozen=True)
class Blueprint:
    name: str
    genesis: str
    model: str
    budget: Usd
    cheap_model: str | None = None
    cheapest_model: str | None = None
    base_url: str | None = None
    message: str | None = None
    network: str = "none"
    creator: str | None = None
    timezone: str | None = None
    passphrase: str | None = None
    """Encrypts the wallet's key."""
    keys: Mapping[str, str] = field(default_factory=dict)
    """API keys by variable name. Those in the environment are added."""
    resold: bool = False
    """Whether a reseller serves the models, whoever made them."""
    wallet_key: bytes | None = field(default=None, repr=False)
    """A key that it already has, in place of a new one."""


def require_vacant(home: Home) -> None:
    if home.settings.exists() or home.private.exists():
        raise AutomatonError(
            f"{home.root} already holds an agent, which is never overwritten. "
            "Choose another folder with --home."
        )
    home.refuse_the_original()


def create(home: Home, blueprint: Blueprint, clock: Clock | None = None) -> Core:
    """Make a whole agent, or leave nothing behind."""
    require_vacant(home)
    text = _settings_text(blueprint)
    models = _models(parse_settings(text).models)
    problem = next(filter(None, (model.unknown_provider for model in models)), None)
    if problem and not blueprint.resold:
        raise InputError(problem)
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Fails if another `init` got here first.
    home.private.mkdir(mode=0o700)
    try:
        home.workspace.mkdir(exist_ok=True)
        home.self_folder.mkdir(exist_ok=True)
        for variable in {model.key_variable for model in models}:
            if key := blueprint.keys.get(variable) or home.secret(variable):
                home.store_secret(variable, key)
        home.database.touch(mode=0o600)
        write_atomically(home.settings, text)
        core = Core(home, clock)
        Constitution(core).found(founding_constitution())
        for set_up in ON_CREATE:
            set_up(core)
        keyring = Keyring(core, blueprint.passphrase)
        encrypt = blueprint.passphrase is not None
        keyring.ensure(core.settings.network, encrypt=encrypt, key=blueprint.wallet_key)
        Gate(core).grant(blueprint.budget)
    except BaseException:
        shutil.rmtree(home.private)
        home.settings.unlink(missing_ok=True)
        raise
    return core


def unmet_needs(core: Core) -> list[str]:
    """List what the owner must still give before the agent can think."""
    needs = []
    for model in _models(core.settings.models):
        try:
            tariff_of(model, core.settings.models, core.clock.now())
        except UnpricedError as error:
            needs.append(str(error))
        own_key = core.settings.models.payment == "allowance" and not model.compatible_url
        if own_key and not core.home.secret(model.key_variable):
            needs.append(f"It has no API key yet: `automaton key {model.key_variable}`.")
    return list(dict.fromkeys(needs))


def _models(settings: Models) -> list[Model]:
    names = (settings.high, settings.normal, settings.low_compute, settings.critical)
    return [Model(name, settings.base_url) for name in dict.fromkeys(names)]


def _settings_text(blueprint: Blueprint) -> str:
    model = model_name(blueprint.model)
    cheap = blueprint.cheap_model or _sibling(blueprint, model) or model
    cheapest = blueprint.cheapest_model or _sibling(blueprint, model_name(cheap)) or cheap
    document = tomlkit.document()
    document.add(tomlkit.comment("Changes apply at once. `automaton config list` shows every key."))
    texts = {
        "name": blueprint.name,
        "genesis": blueprint.genesis,
        "creator_message": blueprint.message,
        "creator_address": blueprint.creator,
        "network": blueprint.network,
        "timezone": blueprint.timezone and zone_name(blueprint.timezone),
    }
    document.update({key: storable(text) for key, text in texts.items() if text is not None})
    document["models"] = {
        "high": model,
        "normal": model,
        "low_compute": cheap,
        "critical": cheapest,
    }
    if blueprint.base_url:
        document["models"]["base_url"] = blueprint.base_url
    return tomlkit.dumps(document)


def _sibling(blueprint: Blueprint, model: str) -> str | None:
    """Name a model of the same provider for a poorer tier, if one is known and is cheaper."""
    provider = Model(model_name(blueprint.model)).provider
    if blueprint.base_url or provider not in PROVIDERS or not PROVIDERS[provider].cheap_model:
        return None
    sibling = f"{provider}:{PROVIDERS[provider].cheap_model}"
    with suppress(UnpricedError):
        dear, cheap = (
            tariff_of(Model(name), Models(), Clock().now()).typical_turn
            for name in (model, sibling)
        )
        return sibling if cheap < dear else None
    return None
