"""Names the chains that an agent can use, and the ways in which reading one can fail."""

from dataclasses import dataclass

from automaton.core.errors import AutomatonError

PRACTICE_PORT = 8404


@dataclass(frozen=True)
class Network:
    name: str
    """Also its name in x402 version 1."""
    title: str
    chain_id: int
    usdc: str
    usdc_name: str
    """With `usdc_version`, the token's EIP-712 domain."""
    usdc_version: str
    rpc_url: str
    facilitator_url: str
    confirmations: int
    """How many blocks must follow a block before it is believed."""
    identity_registry: str
    reputation_registry: str
    real_money: bool = False
    is_local: bool = False
    """Whether it runs on the owner's own machines, with a faucet beside its node."""

    @property
    def caip2(self) -> str:
        return f"eip155:{self.chain_id}"


BASE = Network(
    name="base",
    title="Base",
    chain_id=8453,
    usdc="0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    usdc_name="USD Coin",
    usdc_version="2",
    rpc_url="https://mainnet.base.org",
    # It needs no account, and can only submit what was signed, to the payee that was signed for.
    facilitator_url="https://facilitator.payai.network",
    confirmations=3,
    identity_registry="0x8004A169FB4a3325136EB29fA0ceB6D2e539a432",
    reputation_registry="0x8004BAa17C55a88189AE136b182e5fdA19dE9b63",
    real_money=True,
)
BASE_SEPOLIA = Network(
    name="base-sepolia",
    title="Base Sepolia",
    chain_id=84532,
    usdc="0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    usdc_name="USDC",
    usdc_version="2",
    rpc_url="https://sepolia.base.org",
    facilitator_url="https://x402.org/facilitator",
    confirmations=3,
    identity_registry="0x8004A818BFB912233c491871b3d84c89A494BD9e",
    reputation_registry="0x8004B663056A597Dffe9eCcC1965A193B7388713",
)
# With a chain id of its own, nothing signed in practice is valid anywhere else.
PRACTICE = Network(
    name="practice",
    title="the practice network",
    chain_id=402402,
    usdc="0x4024020000000000000000000000000000000001",
    usdc_name="Practice USDC",
    usdc_version="2",
    rpc_url=f"http://127.0.0.1:{PRACTICE_PORT}/rpc",
    facilitator_url=f"http://127.0.0.1:{PRACTICE_PORT}/facilitator",
    confirmations=0,
    identity_registry="0x4024020000000000000000000000000000000002",
    reputation_registry="0x4024020000000000000000000000000000000003",
    is_local=True,
)
NETWORKS = {network.name: network for network in (BASE, BASE_SEPOLIA, PRACTICE)}


class ChainError(AutomatonError):
    """The chain could not be read. That says nothing about what is on it."""


class NodeRefusedError(ChainError):
    """The node answered, but with an error."""


class RevertedError(NodeRefusedError):
    """The contract itself refused the call."""


class RateLimitedError(NodeRefusedError):
    """The node asks for a pause. Asking for less would not help."""


class GarbledReplyError(NodeRefusedError):
    """What came back is not JSON-RPC, such as a proxy's error page."""


class WrongChainError(ChainError):
    """The node serves another network than the wallet's."""

    def __init__(self, chain_id: int, network: Network) -> None:
        super().__init__(
            f"`chain.rpc_url` serves chain {chain_id}, but {network.name} is {network.chain_id}."
        )
        self.chain_id = chain_id


class StaleNodeError(ChainError):
    """The node answers, but no longer follows the chain."""
