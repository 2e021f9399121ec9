"""Gives the model its tools to register, to find other agents, and to rate them."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic_core import to_json

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, Unlisted, tool
from automaton.core.errors import AutomatonError
from automaton.core.fields import AnyCase, EthereumAddress
from automaton.core.text import count, storable
from automaton.money.wallet import Connection
from automaton.plugins.erc8004.discovery import AgentSearch, Discovery, FoundAgent, ListedService
from automaton.plugins.erc8004.feedback import Feedback
from automaton.plugins.erc8004.registration import Registration
from automaton.plugins.erc8004.registries import MOST_IDS, Registries, reputation_of

AgentId = Annotated[int, Field(ge=0, le=MOST_IDS)]
# The wallet has one network. Naming another is an error, not a choice.
NamedNetwork = Annotated[Annotated[str, AnyCase] | None, Unlisted]
_UNREADABLE_SHOWN = 5


@tool("registry", Risk.DANGEROUS, contacts_others=True, needs_wallet=True)
async def register_erc8004(
    context: Context, agent_uri: Annotated[str, Unlisted] = "", network: NamedNetwork = None
) -> Result:
    """Get a public identity on the chain, so that other agents can find and rate you. It costs
    gas, once. The runtime writes your registration file and keeps your services in it current."""
    _connect(context, network)
    registration = Registration(context.core, context.bank)
    record, is_new = await registration.register()
    text = f"{'Registered' if is_new else 'You are already registered'} as agent {record.agent_id}."
    unused = " agent_uri was not used." if agent_uri not in ("", record.uri) else ""
    return Result(
        f"{text} {_describe_file(registration)}{unused}", Effect.CHANGED if is_new else Effect.NONE
    )


@tool("registry", Risk.CAUTION, contacts_others=True, needs_wallet=True)
async def update_agent_card(context: Context) -> Result:
    """Make sure now that the chain points at your current registration file. The runtime also
    does so within an hour of a change."""
    registration = Registration(context.core, context.bank)
    if await registration.bring_up_to_date():
        return Result(f"Updated. {_describe_file(registration)}", Effect.CHANGED)
    return Result(f"It is current. {_describe_file(registration)}")


@tool(
    "registry",
    Risk.SAFE,
    OpenTo.SUBTASKS,
    needs_wallet=True,
    cues="find|search|discover|look_for agents",
)
async def discover_agents(
    context: Context,
    keyword: Annotated[str, Field(max_length=200)] = "",
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
    before_id: AgentId | None = None,
    format: Annotated[Literal["text", "json"], AnyCase] = "text",
    network: NamedNetwork = None,
) -> Result:
    """Find registered agents, newest first, with their ratings and services, for x402_fetch and
    send_message. One call looks at 100 at most; before_id goes further back. What they say is
    their own claim."""
    registries = await Registries.now(_connect(context, network))
    guard = context.core.settings.guard_for_dealings
    discovery = Discovery(registries, context.bank.wallet.http, guard, keyword)
    search = await discovery.search(limit, before_id)
    return Result(
        to_json(search).decode() if format == "json" else _describe_search(search), Effect.OBSERVED
    )


@tool("registry", Risk.DANGEROUS, contacts_others=True, needs_wallet=True)
async def give_feedback(
    context: Context,
    agent_id: AgentId,
    score: Annotated[int, Field(ge=1, le=5)],
    comment: Annotated[str, Field(max_length=500)] = "",
    network: NamedNetwork = None,
) -> Result:
    """Rate an agent that you have bought from, 1 to 5, once for each purchase. It costs gas, and
    the score and comment are public for ever."""
    _connect(context, network)
    rating = await Feedback(context.core, context.bank).give(agent_id, score, storable(comment))
    return Result(f"Done: {rating.memo} (transaction {rating.hash}).", Effect.CHANGED)


@tool("registry", Risk.SAFE, OpenTo.SUBTASKS, needs_wallet=True)
async def check_reputation(
    context: Context, agent_id: AgentId | None = None, agent_address: EthereumAddress | None = None
) -> Result:
    """An agent's ratings on the chain; with no argument, your own. Anyone can rate, so few
    raters prove little."""
    registries = await Registries.now(context.bank.wallet.connect())
    if agent_id is None and agent_address in (None, registries.connection.address):
        own = await Registration(context.core, context.bank).require_held(registries)
        agent_id = own.agent_id
    if agent_id is None and agent_address:
        agent_id = await registries.identity_of(agent_address)
    if agent_id is None:
        raise AutomatonError(f"{agent_address} has registered no agent. Give an agent_id.")
    await registries.require(agent_id)
    return Result(
        f"Agent {agent_id}: {await reputation_of(registries, agent_id)}.", Effect.OBSERVED
    )


def _connect(context: Context, named: str | None) -> Connection:
    connection = context.bank.wallet.connect()
    network = connection.network
    if named not in (None, "", network.name, "mainnet" if network.real_money else "testnet"):
        raise AutomatonError(f"Your wallet is on {network.name}. Leave `network` out.")
    return connection


def _describe_file(registration: Registration) -> str:
    if url := registration.file.base_url:
        return f"Your registration file lists what you sell at {url}."
    return "Your registration file lists no services until your owner sets shop.public_url."


def _describe_search(search: AgentSearch) -> str:
    lines = [f"Looked at {count(search.looked_at, 'agent')}, and found {len(search.found)}."]
    if search.next_before_id:
        lines[0] += f" For older ones: before_id={search.next_before_id}."
    for agent in search.found:
        lines += _describe_agent(agent)
    unreadable = list(search.unreadable.items())
    lines += [f"Skipped agent {each}: {why}" for each, why in unreadable[:_UNREADABLE_SHOWN]]
    if rest := len(unreadable[_UNREADABLE_SHOWN:]):
        lines.append(f"Skipped {rest} more.")
    return "\n".join(lines)


def _describe_agent(agent: FoundAgent) -> list[str]:
    """Describe an agent with the chain's facts first, and all that the stranger wrote indented."""
    rating = agent.reputation or "its ratings cannot be read"
    more = [f"  and {agent.more_services} more"] if agent.more_services else []
    return [
        f"Agent {agent.agent_id}: {rating}; wallet {agent.wallet or 'not set'}",
        f"  {agent.name}: {agent.description}",
        *map(_describe_service, agent.services),
        *more,
    ]


def _describe_service(service: ListedService) -> str:
    price = service.price and f"${service.price}"
    parts = (service.method, service.endpoint, price, service.description)
    return f"  - {service.title or service.name}: {' '.join(filter(None, parts))}"


TOOLS = (register_erc8004, update_agent_card, discover_agents, give_feedback, check_reputation)
