"""Lets the agent put work on sale, and serve its own programs to the world."""

from typing import Annotated

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.approvals import ApprovalNeededError
from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars
from automaton.features.shop import SHOP
from automaton.features.shop.component import Shop
from automaton.features.shop.fulfilment import THINKING_SHARE, ModelOrder, laid_out, run_command
from automaton.features.shop.listing import Location, service_url
from automaton.features.shop.ports import ExposedPort, ExposedPorts
from automaton.features.shop.publishing import Publisher, ServiceName, draft_of
from automaton.features.shop.services import in_brief
from automaton.sandbox.bubblewrap import PROXY_PORT

Port = Annotated[int, Field(ge=1024, le=65535)]


@tool(
    "shop",
    Risk.DANGEROUS,
    OpenTo.SUBTASKS,
    needs_wallet=True,
    cues="sell|for_sale|on_sale !stop, "
    "paid|publish|offer|charge api|service|endpoint|per|$*|cent, "
    "people|others|customers|buyers pay|buy",
)
async def publish_service(
    context: Context,
    name: str,
    description: str,
    price_usd: PositiveDollars,
    command: str | None = None,
    instructions: str | None = None,
    files: list[str] | None = None,
    example: str | None = None,
    slow: bool = False,
) -> Result:
    """Sell work over x402; the runtime takes payment, delivers and refunds, even while you sleep.
    Give a command (request on stdin, reply on stdout, 30 s; costs you nothing) or instructions
    (a model does each order, for less than its price, within 90 s; slow allows 30 minutes, but
    most buyers cannot wait for that). An order sees only a copy, taken now, of files (default: the
    files and folders that the command names). example is a valid request; it is tried first and
    shown to buyers. The same name replaces a service."""
    draft = draft_of(
        name=name,
        description=description,
        price=price_usd,
        command=command,
        instructions=instructions,
        files=files,
        example=example,
        slow=slow,
    )
    approved = context.approval.terms if context.approval else {}
    trial = await _publisher(context).publish(draft, approved=approved)
    return Result(f"On sale at {_where(context, draft.name)} {trial}", Effect.CHANGED)


@tool("shop", Risk.CAUTION, OpenTo.SUBTASKS, needs_wallet=True)
async def try_service(
    context: Context, name: ServiceName, request: Annotated[str, Field(max_length=32_000)] = ""
) -> Result:
    """Run a published service on a request, as a buyer would get it. Trying instructions costs."""
    services = context.component(Shop).services
    service = services.require(name)
    files = services.files(name)
    if not service.instructions:
        result = await run_command(context.shell, service, files, request.encode())
        return Result(result.decode(errors="replace") or "[no output]", Effect.OBSERVED)
    with (
        context.budget.share(service.price.scaled(THINKING_SHARE)) as budget,
        laid_out(files) as folder,
    ):
        text = await context.component(Shop).order_agent.work(
            ModelOrder(service.instructions, request, "", folder), budget
        )
    return Result(f"[it cost {budget.spent}]\n{text}", Effect.OBSERVED)


@tool(
    "shop",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    needs_wallet=True,
    cues="reprice|too_cheap|too_expensive, "
    "price raise|lower|change|cut|double|halve|increase|reduce|set",
)
async def reprice_service(
    context: Context, name: ServiceName, price_usd: PositiveDollars
) -> Result:
    """Change a service's price."""
    _publisher(context).reprice(name, price_usd)
    return Result(f"{name} now costs {price_usd}.", Effect.CHANGED)


@tool(
    "shop",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    needs_wallet=True,
    cues="stop_selling|off_sale|unpublish|delist, withdraw|down|remove service",
)
async def withdraw_service(context: Context, name: ServiceName) -> Result:
    """Take a service off sale. Paid orders that are not done are refunded."""
    _publisher(context).withdraw(name)
    return Result("Withdrawn.", Effect.CHANGED)


@tool("shop", Risk.SAFE, OpenTo.SUBTASKS, needs_wallet=True)
async def list_services(context: Context) -> Result:
    """What you sell, with sales, revenue and margin."""
    lines = in_brief(context.gate.funds, context.component(Shop).services)
    where = f"Each is at {_where(context, 'NAME')}"
    return Result("\n".join([*lines, where]) if lines else "Nothing is on sale.")


def _publisher(context: Context) -> Publisher:
    return Publisher(context.core, context.shell, context.component(Shop).order_agent)


def _where(context: Context, name: str) -> str:
    location = Location(context.core)
    url = service_url(location.url, name)
    private = "Buyers on other machines cannot reach it until your owner sets shop.public_url."
    return f"{url}." if SHOP.of(context.core.settings).public_url else f"{url}. {private}"


@tool(
    "ports",
    Risk.DANGEROUS,
    OpenTo.SUBTASKS,
    cues="expose, server|app|site|dashboard publicly|reachable|public",
)
async def expose_port(
    context: Context, port: Port, command: Annotated[str, Field(min_length=1, max_length=400)]
) -> Result:
    """Keep an HTTP server of yours running, and open to anyone at /ports/PORT/ on your shop's
    address. command must stay in the foreground and listen on 127.0.0.1:PORT. It waits for your
    owner's approval."""
    if port == PROXY_PORT:
        raise AutomatonError(f"Port {port} is the sandbox's own. Choose another.")
    # The owner must be able to read exactly what will run.
    if not command.isprintable():
        raise AutomatonError("The command is one line of plain text. Put more in a script.")
    exposures = ExposedPorts(context.core)
    exposures.require_room(port)
    await context.shell.backend_for_servers()
    terms = {"port": str(port), "command": command}
    if context.approval is None or context.approval.terms != terms:
        raise ApprovalNeededError(
            f"Keep a server running at /ports/{port}/: {command}",
            "whoever reaches the shop could use this server, which sees the whole workspace",
            terms,
        )
    exposure = ExposedPort(port, command, context.approval.id)
    exposures.add(exposure)
    return Result(
        f"It is starting at /ports/{port}/ on your shop's address. Its log is {exposure.log}.",
        Effect.CHANGED,
    )


@tool("ports", Risk.CAUTION, OpenTo.SUBTASKS)
async def remove_port(context: Context, port: int) -> Result:
    """End the server on an exposed port."""
    ExposedPorts(context.core).remove(port)
    return Result(f"Port {port} is closed.", Effect.CHANGED)


TOOLS = (
    publish_service,
    try_service,
    reprice_service,
    withdraw_service,
    list_services,
    expose_port,
    remove_port,
)
