# pragma version 0.4.3
# pragma evm-version cancun
"""
@title Play USDC
@notice The part of USDC that EIP-3009 payments use, with its selectors, events and revert
        reasons. It has no constructor: place the runtime code anywhere, then call `initialize`.
"""

event Transfer:
    sender: indexed(address)
    recipient: indexed(address)
    value: uint256

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

event AuthorizationCanceled:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
TRANSFER_TYPE: constant(bytes32) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
CANCEL_TYPE: constant(bytes32) = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)")
# Half the order of secp256k1. Above it, a signature is the mirror image of another.
HIGHEST_S: constant(uint256) = 57896044618658097711785492504343953926418782139537452191302581570759080747168
TRANSFER_WITH_BYTES: constant(bytes4) = 0xcf092995

symbol: public(constant(String[4])) = "USDC"
decimals: public(constant(uint8)) = 6

name: public(String[64])
version: public(String[16])
minter: public(address)
DOMAIN_SEPARATOR: public(bytes32)
totalSupply: public(uint256)
balanceOf: public(HashMap[address, uint256])
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@external
def initialize(name: String[64], version: String[16], minter: address):
    assert self.DOMAIN_SEPARATOR == empty(bytes32), "FiatToken: contract is already initialized"
    self.name = name
    self.version = version
    self.minter = minter
    self.DOMAIN_SEPARATOR = keccak256(
        abi_encode(DOMAIN_TYPE, keccak256(name), keccak256(version), chain.id, self)
    )


@external
def mint(recipient: address, amount: uint256) -> bool:
    assert msg.sender == self.minter, "FiatToken: caller is not a minter"
    assert recipient != empty(address), "FiatToken: mint to the zero address"
    self.totalSupply += amount
    self.balanceOf[recipient] += amount
    log Transfer(sender=empty(address), recipient=recipient, value=amount)
    return True


@external
def transfer(recipient: address, amount: uint256) -> bool:
    self._move(msg.sender, recipient, amount)
    return True


@external
def transferWithAuthorization(
    payer: address,
    recipient: address,
    amount: uint256,
    validAfter: uint256,
    validBefore: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    self._pay(payer, recipient, amount, validAfter, validBefore, nonce, v, r, s)


@external
def cancelAuthorization(authorizer: address, nonce: bytes32, v: uint8, r: bytes32, s: bytes32):
    self._spend_nonce(
        authorizer, nonce, keccak256(abi_encode(CANCEL_TYPE, authorizer, nonce)), v, r, s
    )
    log AuthorizationCanceled(authorizer=authorizer, nonce=nonce)


# Vyper has no overloading, so the form that takes the signature as `bytes` is decoded here.
@external
def __default__():
    assert convert(slice(msg.data, 0, 4), bytes4) == TRANSFER_WITH_BYTES
    payer: address = empty(address)
    recipient: address = empty(address)
    amount: uint256 = 0
    validAfter: uint256 = 0
    validBefore: uint256 = 0
    nonce: bytes32 = empty(bytes32)
    offset: uint256 = 0
    payer, recipient, amount, validAfter, validBefore, nonce, offset = abi_decode(
        slice(msg.data, 4, 224), (address, address, uint256, uint256, uint256, bytes32, uint256)
    )
    length: uint256 = convert(slice(msg.data, offset + 4, 32), uint256)
    assert length == 65, "ECRecover: invalid signature length"
    r: bytes32 = convert(slice(msg.data, offset + 36, 32), bytes32)
    s: bytes32 = convert(slice(msg.data, offset + 68, 32), bytes32)
    v: uint8 = convert(slice(msg.data, offset + 100, 1), uint8)
    self._pay(payer, recipient, amount, validAfter, validBefore, nonce, v, r, s)


@internal
def _pay(
    payer: address,
    recipient: address,
    amount: uint256,
    validAfter: uint256,
    validBefore: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    assert block.timestamp > validAfter, "FiatTokenV2: authorization is not yet valid"
    assert block.timestamp < validBefore, "FiatTokenV2: authorization is expired"
    message: bytes32 = keccak256(
        abi_encode(TRANSFER_TYPE, payer, recipient, amount, validAfter, validBefore, nonce)
    )
    self._spend_nonce(payer, nonce, message, v, r, s)
    log AuthorizationUsed(authorizer=payer, nonce=nonce)
    self._move(payer, recipient, amount)


@internal
def _spend_nonce(
    authorizer: address, nonce: bytes32, message: bytes32, v: uint8, r: bytes32, s: bytes32
):
    assert not self.authorizationState[authorizer][nonce], "FiatTokenV2: authorization is used or canceled"
    assert convert(s, uint256) <= HIGHEST_S, "ECRecover: invalid signature 's' value"
    signer: address = ecrecover(
        keccak256(concat(b"\x19\x01", self.DOMAIN_SEPARATOR, message)), v, r, s
    )
    assert signer != empty(address) and signer == authorizer, "FiatTokenV2: invalid signature"
    self.authorizationState[authorizer][nonce] = True


@internal
def _move(sender: address, recipient: address, amount: uint256):
    assert recipient != empty(address), "ERC20: transfer to the zero address"
    assert self.balanceOf[sender] >= amount, "ERC20: transfer amount exceeds balance"
    self.balanceOf[sender] -= amount
    self.balanceOf[recipient] += amount
    log Transfer(sender=sender, recipient=recipient, value=amount)
