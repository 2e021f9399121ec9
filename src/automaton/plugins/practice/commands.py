"""Declares `demo`, `practice serve`, `practice faucet` and `practice trial`."""

import re
import signal
import sys
from contextlib import closing, nullcontext, suppress
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import YesOption, confirm, fields, show, show_json, to_json
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import parse_address
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.money.networks import PRACTICE, PRACTICE_PORT

PortOption = Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="On 127.0.0.1.")]
_DEMO_CAP = Usd.parse("0.25")

_MOST_SEEDS = 100
_TRIAL_GENESIS = "Earn your keep by selling services over x402. Make more than you spend."


class Demand(StrEnum):
    REAL = "real"
    BUSY = "busy"


DemandOption = Annotated[
    Demand, typer.Option(help="`real` follows published figures. `busy` is richer, and invented.")
]

PRACTICE_GROUP = Group("practice", "A local network with play money.")


@command("practice serve")
def serve(
    home: Home,
    port: PortOption = PRACTICE_PORT,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A model server on loopback to answer for the gateway."),
    ] = None,
    like_base: Annotated[
        bool, typer.Option("--like-base", help="With Base's blocks, confirmations and limits.")
    ] = False,
    market: Annotated[bool, typer.Option("--market", help="With rivals and buyers.")] = False,
    demand: DemandOption = Demand.REAL,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Draws the market.")] = 1,
    as_json: bool = False,
) -> None:
    """Run a chain, an x402 facilitator and Bazaar, a faucet and a model gateway.

    Port 0 picks a free one.

    \b
    Example:
      automaton practice serve
    """
    import asyncio  # The help loads every command, and has no time to spare.

    if not market and (demand, seed) != (Demand.REAL, 1):
        raise InputError("--demand and --seed describe the market. Add --market.")
    with suppress(KeyboardInterrupt):
        drawn = (seed, demand) if market else None
        asyncio.run(_serve(port, upstream, like_base, drawn, home, as_json))


async def _serve(
    port: int,
    upstream: str | None,
    like_base: bool,
    drawn: tuple[int, Demand] | None,
    home: Home,
    as_json: bool,
) -> None:
    import asyncio

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    from automaton.core.serving import listen, serving, url_of
    from automaton.plugins.practice.answers import Answer, Upstream, stand_in

    answer: Answer = stand_in if upstream is None else Upstream(upstream)
    try:
        listener = listen(port)
    except AutomatonError as error:
        raise AutomatonError(f"{error} Choose another with --port.") from None

    # Last, so that a refusal need not wait for the EVM to load.
    from automaton.plugins.practice.market.live import trading
    from automaton.plugins.practice.network import PracticeNetwork

    port = listener.getsockname()[1]
    store = home.root / "practice" / f"{port}.db"
    with (
        listener,
        closing(
            PracticeNetwork(Clock(), store=store, answer=answer, like_base=like_base)
        ) as network,
    ):
        url = url_of(listener)
        async with (
            trading(network, Clock(), url, *drawn) if drawn else nullcontext(),
            serving(network.app, listener),
        ):
            _announce(url, port, store, upstream, like_base, drawn[1] if drawn else None, as_json)
            sys.stdout.flush()
            await stop.wait()


def _announce(
    url: str,
    port: int,
    store: Path,
    upstream: str | None,
    like_base: bool,
    demand: Demand | None,
    as_json: bool,
) -> None:
    from automaton.plugins.practice.market.simulation import DEMAND_IN_WORDS

    facts: dict[str, object] = {
        "rpc_url": f"{url}/rpc",
        "facilitator_url": f"{url}/facilitator",
        "chain_id": PRACTICE.chain_id,
        "usdc_address": PRACTICE.usdc,
        "usdc_name": PRACTICE.usdc_name,
        "usdc_version": PRACTICE.usdc_version,
        "gateway_url": f"{url}/v1",
        "identity_registry": PRACTICE.identity_registry,
        "reputation_registry": PRACTICE.reputation_registry,
    }
    if demand:
        facts |= {"demand": demand, "demand_is_invented": demand is Demand.BUSY}
    if as_json:
        return print(to_json(facts))
    show("The practice network is running. Its money is play money. Ctrl-C stops it.")
    lines = [
        ("Chain", f"{facts['rpc_url']} (id {PRACTICE.chain_id})"),
        ("Blocks", "every two seconds, with Base's limits" if like_base else "at once"),
        ("USDC", PRACTICE.usdc),
        ("Facilitator", facts["facilitator_url"]),
        ("Bazaar", f"{url}/discovery/resources"),
        ("Market", demand and DEMAND_IN_WORDS[demand]),
        ("Model gateway", f"{facts['gateway_url']}, answered by {upstream or 'a stand-in'}"),
        ("Kept in", store),
        ("Get money", f"automaton practice faucet ADDRESS 20 --port {port}"),
    ]
    show(fields(lines))


@command("practice faucet", dashed=True)
def faucet(
    address: Annotated[str, typer.Argument(help="Who gets it.")],
    usd: Annotated[str, typer.Argument(help="Dollars, such as 5 or 0.25.")],
    eth: Annotated[str, typer.Option(metavar="AMOUNT", help="Also give ETH, for gas.")] = "0",
    port: PortOption = PRACTICE_PORT,
) -> Shown[dict[str, str]]:
    """Give play USDC to an address.

    \b
    Example:
      automaton practice faucet 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1 20
    """
    recipient, wei = parse_address(address), _parse_wei(eth)
    amount = Usd.parse(usd) if wei else Usd.parse_positive(usd)
    gift = {"address": str(recipient), "usd": amount.decimal, "wei": str(wei)}
    _ask_faucet(port, gift)
    gas = f" and {eth.strip()} play ETH" if wei else ""
    return Shown(gift, f"Gave {amount} of play USDC{gas} to {recipient}.")


def _parse_wei(eth: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,18})?|\.[0-9]{1,18}", eth.strip()):
        raise InputError(f"{eth[:40]!r} is not an amount of ETH. Give one such as 1 or 0.01.")
    return int(Decimal(eth.strip()).scaleb(18))


def _ask_faucet(port: int, gift: dict[str, str]) -> None:
    import httpx

    url = f"http://127.0.0.1:{port}/faucet"
    try:
        response = httpx.post(url, json=gift, trust_env=False, timeout=30)
        answer = response.json()
        if response.status_code in (400, 500):
            raise AutomatonError(f"The faucet refused. {answer['error']['message']}")
        if answer == gift:
            return
    except httpx.ReadTimeout:
        raise AutomatonError(
            f"Port {port} did not answer in time. Check the balance before asking again."
        ) from None
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        pass
    raise AutomatonError(
        f"No practice network answers on port {port}. "
        f"Start one with `automaton practice serve --port {port}`."
    )


@command("practice trial")
def trial(
    home: Home,
    model: Annotated[str, typer.Option(metavar="M", help="provider:name, as for `init`.")],
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")
    ] = None,
    genesis: Annotated[str, typer.Option(metavar="TEXT", help="Its purpose.")] = _TRIAL_GENESIS,
    budget: Annotated[
        str, typer.Option(metavar="USD", help="The play money it starts with.")
    ] = "5",
    cap: Annotated[
        str | None,
        typer.Option(metavar="USD", help="Real thinking in each life. If unset, the budget."),
    ] = None,
    days: Annotated[
        int, typer.Option(min=1, max=365, metavar="N", help="How long a life is.")
    ] = 30,
    seed: Annotated[
        list[int] | None, typer.Option(min=0, metavar="N", help="Draws the market. Repeatable.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST_SEEDS, metavar="COUNT", help="So many, from --seed or 1 up."),
    ] = None,
    demand: DemandOption = Demand.REAL,
    page: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the page goes. If unset, a temporary folder."),
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep each life's home in here.")
    ] = None,
    yes: YesOption = False,
    as_json: bool = False,
) -> None:
    """Learn whether an agent would earn: a life in a simulated market, on a fast clock.

    \b
    Example:
      automaton practice trial --model openai:gpt-5.2 --seeds 3
    """
    from automaton.plugins.practice.trial.plan import TrialPlan

    chosen = list(dict.fromkeys(seed or [1]))
    if seeds and len(chosen) > 1:
        raise InputError("Give several --seed or a count of --seeds, not both.")
    if seeds:
        chosen = list(range(chosen[0], chosen[0] + seeds))
    funds = Usd.parse_positive(budget)
    most = Usd.parse_positive(cap) if cap else funds
    plan = TrialPlan(model, base_url, genesis, funds, most, days, demand.value, chosen, page, keep)
    plan.check(home)
    confirm(
        f"Let the trial spend up to {most.scaled(len(chosen))} of real money on {model}?", yes=yes
    )
    from automaton.plugins.practice.trial.series import run_series

    run_series(plan, home, as_json=as_json)


@command("demo")
def demo(
    model: Annotated[
        str | None, typer.Option(metavar="M", help="A real model in the stand-in's place.")
    ] = None,
    yes: YesOption = False,
    as_json: bool = False,
) -> None:
    """Watch a whole life, offline, in a temporary home.

    \b
    Example:
      automaton demo
    """
    if model:
        confirm(f"Let the demo spend up to {_DEMO_CAP} of real money on {model}?", yes=yes)
    from automaton.plugins.practice.demo import live_a_life, tell_the_story

    if as_json:
        return show_json(live_a_life(lambda _: None, model, _DEMO_CAP))
    tell_the_story(model, _DEMO_CAP)
