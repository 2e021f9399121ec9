"""Schedules, the digest and every time that is shown follow the owner's time zone."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import tzlocal.unix
from hypothesis import given
from hypothesis import strategies as st

import automaton
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, ManualClock
from automaton.core.home import Home
from automaton.core.schedules import Schedules, next_occurrence
from automaton.core.zones import Zone
from automaton.features.ops.apprise_sender import AppriseProcess
from automaton.web import pages

# The moment of each change, in UTC.
CHANGES = [
    ("Europe/Berlin", "2027-03-28 01:00Z"),
    ("Europe/Berlin", "2027-10-31 01:00Z"),
    ("America/New_York", "2027-03-14 07:00Z"),
    ("America/New_York", "2027-11-07 06:00Z"),
    ("Australia/Lord_Howe", "2027-04-03 15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02 15:30Z"),
    ("America/Santiago", "2027-04-04 03:00Z"),
    ("America/Santiago", "2027-09-05 04:00Z"),
    ("America/Havana", "2027-11-07 05:00Z"),
    ("Antarctica/Troll", "2027-10-31 01:00Z"),
    ("Pacific/Chatham", "2027-09-25 14:00Z"),
    ("Pacific/Apia", "2011-12-30 10:00Z"),
]


def at(text):
    return datetime.fromisoformat(text).timestamp()


def born(owner, zone, when, rest_seconds=0, **schedules):
    owner.clock = ManualClock(at(when))
    owner.init("--timezone", zone, budget="50").set(pace__rest_seconds=rest_seconds)
    owner.settle()
    return [
        owner.use("modify_heartbeat", action="add", name=name, schedule=cron, task="Go on.")
        for name, cron in schedules.items()
    ]


@pytest.fixture
def digests(monkeypatch):
    """Has the digest made, and sends it nowhere."""

    async def exchange(self, letter):
        return None

    monkeypatch.setattr(AppriseProcess, "_exchange", exchange)

    def at_hour(owner, hour):
        owner.set(alerts__digest_hour=hour)
        owner.do("notify", "add", "json://127.0.0.1:9/", "--kinds", "digest")

    return at_hour


def runs(owner, *moments):
    """Lives through these moments. Gives the local times of each schedule's wakes, and digests."""
    core, found = Core(Home.at(owner.home), owner.clock), {}
    for moment in moments:
        asked, told = len(owner.provider.requests), core.notices.newest_id()
        owner.clock.advance(moment - owner.clock.now())
        owner.settle()
        names = [n.kind for n in core.notices.after(told) if n.kind == "digest"]
        for request in owner.provider.requests[asked:]:
            names += re.findall(r"is due\n> (\w+).*: Go on", request["messages"][-1]["content"])
        local = datetime.fromtimestamp(moment, ZoneInfo(core.settings.timezone))
        for name in names:
            found.setdefault(name, []).append(f"{local:%H:%M%z}")
    core.database.close()
    return {name: " ".join(times) for name, times in found.items()}


def half_hours(owner, count):
    start = owner.clock.now() // 1800 * 1800
    return [start + 1800 * n for n in range(1, count + 1)]


def test_weekdays_at_nine_stays_at_nine_in_berlin_when_summer_time_begins(owner, provider):
    [said] = born(owner, "berlin", "2027-03-25 12:00Z", standup="0 9 * * 1-5")
    assert "Next due Friday 2027-03-26 09:00 Europe/Berlin (UTC+0100)." in said
    assert "It is Thursday 2027-03-25 13:00 Europe/Berlin (UTC+0100)." in provider.text_of(0)
    assert owner.status["next_wake_at"] == "2027-03-26T08:00:00Z"
    assert ", at 2027-03-26 09:00 CET" in owner.do("status")
    times = [f"2027-03-{d} {t}Z" for d in (26, 27, 28, 29) for t in ("06:59", "07:00", "08:00")]
    assert runs(owner, *map(at, times)) == {"standup": "09:00+0100 09:00+0200"}
    assert "Tuesday 2027-03-30 09:00 Europe/Berlin (UTC+0200)" in owner.use("list_schedules")


def test_a_rest_puts_off_an_hourly_task_but_not_one_for_a_set_time(owner):
    schedules = {"pills": "0 9 * * *", "call": "30 9 * * *", "hourly": "30 * * * *"}
    born(owner, "berlin", "2027-01-05 07:40Z", rest_seconds=4 * 3600, **schedules)
    assert runs(owner, *half_hours(owner, 6)) == {"pills": "09:00+0100", "call": "09:30+0100"}
    # The hourly one waits for the rest to end, so it is not the next to wake the agent.
    assert at(owner.status["next_wake_at"]) > owner.clock.now() + 4 * HOUR


@pytest.mark.parametrize(
    ("zone", "start", "hour", "expected"),
    [
        ("Europe/Berlin", "2027-03-28 00:10+01:00", 2, {
            "half": "03:00+0200", "digest": "03:00+0200", "two": "03:00+0200 04:00+0200",
            "hourly": "00:30+0100 01:30+0100 03:30+0200 04:30+0200",
        }),
        ("Europe/Berlin", "2027-10-31 01:10+02:00", 2, {
            "half": "02:30+0200", "digest": "02:00+0200", "two": "02:00+0200 04:00+0100",
            "hourly": "01:30+0200 02:30+0200 02:30+0100 03:30+0100",
        }),
        ("Australia/Lord_Howe", "2027-10-03 00:10+10:30", 2, {
            "half": "02:30+1100", "digest": "02:30+1100", "two": "02:30+1100 04:00+1100",
            "hourly": "00:30+1030 01:30+1030 02:30+1100 03:30+1100 04:30+1100",
        }),
        ("Australia/Lord_Howe", "2027-04-04 00:10+11:00", 1, {
            "half": "01:30+1100", "digest": "01:00+1100", "two": "02:00+1030",
            "hourly": "00:30+1100 01:30+1100 01:30+1030 02:30+1030 03:30+1030",
        }),
        ("America/Santiago", "2027-09-04 22:10-04:00", 0, {
            "half": "01:00-0300", "digest": "01:00-0300", "two": "01:00-0300 02:00-0300",
            "hourly": "22:30-0400 23:30-0400 01:30-0300 02:30-0300",
        }),
        ("America/Santiago", "2027-04-03 22:10-03:00", 23, {
            "half": "23:30-0300", "digest": "23:00-0300", "two": "00:00-0400",
            "hourly": "22:30-0300 23:30-0300 23:30-0400 00:30-0400",
        }),
    ],
)  # fmt: skip
def test_each_runs_once_on_the_days_when_the_clocks_change(
    owner, digests, zone, start, hour, expected
):
    born(owner, zone, start, half=f"30 {hour} * * *", hourly="30 * * * *", two="0 */2 * * *")
    digests(owner, hour)
    assert runs(owner, *half_hours(owner, 8)) == expected


def test_nothing_that_happens_in_the_repeated_hour_runs_a_schedule_again(owner, digests):
    born(owner, "Europe/Berlin", "2027-10-31 01:50+02:00", half="30 2 * * *")
    digests(owner, 2)
    once = {"digest": "02:00+0200", "half": "02:30+0200"}
    assert runs(owner, *half_hours(owner, 2), at("2027-10-31 02:10+01:00")) == once
    owner.restart()
    said = owner.use("modify_heartbeat", action="update", name="half", task="Go on again.")
    assert "Monday 2027-11-01 02:30" in said
    owner.set(timezone="Europe/London")
    assert runs(owner, *half_hours(owner, 3)) == {}
    assert runs(owner, at("2027-11-01 02:00Z"), at("2027-11-01 02:30Z")) == {
        "digest": "02:00+0000",
        "half": "02:30+0000",
    }


def test_a_new_zone_neither_repeats_nor_loses_a_days_run_and_the_owner_is_told(owner, digests):
    born(owner, "Europe/Berlin", "2027-06-07 08:50+02:00", nine="0 9 * * *", noon="0 12 * * *")
    digests(owner, 9)
    assert runs(owner, *half_hours(owner, 1)) == {"nine": "09:00+0200", "digest": "09:00+0200"}

    said = owner.do("config", "set", "timezone", "london")
    assert "nine (0 9 * * *) is next due 2027-06-08 09:00 BST, not 2027-06-08 09:00 CEST." in said
    assert "runtime" not in said and runs(owner, *half_hours(owner, 3)) == {}

    owner.use("modify_heartbeat", action="add", name="two", schedule="0 */2 * * *", task="Go on.")
    file = owner.home / "automaton.toml"
    file.write_text(file.read_text().replace("Europe/London", "Asia/Tokyo"))
    assert runs(owner, *half_hours(owner, 2)) == {"noon": "18:00+0900", "two": "18:00+0900"}
    assert "noon (0 12 * * *) is next due now" in owner.notices("update")[-1]

    owner.set(timezone="America/Los_Angeles")
    assert runs(owner, at("2027-06-07 09:00-07:00")) == {"two": "09:00-0700"}
    assert len(owner.notices("update")) == 3


def test_a_run_that_is_under_way_when_the_zone_changes_is_the_days_run(owner):
    born(owner, "Europe/Berlin", "2027-06-07 08:59+02:00", nine="0 9 * * *")
    owner.clock.advance(MINUTE)
    schedules = Schedules(Core(Home.at(owner.home), owner.clock))
    running = schedules.all()[-1]
    assert schedules.lease(running, MINUTE)
    owner.set(timezone="Europe/London")
    schedules.succeeded(running, None, least_gap=0)
    assert schedules.all()[-1].due_at == at("2027-06-08 09:00+01:00")


def watched_runs(zone, start, minutes, hours, weekdays):
    """Watches a wall clock, minute by minute, and yields each moment at which to run."""

    def shown(moment):
        return datetime.fromtimestamp(moment, zone).replace(tzinfo=None)

    reached = shown(start)
    for moment in range(start + MINUTE, start + 30 * DAY, MINUTE):
        wall = shown(moment)
        new = [wall - timedelta(minutes=n) for n in range((wall - reached) // timedelta(minutes=1))]
        reached = max(reached, wall)
        for each in [wall] if len(hours) == 24 else new:
            if each.minute in minutes and each.hour in hours and each.isoweekday() in weekdays:
                yield moment
                break


@given(
    st.sampled_from(CHANGES),
    st.integers(-3 * HOUR, 3 * HOUR),
    st.sets(st.sampled_from([0, 1, 15, 30, 45, 59]), min_size=1),
    st.sampled_from([range(24), range(0, 24, 2)])
    | st.sets(st.sampled_from([23, 0, 1, 2, 3]), min_size=1),
    st.sampled_from([range(1, 8), range(1, 8), [1, 7], [1, 6]]),
)
def test_properties_of_a_schedule_match_a_watched_clock(change, lead, minutes, hours, weekdays):
    name, moment = change[0], int(at(change[1]))
    rules, after = ZoneInfo(name), moment + lead
    assert len({datetime.fromtimestamp(moment - n, rules).utcoffset() for n in (0, 1)}) == 2
    cron = "{} {} * * {}".format(*(",".join(map(str, f)) for f in (minutes, hours, weekdays)))
    for run in watched_runs(rules, moment - 4 * HOUR, minutes, hours, weekdays):
        if run > after:
            assert next_occurrence(cron, after, Zone(name)) == run
            after = run
        if after > moment + 3 * HOUR:
            break
    assert after > moment + 3 * HOUR


def test_people_read_local_times_and_programs_utc(owner):
    born(owner, "Asia/Tokyo", "2027-06-07 20:00Z", nine="0 9 * * *")
    owner.use("remember_fact", category="user", key="kettle", value="It is blue.")
    for words in ("logs", "notices", "audit", "jobs", "jobs 1", "ledger", "changes", "changes 1"):
        text, data = owner.do(*words.split()), json.dumps(owner.json(*words.split()))
        assert "2027-06-08 05:00:00 JST" in text and "2027-06-07" not in text, words
        assert "2027-06-07T20:00:00Z" in data and "2027-06-08T" not in data, words
    assert "2027-06-07T20:00:00Z" in owner.do("ledger", "--format", "csv")
    page = pages.show(Home.at(owner.home), "memory", {})
    assert 'data-zone="Asia/Tokyo"' in page
    for text in (page, owner.do("memory", "list"), owner.use("recall_facts", query="kettle")):
        assert "2027-06-08" in text
    assert "+0900" in owner.use("exec", command="date +%z")

    (owner.home / "automaton.toml").write_text("timezone = ")
    assert "2027-06-07 20:00:00 UTC" in owner.do("notices")


def test_a_name_is_taken_if_it_can_mean_one_zone_and_otherwise_gets_a_suggestion(owner):
    owner.init()
    for name, forms in {
        "Europe/Berlin": [
            "berlin",
            "europe/berlin",
            "Europe / Berlin",
            "/usr/share/zoneinfo/Europe/Berlin",
        ],
        "America/New_York": [" New York "],
        "UTC": ["utc", "Etc/UTC", ""],
        "Etc/GMT+2": ["etc/gmt+2"],
    }.items():
        for form in forms:
            assert owner.do("config", "set", "timezone", form) == f"timezone = {name}\n"
    for typed, hint in {
        "Europe/Berlln": "mean Europe/Berlin?",
        "America/Berlin": "mean Europe/Berlin?",
        "CET+1": "mean Europe/Berlin?",
        "UTC+2": "Europe/Berlin or Europe/Athens",
        "GMT+2": "Europe/Berlin or Europe/Athens",
        "+05:30": "mean Asia/Kolkata?",
        "EST": "mean America/New_York?",
        "Eastern": "US/Eastern",
        "../../etc/localtime": "as in Europe/Berlin",
        "Europe": "as in Europe/Berlin",
    }.items():
        ran = owner.attempt("config", "set", "timezone", typed)
        assert ran.status and hint in ran.err, ran.err
    assert owner.json("config", "get", "timezone") == "Etc/GMT+2"


@pytest.mark.parametrize(
    ("host", "zone"), [("Asia/Tokyo",) * 2, ("CET-1CEST,M3.5.0,M10.5.0/3", None)]
)
def test_init_takes_the_hosts_zone_if_it_has_a_name(owner, monkeypatch, host, zone):
    monkeypatch.setenv("TZ", host)
    monkeypatch.setattr(tzlocal.unix, "_cache_tz_name", None)
    words = ("init", "--name", "Ada", "--genesis", "Be.", "--model", "openai:gpt-5.2", "--yes")
    assert "Europe/Berlin?" in owner.attempt(*words, "--timezone", "Berln").err
    assert not owner.home.exists()
    said = owner.do(*words)
    # For a TZ that is no name, the machine's own files decide.
    assert f"time zone is {zone or owner.json('config', 'get', 'timezone')}." in said


def test_only_one_file_writes_times_for_people():
    source = Path(automaton.__file__).parent
    written = re.compile(r"\biso\(|strftime|isoformat|ctime\(|localtime\(|:%[A-Za-z]")
    found = {
        str(f.relative_to(source)) for f in source.rglob("*.py") if written.search(f.read_text())
    }
    for_programs = {
        *("core/clock.py", "commands/output.py", "commands/live_view.py", "commands/money.py"),
        *("features/messages/wire.py", "features/memory/importing.py"),
        *("plugins/conway/sign_in.py", "plugins/erc8004/feedback.py"),
        *("plugins/practice/bazaar.py", "plugins/practice/market/catalogue.py"),
    }
    assert found - for_programs == {"core/zones.py"}, "Write it with a method of `core.zone`."
