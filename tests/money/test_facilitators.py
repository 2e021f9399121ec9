"""Facilitators as they are documented: their tokens, their answers and their refusals."""

import asyncio
import base64
import json
from dataclasses import replace

import jwt
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.http import HttpResponse
from automaton.core.usd import Usd
from automaton.money.bank import open_bank
from automaton.money.signing import Authorization
from tests.support.market import Relay, new_address
from tests.support.provider import Raw

CDP_URL = "https://api.cdp.coinbase.com/platform/v2/x402"
KEY_ID = "0b9a6c1e-test-key-id"
EDWARDS, P256 = ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP256R1())
PLAIN = forms.NoEncryption()
PEM = P256.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, PLAIN).decode()
SEED = base64.b64encode(
    EDWARDS.private_bytes_raw() + EDWARDS.public_key().public_bytes_raw()
).decode()
PKCS8 = base64.b64encode(
    EDWARDS.private_bytes(forms.Encoding.DER, forms.PrivateFormat.PKCS8, PLAIN)
).decode()
SIGNED = Authorization(new_address(), new_address(), Usd(10_000), 0, 1, f"0x{1:064}")


class Wire:
    """Stands in for the network, so that a real facilitator's URL can be named and not reached."""

    def __init__(self, owner):
        self.owner, self.requests = owner, []

    def settle(self, status=200, body=b'{"success": true}', listing=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.reply = HttpResponse(status, body)
        core = Core(Home.at(self.owner.home), self.owner.clock)
        facilitator = replace(open_bank(core).wallet.connect().facilitator, http=self)
        return asyncio.run(facilitator.settle(SIGNED, "0x00", listing))

    async def send(self, request):
        self.requests.append(request)
        return self.reply

    def token(self):
        self.settle()
        return self.requests[-1].headers.get("authorization", "").removeprefix("Bearer ")


@pytest.fixture
def wire(owner, monkeypatch):
    for name in ("CDP_API_KEY", "PAYAI_API_KEY"):
        monkeypatch.delenv(f"{name}_ID", raising=False)
        monkeypatch.delenv(f"{name}_SECRET", raising=False)
    return Wire(owner.init("--network", "base"))


def store(owner, company, secret):
    owner.do("key", f"{company}_API_KEY_ID", stdin=f"{KEY_ID}\n")
    owner.do("key", f"{company}_API_KEY_SECRET", stdin=secret)


def verified(token, key):
    header = jwt.get_unverified_header(token)
    assert (header["kid"], header["typ"]) == (KEY_ID, "JWT")
    # The agent's clock stands still, so the expiry is checked by its value.
    algorithm = "ES256" if key is P256 else "EdDSA"
    return jwt.decode(token, key.public_key(), [algorithm], {"verify_exp": False})


def test_coinbases_token_verifies_however_the_key_was_pasted(owner, wire, monkeypatch):
    owner.set(chain__facilitator_url=CDP_URL)
    now, tokens = int(owner.clock.now()), set()
    uris = ["POST api.cdp.coinbase.com/platform/v2/x402/settle"]
    claims = {"sub": KEY_ID, "iss": "cdp", "nbf": now, "exp": now + 120, "uris": uris}
    for key, typed in [
        (EDWARDS, f"{SEED}\n"),
        (EDWARDS, json.dumps({"id": KEY_ID, "privateKey": SEED}, indent=2)),
        (P256, PEM),
        (P256, PEM.replace("\n", "\r\n")),
        (P256, PEM.replace("\n", " ")),
        (P256, json.dumps(PEM)),
    ]:
        store(owner, "CDP", typed)
        tokens.add(token := wire.token())
        assert verified(token, key) == claims
    assert len(tokens) == 6
    store(owner, "CDP", SEED)
    monkeypatch.setenv("CDP_API_KEY_SECRET", PEM)
    assert verified(wire.token(), P256) == claims

    for typed in (SEED[:40], PEM[:100], "", "é"):
        ran = owner.attempt("key", "CDP_API_KEY_SECRET", stdin=typed)
        assert (ran.status, "Copy the whole secret" in ran.err) == (2, True)


def test_a_pem_pasted_at_the_prompt_is_read_whole_and_not_shown(owner, wire):
    owner.set(chain__facilitator_url=CDP_URL)
    store(owner, "CDP", SEED)
    terminal = owner.on_a_terminal("key", "CDP_API_KEY_SECRET")
    terminal.read_until("Key: ")
    terminal.type(PEM.strip())
    assert PEM.splitlines()[1] not in terminal.read_until("Stored")
    assert verified(wire.token(), P256)["iss"] == "cdp"


def test_base_needs_no_account_and_each_key_goes_only_where_it_belongs(owner, wire):
    store(owner, "CDP", SEED)
    owner.do("key", "FACILITATOR_API_KEY", stdin="for-another")
    assert wire.token() == ""
    assert wire.requests[-1].url == "https://facilitator.payai.network/settle"

    for typed in (PKCS8, f"payai_sk_{PKCS8}\n"):
        store(owner, "PAYAI", typed)
        claims = verified(wire.token(), EDWARDS)
        assert claims.pop("jti") != verified(wire.token(), EDWARDS)["jti"]
        now = int(owner.clock.now())
        assert claims == {"sub": KEY_ID, "iss": "payai-merchant", "iat": now, "exp": now + 120}

    for url in ("https://api.cdp.coinbase.com.example.org", "http://facilitator.payai.network"):
        owner.set(chain__facilitator_url=url)
        assert wire.token() == "for-another"
    owner.set(chain__facilitator_url="http://127.0.0.1:9/cdp", chain__facilitator_auth="coinbase")
    assert verified(wire.token(), EDWARDS)["uris"] == ["POST 127.0.0.1:9/cdp/settle"]


def test_a_missing_or_rejected_key_is_named_and_never_shown(owner, wire):
    owner.set(chain__facilitator_url=CDP_URL)
    assert (wire.settle().reason, wire.requests) == ("CDP_API_KEY_ID is not stored", [])
    store(owner, "CDP", SEED)
    wire.settle(401, {"errorType": "unauthorized", "errorMessage": f"No {KEY_ID} or {SEED}"})
    [notice] = owner.status["notices"]
    assert "unauthorized: No [key] or [key]" in str(notice)
    assert "automaton key CDP_API_KEY_SECRET" in str(notice)


def test_the_documented_answers_are_sorted(wire):
    def no(code):
        return {"success": False, "errorReason": code}

    for status, body, verdict, cause in [
        (200, {"success": True}, "YES", None),
        (200, no("settlement_pending"), "UNKNOWN", None),
        (409, no("duplicate_settlement"), "UNKNOWN", None),
        (400, no("settle_exact_evm_transaction_confirmation_timed_out"), "UNKNOWN", None),
        (500, {"errorType": "internal_server_error"}, "UNKNOWN", None),
        (200, b"<html>", "UNKNOWN", None),
        (429, {"errorType": "rate_limit_exceeded"}, "TRY_AGAIN", None),
        (503, b"<html>nginx</html>", "TRY_AGAIN", None),
        (400, no("invalid_exact_evm_failed_to_get_balance"), "TRY_AGAIN", None),
        (200, no("insufficient_funds"), "NO", None),
        (200, no("transaction_failed"), "NO", None),
        (400, no("invalid_exact_evm_nonce_already_used"), "NO", None),
        (400, no("invalid_exact_evm_payload_signature"), "NO", None),
        (400, no("invalid_exact_evm_payload_authorization_valid_before"), "NO", None),
        (402, {"errorType": "payment_method_required"}, "NO", "BILLING"),
        (401, b"Unauthorized", "NO", "KEY"),
        (400, no("amount_too_low"), "NO", "MINIMUM"),
        (403, {"errorType": "request_blocked_by_location"}, "NO", "LOCATION"),
        (403, {"errorType": "kyt_risk_detected"}, "NO", "SCREENING"),
        (400, no("invalid_network"), "NO", "NETWORK"),
        (404, b"", "NO", "OTHER"),
    ]:
        answer = wire.settle(status, body)
        assert (answer.verdict.name, answer.cause and answer.cause.name) == (verdict, cause), body
    reason = wire.settle(400, no("amount_too_low") | {"errorMessage": "Too\nlow. " * 999}).reason
    assert reason.startswith("amount_too_low: Too low.") and len(reason) <= 240


def test_a_long_description_is_cut_for_the_facilitator(wire):
    wire.settle(listing={"resource": {"url": "https://a.example", "description": "é" * 1023}})
    resource = json.loads(wire.requests[0].body)["paymentPayload"]["resource"]
    assert resource == {"url": "https://a.example", "description": "é" * 248 + "..."}


def test_a_refusal_is_told_once_found_by_doctor_and_cleared_by_a_settlement(
    owner, practice, closing
):
    def finding():
        steps = json.loads(owner.attempt("doctor", "--json", "--skip-models").out)["steps"]
        return next(each for each in steps if each["step"] == "facilitator")

    relay, payee = closing(Relay(practice.facilitator_url)), new_address()
    owner.join(practice, "100").set(chain__facilitator_url=relay.origin, treasury__payees=payee)
    refusal = Raw(402, {"errorType": "payment_method_required", "errorMessage": "Add a card."})
    relay.meddle = lambda forward, body: refusal if body else forward()
    owner.use("transfer_usdc", to_address=payee, amount_usd="1")
    owner.wait(60)
    [notice] = owner.notices("fault")
    assert "payment_method_required: Add a card" in notice and "chain.facilitator_url" in notice
    assert finding()["verdict"] == "failed" and "payment method" in finding()["detail"]

    relay.meddle = None
    owner.wait(60)
    assert (practice.balance(payee), owner.status["notices"]) == (1, [])
    assert finding()["verdict"] == "ok"
