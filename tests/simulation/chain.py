"""A chain with two-second blocks and one token, whose authorizations follow EIP-3009."""

from dataclasses import dataclass

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
USED = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
LISTED, UNLISTED, OWNER, SELLER, GATEWAY, FAUCET, ELSEWHERE = ("0x" + d * 40 for d in "1235678")
BLOCK_SECONDS = 2
MICROS = 10**6


@dataclass(frozen=True)
class Movement:
    block: int
    sender: str
    recipient: str
    micros: int
    nonce: str | None


def transaction_of(block):
    """Everything in one block shares one transaction, as when a facilitator batches."""
    return f"0x{block:064x}"


class Chain:
    def __init__(self, clock, network):
        self.clock, self.network = clock, network
        self.start = int(clock.now()) - 100
        self.movements = []
        self._pending, self._uses = [], {}

    def timestamp(self, block):
        return self.start + block * BLOCK_SECONDS

    def head(self):
        head = int(self.clock.now() - self.start) // BLOCK_SECONDS
        while self._pending and self._pending[0][0] <= head:
            self._execute(*self._pending.pop(0))
        return head

    def submit(self, signed, delay=0):
        """Returns the block in which it is tried."""
        block = self.head() + 1 + delay // BLOCK_SECONDS
        self._pending.append((block, signed))
        self._pending.sort(key=lambda pair: pair[0])
        return block

    def deposit(self, recipient, micros):
        self.submit({"from": FAUCET, "to": recipient, "value": micros})

    def balance(self, address, block):
        return sum(
            m.micros * ((m.recipient == address) - (m.sender == address))
            for m in self.movements
            if m.block <= block
        )

    def used(self, payer, nonce, block):
        movement = self._uses.get((payer.lower(), nonce))
        return bool(movement) and movement.block <= block

    def movement_of(self, signed):
        """None if its nonce is unused, or was used for something else."""
        self.head()
        moved = self._uses.get((signed["from"].lower(), signed["nonce"]))
        wanted = signed["to"].lower(), int(signed["value"])
        return moved if moved and (moved.recipient, moved.micros) == wanted else None

    def objection(self, signed, block):
        """Why the token would revert it, in a facilitator's words."""
        if not int(signed["validAfter"]) < self.timestamp(block) < int(signed["validBefore"]):
            return "invalid_exact_evm_payload_authorization_valid_before"
        if self.used(signed["from"], signed["nonce"], block):
            return "invalid_exact_evm_nonce_already_used"
        if self.balance(signed["from"].lower(), block) < int(signed["value"]):
            return "insufficient_funds"
        return None

    def events(self, first, last):
        for index, m in enumerate(self.movements):
            if not first <= m.block <= last:
                continue
            sender, recipient = (f"0x{int(party, 16):064x}" for party in (m.sender, m.recipient))
            place = {"blockNumber": hex(m.block), "transactionHash": transaction_of(m.block)}
            place |= {"address": self.network.usdc, "data": hex(m.micros)}
            if m.nonce:
                yield {"topics": [USED, sender, m.nonce], "logIndex": hex(2 * index), **place}
            yield {"topics": [TRANSFER, sender, recipient], "logIndex": hex(2 * index + 1), **place}

    def _execute(self, block, signed):
        sender, micros, nonce = signed["from"].lower(), int(signed["value"]), signed.get("nonce")
        if nonce and self.objection(signed, block):
            return
        if sender != FAUCET and self.balance(sender, block) < micros:
            return
        self.movements.append(Movement(block, sender, signed["to"].lower(), micros, nonce))
        self._uses[sender, nonce] = self.movements[-1]
