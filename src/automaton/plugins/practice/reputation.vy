# pragma version 0.4.3
# pragma evm-version cancun
"""
@title Practice reputation registry
@notice ERC-8004's reputation registry, with its selectors and events. Vyper's lists have bounds,
        so a reading covers the first MOST matches. It has no constructor: place the runtime code
        anywhere, then call `initialize`.
"""

interface Identities:
    def isAuthorizedOrOwner(spender: address, agentId: uint256) -> bool: view

struct Feedback:
    score: int128
    decimals: uint8
    tag1: String[64]
    tag2: String[64]
    revoked: bool

struct Place:
    client: address
    index: uint64

event NewFeedback:
    agentId: indexed(uint256)
    clientAddress: indexed(address)
    feedbackIndex: uint64
    value: int128
    valueDecimals: uint8
    indexedTag1: indexed(String[64])
    tag1: String[64]
    tag2: String[64]
    endpoint: String[512]
    feedbackURI: String[LONGEST_URI]
    feedbackHash: bytes32

event FeedbackRevoked:
    agentId: indexed(uint256)
    clientAddress: indexed(address)
    feedbackIndex: indexed(uint64)

event ResponseAppended:
    agentId: indexed(uint256)
    clientAddress: indexed(address)
    feedbackIndex: uint64
    responder: indexed(address)
    responseURI: String[LONGEST_URI]
    responseHash: bytes32

LONGEST_URI: constant(uint256) = 8192
MOST: constant(uint256) = 512
MOST_DECIMALS: constant(uint8) = 18

getVersion: public(constant(String[5])) = "2.0.0"

getIdentityRegistry: public(address)
getLastIndex: public(HashMap[uint256, HashMap[address, uint64]])
clients: HashMap[uint256, DynArray[address, MOST]]
feedback: HashMap[uint256, HashMap[address, HashMap[uint64, Feedback]]]
# One entry for each response.
responders: HashMap[uint256, HashMap[address, HashMap[uint64, DynArray[address, MOST]]]]


@external
def initialize(identities: address):
    assert self.getIdentityRegistry == empty(address), "already initialized"
    self.getIdentityRegistry = identities


@external
def giveFeedback(
    agentId: uint256,
    score: int128,
    decimals: uint8,
    tag1: String[64],
    tag2: String[64],
    endpoint: String[512],
    feedbackURI: String[LONGEST_URI],
    feedbackHash: bytes32,
):
    assert decimals <= MOST_DECIMALS, "too many decimals"
    assert abs(convert(score, int256)) <= 10**38, "value too large"
    identities: Identities = Identities(self.getIdentityRegistry)
    assert not staticcall identities.isAuthorizedOrOwner(msg.sender, agentId), "Self-feedback not allowed"
    index: uint64 = self.getLastIndex[agentId][msg.sender] + 1
    if index == 1:
        self.clients[agentId].append(msg.sender)
    self.getLastIndex[agentId][msg.sender] = index
    self.feedback[agentId][msg.sender][index] = Feedback(
        score=score, decimals=decimals, tag1=tag1, tag2=tag2, revoked=False
    )
    log NewFeedback(
        agentId=agentId,
        clientAddress=msg.sender,
        feedbackIndex=index,
        value=score,
        valueDecimals=decimals,
        indexedTag1=tag1,
        tag1=tag1,
        tag2=tag2,
        endpoint=endpoint,
        feedbackURI=feedbackURI,
        feedbackHash=feedbackHash,
    )


@external
def revokeFeedback(agentId: uint256, index: uint64):
    self._require_given(agentId, msg.sender, index)
    assert not self.feedback[agentId][msg.sender][index].revoked, "Already revoked"
    self.feedback[agentId][msg.sender][index].revoked = True
    log FeedbackRevoked(agentId=agentId, clientAddress=msg.sender, feedbackIndex=index)


@external
def appendResponse(
    agentId: uint256, client: address, index: uint64, uri: String[LONGEST_URI], digest: bytes32
):
    self._require_given(agentId, client, index)
    self.responders[agentId][client][index].append(msg.sender)
    log ResponseAppended(
        agentId=agentId,
        clientAddress=client,
        feedbackIndex=index,
        responder=msg.sender,
        responseURI=uri,
        responseHash=digest,
    )


@external
@view
def getClients(agentId: uint256) -> DynArray[address, MOST]:
    return self.clients[agentId]


@external
@view
def readFeedback(
    agentId: uint256, client: address, index: uint64
) -> (int128, uint8, String[64], String[64], bool):
    self._require_given(agentId, client, index)
    given: Feedback = self.feedback[agentId][client][index]
    return given.score, given.decimals, given.tag1, given.tag2, given.revoked


@external
@view
def readAllFeedback(
    agentId: uint256,
    clients: DynArray[address, MOST],
    tag1: String[64],
    tag2: String[64],
    includeRevoked: bool,
) -> (
    DynArray[address, MOST],
    DynArray[uint64, MOST],
    DynArray[int128, MOST],
    DynArray[uint8, MOST],
    DynArray[String[64], MOST],
    DynArray[String[64], MOST],
    DynArray[bool, MOST],
):
    givers: DynArray[address, MOST] = []
    indexes: DynArray[uint64, MOST] = []
    scores: DynArray[int128, MOST] = []
    decimals: DynArray[uint8, MOST] = []
    tag1s: DynArray[String[64], MOST] = []
    tag2s: DynArray[String[64], MOST] = []
    revoked: DynArray[bool, MOST] = []
    places: DynArray[Place, MOST] = self._matches(agentId, clients, tag1, tag2, includeRevoked)
    for place: Place in places:
        given: Feedback = self.feedback[agentId][place.client][place.index]
        givers.append(place.client)
        indexes.append(place.index)
        scores.append(given.score)
        decimals.append(given.decimals)
        tag1s.append(given.tag1)
        tag2s.append(given.tag2)
        revoked.append(given.revoked)
    return givers, indexes, scores, decimals, tag1s, tag2s, revoked


@external
@view
def getSummary(
    agentId: uint256, clients: DynArray[address, MOST], tag1: String[64], tag2: String[64]
) -> (uint64, int128, uint8):
    """
    @notice The mean, with the number of decimals that most of the matches have.
    """
    assert len(clients) > 0, "clientAddresses required"
    count: int256 = 0
    total: int256 = 0
    uses: uint256[19] = empty(uint256[19])
    usual: uint8 = 0
    places: DynArray[Place, MOST] = self._matches(agentId, clients, tag1, tag2, False)
    for place: Place in places:
        given: Feedback = self.feedback[agentId][place.client][place.index]
        count += 1
        total += convert(given.score, int256) * self._scale(given.decimals)
        uses[given.decimals] += 1
        if uses[given.decimals] > uses[usual]:
            usual = given.decimals
    mean: int256 = total // max(count, 1) // self._scale(usual)
    return convert(count, uint64), convert(mean, int128), usual


@external
@view
def getResponseCount(
    agentId: uint256, client: address, index: uint64, responders: DynArray[address, MOST]
) -> uint64:
    """
    @notice A client or an index of zero, or no responders, stands for all.
    """
    clients: DynArray[address, MOST] = []
    if client != empty(address):
        clients.append(client)
    count: uint64 = 0
    places: DynArray[Place, MOST] = self._matches(agentId, clients, "", "", True)
    for place: Place in places:
        if index == 0 or index == place.index:
            for responder: address in self.responders[agentId][place.client][place.index]:
                if len(responders) == 0 or responder in responders:
                    count += 1
    return count


@internal
@view
def _matches(
    agentId: uint256,
    named: DynArray[address, MOST],
    tag1: String[64],
    tag2: String[64],
    includeRevoked: bool,
) -> DynArray[Place, MOST]:
    clients: DynArray[address, MOST] = named
    if len(named) == 0:
        clients = self.clients[agentId]
    found: DynArray[Place, MOST] = []
    for client: address in clients:
        for before: uint64 in range(self.getLastIndex[agentId][client], bound=2**32):
            given: Feedback = self.feedback[agentId][client][before + 1]
            if given.revoked and not includeRevoked:
                continue
            if (len(tag1) == 0 or tag1 == given.tag1) and (len(tag2) == 0 or tag2 == given.tag2):
                found.append(Place(client=client, index=before + 1))
                if len(found) == MOST:
                    return found
    return found


@internal
@view
def _require_given(agentId: uint256, client: address, index: uint64):
    assert index > 0 and index <= self.getLastIndex[agentId][client], "index out of bounds"


@internal
@pure
def _scale(decimals: uint8) -> int256:
    return convert(10 ** convert(MOST_DECIMALS - decimals, uint256), int256)
