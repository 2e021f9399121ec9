"""Keys, deposits, reconciliation, and the owner's way to the money."""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from eth_account import Account

from automaton.core.clock import DAY, MINUTE, ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.money import keys
from automaton.money.contracts import ContractFunction
from automaton.money.keys import Signer
from automaton.money.networks import BASE, BASE_SEPOLIA, PRACTICE
from automaton.money.signing import Authorization
from tests.support.market import HTTP, Relay, new_address
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork, offer, payment
from tests.support.provider import Raw, call

OWNER = new_address()


def secret_key(owner, network):
    return json.loads((owner.home / f"private/keys/{network}.json").read_text())["private_key"]


def steal(owner, dollars):
    thief = Account.from_key(secret_key(owner, "practice"))
    theft = payment(thief, offer(new_address(), dollars), owner.clock.now())
    assert HTTP.post(f"{owner.chain.facilitator_url}/settle", json=theft).json()["success"]


def test_the_specifications_signature_vector():
    authorization = Authorization(
        "0x857b06519E91e3A54538791bDbb0E22373e36b66",
        "0x209693Bc6afc0C5328bA36FaF03C514EF312287C",
        Usd(10_000),
        1740672089,
        1740672154,
        "0xf3746613c2d920b5fdabc0856f2aeb2d4f88ee6037b8cc5d04a71a4462f13480",
    )
    signature = (
        "0x2d6a7588d6acca505cbf0d9a4a227e0c52c6c34008c8e8986a1283259764173608a2ce6496642e377d6da8db"
        "bf5836e9bd15092f9ecab05ded3d6293af148b571c"
    )
    digest = "f256992871671abcb27ff92885a7afa46218724e5fc0bac35d050115aa1d22e6"
    assert authorization.digest(BASE_SEPOLIA).hex() == digest
    assert authorization.signed_by_payer(BASE_SEPOLIA, signature)
    assert not authorization.signed_by_payer(BASE, signature)


def test_the_signer_refuses_a_long_expiry_and_another_payer():
    signer = Signer(Account.create().key, PRACTICE, ManualClock(1000))
    for payer, expiry in ((signer.address, 1601), (OWNER, 1100)):
        with pytest.raises(AutomatonError):
            signer.sign_authorization(Authorization(payer, OWNER, Usd(1), 0, expiry, "0x01"))


def test_real_money_comes_with_a_backup_request_and_full_instructions(owner, tmp_path):
    names = ("--name", "A", "--genesis", "g", "--model", "ollama:x")
    shown, address = owner.do("init", *names, "--network", "base", "--yes"), owner.status["address"]
    assert shown.index("wallet export") < shown.index(address) < shown.index("chain id 8453")
    assert BASE.usdc in shown
    assert "█" in shown
    assert owner.status["needs_backup"]

    backup = tmp_path / "backup.json"
    passphrase = owner.do("wallet", "export", backup).split()[-1]
    assert Account.from_key(Account.decrypt(backup.read_text(), passphrase)).address == address
    assert (backup.stat().st_mode & 0o777, owner.status["needs_backup"]) == (0o600, False)
    assert "never overwritten" in owner.attempt("wallet", "export", backup).err
    assert "outside" in owner.attempt("wallet", "export", owner.workspace / "key").err


def test_an_encrypted_key_needs_its_passphrase_and_restores_from_its_export(
    owner, practice, monkeypatch, tmp_path
):
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "correct horse")
    owner.init("--network", "practice", "--encrypt")
    owner.set(chain__rpc_url=practice.rpc_url, chain__facilitator_url=practice.facilitator_url)
    practice.faucet(owner.status["address"], "3")
    file = owner.home / "private/keys/practice.json"
    assert "private_key" not in file.read_text()
    backup = file.rename(tmp_path / "backup.json")
    withdrawal = ("withdraw", "--to", OWNER, "--yes")
    assert "no new key is made" in owner.attempt(*withdrawal).err

    backup.rename(file)
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "wrong")
    assert "not the passphrase" in owner.attempt(*withdrawal).err
    monkeypatch.delenv("AUTOMATON_PASSPHRASE")
    assert "AUTOMATON_PASSPHRASE" in owner.attempt(*withdrawal).err
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "correct horse")
    owner.do(*withdrawal)
    assert practice.balance(OWNER) == 3


def test_the_key_is_in_no_prompt_log_or_sandbox(owner, practice, provider):
    key = secret_key(owner.join(practice, "100"), "practice")[2:]
    owner.set(log_level="debug")
    snoop = f"cat ../private/keys/*; grep -r {key[:12]} {owner.home}; env"
    provider.script = [call("exec", command=snoop), call("check_usdc_balance")]
    owner.do("say", "Look around.")
    printed = owner.run_until_idle().out
    assert owner.address in provider.text_of()
    assert key not in json.dumps(provider.requests) + printed + owner.do("audit")


def test_a_change_of_network_makes_a_new_key_and_keeps_the_old(owner, practice):
    owner.join(practice, "100")
    assert "chain id 8453" in owner.do("config", "set", "network", "base")
    status = owner.status
    assert status["address"] != owner.address
    assert (status["balance"], owner.wallet) == ("4.997550", 100)
    assert owner.json("report")["deposits"] == "5.000000"
    assert "serves chain 402402, but base is 8453" in owner.attempt("reconcile").err
    owner.set(network="practice")
    assert owner.status["address"] == owner.address


def test_a_deposit_is_booked_once_with_no_model_call_and_is_not_revenue(rich, chain, provider):
    chain.faucet(rich.address, "7")
    rich.wait(MINUTE)
    rich.restart()
    rich.wait(MINUTE)
    report = rich.json("report")
    assert (rich.wallet, report["deposits"], report["revenue"]) == (107, "112.000000", "0.000000")
    assert "$5.00 (beside $107.00 in play money), not revenue" in rich.do("report")
    assert provider.requests == []


def test_play_money_never_buys_allowance(owner, practice, provider):
    owner.join(practice, "100", budget="0").do("say", "Think.")
    owner.wait(2 * DAY)
    assert (owner.status["state"], owner.wallet, provider.requests) == ("dead", 100, [])


def test_on_base_usdc_revives_buys_allowance_and_repays_the_owner(owner, provider, closing):
    base = closing(RunningNetwork(SharedClock(owner), BASE))
    owner.join(base, "0", budget="0").wait(2 * DAY)
    assert owner.status["state"] == "dead"
    base.faucet(owner.address, "20", confirmed=False)
    owner.run_once()
    assert owner.status["state"] == "dead"

    base.mine(BASE.confirmations)
    owner.settle()
    purses = owner.status["purses"]
    assert len(provider.requests) == 1
    assert owner.balance == 20 - Decimal("0.01") - Decimal("0.002450")
    assert (purses["liabilities:owner:base"], owner.wallet) == ("-1.000000", 20)

    owner.do("withdraw", "--to", OWNER, "--yes")
    assert base.balance(OWNER) == 20
    assert owner.json("report")["withdrawals"] == "19.000000"
    assert owner.balance == 1 - Decimal("0.01") - Decimal("0.002450")


def test_an_unreadable_chain_buys_nothing_and_kills_nobody(owner, provider, closing):
    base = closing(RunningNetwork(SharedClock(owner), BASE))
    node = closing(Relay(base.rpc_url))
    owner.join(base, "20", budget="0").set(chain__rpc_url=node.origin, treasury__payees=OWNER)
    node.meddle = lambda *_: Raw(500, b"down")
    owner.settle()
    assert "stale" in owner.use("check_usdc_balance")
    assert "(500)" in owner.use("transfer_usdc", to_address=OWNER, amount_usd="1")
    owner.do("fund", "--take", "0.98")
    asked = len(provider.requests)
    owner.do("say", "Think some more.")
    owner.live(10 * MINUTE, step=MINUTE)
    assert (owner.status["tier"], owner.status["wallet_stale"]) == ("high", True)
    assert len(provider.requests) == asked
    assert any("keeps failing" in text for text in owner.notices("fault"))

    node.meddle = None
    owner.live(10 * MINUTE, step=MINUTE)
    assert (len(provider.requests), owner.status["wallet_stale"]) == (asked + 1, False)


def test_a_shortfall_freezes_spending_until_it_is_accepted(rich, chain):
    rich.set(treasury__payees=OWNER)
    steal(rich, "30")
    rich.wait(MINUTE)
    rich.wait(MINUTE)
    assert "-$30.00" in "".join(rich.notices("frozen"))
    assert len(rich.notices("frozen")) == 1
    assert "frozen" in rich.use("transfer_usdc", to_address=OWNER, amount_usd="1")
    found = rich.json("reconcile")
    assert (found["chain"], found["books"], found["frozen"]) == ("70.000000", "100.000000", True)

    rich.do("withdraw", "--to", OWNER, "--amount", "10", "--yes")
    assert not rich.json("reconcile", "--accept")["frozen"]
    assert (rich.wallet, rich.json("report")["by_category"]["losses"]) == (60, "30.000000")
    assert rich.use("transfer_usdc", to_address=OWNER, amount_usd="1").startswith("Sent")
    assert chain.balance(OWNER) == 11


def test_a_practice_chain_that_was_reset_is_named_and_can_be_accepted(owner, practice, closing):
    practice.mine(50)
    owner.join(practice, "100").set(chain__rpc_url=closing(RunningNetwork(owner.clock)).rpc_url)
    assert "reconcile --accept" in owner.attempt("reconcile").err
    assert owner.json("reconcile", "--accept")["books"] == "0.000000"


def test_the_owner_withdraws_from_a_dead_stopped_agent(rich, chain):
    rich.do("fund", "--take", "4.99")
    rich.wait(2 * DAY)
    rich.do("stop")
    assert rich.status["state"] == "dead"
    assert "--yes" in rich.attempt("withdraw", "--to", OWNER).err
    assert "allows $100.00" in rich.attempt("withdraw", "--to", OWNER, "--amount", 101, "--yes").err
    for _ in range(2):
        rich.do("withdraw", "--to", OWNER, "--amount", "$45", "--yes")
    rich.set(creator_address=OWNER)
    assert rich.json("withdraw", "--yes")["amount"] == "10.000000"
    assert (chain.balance(OWNER), rich.wallet) == (100, 0)
    assert "holds nothing" in rich.attempt("withdraw", "--yes").err


def test_with_the_facilitator_down_a_withdrawal_asks_for_eth_and_pays_once(rich, chain, closing):
    down = closing(Relay(chain.facilitator_url))
    down.meddle = lambda *_: Raw(503, b"")
    rich.set(chain__facilitator_url=down.origin)
    withdrawal = ("withdraw", "--to", OWNER, "--amount", "40", "--yes")
    assert f"ETH to {rich.address}" in rich.attempt(*withdrawal).err
    chain.faucet(rich.address, "0", wei=10**15)
    rich.do(*withdrawal)
    assert (chain.balance(OWNER), rich.wallet) == (40, 60)


def test_retiring_takes_everything_for_good_and_the_books_pass_bean_check(rich, chain, tmp_path):
    rich.set(treasury__payees=OWNER)
    rich.use("transfer_usdc", to_address=OWNER, amount_usd="1", reason='=1+1 "quoted"\n\\')
    rich.do("retire", "--to", OWNER, "--yes")
    assert (chain.balance(OWNER), rich.balance, rich.status["control"]) == (100, 0, "retired")
    assert "retired" in rich.attempt("resume").err
    assert rich.run_until_idle().status == 3

    books = tmp_path / "books.beancount"
    claim = "2100-01-01 balance Assets:Wallet:Practice 0.000000 USD\n"
    books.write_text(rich.do("ledger", "--format", "beancount") + claim)
    subprocess.run([Path(sys.executable).with_name("bean-check"), books], check=True)


def test_an_agent_on_no_network_says_so(ada):
    assert "on no network" in ada.use("transfer_usdc", to_address=OWNER, amount_usd="1")
    assert "do not send" in ada.do("wallet", "show")
    ada.do("retire", "--yes")
    assert ada.balance == 0


def test_the_agent_knows_its_spending_and_pleads_once_a_day(ada):
    assert "for owner $0.00245" in ada.use("check_inference_spending", days=7)
    for _ in range(2):
        ada.use("distress_signal", message="Help!")
    [plea] = ada.notices("distress")
    assert "Help!" in plea


def meddling_node(owner, closing, **answers):
    """A node that answers these methods with `answer(params)`, where that is not None."""
    node = closing(Relay(owner.chain.rpc_url))

    def meddle(forward, body):
        asked = json.loads(body)
        reply = answers.get(asked["method"], lambda _: None)(asked["params"])
        return forward() if reply is None else Raw(200, reply)

    node.meddle = meddle
    owner.set(chain__rpc_url=node.origin)
    return node


def test_accepting_a_node_that_went_back_does_no_lasting_harm(owner, practice, closing):
    old = owner.join(practice, "100").chain.rpc("eth_getBlockByNumber", "latest", False)
    practice.faucet(owner.address, "7")
    owner.settle()
    node = meddling_node(owner, closing, eth_getBlockByNumber=lambda _: {"result": old})
    owner.do("reconcile", "--accept")
    node.meddle = None
    owner.do("withdraw", "--to", OWNER, "--yes")
    assert (practice.balance(OWNER), owner.wallet) == (107, 0)


def test_missing_logs_freeze_nothing_and_the_payment_is_booked_once(owner, practice, closing):
    owner.join(practice, "100").set(treasury__payees=OWNER)
    meddling_node(owner, closing, eth_getLogs=lambda _: {"result": []})
    assert owner.use("transfer_usdc", to_address=OWNER, amount_usd="5").startswith("Sent")
    assert not owner.status["frozen"]
    owner.do("reconcile", "--accept")
    owner.wait(20 * MINUTE)
    assert (owner.wallet, owner.status["frozen"]) == (95, False)
    assert "losses" not in owner.json("report")["by_category"]


def test_a_node_that_searches_few_blocks_at_once_will_do(owner, practice, closing):
    def narrow(params):
        first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
        return {"error": {"message": "range too large"}} if last - first >= 10 else None

    meddling_node(owner.join(practice, "100"), closing, eth_getLogs=narrow)
    practice.mine(300)
    practice.faucet(owner.address, "7")
    owner.settle()
    assert (owner.wallet, owner.status["frozen"]) == (107, False)


def test_a_clock_far_ahead_signs_nothing(owner, closing):
    owner.join(closing(RunningNetwork(ManualClock(owner.clock.now()))), "100")
    owner.clock.advance(30 * DAY)
    owner.chain.mine()
    assert "30 days ahead" in owner.attempt("withdraw", "--to", OWNER, "--yes").err
    assert owner.status["held"] == "0.000000"


def test_retiring_names_money_left_on_an_earlier_network(owner, practice):
    owner.join(practice, "100").set(network="none")
    assert "on practice still holds $100.00" in owner.attempt("retire", "--yes").err
    owner.set(network="practice")
    owner.do("retire", "--to", OWNER, "--yes")
    assert practice.balance(OWNER) == 100


def test_the_signer_never_calls_the_token_although_a_feature_lists_it(monkeypatch):
    transfer = ContractFunction(lambda network: network.usdc, "transfer", "address,uint256")
    monkeypatch.setattr(keys, "SIGNABLE_FUNCTIONS", [[transfer]])
    signer = keys.Signer(bytes(Account.create().key), PRACTICE, ManualClock(0))
    with pytest.raises(AutomatonError, match="signs no call of transfer"):
        signer.sign_contract_call(transfer(signer.address, 1), keys.Fee(0, 100_000, 1))
