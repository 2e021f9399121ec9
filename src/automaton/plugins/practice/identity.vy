# pragma version 0.4.3
# pragma evm-version cancun
"""
@title Practice identity registry
@notice ERC-8004's identity registry, with its selectors and events. Of ERC-721 it lacks
        `safeTransferFrom`. It has no constructor: place the runtime code anywhere.
"""

struct Entry:
    key: String[64]
    content: Bytes[256]

event Transfer:
    sender: indexed(address)
    recipient: indexed(address)
    tokenId: indexed(uint256)

event Approval:
    owner: indexed(address)
    approved: indexed(address)
    tokenId: indexed(uint256)

event ApprovalForAll:
    owner: indexed(address)
    operator: indexed(address)
    approved: bool

event Registered:
    agentId: indexed(uint256)
    agentURI: String[LONGEST_URI]
    owner: indexed(address)

event URIUpdated:
    agentId: indexed(uint256)
    newURI: String[LONGEST_URI]
    updatedBy: indexed(address)

event MetadataSet:
    agentId: indexed(uint256)
    indexedMetadataKey: indexed(String[64])
    metadataKey: String[64]
    metadataValue: Bytes[256]

LONGEST_URI: constant(uint256) = 8192
WALLET_KEY: constant(String[64]) = "agentWallet"
LONGEST_DEADLINE_SECONDS: constant(uint256) = 300
DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
WALLET_TYPE: constant(bytes32) = keccak256(
    "AgentWalletSet(uint256 agentId,address newWallet,address owner,uint256 deadline)"
)

name: public(constant(String[13])) = "AgentIdentity"
symbol: public(constant(String[5])) = "AGENT"
getVersion: public(constant(String[5])) = "2.0.0"

balanceOf: public(HashMap[address, uint256])
getApproved: public(HashMap[uint256, address])
isApprovedForAll: public(HashMap[address, HashMap[address, bool]])
getMetadata: public(HashMap[uint256, HashMap[String[64], Bytes[256]]])
# Not public: the real registry does not tell how many agents it has.
minted: uint256
owners: HashMap[uint256, address]
uris: HashMap[uint256, String[LONGEST_URI]]


@external
def register(agentURI: String[LONGEST_URI] = "", metadata: DynArray[Entry, 16] = []) -> uint256:
    agentId: uint256 = self.minted
    self.minted = agentId + 1
    self.owners[agentId] = msg.sender
    self.balanceOf[msg.sender] += 1
    self.uris[agentId] = agentURI
    log Transfer(sender=empty(address), recipient=msg.sender, tokenId=agentId)
    log Registered(agentId=agentId, agentURI=agentURI, owner=msg.sender)
    self._set_wallet(agentId, msg.sender)
    for entry: Entry in metadata:
        assert entry.key != WALLET_KEY, "reserved key"
        self._set(agentId, entry.key, entry.content)
    return agentId


@external
def setAgentURI(agentId: uint256, newURI: String[LONGEST_URI]):
    assert self._may_change(msg.sender, agentId), "Not authorized"
    self.uris[agentId] = newURI
    log URIUpdated(agentId=agentId, newURI=newURI, updatedBy=msg.sender)


@external
def setMetadata(agentId: uint256, key: String[64], content: Bytes[256]):
    assert self._may_change(msg.sender, agentId), "Not authorized"
    assert key != WALLET_KEY, "reserved key"
    self._set(agentId, key, content)


@external
def setAgentWallet(agentId: uint256, newWallet: address, deadline: uint256, signature: Bytes[65]):
    assert self._may_change(msg.sender, agentId), "Not authorized"
    assert newWallet != empty(address), "bad wallet"
    assert block.timestamp <= deadline, "expired"
    assert deadline <= block.timestamp + LONGEST_DEADLINE_SECONDS, "deadline too far"
    domain: bytes32 = keccak256(
        abi_encode(DOMAIN_TYPE, keccak256("ERC8004IdentityRegistry"), keccak256("1"), chain.id, self)
    )
    consent: bytes32 = keccak256(
        abi_encode(WALLET_TYPE, agentId, newWallet, self.owners[agentId], deadline)
    )
    signer: address = ecrecover(
        keccak256(concat(b"\x19\x01", domain, consent)),
        convert(slice(signature, 64, 1), uint8),
        extract32(signature, 0),
        extract32(signature, 32),
    )
    assert signer == newWallet, "invalid wallet sig"
    self._set_wallet(agentId, newWallet)


@external
def unsetAgentWallet(agentId: uint256):
    assert self._may_change(msg.sender, agentId), "Not authorized"
    self._set(agentId, WALLET_KEY, b"")


@external
def approve(approved: address, agentId: uint256):
    owner: address = self._owner(agentId)
    assert msg.sender == owner or self.isApprovedForAll[owner][msg.sender], "Not authorized"
    self.getApproved[agentId] = approved
    log Approval(owner=owner, approved=approved, tokenId=agentId)


@external
def setApprovalForAll(operator: address, approved: bool):
    self.isApprovedForAll[msg.sender][operator] = approved
    log ApprovalForAll(owner=msg.sender, operator=operator, approved=approved)


@external
def transferFrom(owner: address, recipient: address, agentId: uint256):
    assert self._may_change(msg.sender, agentId), "Not authorized"
    assert owner == self.owners[agentId] and recipient != empty(address)
    self.owners[agentId] = recipient
    self.getApproved[agentId] = empty(address)
    self.balanceOf[owner] -= 1
    self.balanceOf[recipient] += 1
    self._set(agentId, WALLET_KEY, b"")
    log Transfer(sender=owner, recipient=recipient, tokenId=agentId)


@external
@view
def ownerOf(agentId: uint256) -> address:
    return self._owner(agentId)


@external
@view
def tokenURI(agentId: uint256) -> String[LONGEST_URI]:
    _: address = self._owner(agentId)
    return self.uris[agentId]


@external
@view
def getAgentWallet(agentId: uint256) -> address:
    stored: Bytes[256] = self.getMetadata[agentId][WALLET_KEY]
    if len(stored) == 0:
        return empty(address)
    return convert(convert(slice(stored, 0, 20), uint256), address)


@external
@view
def isAuthorizedOrOwner(spender: address, agentId: uint256) -> bool:
    return self._may_change(spender, agentId)


@internal
@view
def _owner(agentId: uint256) -> address:
    if agentId >= self.minted:
        raw_revert(abi_encode(agentId, method_id=method_id("ERC721NonexistentToken(uint256)")))
    return self.owners[agentId]


@internal
@view
def _may_change(spender: address, agentId: uint256) -> bool:
    owner: address = self._owner(agentId)
    return spender in [owner, self.getApproved[agentId]] or self.isApprovedForAll[owner][spender]


@internal
def _set_wallet(agentId: uint256, wallet: address):
    self._set(agentId, WALLET_KEY, slice(convert(wallet, bytes32), 12, 20))


@internal
def _set(agentId: uint256, key: String[64], content: Bytes[256]):
    self.getMetadata[agentId][key] = content
    log MetadataSet(agentId=agentId, indexedMetadataKey=key, metadataKey=key, metadataValue=content)
