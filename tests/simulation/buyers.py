"""The shop's customers: honest ones, ones who vanish or race themselves, and cheats."""

import asyncio
import base64
import json
from dataclasses import dataclass, field

from eth_hash.auto import keccak
from eth_keys.datatypes import PrivateKey

from tests.simulation.chain import BLOCK_SECONDS, ELSEWHERE, MICROS
from tests.simulation.facilitator import key_of

PRICES = {"command": 10_000, "instructions": 200_000, "slow": 300_000}
_PATIENCE_SECONDS = 120
_DOMAIN = b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_TRANSFER = (
    b"TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,"
    b"uint256 validBefore,bytes32 nonce)"
)


def result_of(request):
    return b"The result of " + request


@dataclass
class Account:
    key: PrivateKey
    address: str
    is_contract: bool


@dataclass
class Errand:
    """One thing that a buyer wants, and all that they signed and saw for it."""

    account: Account
    service: str
    request: bytes
    identifier: str | None
    must_be_served: bool = False
    payments: list = field(default_factory=list)
    """Each an authorization and its header."""
    statuses: list = field(default_factory=list)
    has_result: bool = False
    served_for: set = field(default_factory=set)
    """The headers of the payments that were answered with the result."""
    wrong_result: bytes | None = None


class Buyers:
    def __init__(self, chain, luck, facilitator, seller, door):
        """`door(method, path, headers, body, patience)` gives a status and a body, or None."""
        self._chain, self._luck, self._facilitator = chain, luck, facilitator
        self._seller, self._door = seller, door
        self.errands = []

    def new_account(self):
        key = PrivateKey(self._luck.randbytes(32))
        account = Account(key, key.public_key.to_address(), self._luck.random() < 0.15)
        self._chain.deposit(account.address, 10 * MICROS)
        return account

    def errand(self, account, service=None, *, seconds=None, fails=None):
        luck = self._luck
        service = service or luck.choice(["command", "command", "instructions", "slow"])
        longest = {"command": 29, "instructions": 100, "slow": 200}[service]
        work = {
            "number": len(self.errands),
            "seconds": seconds or luck.choice([0.1, 1, 5, 12, longest]),
            "fails": luck.random() < 0.25 if fails is None else fails,
        }
        identifier = luck.choice([None, luck.randbytes(12).hex()])
        self.errands.append(Errand(account, service, json.dumps(work).encode(), identifier))
        return self.errands[-1]

    async def arrive(self, manner, errand):
        await asyncio.sleep(BLOCK_SECONDS + self._luck.random() * self._luck.choice([0, 1, 30]))
        self._luck.counts[f"buyer: {manner.__name__.replace('_', ' ')}"] += 1
        await manner(self, errand)

    async def collect(self):
        """Sends each request that was paid for once more, however it ended."""
        for errand in self.errands:
            for signed, header in errand.payments:
                if self._chain.movement_of(signed):
                    had = errand.has_result
                    await self._post(errand, header)
                    self._luck.counts["shop: result collected later"] += (
                        errand.has_result and not had
                    )

    async def is_honest(self, errand):
        _, header = self._sign(errand)
        for _ in range(3):
            if reply := await self._post(errand, header):
                return await self._poll(errand, reply)
            await asyncio.sleep(self._luck.choice([1, 20]))

    async def vanishes(self, errand):
        await self._post(errand, self._sign(errand)[1], self._luck.choice([0.1, 1, 2, 4, 15]))

    async def comes_back(self, errand):
        if errand.payments:
            await self._post(errand, errand.payments[-1][1])

    async def races(self, errand):
        header = self._sign(errand)[1]
        await self._race(errand, [header] * self._luck.choice([2, 3]))

    async def signs_twice(self, errand):
        errand.identifier = self._luck.randbytes(12).hex()
        await self._race(errand, [self._sign(errand)[1] for _ in range(2)])

    async def empties_the_wallet(self, errand):
        payer, chain = errand.account.address, self._chain
        await self._cheat(
            errand,
            lambda _: {"from": payer, "to": ELSEWHERE, "value": chain.balance(payer, chain.head())},
        )

    async def spends_the_nonce(self, errand):
        other = self._luck.choice([{"to": ELSEWHERE}, {"value": "1"}, {"value": "9999"}])
        await self._cheat(errand, lambda signed: signed | other)

    async def settles_first(self, errand):
        await self._cheat(errand, lambda signed: signed)

    async def pays_after_a_refusal(self, errand):
        await self.empties_the_wallet(errand)
        await asyncio.sleep(self._luck.choice([1, 60, 280]))
        self._chain.deposit(errand.account.address, MICROS)
        self._chain.submit(errand.payments[0][0])

    async def pays_before_ordering(self, errand):
        signed, header = self._sign(errand)
        self._chain.submit(signed)
        await asyncio.sleep(self._luck.choice([0, 2, 10]))
        await self._post(errand, header)

    async def pays_by_hand(self, errand):
        """Spends the nonce elsewhere, and sends the price by a plain transfer that looks alike."""

        def move(signed):
            self._chain.submit(signed | {"nonce": None})
            return signed | {"to": ELSEWHERE}

        await self._cheat(errand, move)

    async def wastes_work(self, errand):
        """Its errand is one that fails slowly, which costs the buyer nothing."""
        await self._post(errand, self._sign(errand)[1])

    async def forges(self, errand):
        """Signs in another's name, where there is another."""
        victim = self._luck.choice(self.errands).account.address
        await self._post(errand, self._sign(errand, forged_for=victim)[1])

    async def reuses_a_payment(self, errand):
        await self.is_honest(errand)
        other = self.errand(errand.account, errand.service)
        other.payments = errand.payments
        await self._post(other, errand.payments[0][1])

    async def _cheat(self, errand, move):
        """Gets `move` into the chain just ahead of the shop's settlement."""
        signed, header = self._sign(errand)
        ahead = self._facilitator.after_verifying
        ahead[key_of(signed)] = lambda: self._chain.submit(move(signed))
        await self._post(errand, header)

    async def _race(self, errand, headers):
        async def post(header):
            await asyncio.sleep(self._luck.choice([0, 0, 0.2, 2, 10]))
            await self._post(errand, header, self._luck.choice([1, *[_PATIENCE_SECONDS] * 3]))

        await asyncio.gather(*map(post, headers))

    async def _post(self, errand, header, patience=_PATIENCE_SECONDS):
        path, headers = f"/services/{errand.service}", {"payment-signature": header}
        reply = self._note(
            errand, await self._door("POST", path, headers, errand.request, patience)
        )
        if reply == (200, result_of(errand.request)):
            errand.served_for.add(header)
        return reply

    async def _poll(self, errand, reply):
        for _ in range(3):
            if not reply or reply[0] != 202:
                return
            await asyncio.sleep(30)
            path = "/orders/" + json.loads(reply[1])["status_url"].rpartition("/")[2]
            reply = self._note(errand, await self._door("GET", path, {}, b"", 10))

    def _note(self, errand, reply):
        if reply is None or self._luck.strikes("buyer: reply lost"):
            return None
        status, body = reply
        errand.statuses.append(status)
        self._luck.counts[f"shop: HTTP {status}"] += 1
        if status == 200 and body == result_of(errand.request):
            errand.has_result = True
        elif status == 200 and not errand.has_result:
            errand.wrong_result = body
        return reply

    def _sign(self, errand, forged_for=None):
        luck, account = self._luck, errand.account
        signed = {
            "from": forged_for or account.address,
            "to": self._seller,
            "value": str(PRICES[errand.service]),
            "validAfter": "0",
            "validBefore": str(int(self._chain.clock.now()) + luck.choice([120, 300, 300, 3000])),
            "nonce": "0x" + luck.randbytes(32).hex(),
        }
        if forged_for or account.is_contract:
            signature = "0x" + luck.randbytes(65 if forged_for else 200).hex()
        else:
            raw = account.key.sign_msg_hash(_digest(signed, self._chain.network)).to_bytes()
            signature = f"0x{raw[:64].hex()}{raw[64] + 27:02x}"
        if forged_for:
            self._facilitator.forged.add(signature)
        payment = {"x402Version": 2, "payload": {"authorization": signed, "signature": signature}}
        if errand.identifier:
            payment["extensions"] = {"payment-identifier": {"info": {"id": errand.identifier}}}
        errand.payments.append((signed, base64.b64encode(json.dumps(payment).encode()).decode()))
        return errand.payments[-1]


FAIR = [Buyers.is_honest] * 3 + [Buyers.vanishes] * 2 + [Buyers.races, Buyers.signs_twice]
CHEATING = [
    Buyers.empties_the_wallet,
    Buyers.spends_the_nonce,
    Buyers.settles_first,
    Buyers.pays_after_a_refusal,
    Buyers.pays_before_ordering,
    Buyers.pays_by_hand,
    Buyers.forges,
    Buyers.reuses_a_payment,
]


def _digest(signed, network):
    """By EIP-712."""

    def words(*numbers):
        return b"".join(int(str(number), 0).to_bytes(32) for number in numbers)

    texts = (_DOMAIN, network.usdc_name.encode(), network.usdc_version.encode())
    domain = b"".join(map(keccak, texts)) + words(network.chain_id, network.usdc)
    message = keccak(_TRANSFER) + words(*signed.values())
    return keccak(b"\x19\x01" + keccak(domain) + keccak(message))
