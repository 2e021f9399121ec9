"""Conway's replies. Its sources spell many fields in two ways, and either is read."""

from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    RootModel,
    TypeAdapter,
)

from automaton.core.money import Usd

CENT = Usd.parse("0.01")
_Item = TypeVar("_Item")
_NUMBER = TypeAdapter[Decimal](Annotated[Decimal, Field(gt=-(10**11), lt=10**11)])
_LISTS = ("sandboxes", "tiers", "pricing", "data", "models", "results", "domains", "records")

Cents = Annotated[Usd, PlainValidator(lambda n: Usd.nearest(_NUMBER.validate_python(n) / 100))]
Dollars = Annotated[Usd, PlainValidator(lambda n: Usd.nearest(_NUMBER.validate_python(n)))]
Token = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=4096)]


def spelled(*names: str, default: Any = ...) -> Any:
    paths = (AliasPath(*name.split(".")) for name in names)
    return Field(default, validation_alias=AliasChoices(*paths))


def _unwrapped(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return next((value[name] for name in _LISTS if name in value), value)


class Listing(RootModel[list[_Item]], Generic[_Item]):
    """A bare list, or one under a name."""

    root: Annotated[list[_Item], BeforeValidator(_unwrapped)]


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Nonce(Wire):
    # It goes into a message that the wallet signs, where a line break would add a field.
    nonce: str = Field(pattern=r"^[A-Za-z0-9_-]{8,128}$")


class Session(Wire):
    access_token: Token


class NewKey(Wire):
    key: Token


class Balance(Wire):
    amount: Cents = spelled("balance_cents", "credits_cents")
    """A missing field is an unreadable balance, not zero."""


class Size(Wire):
    name: str = ""
    vcpu: int
    memory_mb: int
    disk_gb: int
    monthly: Cents = spelled("monthly_cents")

    def __str__(self) -> str:
        return f"{self.vcpu} vCPU, {self.memory_mb} MB, {self.disk_gb} GB, {self.monthly} a month"


class Transfer(Wire):
    id: str = spelled("transfer_id", "id", default="")
    status: str = "submitted"


class ListedModel(Wire):
    id: str
    provider: str = spelled("provider", "owned_by", default="")
    available: bool = True
    input: Dollars | None = spelled(
        "pricing.input_per_million", "pricing.input_per_1m_tokens_usd", default=None
    )
    output: Dollars | None = spelled(
        "pricing.output_per_million", "pricing.output_per_1m_tokens_usd", default=None
    )


class Sandbox(Wire):
    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] = spelled("id", "sandbox_id")
    name: str | None = None
    status: str = "unknown"
    region: str | None = None
    vcpu: int | None = None
    memory_mb: int | None = None
    disk_gb: int | None = None


class Ran(Wire):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = spelled("exit_code", "exitCode")


class Exposed(Wire):
    url: str = spelled("public_url", "publicUrl", "url")


class Domain(Wire):
    domain: str
    available: bool = spelled("available", "purchasable", default=False)
    registration: Dollars | None = spelled("pricing.registration", default=None)
    renewal: Dollars | None = spelled("pricing.renewal", default=None)


class Record(Wire):
    id: str = spelled("recordId", "id", "record_id")
    type: str = ""
    host: str = spelled("host", "name", default="")
    value: str = spelled("value", "answer", default="")
    ttl: int | None = None
