"""Putting work on sale."""

from typing import Annotated

from pydantic import Field, ValidationError

from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars, first_problem
from automaton.policy.engine import Risk
from automaton.shop.figures import in_brief
from automaton.shop.location import Location, service_url
from automaton.shop.publishing import Draft, Publisher, ServiceName
from automaton.shop.services import Services
from automaton.shop.snapshot import laid_out
from automaton.shop.workshop import THINKING_SHARE, Commission, run_command
from automaton.tools.tool import Context, Effect, Result, tool


@tool("shop", Risk.DANGEROUS)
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
    try:
        draft = Draft(
            name=name,
            description=description,
            price=price_usd,
            command=command,
            instructions=instructions,
            files=files,
            example=example,
            slow=slow,
        )
    except ValidationError as error:
        raise AutomatonError(first_problem(error)) from None
    approved = context.approval.terms if context.approval else {}
    trial = await _publisher(context).publish(draft, approved=approved)
    return Result(f"On sale at {_where(context, draft.name)} {trial}", Effect.CHANGED)


@tool("shop", Risk.CAUTION)
async def try_service(
    context: Context, name: ServiceName, request: Annotated[str, Field(max_length=32_000)] = ""
) -> Result:
    """Run a published service on a request, as a buyer would get it. Trying instructions costs."""
    services = Services(context.core.database)
    service = services.require(name)
    files = services.files(name)
    if not service.instructions:
        result = await run_command(context.shell, service, files, request.encode())
        return Result(result.decode(errors="replace") or "[no output]", Effect.OBSERVED)
    with context.tab.share(service.price.scaled(THINKING_SHARE)) as tab, laid_out(files) as folder:
        text = await context.worker.work(Commission(service.instructions, request, "", folder), tab)
    return Result(f"[it cost {tab.spent}]\n{text}", Effect.OBSERVED)


@tool("shop", Risk.CAUTION)
async def reprice_service(
    context: Context, name: ServiceName, price_usd: PositiveDollars
) -> Result:
    """Change a service's price."""
    _publisher(context).reprice(name, price_usd)
    return Result(f"{name} now costs {price_usd}.", Effect.CHANGED)


@tool("shop", Risk.CAUTION)
async def withdraw_service(context: Context, name: ServiceName) -> Result:
    """Take a service off sale. Paid orders that are not done are refunded."""
    _publisher(context).withdraw(name)
    return Result("Withdrawn.", Effect.CHANGED)


@tool("shop", Risk.SAFE)
async def list_services(context: Context) -> Result:
    """What you sell, with sales, revenue and margin."""
    lines = in_brief(context.treasury.funds, Services(context.core.database))
    where = f"Each is at {_where(context, 'NAME')}"
    return Result("\n".join([*lines, where]) if lines else "Nothing is on sale.")


def _publisher(context: Context) -> Publisher:
    return Publisher(context.core, context.shell, context.worker)


def _where(context: Context, name: str) -> str:
    location = Location(context.core)
    url = service_url(location.url, name)
    private = "Buyers on other machines cannot reach it until your owner sets shop.public_url."
    return f"{url}." if context.core.settings.shop.public_url else f"{url}. {private}"


TOOLS = (publish_service, try_service, reprice_service, withdraw_service, list_services)
