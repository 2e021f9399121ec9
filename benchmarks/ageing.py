"""Gives an agent a long past in little time: one of each thing is real, and the rest are copies."""

import secrets
from contextlib import closing
from dataclasses import replace

from automaton.agent.journal import Call, Journal, Turn
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, ManualClock, utc
from automaton.core.fields import parse_address
from automaton.core.home import Home
from automaton.core.inbox import Reason
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from automaton.core.text import Origin
from automaton.core.usd import Usd
from automaton.features.chat import store as chat_store
from automaton.features.memory import entry
from automaton.features.memory.entry import Memory, MemoryKind, imported_key
from automaton.features.memory.store import Memories
from automaton.features.shop.bodies import Body
from automaton.features.shop.funnel_store import FailedRequest, FunnelStore, Tally
from automaton.features.shop.losses import Loss
from automaton.features.shop.orders import Orders, OrderStage
from automaton.features.shop.services import Service, Services, thinking_account
from automaton.money import accounts, payments
from automaton.money.books import Books
from automaton.money.signing import Authorization
from benchmarks.cost import JOB

LARGE = 100_000
_WORDS = JOB["fixtures"]["fixtures/out10.txt"].split()
_BUYER = parse_address("0x" + "b0" * 20)


def age(owner, count=LARGE):
    """So many more of each: jobs, turns, wakes, messages, notices, entries in the books, orders,
    payments, audit records, memories and events from a chat. There is also a request for approval
    to every ten.

    All are a day old, so no retention takes any.
    """
    core = Core(Home.at(owner.home), ManualClock(owner.clock.now() - DAY))
    core.database.run("PRAGMA cache_size = -500000")
    with core.database.transaction():
        for add in (_jobs, _orders, _approvals, _chat, _records, _memories):
            add(core, count)
    core.database.run("PRAGMA wal_checkpoint(TRUNCATE)")
    core.database.close()


def _copy(database, table, count, **changed):
    """Copies the last row until there are `count` like it. `changed` are SQL, in which n counts."""
    kept = [row["name"] for row in database.rows(f"PRAGMA table_info({table})")]
    columns = {name: name for name in kept} | {"id": "id + n"} | changed
    database.run(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?) "
        f"INSERT INTO {table} SELECT {', '.join(columns.values())} FROM {table} CROSS JOIN copies "
        "WHERE id = ?",
        count - 1,
        database.value(f"SELECT max(id) FROM {table}"),
    )


def _jobs(core, count):
    """The last takes up to 1,000 of the turns and entries, and each other has one or none."""
    now, jobs = core.clock.now(), core.jobs  # Asking for it makes its table.
    job = core.database.insert(
        "jobs", at=now, active_at=now, request=_text(2), messages=1, ending=JobState.DONE
    )
    _copy(core.database, "jobs", count)
    of_job = f"iif(n < {count - min(count // 100, 1000)}, job + n, {jobs.latest(1)[0].id})"
    _turns(core, count, job, of_job)
    _entries(core, count, job, of_job)


def _turns(core, count, job, of_job):
    journal, now = Journal(core.database, core.clock), core.clock.now()
    wake, call = journal.begin_wake(), Call("c", "exec", '{"command": "ls"}', result=_text(0))
    turn = Turn(wake.id, utc(now), "owner", "m", "high", 9, 0, 9, Usd(1), _text(1), [call])
    wake.job = turn.job = job
    journal.add_turn(wake, turn)
    journal.save_call(call)
    journal.end_wake(wake, "replied")
    message = core.inbox.post(Reason.MESSAGE, _text(2), origin=Origin.OWNER, job=job)
    core.database.update("inbox", message, wake=wake.id)
    core.notices.tell(NoticeKind.MESSAGE, _text(3), wake=wake.id)
    _copy(core.database, "wakes", count, job=of_job)
    _copy(core.database, "calls", count, turn="turn + n")
    _copy(core.database, "notices", count, wake="wake + n")
    for table in ("turns", "inbox"):
        _copy(core.database, table, count, wake="wake + n", job=of_job)


def _entries(core, count, job, of_job):
    spent = f"{accounts.INFERENCE}:owner"
    Books(core.database, core.clock).enter(
        Usd(1), debit=spent, credit=accounts.ALLOWANCE, memo="openai:gpt-5.2: 9 in, 9 out", job=job
    )
    totals = {f"{side}_total": f"{side}_total + n" for side in ("debit", "credit")}
    _copy(core.database, "entries", count, job=of_job, moment="moment + n / 1e4", **totals)


def _orders(core, count):
    book, orders = payments.Payments(core.database, core.clock), Orders(core.database, core.clock)
    signed = Authorization(_BUYER, _BUYER, Usd(10_000), 0, 1, f"0x{secrets.token_hex(32)}")
    sale = payments.Spend(payments.PaymentKind.SALE, "", signed.amount, f"{_BUYER} paid for shout")
    payment = book.add("practice", sale, signed, f"0x{secrets.token_hex(65)}")
    book.resolve(payment, payments.PaymentState.SETTLED, f"0x{secrets.token_hex(32)}")
    orders.add(
        Body(core.home, b"HELLO", "text/plain"),
        service="shout",
        payment=payment.id,
        payer=_BUYER,
        request_hash=secrets.token_hex(32),
        token=secrets.token_urlsafe(24),
        stage=OrderStage.DELIVERED,
    )
    _copy(core.database, "payments", count, nonce="'0x' || lower(hex(randomblob(32)))")
    payer = "iif(n % 2, payer, printf('0x%040d', n))"  # Half are those of one buyer.
    changed = {"payment": "payment + n", "token": "hex(randomblob(16))", "payer": payer}
    _copy(core.database, "orders", count, **changed)
    _copy(core.database, "order_texts", count)


def add_services(owner, count=200):
    """They are withdrawn, and each has a full funnel and an account in the books."""
    core = Core(Home.at(owner.home), owner.clock)
    with closing(core.database), core.database.transaction():
        _services(core, count)


def _services(core, count):
    services, funnel, now = Services(core.database), FunnelStore(core), core.clock.now()
    books = Books(core.database, core.clock)
    for number in range(count):
        name = f"old-{number}"
        services.put(Service(name, _text(number), Usd(10_000), "cat", None, ""), [], {})
        funnel.add({(name, what): number + 1 for what in (*Tally, *Loss)})
        books.enter(Usd(1), debit=thinking_account(name), credit=accounts.ALLOWANCE, memo=name)
        for n, loss in enumerate(Loss):
            funnel.add_change(name, "repriced")
            for payer in (None, f"0x{n:040}"):
                funnel.add_sample(FailedRequest.of(name, now, loss, _text(n), payer, b"hello"))
        services.withdraw(name)


def _approvals(core, count):
    Approvals(core)  # Makes its table.
    texts = {"tool": "exec", "arguments": "{}", "terms": "{}", "action": _text(4), "reason": "Why."}
    times = dict.fromkeys(("expires_at", "moved_at"), core.clock.now())
    core.database.insert("approvals", state=ApprovalState.DONE, **texts, **times)
    _copy(core.database, "approvals", count // 10)


def _chat(core, count):
    chat_store.migrate(core)
    database, now = core.database, core.clock.now()
    approval = database.value("SELECT max(id) FROM approvals") - count // 10 + 1
    event = secrets.token_hex(8)
    database.insert("chat_inbox", at=now, chat="old", event_id=event)
    _copy(database, "chat_inbox", count, event_id="event_id || n")
    card = {"chat": "old", "fingerprint": event, "key": event, "open": False}
    database.insert("chat_cards", at=now, approval=approval, **card)
    database.insert("chat_approvals", at=now - HOUR, approval=approval, micros=1)
    for table in ("chat_cards", "chat_approvals"):
        _copy(database, table, count // 10, approval="approval + n")


def add_files(owner, count=LARGE):
    """Half are in one folder, and the rest in folders of a hundred."""
    for number in range(count):
        folder = owner.workspace / ("many" if number % 2 else f"tree/{number // 200}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"note-{number}.txt").touch()


def _records(core, count):
    for number in range(count):
        core.audit.record("policy", f'allow: exec {{"command": "ls {number}"}}')


def _memories(core, count):
    """Half are its own episodes, a quarter its facts, and a quarter imported."""
    memories, at = Memories(core), core.clock.now()
    first = core.database.value("SELECT coalesce(max(id), 0) FROM memories")

    def memory(n):
        if n % 2:
            filed = entry.episode(
                _text(n), entry.Activity.PRODUCTIVE, entry.EpisodeOutcome.SUCCESS, n // 9
            )
            return replace(filed, key=f"turn:-{n}", at=at)
        if n % 4:
            return replace(entry.fact("past", str(n), _text(n)), at=at)
        key, details = imported_key(n), {"id": str(n)}
        return Memory(MemoryKind.EPISODIC, _text(n), key=key, origin=Origin.OWNER, details=details)

    for start in range(first, first + count, 2000):
        memories.keep_all(map(memory, range(start, min(start + 2000, first + count))))
    memories.latest(1)  # Archives the facts beyond the limit, as living would have.


def _text(number):
    return " ".join([*_WORDS[number % 900 :][:15], str(number)])
