"""What the root asks at a child's place, and the answers. Each errand is safe to repeat."""

from typing import Annotated, Any, Literal

from pydantic import Field

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children.messages import FamilyMessage, Wire
from automaton.features.children.stages import ChildStage
from automaton.money.funds import Tier


class Figures(Wire):
    control: Control
    halted_by_owner: bool
    balance_micros: int
    profit_micros: int
    tier: Tier
    drift: float
    """From its genesis: 0 is none, and 1 a purpose with no word in common."""
    play_profit_micros: int | None = None

    @property
    def profit(self) -> Usd:
        return Usd(self.profit_micros)

    @property
    def play_profit(self) -> Usd | None:
        return None if self.play_profit_micros is None else Usd(self.play_profit_micros)


class Descendant(Wire):
    """As its ancestors know it."""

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
    """A descendant's place in its family."""

    id: str
    parent: str
    parent_name: str
    parent_address: Address
    depth: int

    @classmethod
    def of(cls, core: Core) -> "Descent | None":
        """None at the root."""
        stored = core.database.recall("descent")
        return cls.model_validate(stored) if stored else None

    def keep_in(self, core: Core) -> None:
        core.database.keep("descent", self.model_dump())


class Terms(Wire):
    """What a child inherits."""

    settings: dict[str, Any]
    """By dotted key."""
    keys: dict[str, str]
    """The API keys of its models and its facilitator."""
    constitution: str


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


class Proof(Wire):
    address: Address
    signature: str
    constitution: str | None
    """The SHA-256 of its file."""


class Decision(Wire):
    number: int
    action: str
    approved: bool


class SyncRequest(Wire):
    kind: Literal["visit"] = "visit"
    by_lineage: bool
    """False when the child fetches its own letters, which is no sign of anyone else."""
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
    """Its letters that the root now has."""
    decisions: list[Decision]
    notices_after: int
    read_chain: bool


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
    """Retire, and post the unspent allowance to `heir`."""

    kind: Literal["bequest"] = "bequest"
    heir: str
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
    """The document that a host hands to `automaton kin`."""

    ask: Annotated[
        Birth | Challenge | SyncRequest | Halt | ReturnFunds | Withdrawal,
        Field(discriminator="kind"),
    ]


class RpcReply(Wire):
    answer: dict[str, Any] = {}  # noqa: RUF012
    error: str | None = None
