"""Lets the agent put work on sale, and serve its own programs to the world."""

import mimetypes
from contextlib import closing
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.approvals import ApprovalNeededError
from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars
from automaton.core.text import Exposure, paragraphs, storable
from automaton.features.shop import SHOP, formats, funnel_text
from automaton.features.shop.bodies import Body
from automaton.features.shop.component import Shop
from automaton.features.shop.draft import ServiceName, draft_of
from automaton.features.shop.fulfilment import SPENDING_SHARE, checked_result
from automaton.features.shop.location import Location, service_url
from automaton.features.shop.order_agent import ModelOrder
from automaton.features.shop.ports import ExposedPort, ExposedPorts
from automaton.features.shop.publishing import Publisher, as_listed, described
from automaton.features.shop.services import Service
from automaton.features.shop.snapshot import laid_out
from automaton.sandbox.bubblewrap import PROXY_PORT

_RESULTS = "results"
# A model gives a JSON request as an object as often as in a string.
Text = Annotated[str, BeforeValidator(lambda v: v if isinstance(v, str) else to_json(v).decode())]
SchemaArgument = dict[str, Any] | str | None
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
    example: Text | None = None,
    example_file: str | None = None,
    tags: list[str] | None = None,
    input_schema: SchemaArgument = None,
    output_schema: SchemaArgument = None,
    input_type: str | None = None,
    output_type: str | None = None,
    requirements: list[str] | None = None,
    may_buy: list[str] | None = None,
    order_budget_usd: PositiveDollars | None = None,
    refresh: str | None = None,
    every: str | None = None,
    slow: bool = False,
) -> Result:
    """Sell work over x402; the runtime takes payment, delivers and refunds, even while you sleep.
    Read the skill `selling` first. Give a command (request on stdin, result on stdout, 30 s; costs
    you nothing; exit 2 refuses free of charge and shows the buyer stderr) or instructions (a model
    does each order, for less than its price, within 90 s). An order sees only a copy, taken now,
    of files (default: those that the command names). example is a valid request; it is tried, and
    buyers see it with its result. The same name replaces a service.
    JSON: give the JSON Schemas, which are checked before payment. Files up to 20 MB: give the
    media types and example_file. requirements are Python packages. With order_budget_usd, below
    the price, a command can POST {"url","method","body"} to $AUTOMATON_URL/fetch to buy from the
    hosts in may_buy, and {"prompt"} to $AUTOMATON_URL/ask; each gives the seller's or the model's
    reply as it is. refresh is a command, run on the cron schedule every, that fills ./data for
    orders to read. slow allows 30 minutes, but few buyers can wait."""
    draft = draft_of(
        name=name,
        description=description,
        price=price_usd,
        command=command,
        instructions=instructions,
        files=files,
        example=example,
        example_file=example_file,
        tags=tags,
        input_schema=input_schema,
        output_schema=output_schema,
        input_type=input_type,
        output_type=output_type,
        requirements=requirements,
        may_buy=may_buy,
        order_budget=order_budget_usd,
        refresh=refresh,
        every=every,
        slow=slow,
    )
    approved = context.approval.terms if context.approval else {}
    request = _request(context, example, example_file)
    trial = await _publisher(context).publish(draft, request, approved=approved)
    if draft.instructions and request:
        trial += " `try_service` with no request gives buyers a real example of its result."
    text = f"On sale at {_where(context, draft.name)} {trial}"
    return Result(text, Effect.CHANGED, exposure=_exposure(draft.service))


@tool("shop", Risk.CAUTION, OpenTo.SUBTASKS, needs_wallet=True)
async def try_service(
    context: Context,
    name: ServiceName,
    request: Annotated[Text, Field(max_length=32_000)] | None = None,
    file: str | None = None,
) -> Result:
    """Run a published service as a buyer would get it: on a request, a file of yours, or else its
    example. What it thinks or buys costs you."""
    shop = context.component(Shop)
    service, files = shop.services.require(name), shop.services.files(name)
    if (sent := _request(context, request, file)) is None:
        sent = shop.services.example(name, "input") or service.example.encode()
    if service.command:
        trial = await _publisher(context).try_command(service, files, sent)
        assert trial.result
        result, cost = trial.result, trial.cost
    else:
        text = sent.decode(errors="replace")
        with (
            context.budget.share(service.price.scaled(SPENDING_SHARE)) as budget,
            laid_out(files) as folder,
        ):
            reply = await shop.order_agent.work(ModelOrder(service, text, "", folder), budget)
        made = Body(context.core.home, storable(reply).encode())
        result, cost = await checked_result(service, made), budget.spent
        if text and text == service.example:
            shop.services.note_example_output(name, as_listed(result))
    shown = _shown(context, result)
    text = f"[it cost {cost}]\n{shown}" if service.spends else shown
    return Result(text, Effect.OBSERVED, exposure=_exposure(service))


def _request(context: Context, text: str | None, file: str | None) -> bytes | None:
    if file:
        return context.workspace.read(file)
    return None if text is None else storable(text).encode()


def _shown(context: Context, result: Body) -> str:
    with closing(result):
        if formats.is_text(result.media_type):
            return result.whole().decode(errors="replace") or "[no output]"
        path = f"tried{mimetypes.guess_extension(result.media_type) or '.bin'}"
        context.workspace.write(f"{_RESULTS}/{path}", result.whole())
        return f"[{described(result, result.media_type)}, saved in {_RESULTS}/{path}]"


def _exposure(service: Service) -> Exposure:
    return Exposure.OUTSIDE if service.may_buy or service.refresh else Exposure.NONE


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
async def list_services(context: Context, name: ServiceName | None = None) -> Result:
    """What you sell, with sales, lost buyers and margin. With a name: its whole funnel, by version
    and price, and recent failed requests."""
    reports, zone = context.component(Shop).reports, context.core.zone
    if name:
        report, failures = reports.named(name), reports.failed_requests(name)
        quoted = funnel_text.failed_requests(failures, zone)
        text = paragraphs(funnel_text.in_full(report, zone), quoted)
        return Result(text, Effect.OBSERVED, quoted=quoted)
    every = reports.all(withdrawn=True)
    lines = [funnel_text.in_a_line(each) for each in every if each.service.on_sale]
    where = f"Each is at {_where(context, 'NAME')}" if lines else "Nothing is on sale."
    return Result("\n".join(filter(None, [*lines, where, funnel_text.withdrawn(every)])))


def _publisher(context: Context) -> Publisher:
    return Publisher(context.core, context.bank, context.shell, context.component(Shop).order_agent)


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
