"""Defines all that passes between the agents of a family.

Only the root calls. It hands a request to a descendant's host (`hosts.Host`), and the descendant's
home answers (`rpc_server.answer`) whether or not its process runs. Each is safe to repeat.

    The root's request   Has the descendant                         The answer
    Birth                create its home and its key                nothing
    Challenge            sign with that key                         Proof
    SyncRequest          take its switch, terms and messages        SyncReport
    Halt                 pause, stop or retire                      nothing
    ReturnFunds          retire, and send back its allowance        nothing
    Withdrawal           send its USDC to an address                Payout

A descendant cannot call, so what it has to say waits in its outbox for the next `SyncReport`. The
root acts on what is meant for itself, and queues the rest for the recipient's next `SyncRequest`.
A message is sent again until a sync confirms it, and its id makes it count once. What the root has
to say to itself is never queued: it is acted on in the transaction that says it.

    Message              From                  To                   The answer
    SpawnRequest         a parent              the root             ChildNews
    StageRequest         a parent              the root             its child's stage, or ChildNews
    Permit               a descendant          the root             Permit
    ChildNews            the root              a parent             nothing
    AllowanceTransfer    a parent, a leaver    its child, its heir  nothing
    TextMessage          a parent, a child     the other            nothing

A family may run several releases, and messages are stored as they are sent. So no field's name and
no `kind` ever changes.
"""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money.funds import Tier

ROOT = "root"
"""The root's id. A descendant's is its name and a random ending."""


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


# What relatives know of each other


class ChildStage(StrEnum):
    """Names the steps of a child's lifecycle. The two tables below give every transition."""

    REQUESTED = "requested"
    SANDBOX_CREATED = "sandbox_created"
    RUNTIME_READY = "runtime_ready"
    WALLET_VERIFIED = "wallet_verified"
    FUNDED = "funded"
    STARTING = "starting"
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    STOPPED = "stopped"
    FAILED = "failed"
    CLEANED_UP = "cleaned_up"

    @property
    def being_born(self) -> bool:
        return self in _BIRTH

    def may_become(self, other: "ChildStage") -> bool:
        if self.being_born:
            return other in (_BIRTH[self], ChildStage.FAILED)
        return other in _LATER[self]


_BIRTH = {
    ChildStage.REQUESTED: ChildStage.SANDBOX_CREATED,
    ChildStage.SANDBOX_CREATED: ChildStage.RUNTIME_READY,
    ChildStage.RUNTIME_READY: ChildStage.WALLET_VERIFIED,
    ChildStage.WALLET_VERIFIED: ChildStage.FUNDED,
    ChildStage.FUNDED: ChildStage.STARTING,
}
_LATER = {
    ChildStage.STARTING: (
        ChildStage.HEALTHY,
        ChildStage.UNHEALTHY,
        ChildStage.STOPPED,
        ChildStage.FAILED,
    ),
    ChildStage.HEALTHY: (ChildStage.UNHEALTHY, ChildStage.STOPPED),
    ChildStage.UNHEALTHY: (ChildStage.HEALTHY, ChildStage.STOPPED),
    ChildStage.STOPPED: (ChildStage.STARTING, ChildStage.CLEANED_UP),
    ChildStage.FAILED: (ChildStage.CLEANED_UP,),
    ChildStage.CLEANED_UP: (),
}


class Figures(Wire):
    """Holds what a descendant reports about itself."""

    control: Control
    halted_by_owner: bool
    balance_micros: int
    profit_micros: int
    tier: Tier
    drift: float
    """From its genesis: 0 is none, and 1 a purpose with no word in common."""
    play_profit_micros: int | None = None
    doing: str | None = None
    """Such as `thinking` or `asleep`."""
    last_step: str | None = None
    """An excerpt of its latest turn."""

    @property
    def profit(self) -> Usd:
        return Usd(self.profit_micros)

    @property
    def play_profit(self) -> Usd | None:
        return None if self.play_profit_micros is None else Usd(self.play_profit_micros)


class Descendant(Wire):
    """Describes a descendant to its ancestors."""

    id: str
    parent: str
    name: str
    stage: ChildStage
    leaving: bool
    stopped_by_parent: bool
    address: Address | None
    network: str
    host: str
    figures: Figures | None
    problem: str | None


class Descent(Wire):
    """Gives a descendant its place in the family."""

    id: str
    parent: str
    parent_name: str
    parent_address: Address
    depth: int

    @classmethod
    def of(cls, core: Core) -> "Descent | None":
        """Read an agent's own. The root has none."""
        stored = core.database.recall("descent")
        return cls.model_validate(stored) if stored else None

    def keep_in(self, core: Core) -> None:
        core.database.keep("descent", self.model_dump())


class Terms(Wire):
    """Holds what a child inherits."""

    settings: dict[str, Any]
    """By dotted key."""
    keys: dict[str, str]
    """The API keys of its models and its facilitator."""
    constitution: str


# The messages


class SpawnRequest(Wire):
    kind: Literal["spawn"] = "spawn"
    child: str
    name: str
    genesis: str


StageAction = Literal["funded", "stop", "start", "clean_up"]


class StageRequest(Wire):
    """Asks the root to move the sender's child on."""

    kind: Literal["order"] = "order"
    child: str
    what: StageAction
    reason: str = ""


class Permit(Wire):
    """Asks the root whether money may leave the family, and comes back as its answer."""

    kind: Literal["permit"] = "permit"
    micros: int = Field(gt=0)
    asked_at: float
    answers: str | None = None
    """The id of the message that asked."""
    refusal: str | None = None


class ChildNews(Wire):
    kind: Literal["news"] = "news"
    child: str
    text: str


class AllowanceTransfer(Wire):
    """Carries allowance that its sender has already debited."""

    kind: Literal["allowance"] = "allowance"
    micros: int = Field(ge=0)
    returned: bool = False
    debt_micros: int = Field(0, ge=0)
    """What the sender owed the owner, out of the USDC that it is about to return."""


class TextMessage(Wire):
    kind: Literal["words"] = "words"
    text: str


Body = SpawnRequest | StageRequest | Permit | ChildNews | AllowanceTransfer | TextMessage


class FamilyMessage(Wire):
    id: str
    sender: str
    recipient: str
    body: Annotated[Body, Field(discriminator="kind")]


# The root's requests, each followed by its answer


class Birth(Wire):
    kind: Literal["birth"] = "birth"
    descent: Descent
    name: str
    genesis: str
    network: str
    terms: Terms


class Challenge(Wire):
    kind: Literal["challenge"] = "challenge"
    nonce: str

    @property
    def to_sign(self) -> bytes:
        return b"automaton: this wallet answers the challenge " + self.nonce.encode()


class Proof(Wire):
    address: Address
    signature: str
    constitution: str | None
    """The SHA-256 of its file."""


class Decision(Wire):
    """Carries the owner's answer to one of the descendant's requests for approval."""

    number: int
    action: str
    approved: bool


class SyncRequest(Wire):
    kind: Literal["visit"] = "visit"
    by_lineage: bool
    """False when a local child syncs itself, which is no sign of anyone else."""
    position: Control
    release: bool
    """Lift what the root imposed before, and take `position`."""
    owner_resumes: bool
    """Also lift a halt that the owner gave this child by name."""
    terms: Terms | None
    """Only when they have changed."""
    constitution: str | None
    """The SHA-256 that its file must have for `terms` to replace it."""
    descendants: list[Descendant]
    letters: list[FamilyMessage]
    collected: list[str]
    """The ids of its messages that the root now has."""
    decisions: list[Decision]
    notices_after: int
    read_chain: bool
    wallets: list[Address] = []
    """Those of the whole family, whose payments are not revenue."""


class ForwardedNotice(Wire):
    id: int
    kind: NoticeKind
    text: str


class SyncReport(Wire):
    figures: Figures
    running: bool
    answering: bool
    """Its process has lately shown that it is not stuck."""
    constitution: str | None
    settings: dict[str, Any]
    """What its own children inherit."""
    paying: list[Address]
    """The payees of its payments whose outcome is unknown."""
    letters: list[FamilyMessage]
    notices: list[ForwardedNotice]
    approvals: list[Approval]


class Halt(Wire):
    kind: Literal["halt"] = "halt"
    position: Control


class ReturnFunds(Wire):
    kind: Literal["bequest"] = "bequest"
    heir: str
    """The id of the ancestor that gets the allowance."""
    with_debt: bool
    """Whether its USDC goes to the heir too, and not to the owner whom it owes."""


class Withdrawal(Wire):
    kind: Literal["withdrawal"] = "withdrawal"
    to: Address | None
    last: bool
    """Refund open orders first, and fail unless that leaves the wallet empty."""


class Payout(Wire):
    micros: int
    receipt: str | None
    gas_left: bool = False
    """Whether the key still holds real ETH."""


class RpcRequest(Wire):
    """Wraps a request as the document that a host hands to `automaton kin`."""

    ask: Annotated[
        Birth | Challenge | SyncRequest | Halt | ReturnFunds | Withdrawal,
        Field(discriminator="kind"),
    ]


class RpcReply(Wire):
    answer: dict[str, Any] = {}
    error: str | None = None
