"""What a chat account may do, and what it may not."""

from decimal import Decimal

from automaton.core.clock import DAY, HOUR
from tests.support.market import Seller
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import call, error, say
from tests.support.telegram import STRANGER, connect, pair

FRIEND = "0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1"


def ask(owner, phone, *texts):
    phone.news()
    for text in texts:
        phone.write(text)
    owner.settle()
    return "\n".join(phone.news())


def test_it_approves_one_off_payments_up_to_the_daily_sum(owner, telegram, closing):
    chain = closing(RunningNetwork(SharedClock(owner), instant=True))
    owner.join(chain, "100")

    def request(dollars, reason=""):
        owner.use("transfer_usdc", to_address=FRIEND, amount_usd=dollars, reason=reason)
        return next((m for m in reversed(telegram.sent) if m.get("buttons")), None)

    request("6", "tea\nTo: 0xSomeoneElse <b>\u202e")
    telegram.write(f"/start {connect(owner, telegram)}")
    owner.settle()
    card = telegram.sent[-1]
    signed = (
        f"Amount: $6.00 in USDC, play money\nTo: {FRIEND}\nFrom: {owner.address}\n"
        f"Network: practice (chain {chain.network.chain_id})\nToken: {chain.network.usdc}"
    )
    assert signed in card["text"] and r"reason: tea\nTo: 0xSomeoneElse <b>\u202e" in card["text"]

    telegram.press(card, sender=STRANGER)
    for forged in ("Approve 1", f"Approve {card['message_id']}", "Approve ", "1"):
        telegram.press(card, data=forged)
    telegram.forward("/approve 1")
    assert ask(owner, telegram, "/approve 1 2").count("no longer good") == 4
    assert chain.balance(FRIEND) == 0

    press = telegram.press(card)
    assert f"Approved request 1: $6.00 to {FRIEND}." in ask(owner, telegram)
    assert (chain.balance(FRIEND), card["closed"]) == (6, True)
    second = request("6", "more tea")
    assert [button["text"] for button in second["buttons"]] == ["Deny"]
    telegram.deliver_again(press)
    telegram.press(card)
    telegram.press(second, data=second["buttons"][0]["callback_data"].replace("Deny", "Approve"))
    said = ask(owner, telegram, "/approve 2")
    assert said.count("at most $10.00 in 24 hours, and $4.00 of that is left") == 2
    assert said.count("no longer good") == 1

    # The sum outlasts a new pairing, and a press is gone after 150 seconds.
    pair(owner, telegram)
    assert "is not approved" in ask(owner, telegram, "/approve 2")
    telegram.press(request("4"))
    owner.clock.advance(151)
    assert ask(owner, telegram) == ""
    assert "Approved request 3" in ask(owner, telegram, "/approve 3", "/deny 2")
    assert (chain.balance(FRIEND), owner.json("approvals")) == (10, [])

    owner.clock.advance(DAY)
    owner.use("spawn_child", name="Cy", genesis="Wait.", amount_usd="1")
    assert "only one-off payments" in ask(owner, telegram, "/approve 4")
    request("7")
    assert "Approved request 5" in ask(owner, telegram, "/approve 5")
    assert "approve 5, from telegram" in owner.do("audit")

    owner.set(treasury__x402_allowed_domains="example.org", sandbox__network="127.0.0.1")
    assert "request 6" in owner.use("x402_fetch", url=(url := closing(Seller(chain)).url))
    assert f"url: {url}" in telegram.wait_for("Request 6")["text"]
    assert "Approved request 6" in ask(owner, telegram, "/approve 6")


def test_commands_work_in_every_state_and_lift_only_their_own_pause(ada, phone):
    assert "Paused." in ask(ada, phone, "/pause")
    assert "/resume lets it go on" in ask(ada, phone, "Hello.")
    assert "(paused)" in ask(ada, phone, "/status@ada_bot")
    assert ask(ada, phone, "/resume") == "Resumed.\nDone."

    ada.provider.requests.clear()
    ada.do("pause")
    assert "already paused from elsewhere" in ask(ada, phone, "/pause")
    assert "was not made here" in ask(ada, phone, "/resume")
    ada.do("resume")
    ask(ada, phone, "/pause")
    ada.do("pause")
    assert "was not made here" in ask(ada, phone, "/resume")
    ada.do("resume")
    before = ada.json("config", "list"), ada.balance
    for text in ("/fund 5", "/config set pace.chat_daily 99", "/withdraw", "/wallet export"):
        assert "no such command" in ask(ada, phone, text)
    assert (before[0], ada.provider.requests) == (ada.json("config", "list"), [])
    assert ada.balance <= before[1]

    ada.provider.otherwise = error(401, "invalid_api_key")
    assert "Fault:" in ask(ada, phone, "Hello?")
    assert "is cancelled" in ask(ada, phone, "/cancel")
    ada.set(upkeep_per_day=100)
    ada.clock.advance(DAY)
    assert "Death:" in ask(ada, phone)
    assert "dead until it is funded" in ask(ada, phone, "Hello?")
    assert "when funded" in ask(ada, phone, "/status")
    assert "not even /resume" in ask(ada, phone, "/stop")
    assert ada.status["control"] == "stopped"


def test_a_chat_does_not_lift_a_childs_own_pause_and_a_child_has_no_bot(family_of, telegram):
    family = family_of("Bo", "Cy")
    root = family.root
    pair(root, telegram)
    family["Cy"].do("pause")
    ask(root, telegram, "/pause")
    assert family.controls("Bo", "Cy") == ["paused", "paused"]
    ask(root, telegram, "/resume")
    family.settle()
    assert family.controls("Bo", "Cy") == ["active", "paused"]
    family.script("Bo", call("spawn_child", name="Di", genesis="Wait.", amount_usd="1"))
    root.set(lineage__require_approval=True)
    family.settle()
    family["Bo"].do("say", "Go.")
    family.settle()
    [request] = root.json("approvals")
    root.settle()
    assert f"Request {request['id']}: Bo asks" in "".join(telegram.news())
    assert "Denied request" in ask(root, telegram, f"/deny {request['id']}")
    assert family["Bo"].json("approvals") == []
    assert not list(root.home.glob("private/family/*/private/chat.json"))
    assert "A child has no chat" in family["Bo"].attempt("connect", "telegram").err


def test_chat_daily_caps_a_jobs_answers_timers_and_subtasks(ada, phone):
    def booked():
        entries = ada.json("ledger")
        return [e["debit"] for e in entries if e["debit"].startswith("expenses:inference")][1:]

    provider = ada.provider
    provider.script = [
        call("delegate", task="Count."),
        say("Three."),
        call("sleep", duration_seconds=60),
        say("Counted."),
    ]
    ask(ada, phone, "Count, and look again in a minute.")
    ada.wait(61)
    assert [name.split(":", 2)[2] for name in booked()] == [*["owner:chat"] * 3, "self:chat"]
    cost = Decimal(ada.json("jobs")[-1]["cost"])

    ada.set(pace__chat_daily=cost + Decimal("0.001"))
    provider.requests.clear()
    assert "pace.chat_daily" in ask(ada, phone, "Again.")
    assert "may have to wait" in ask(ada, phone, "Please.")
    assert provider.requests == []
    ada.do("say", "Go on.")
    ada.settle()
    assert "Again." in provider.text_of() and booked()[-1] == "expenses:inference:owner"
    assert "Done." not in ask(ada, phone, "More.")
    ada.set(pace__chat_daily=1)
    assert ask(ada, phone) == "Done."


def test_a_job_at_the_cap_gives_way_to_a_schedule_and_its_message_is_kept(ada, phone):
    ada.use("modify_heartbeat", action="add", name="log", schedule="0 * * * *", task="Log it.")
    ada.set(pace__chat_daily="0.001")
    ada.provider.requests.clear()
    assert "so the job waits" in ask(ada, phone, "Count the stars.")
    ada.clock.advance(HOUR)
    assert "has given way" in ask(ada, phone)
    assert len(ada.provider.requests) == 1
    assert "Log it." in str(ada.provider.requests[0]["messages"][-1])
    assert "Count the stars." not in ada.provider.text_of()
    assert [ada.json("jobs")[-1][key] for key in ("state", "turns")] == ["over_budget", 0]

    ada.set(pace__chat_daily=1)
    assert ask(ada, phone, "Well?") == "Done."
    assert ada.provider.text_of().count("Count the stars.") == 1


def test_a_restored_copy_leaves_the_bot_alone_and_a_repaired_home_keeps_it(ada, phone, file, heir):
    ask(ada, phone, "/pause")
    ada.do("backup", file)
    heir.do("restore", file)
    heir.do("resume")
    calls = len(phone.traffic)
    heir.settle()
    assert len(phone.traffic) == calls
    assert "Telegram is disconnected" in heir.notices("alert")[-1]
    assert not (heir.home / "private/chat.json").exists()

    ada.restart()
    ada.do("restore", file, "--replace")
    assert "was not made here" in ask(ada, phone, "/resume")
