"""What the agent may buy from Conway: sandboxes, domains and credits."""

import pytest

from automaton.core.clock import MINUTE
from tests.support.conway import at_conway, refusal
from tests.support.market import new_address
from tests.support.provider import Answer, Raw


@pytest.fixture
def buyer(owner, conway):
    return at_conway(owner, conway, "100", cents=4000)


def approve(owner):
    """Returns what the agent is then told."""
    [request] = owner.json("approvals")
    owner.do("approve", request["id"])
    owner.settle()
    return owner.provider.text_of()


def test_a_sandbox_waits_for_approval_and_stays_in_sight_until_it_is_deleted(buyer, conway):
    assert "waits as request" in buyer.use("create_sandbox", name="big", vcpu=2)
    assert "Pay $15.00 in credits" in buyer.do("approvals") and not conway.machines
    approve(buyer)
    [id_] = conway.machines
    assert buyer.json("report")["by_category"]["purchases"] == "15.000000"
    assert id_ in buyer.use("create_sandbox", name="big") and id_ in buyer.use("list_sandboxes")
    assert buyer.use("sandbox_exec", sandbox_id=id_, command="echo hi | tee made") == "hi\n"
    assert (buyer.workspace / "made").exists()

    conway.faults.deletion_withdrawn = True
    assert "may still bill" in buyer.use("delete_sandbox", sandbox_id=id_)
    buyer.do("retire", "--to", new_address(), "--yes")
    assert f"sandbox delete {id_}" in buyer.do("status")
    conway.faults.deletion_withdrawn = False
    buyer.do("conway", "sandbox", "delete", id_, "--yes")
    assert not conway.machines and id_ not in buyer.do("status")
    heir = new_address()
    assert "refused" in buyer.attempt("conway", "withdraw", "--to", heir, "--amount", 26, "-y").err
    buyer.do("conway", "withdraw", "--to", heir, "--yes")
    assert (conway.cents[heir], conway.cents[buyer.address]) == (2500, 0)


def test_a_failure_under_http_200_is_not_booked(buyer, conway):
    failed = Raw(200, {"id": "a1", "status": "failed"})
    conway.faults.refuse = {"transfer": failed, "create_sandbox": failed}
    buyer.use("transfer_credits", to_address=new_address(), amount_usd="3")
    assert '"status": "failed"' in approve(buyer)
    assert "failed" in buyer.attempt("conway", "sandbox", "create", "--yes").err
    assert "failed" in buyer.attempt("conway", "withdraw", "--to", new_address(), "--yes").err
    spent = buyer.json("report")["by_category"]
    assert not {name for name in ("transfers", "purchases", "losses") if float(spent.get(name, 0))}
    assert buyer.json("conway", "reconcile")["missing"] == buyer.status["held"] == "0.000000"


def test_with_a_key_alone_every_route_to_conway_waits_for_the_owner(buyer, conway):
    buyer.set(models__payment="allowance", models__base_url=buyer.provider.url)
    buyer.do("fund", "5")
    for tool, arguments in {
        "topup_credits": {"amount_usd": "5"},
        "transfer_credits": {"to_address": new_address(), "amount_usd": "1"},
        "create_sandbox": {},
        "register_domain": {"domain": "ada.com"},
    }.items():
        assert "waits as request" in buyer.use(tool, **arguments)
    assert (buyer.chain.balance(buyer.address), conway.machines) == (100, {})


def test_the_agent_reaches_only_the_sandboxes_that_it_rented(buyer, conway):
    id_ = buyer.json("conway", "sandbox", "create", "--yes")["id"]
    assert "did not rent" in buyer.use("delete_sandbox", sandbox_id=id_)
    assert "did not rent" in buyer.use("sandbox_exec", sandbox_id=id_, command="true")
    assert id_ not in buyer.use("list_sandboxes")


def test_a_sandbox_whose_reply_is_lost_is_bought_once_and_found(buyer, conway):
    conway.faults.lose_reply = {"create_sandbox"}
    assert "outcome is unknown" in buyer.attempt("conway", "sandbox", "create", "--yes").err
    buyer.wait(MINUTE)
    [id_] = conway.machines
    assert id_ in buyer.do("status")
    assert buyer.json("conway", "sandbox", "create", "--yes")["id"] == id_
    assert buyer.json("report")["by_category"]["purchases"] == "5.000000"
    assert (conway.calls["create_sandbox"], buyer.status["held"]) == (1, "0.000000")


def test_a_failed_purchase_is_held_until_the_balance_shows_that_it_was_free(buyer, conway):
    conway.faults.refuse["create_sandbox"] = [refusal(400, "Bad name"), refusal(503, "No capacity")]
    assert "Bad name" in buyer.attempt("conway", "sandbox", "create", "--yes").err
    assert buyer.status["held"] == "0.000000"
    for _ in range(2):
        assert "is held" in buyer.attempt("conway", "sandbox", "create", "--yes").err
    assert conway.calls["create_sandbox"] == 2
    buyer.wait(6 * MINUTE)
    assert (buyer.status["held"], buyer.json("conway", "status")["credits"]) == (
        "0.000000",
        "40.000000",
    )


def test_a_repeated_transfer_whose_reply_was_lost_gets_the_first_ones_status(buyer, conway):
    buyer.set(treasury__payees=(friend := new_address()))
    conway.faults.lose_reply = {"transfer"}
    assert "outcome is unknown" in buyer.use("transfer_credits", to_address=friend, amount_usd="2")
    conway.faults.lose_reply = set()
    buyer.restart()
    assert "Nothing new was sent" in buyer.use(
        "transfer_credits", to_address=friend, amount_usd="2"
    )
    assert conway.cents[friend] == 200
    assert "Sent $2.00" in buyer.use("transfer_credits", to_address=friend, amount_usd="2")


def test_credits_fall_under_every_limit_on_transfers(buyer, conway):
    buyer.set(treasury__payees=(friend := new_address()))

    def send(dollars, to=friend):
        return buyer.use("transfer_credits", to_address=to, amount_usd=dollars)

    assert "half" in send("21") and "whole cents" in send("0.001")
    assert "require_confirmation_above" in send("11") and "payees" in send("1", new_address())
    calls = [("transfer_credits", {"to_address": friend, "amount_usd": n}) for n in "123"]
    assert "max_transfers_per_turn" in buyer.have_it(Answer(calls=calls))[-1]
    for key, value in {
        "max_single_transfer": 4,
        "max_hourly_transfer": 7,
        "max_daily_transfer": 6,
        "minimum_reserve": 35,
        "transfer_cooldown_seconds": 60,
    }.items():
        buyer.set(**{f"treasury__{key}": value})
        assert key in send("5")
    assert conway.cents[friend] == 300


def test_the_agents_own_top_up_waits_for_approval(buyer, conway):
    assert "is refused" in buyer.use("topup_credits", amount_usd="100")
    assert "waits as request" in buyer.use("topup_credits", amount_usd="25")
    assert "You now have $65.00" in approve(buyer)
    assert buyer.wallet == 75


def test_a_domain_is_approved_paid_once_and_given_records(buyer, conway):
    assert "ada.ai: $12.00, renewal $14.50" in buyer.use("search_domains", query="ada", tlds="ai")
    assert "waits as request" in buyer.use("register_domain", domain="Ada.AI", years=2)
    conway.faults.lose_reply = {"register_domain"}
    assert "ada.ai is yours, for $24.00" in approve(buyer)
    assert (conway.domains, buyer.wallet) == ({"ada.ai": buyer.address}, 76)

    buyer.use("manage_dns", action="add", domain="ada.ai", type="txt", value="hello")
    [id_] = conway.records
    assert buyer.use("manage_dns", action="list", domain="ada.ai") == f"{id_}: TXT @ hello 3600"
    assert "needs type and value" in buyer.use("manage_dns", action="add", domain="ada.ai")
    buyer.use("manage_dns", action="delete", domain="ada.ai", record_id=id_)
    assert conway.records == {}


def test_a_domain_is_not_paid_above_the_approved_price_nor_twice(buyer, conway):
    buyer.use("register_domain", domain="ada.ai")
    conway.domain_price = "13"
    assert "price has risen" in approve(buyer)
    conway.faults.never_credits = True
    buyer.use("register_domain", domain="ada.ai")
    assert "not registered" in approve(buyer)
    assert "cannot pay twice" in buyer.use("register_domain", domain="ada.ai")
    assert (buyer.wallet, len(conway.signatures)) == (87, 1)
    assert "to claim it back" in buyer.notices("money")[-1]


def test_domains_go_where_the_owner_says(buyer, conway):
    buyer.set(conway__domains_url=f"{conway.origin}/elsewhere")
    assert "HTTP 404" in buyer.use("search_domains", query="ada")
