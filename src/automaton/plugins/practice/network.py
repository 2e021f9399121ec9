"""Serves the whole practice network as one ASGI application."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from automaton.core.clock import Clock
from automaton.core.errors import InputError
from automaton.core.fields import parse_address
from automaton.core.usd import Usd
from automaton.money.networks import PRACTICE, Network
from automaton.plugins.practice.answers import Answer, stand_in
from automaton.plugins.practice.bazaar import INDEXING_SECONDS, PracticeBazaar
from automaton.plugins.practice.bazaar_api import BazaarApi
from automaton.plugins.practice.bazaar_rules import ListingValidator, note_settlement
from automaton.plugins.practice.chain import PracticeChain, mint
from automaton.plugins.practice.facilitator import (
    ChainSigner,
    FacilitatorConditions,
    PracticeFacilitator,
)
from automaton.plugins.practice.gateway import PracticeGateway
from automaton.plugins.practice.http import ERROR_HANDLERS, parse_as, parse_object, read_body, reply
from automaton.plugins.practice.rpc import NodeConditions, Rpc
from automaton.plugins.practice.store import NetworkStore

SELLERS_PATH = "/practice-sellers"
"""Where `practice serve --market` has its rivals."""


class _FaucetRequest(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    address: str
    usd: str = "0"
    wei: int = Field(0, ge=0, le=10**27)


class PracticeNetwork:
    """Builds the network in the file `store`, or else in memory. Any thread may call it."""

    def __init__(
        self,
        clock: Clock,
        network: Network = PRACTICE,
        store: Path | None = None,
        answer: Answer = stand_in,
        *,
        like_base: bool = False,
    ) -> None:
        self._clock = clock
        self._store = NetworkStore(store)
        self.chain = chain = PracticeChain(self._store, clock, network, like_base)
        self.node = NodeConditions.like_base() if like_base else NodeConditions()
        self.facilitator = (
            FacilitatorConditions.like_base() if like_base else FacilitatorConditions()
        )
        self._rpc = Rpc(chain, clock, self.node)
        self.bazaar = PracticeBazaar(self._store, clock, INDEXING_SECONDS if like_base else 0)
        # The rivals of an earlier run are gone.
        self.bazaar.drop(f"http://127.0.0.1:*{SELLERS_PATH}/*")
        self.settler = facilitator = PracticeFacilitator(
            ChainSigner(chain),
            clock,
            network,
            self.facilitator,
            chain.seconds_until_mined,
            partial(note_settlement, self.bazaar),
        )
        validator = ListingValidator(self.bazaar, network, self.facilitator)
        gateway = PracticeGateway(self._store, facilitator, clock, network, answer)
        self.gateway_address = gateway.address
        routes = [
            Route("/rpc", self._serve_rpc, methods=["POST"]),
            Route("/faucet", self._serve_faucet, methods=["POST"]),
            Route("/v1/chat/completions", gateway.serve, methods=["POST"]),
            *facilitator.routes,
            *BazaarApi(self.bazaar, validator).routes,
        ]
        self.app = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)

    def faucet(self, address: str, usd: Usd, wei: int = 0) -> str:
        """Give money. Return the last transaction's hash, or "0x" if there was nothing to give."""
        recipient = bytes.fromhex(parse_address(address)[2:])
        if not any(recipient):
            raise InputError("Nobody owns the zero address. Give a wallet's address.")
        last = b""
        with self._store.transaction():
            if usd:
                last = self.chain.transact(self.chain.token, mint(recipient, usd)).hash
            if wei:
                last = self.chain.transact(recipient, wei=wei).hash
        return f"0x{last.hex()}"

    def mine(self, blocks: int = 1) -> None:
        self.chain.mine(blocks)

    def close(self) -> None:
        self._store.close()

    async def _serve_rpc(self, request: Request) -> Response:
        status, answer = self._rpc.respond(await read_body(request))
        return Response(status_code=204) if answer is None else reply(answer, status)

    async def _serve_faucet(self, request: Request) -> Response:
        asked = parse_as(_FaucetRequest, parse_object(await read_body(request)), "request")
        address, usd = parse_address(asked.address), Usd.parse(asked.usd)
        if not (usd or asked.wei):
            raise InputError("The amount is zero. Ask for some `usd` or `wei`.")
        transaction = self.faucet(address, usd, asked.wei)
        # Whoever asked will look at the balance next.
        while seconds := self.chain.seconds_until_mined(transaction):
            await self._clock.sleep(seconds)
        return reply({"address": address, "usd": usd.decimal, "wei": str(asked.wei)})
