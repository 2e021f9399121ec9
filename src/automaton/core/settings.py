"""Defines the contents of `automaton.toml`. The descriptions are the settings reference."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from automaton.core.address_guard import Guard
from automaton.core.errors import InputError
from automaton.core.features import Hook, added_options, installed
from automaton.core.fields import (
    AnyCase,
    Dollars,
    EthereumAddress,
    Host,
    ModelName,
    Reach,
    Url,
    UrlOrNone,
    Urls,
    in_own_unit,
)
from automaton.core.usd import Usd
from automaton.core.zones import zone_name

MOST_GENESIS_CHARACTERS = 16_000
MOST_MESSAGE_CHARACTERS = 32_000
FULL_RESERVE = Usd.parse("10")


USUAL_SELLERS = Hook[Mapping[str | None, Sequence[str]]]("usual_sellers")
"""Gives the default of `treasury.x402_allowed_domains`, by the value of `models.payment`."""


def one_of(key: str, *built_in: str) -> PlainValidator:
    """Accept these words in any case, and those that features add to the `Choice` called `key`."""

    def check(value: object) -> str:
        *others, last = options = [*built_in, *added_options(key)]
        if (word := str(value).lower()) not in options:
            listed = " or ".join(filter(None, (", ".join(map(repr, others)), repr(last))))
            raise InputError(f"Input should be {listed}")
        return word

    return PlainValidator(check)


class Section(BaseModel):
    """Gives a table of settings its rules: no unknown keys, and durations such as `2h`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        name = info.field_name or ""
        # Or `digest_hour = false` would be midnight.
        if isinstance(value, bool) and cls.model_fields[name].annotation is not bool:
            raise InputError("It is no switch, so it takes neither true nor false.")
        return in_own_unit(name, value.strip()) if isinstance(value, str) else value


class Price(Section):
    """Gives a model's price in dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pairs = [pair.partition("=") for pair in value.split(",")]
        if not all(equals for _, equals, _ in pairs):
            raise InputError("Write dollars per million tokens as input=1.75,output=14.")
        return {name.strip().lower(): dollars for name, _, dollars in pairs}


Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Models(Section):
    high: ModelName = Field("openai:gpt-5.2", description="The model above $5.00.")
    normal: ModelName = Field("openai:gpt-5.2", description="The model above $0.50.")
    low_compute: ModelName = Field("openai:gpt-6-luna", description="The model above $0.10.")
    critical: ModelName = Field("openai:gpt-6-luna", description="The model from $0.10 down.")
    fallback: ModelName | None = Field(
        None, description="Called while the tier's model fails, and when it refuses."
    )
    payment: Annotated[str, one_of("models.payment", "allowance", "x402")] = Field(
        "allowance",
        description="`allowance`: your provider account. `x402`: the wallet, per call. "
        "A plug-in's name: credits at its vendor, topped up from the wallet.",
    )
    base_url: Url | None = Field(
        None, description="An OpenAI-compatible server that serves every model named here."
    )
    max_output_tokens: int | None = Field(
        None,
        ge=16,
        le=1_000_000,
        description="The longest reply, reasoning included. If unset, as much as the model allows "
        "and the money covers, up to 32,000.",
    )
    effort: Annotated[Effort, AnyCase] | None = Field(
        None,
        description="How much the model reasons: `none`, `minimal`, `low`, `medium`, `high` or "
        "`xhigh`. If unset, less as the agent gets poorer, and never for a model that reasons "
        "only when asked.",
    )
    service_tier: Annotated[Literal["auto", "flex", "standard"], AnyCase] = Field(
        "auto",
        description="`auto`: OpenAI's half-price flex tier when nobody waits. `flex`: also when "
        "someone does, and through `base_url`. `standard`: never.",
    )
    context_tokens: int | None = Field(
        None,
        ge=2048,
        le=10**15,
        description="The context window, if it is not the model's listed one.",
    )
    timeout_seconds: float = Field(
        600,
        gt=0,
        le=86_400,
        description="How long a model may send nothing, as while it reads or reasons.",
    )
    stall_seconds: float = Field(
        60, gt=0, le=86_400, description="How long a stream may be silent in mid-sentence."
    )
    prices: dict[ModelName, Price] = Field(
        {}, description="Your own prices by model, in dollars per million tokens."
    )


class Pace(Section):
    max_per_wake: Dollars = Field(Usd.parse("1"), description="A wake ends at this cost.")
    max_turns: int = Field(100, ge=1, description="A wake ends after this many turns.")
    daily_share: Decimal = Field(
        Decimal("0.2"),
        ge=0,
        le=1,
        decimal_places=30,
        description="The share of its balance that the agent may think away in 24 hours unasked.",
    )
    max_daily: Dollars = Field(Usd.parse("2"), description="The most that this share can come to.")
    strangers_daily: Dollars = Field(
        Usd.parse("0.25"),
        description="What may be lost in 24 hours on strangers' messages and refunded orders.",
    )
    chat_daily: Dollars = Field(
        Usd.parse("10"),
        description="Thinking that messages from a chat app may cause in 24 hours.",
    )
    rest_seconds: int = Field(
        3600,
        ge=0,
        le=86_400,
        description="The first rest after a fruitless wake. It doubles up to a day; 0 is no rest.",
    )


class TreasuryLimits(Section):
    max_single_transfer: Dollars = Field(Usd.parse("50"), description="One transfer.")
    max_hourly_transfer: Dollars = Field(
        Usd.parse("100"), description="Purchases and transfers in any hour."
    )
    max_daily_transfer: Dollars = Field(
        Usd.parse("250"), description="Purchases and transfers in any 24 hours."
    )
    minimum_reserve: Dollars | None = Field(
        None,
        description="Purchases and transfers leave this in the purse that pays. If unset, $10 or "
        "half of what you have put into that purse, whichever is less.",
    )
    require_confirmation_above: Dollars = Field(
        Usd.parse("10"), description="A larger transfer waits for you, even to a listed payee."
    )
    payees: list[EthereumAddress] = Field(
        [], description="A transfer to any other address waits for you."
    )
    max_x402_payment: Dollars = Field(Usd.parse("1"), description="One purchase.")
    x402_allowed_domains: list[Host] = Field(
        [],
        description="Exact hosts. A purchase from any other waits for you. If unset, none, or "
        "the vendor that `models.payment` names.",
    )
    max_transfers_per_turn: int = Field(2, ge=0, le=10, description="0 forbids transfers.")
    transfer_cooldown_seconds: int = Field(
        0, ge=0, le=10**15, description="The wait between two transfers."
    )
    max_gas_daily_eth: Decimal = Field(
        Decimal("0.0005"), ge=0, le=1, decimal_places=30, description="ETH for gas in any 24 hours."
    )
    max_inference_daily: Dollars = Field(
        Usd.parse("500"), description="All thinking in any 24 hours."
    )


class ChainSettings(Section):
    rpc_url: Urls | None = Field(
        None,
        description="The chain's node, or several to try in order, if not the network's usual.",
    )
    facilitator_url: UrlOrNone | None = Field(
        None, description="Who submits payments, if not the network's usual; `none` for nobody."
    )
    facilitator_auth: Annotated[Literal["auto", "coinbase", "payai"], AnyCase] = Field(
        "auto",
        description="Whose key `facilitator_url` takes, if it is a relay to `coinbase` or `payai`. "
        "`auto` goes by its host.",
    )

    @property
    def rpc_urls(self) -> list[str]:
        return [self.rpc_url] if isinstance(self.rpc_url, str) else self.rpc_url or []


class SandboxSettings(Section):
    network: Reach = Field(
        "public", description="What it may reach: `none`, `public`, hosts, or `public` and hosts."
    )
    backend: Annotated[
        str, one_of("sandbox.backend", "auto", "bubblewrap", "sandlock", "seatbelt")
    ] = Field("auto", description="`auto` takes the first local back end that passes its probe.")
    memory_mb: int = Field(
        2048, ge=64, le=1_048_576, description="Memory for a command and all that it starts."
    )


class Retention(Section):
    history_days: int = Field(
        90, ge=7, le=36_500, description="Turns, read messages, notices and closed requests."
    )
    archive_days: int = Field(
        180, ge=7, le=36_500, description="Archived episodes and notes, and lapsed contacts."
    )
    order_days: int = Field(
        180, ge=30, le=36_500, description="Closed orders and purchases. The books keep the sums."
    )
    audit_days: int = Field(365, ge=30, le=36_500, description="Records in the audit log.")


class Settings(Section):
    """Holds the kernel's settings. What is read from the file has every feature's too."""

    name: str = Field(
        min_length=1, max_length=64, pattern=r"^[^\p{Cc}]*$", description="The agent's name."
    )
    genesis: str = Field(
        min_length=1, max_length=MOST_GENESIS_CHARACTERS, description="Its purpose or job."
    )
    creator_message: str | None = Field(
        None, max_length=MOST_MESSAGE_CHARACTERS, description="Your message at its first wake."
    )
    creator_address: EthereumAddress | None = Field(
        None, description="Your own address: where `withdraw` and `retire` send by default."
    )
    network: Annotated[Literal["none", "practice", "base-sepolia", "base"], AnyCase] = Field(
        "none", description="The wallet's chain. Only `base` is real money."
    )
    timezone: Annotated[str, AfterValidator(zone_name)] = Field(
        "UTC",
        description="Your time zone, such as `Europe/Berlin`: for schedules, the digest, the "
        "agent's clock and the times that you are shown.",
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        "info", description="How much `run` prints."
    )
    log_format: Annotated[Literal["text", "json"], AnyCase] = Field(
        "text", description="`json` makes `run` print a JSON object a line."
    )
    upkeep_per_day: Dollars = Field(Usd.parse("0.01"), description="Rent for its host.")
    models: Models = Field(default_factory=Models)
    pace: Pace = Field(default_factory=Pace)
    treasury: TreasuryLimits = Field(default_factory=TreasuryLimits, validate_default=True)
    chain: ChainSettings = Field(default_factory=ChainSettings)
    retention: Retention = Field(default_factory=Retention)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)

    @field_validator("treasury")
    @classmethod
    def _list_the_chosen_vendor(
        cls, limits: TreasuryLimits, info: ValidationInfo
    ) -> TreasuryLimits:
        payment = info.data["models"].payment if "models" in info.data else None
        sellers = [host for by_method in USUAL_SELLERS for host in by_method.get(payment, ())]
        if sellers and "x402_allowed_domains" not in limits.model_fields_set:
            return limits.model_copy(update={"x402_allowed_domains": sellers})
        return limits

    @property
    def guard_for_dealings(self) -> Guard:
        """Guard purchases, look-ups and messages: allow the sandbox's hosts and listed sellers."""
        return Guard.of(self.sandbox.network).allowing(self.treasury.x402_allowed_domains)


def settings_model() -> type[Settings]:
    """Give the model of the whole file: the kernel's settings, and each feature's."""
    return _model_with_features(*(feature.package for feature in installed()))


@cache
def _model_with_features(*_packages: str) -> type[Settings]:
    added: dict[str, Any] = {
        setting.key: (setting.kind, setting.field_info or Field(default_factory=setting.kind))
        for feature in installed()
        for setting in feature.settings
    }
    return create_model("Settings", __base__=Settings, __module__=__name__, **added)
