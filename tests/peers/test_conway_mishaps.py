"""Conway over time: rent, restores, other keys, refusals, and the way out."""

from decimal import Decimal

import pytest

from automaton.core.clock import DAY, HOUR, MINUTE
from tests.support.conway import at_conway, refusal
from tests.support.market import HTTP, new_address
from tests.support.provider import Raw

pytestmark = pytest.mark.peer


def rent(owner):
    return owner.json("conway", "sandbox", "create", "--yes")["id"]


def test_monthly_rent_is_a_cost_that_is_foretold_and_freezes_nothing(owner, conway):
    at_conway(owner, conway, "12", cents=1500).set(models__payment="conway", upkeep_per_day=0)
    rent(owner)
    for _ in range(2):
        owner.wait(30 * DAY)
        conway.charge_rent()
        owner.wait(HOUR)
    assert owner.json("report")["by_category"]["purchases"] == "15.000000"
    owner.have_it()
    assert (owner.wallet, owner.notices("frozen")) == (7, [])

    owner.wait(28 * DAY)
    assert "$5.00 of rent is due" in owner.do("status")
    owner.do("conway", "top-up", "5", "--yes")
    owner.wait(MINUTE)
    assert "rent is due" not in owner.do("status")


def test_rent_explains_one_loss_a_month_and_no_more(owner, conway):
    rent(at_conway(owner, conway, cents=2000))
    owner.wait(30 * DAY)
    conway.cents[owner.address] -= 1000
    assert owner.json("conway", "status")["missing"] == "5.000000"


def test_a_restored_agent_gives_no_credits_twice_and_finds_what_was_rented_since(
    owner, heir, file, conway
):
    at_conway(owner, conway, cents=4000).set(treasury__payees=(friend := new_address()))
    owner.do("backup", file)
    owner.use("transfer_credits", to_address=friend, amount_usd="2")
    id_ = rent(owner)
    heir.chain = owner.chain
    heir.do("restore", file, "--yes")
    heir.do("resume")
    assert "are missing" in heir.use("transfer_credits", to_address=friend, amount_usd="2")
    assert conway.cents[friend] == 200

    heir.do("conway", "reconcile", "--accept")
    assert f"sandbox delete {id_}" in heir.do("status")
    heir.wait(10 * DAY)
    conway.charge_rent()
    assert not heir.json("conway", "status")["frozen"]


def test_top_ups_that_the_model_chooses_add_up_under_the_caps(owner, conway):
    at_conway(owner, conway, "100")
    owner.set(treasury__payees=conway.address, treasury__max_hourly_transfer=7)
    assert "You now have $5.00" in owner.use("topup_credits", amount_usd="5")
    assert "max_hourly_transfer allows $2.00" in owner.use("topup_credits", amount_usd="5")
    owner.wait(HOUR + 1)
    assert "You now have $10.00" in owner.use("topup_credits", amount_usd="5")


def test_no_top_up_hides_a_transfer_whose_outcome_is_unknown(owner, conway):
    at_conway(owner, conway, "20", cents=400)
    conway.faults.refuse["transfer"] = [refusal(504, "Timeout")]
    owner.attempt("conway", "withdraw", "--to", new_address(), "--amount", 2, "--yes")
    assert "outcome is unknown" in owner.attempt("conway", "top-up", "5", "--yes").err
    owner.wait(6 * MINUTE)
    assert owner.json("conway", "top-up", "5", "--yes")["credits"] == "9.000000"


def test_a_refused_top_up_names_the_cause_and_is_not_called_a_loss(owner, conway):
    at_conway(owner, conway, "20")
    demand = HTTP.get(f"{conway.origin}/pay/5/{owner.address}").json()
    conway.faults.refuse["pay"] = [Raw(402, demand), refusal(400, "Unsupported payment")]
    owner.attempt("conway", "top-up", "5", "--yes")
    assert "Unsupported payment" in owner.do("status")
    assert "--accept" not in owner.do("conway", "status")
    owner.wait(MINUTE)
    owner.wait(MINUTE)
    assert (owner.wallet, owner.status["notices"]) == (15, [])


def test_the_notice_of_low_credits_goes_when_credits_come_from_elsewhere(owner, conway):
    at_conway(owner, conway, cents=20).set(models__payment="conway")
    owner.have_it()
    assert "cannot be topped up" in owner.do("status")
    conway.cents[owner.address] += 500
    owner.wait(HOUR)
    assert "cannot be topped up" not in owner.do("status")


@pytest.mark.parametrize("command", ["withdraw", "retire"])
def test_taking_the_money_names_what_stays_at_conway(owner, conway, command):
    id_ = rent(at_conway(owner, conway, "3", cents=2000))
    said = owner.attempt(command, "--to", new_address(), "--yes", "--json")
    assert said.status == 0 and "$15.00 of credits" in said.err
    assert "automaton conway withdraw" in said.err and f"sandbox delete {id_}" in said.err


def test_a_repeated_withdrawal_of_credits_says_what_happened(owner, conway):
    at_conway(owner, conway, cents=500)
    words = ("conway", "withdraw", "--to", heir := new_address(), "--yes")
    conway.faults.lose_reply = {"transfer"}
    assert "outcome is unknown" in owner.attempt(*words, "--amount", 2).err
    conway.faults.lose_reply = set()
    assert "earlier withdrawal of $2.00" in owner.do(*words, "--amount", 2)
    assert "Moved $3.00" in owner.do(*words)
    assert "no credits" in owner.do(*words) and conway.cents[heir] == 500


def test_a_login_does_not_leave_another_accounts_credits_unasked(owner, conway):
    owner.init().set(conway__api_url=conway.origin)
    conway.keys["cnwy_k_old"] = address = new_address()
    conway.cents[address] = 250
    assert address in owner.do("conway", "login", "--key-of", address, stdin="\ufeffcnwy_k_old\n")
    assert "$2.50 of credits" in owner.attempt("conway", "login").err
    mistyped = owner.attempt("conway", "login", "--key-of", address, stdin="cnwy_k_odl")
    assert mistyped.status == 1 and "Invalid API key" in mistyped.err
    assert Decimal(owner.json("conway", "status")["credits"]) == Decimal("2.5")
    assert owner.json("conway", "status")["stale"] is None
    assert owner.status["address"] in owner.do("conway", "login", "--yes")


def test_a_login_that_the_environment_would_override_says_so(owner, conway, monkeypatch):
    owner.init().set(conway__api_url=conway.origin)
    monkeypatch.setenv("CONWAY_API_KEY", "cnwy_k_old")
    assert "Unset CONWAY_API_KEY" in owner.attempt("conway", "login").err


def test_a_rented_sandboxs_output_is_masked_like_any_other(owner, conway):
    at_conway(owner, conway, cents=2000).use("create_sandbox")
    owner.do("approve", owner.json("approvals")[0]["id"])
    owner.settle()
    owner.do("secrets", "add", "TOKEN", "--hosts", "127.0.0.1", stdin="very secret")
    (owner.workspace / "left").write_text("a very secret b")
    [id_] = conway.machines
    shown = owner.use("sandbox_exec", sandbox_id=id_, command="cat left")
    assert shown.startswith("a ") and "very secret" not in shown


def test_slips_of_the_hand_lose_nothing_and_pass_for_nothing(owner, conway, conway_machine):
    [id_] = conway.machines
    assert "no sandbox" in owner.attempt("conway", "sandbox", "delete", id_[:-1], "--yes").err
    assert "nobody" in owner.attempt("conway", "withdraw", "--to", f"0x{0:040}", "--yes").err
    assert (list(conway.machines), conway.cents[owner.address]) == ([id_], 1500)
    assert "still names it" in owner.do("conway", "sandbox", "delete", id_, "--yes")
