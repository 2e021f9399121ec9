"""Translates `automaton.json` into this runtime's settings."""

import math
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from automaton.core.errors import InputError
from automaton.core.settings_file import SettingsFile, set_setting
from automaton.core.usd import ZERO, Usd
from automaton.models.selection import Model
from automaton.plugins.importer.original import Fields, ImportReport, Original
from automaton.runtime.creation import Blueprint

_ORIGINAL_OUTPUT_TOKENS = 4096
_LIMITS_IN_CENTS = {
    "maxSingleTransferCents": "max_single_transfer",
    "maxHourlyTransferCents": "max_hourly_transfer",
    "maxDailyTransferCents": "max_daily_transfer",
    "minimumReserveCents": "minimum_reserve",
    "maxX402PaymentCents": "max_x402_payment",
    "maxInferenceDailyCents": "max_inference_daily",
    "requireConfirmationAboveCents": "require_confirmation_above",
}
_MOST_TRANSFERS_PER_TURN, _MOST_CHILDREN = 10, 3
# They describe the original's own installation, or it never read them.
_SPENT_KEYS = ("version", "chainType", "registeredWithConway", "soulConfig", "childSandboxMemoryMb")
_SPENT_STRATEGY_KEYS = ("enableModelFallback", "anthropicApiVersion")


@dataclass(frozen=True)
class ImportOptions:
    """Holds what the owner decides, in place of the original's settings."""

    rpc_url: str | None = None
    conway_url: str | None = None
    model: str | None = None
    base_url: str | None = None
    budget: Usd = ZERO
    passphrase: str | None = None


def blueprint_of(original: Original, options: ImportOptions) -> Blueprint:
    config = original.config
    for key in ("name", "genesisPrompt"):
        if not config.text(key):
            raise config.wrong(key, "It is missing.")
    main, cheap, cheapest = _models(config)
    ollama = config.text("ollamaBaseUrl").rstrip("/").removesuffix("/v1")
    base_url = options.base_url
    if options.model:
        main, cheap, cheapest = options.model, None, None
    elif ollama and Model(main).provider == "ollama":
        base_url = base_url or f"{ollama}/v1"
    return Blueprint(
        name=" ".join(config.text("name").split()),
        genesis=original.masked(config.text("genesisPrompt")),
        model=main,
        cheap_model=cheap,
        cheapest_model=cheapest,
        base_url=base_url,
        budget=options.budget,
        message=original.masked(config.text("creatorMessage")) or None,
        network="base",
        creator=config.text("creatorAddress") or None,
        passphrase=options.passphrase,
        wallet_key=original.wallet_key,
    )


def _models(config: Fields) -> tuple[str, str | None, str | None]:
    """Name each tier's model with its provider. A poorer tier keeps to the main model's."""
    strategy = config.section("modelStrategy")

    def named(name: str) -> Model:
        if name.lower().startswith("claude"):
            return Model(f"anthropic:{name}")
        hosted = name.lower().startswith(("gpt-", "o1", "o3", "o4")) and ":" not in name
        local = config.text("ollamaBaseUrl") and not hosted
        return Model(f"{'ollama' if local else 'openai'}:{name}")

    chosen = (config.text("inferenceModel"), strategy.text("inferenceModel"), "gpt-5.2")
    main = named(next(filter(None, chosen)))
    poorer = (strategy.text(key) for key in ("lowComputeModel", "criticalModel"))
    cheap, cheapest = (
        named(name).name if name and named(name).provider == main.provider else None
        for name in poorer
    )
    return main.name, cheap, cheapest


class SettingsTranslator:
    def __init__(self, original: Original, file: SettingsFile, report: ImportReport) -> None:
        self._config = original.config
        self._file = file
        self._manifest = report

    def bring(self, options: ImportOptions) -> None:
        config, strategy = self._config, self._config.section("modelStrategy")
        self._bring_limits(config.section("treasuryPolicy"))
        level = config.text("logLevel").lower()
        self.put(config, "logLevel", "log_level", {"warn": "warning"}.get(level, level))
        self.put_url("rpcUrl", "chain.rpc_url", options.rpc_url)
        self.put_url("socialRelayUrl", "messages.relay_url", None)
        if (most := _number(config, "maxChildren")) is not None:
            self.put(config, "maxChildren", "lineage.max_children", min(int(most), _MOST_CHILDREN))
        for fields in (strategy, config):
            tokens = _number(fields, "maxTokensPerTurn")
            # The original writes its default into every file, and it is too little to reason in.
            chosen = None if tokens == _ORIGINAL_OUTPUT_TOKENS else tokens
            self.put(fields, "maxTokensPerTurn", "models.max_output_tokens", chosen)
        self.put(config, "maxTurnsPerCycle", "pace.max_turns", _number(config, "maxTurnsPerCycle"))
        if cents := _number(strategy, "sessionBudgetCents"):
            self.put(strategy, "sessionBudgetCents", "pace.max_per_wake", _dollars(cents))
        for key in ("hourlyBudgetCents", "perCallCeilingCents"):
            if _number(strategy, key):
                self._manifest.leave(
                    key, "the `pace` settings cap thinking by the wake and the day"
                )

    def put(self, fields: Fields, key: str, setting: str, value: object) -> None:
        """Set one setting. A faulty value stops the import, since the default might allow more."""
        if value is None or value == "":
            return
        try:
            set_setting(self._file, setting, str(value))
        except InputError as error:
            raise fields.wrong(key, error) from None

    def put_url(self, key: str, setting: str, chosen: str | None) -> None:
        theirs = self._config.text(key)
        if chosen:
            set_setting(self._file, setting, chosen)
        else:
            self.put(self._config, key, setting, theirs)

    def name_the_rest(self) -> None:
        spent = {*_SPENT_KEYS, *(f"modelStrategy.{key}" for key in _SPENT_STRATEGY_KEYS)}
        if rest := [key for key in self._config.unread() if key not in spent]:
            self._manifest.leave(", ".join(rest), "there is no such setting here")

    def _bring_limits(self, policy: Fields) -> None:
        for key, setting in _LIMITS_IN_CENTS.items():
            if (cents := _number(policy, key)) is not None:
                self.put(policy, key, f"treasury.{setting}", _dollars(cents))
        if (most := _number(policy, key := "maxTransfersPerTurn")) is not None:
            most_here = min(int(most), _MOST_TRANSFERS_PER_TURN)
            self.put(policy, key, "treasury.max_transfers_per_turn", most_here)
        if (wait := _number(policy, key := "transferCooldownMs")) is not None:
            self.put(policy, key, "treasury.transfer_cooldown_seconds", math.ceil(wait / 1000))
        if (hosts := policy.get("x402AllowedDomains")) is not None:
            if not isinstance(hosts, list):
                raise policy.wrong("x402AllowedDomains", "It must be a list of hosts.")
            # The original writes this by itself, so it is no choice of the owner's.
            if hosts != ["conway.tech"]:
                self._bring_hosts([str(host) for host in hosts])

    def _bring_hosts(self, hosts: list[str]) -> None:
        setting, kept = "treasury.x402_allowed_domains", list[str]()
        set_setting(self._file, setting, "")
        for host in hosts:
            try:
                set_setting(self._file, setting, ",".join([*kept, host]))
                kept.append(host)
            except InputError:
                self._manifest.leave(
                    f"The seller {host[:80]}", "it is not the exact name of a host"
                )
        if kept:
            self._manifest.notes.append(
                f"`{setting}` allows exact hosts: a purchase from a subdomain waits for you."
            )


def _number(fields: Fields, key: str) -> Decimal | None:
    """Read a number. Give None if it is absent or negative, as both mean the default there."""
    if (value := fields.get(key)) is None:
        return None
    with suppress(InvalidOperation):
        number = Decimal(str(value))
        if abs(number) < 10**15:
            return number if number >= 0 else None
    raise fields.wrong(key, "It must be a plain number.")


def _dollars(cents: Decimal) -> str:
    return Usd.nearest(cents / 100).decimal
