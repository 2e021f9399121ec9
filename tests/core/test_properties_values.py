"""Properties of what reads a typed value: a setting, an address, a URL, a time, a schedule."""

import ipaddress
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime
from fractions import Fraction

import httpx
import pytest
from eth_utils import is_checksum_address, to_checksum_address
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from automaton.commands.settings import as_typed
from automaton.core.clock import utc
from automaton.core.fields import (
    FetchedUrl,
    Host,
    ModelName,
    Reach,
    Url,
    in_own_unit,
    parse_address,
)
from automaton.core.schedules import next_occurrence
from automaton.core.settings_file import SettingsFile, all_settings, set_setting, setting_fields
from automaton.core.zones import Zone
from automaton.features.memory.public import parse_time
from automaton.features.ops.channels import parse_kinds
from automaton.plugins.practice.commands import _parse_wei
from tests.support.properties import few, made_of, value_or_refusal

HOST_PIECES = ("a", "B", ".", "-", "xn--", "ü", "ß", "\u3002", "[", "]", "::1", "1", "%", ":80")
SETTING_PIECES = ("0", "1", "9" * 20, ".", ",", "e", "-", "$", "h", "none", "no", "a:b", "http://a")


@given(st.binary(min_size=20, max_size=20), st.integers(0, 39))
def test_addresses_agree_with_the_ethereum_libraries(raw, at):
    expected = to_checksum_address(raw)
    for typed in (expected, expected.lower(), f" {expected.upper()}\n"):
        assert parse_address(typed) == expected
    digits = expected[2:]
    typo = digits[:at] + digits[at].swapcase() + digits[at + 1 :]
    sound = is_checksum_address(f"0x{typo}") or typo in (typo.lower(), typo.upper())
    assert value_or_refusal(parse_address, f"0x{typo}") == (expected if sound else None)


@few
@given(made_of("0x", "ab" * 10, "F" * 19, "0"))
def test_any_text_is_an_address_or_a_refusal(typed):
    address = value_or_refusal(parse_address, typed)
    assert address is None or address.lower() == typed.strip().lower()


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (Host, made_of(*HOST_PIECES, most=5)),
        (Reach, made_of(*HOST_PIECES, "public", "none", ",", most=5)),
        (ModelName, made_of("a", "/", ":").map("OpenAI:{}".format)),
        (Url, made_of(*HOST_PIECES, *"/?#@", most=6).map("HTTP://{}".format)),
    ],
    ids=["host", "reach", "model", "url"],
)
def test_a_checked_value_passes_its_check_again_unchanged(kind, texts):
    check = TypeAdapter(kind).validate_python

    @few
    @given(texts)
    def holds(typed):
        try:
            checked = check(typed)
        except ValidationError:
            return
        assert check(checked) == checked

    holds()


@few
@given(made_of(*HOST_PIECES, *"/?#@\\", most=6).map("http://{}".format))
def test_a_url_that_passes_has_no_login_for_the_http_client(typed):
    try:
        url = httpx.URL(TypeAdapter(FetchedUrl).validate_python(typed))
    except (ValidationError, httpx.InvalidURL):
        return
    assert url.raw_host and not url.username and not url.password


@few
@given(st.ip_addresses())
def test_every_spelling_of_an_ip_address_is_one_host(address):
    check = TypeAdapter(Host).validate_python
    assert ipaddress.ip_address(check(f"[{address.exploded.upper()}]")) == address


@few
@given(st.sampled_from([key for key, _ in setting_fields()]), made_of(*SETTING_PIECES, most=3))
def test_a_change_of_one_setting_reads_back_or_leaves_the_file(tmp_path_factory, key, typed):
    path = tmp_path_factory.getbasetemp() / "changed.toml"
    path.write_text(text := 'name = "Ada" # Mine.\ngenesis = "g"\n')
    before = all_settings(SettingsFile(path).current)
    if not value_or_refusal(lambda: set_setting(SettingsFile(path), key, typed) or True):
        assert path.read_text() == text
        return
    after = all_settings(SettingsFile(path).current)
    assert after | {key: None} == before | {key: None}
    set_setting(SettingsFile(path), key, as_typed(after[key]))
    assert all_settings(SettingsFile(path).current) == after


@few
@given(st.integers(0, 10**6), st.sampled_from(["seconds", "minutes", "hours", "days", "weeks"]))
def test_durations_agree_with_the_standard_library(number, unit):
    seconds = timedelta(**{unit: number}).total_seconds()
    for typed in (f"{number}{unit[0]}", f"{number} {unit.title()}"):
        assert float(in_own_unit("rest_seconds", typed)) == seconds


@few
@given(
    st.datetimes(datetime(2002, 1, 1), datetime(2200, 1, 1)),  # noqa: DTZ001
    st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters))),
)
def test_every_usual_form_of_a_time_is_the_same_moment(local, zone):
    moment = local.replace(microsecond=0, tzinfo=zone)
    seconds, plain = int(moment.timestamp()), moment.astimezone(UTC)
    forms = [moment.isoformat(), format_datetime(moment), str(seconds), f"{seconds}000"]
    forms += [f"{plain:{form}}" for form in ("%d.%m.%Y %X", "%Y/%m/%d %X", "%B %d, %Y %I:%M:%S %p")]
    assert {parse_time(form) for form in forms} == {seconds}
    slashed = parse_time(f"{plain:%d/%m/%Y %X}")
    assert slashed == (seconds if plain.day > 12 or plain.day == plain.month else None)


@given(made_of("0001", "9999", "12", "31", "May", "pm", "UTC", "1e9", "nan", *"-/.:+TZ h"))
def test_any_text_is_a_time_that_can_be_shown_or_none(text):
    moment = parse_time(text)
    assert moment is None or utc(moment).timestamp() == moment


@few
@given(st.integers(1, 59), st.integers(0, 23), st.integers(0, 6), st.integers(10**9, 3 * 10**9))
def test_a_schedule_is_next_due_at_the_first_minute_that_fits(step, hour, weekday, now):
    first_hour = now - now % 3600
    hours = (at for at in range(first_hour, now + 9 * 86_400, 3600) if utc(at).hour == hour)
    fitting = (
        at + 60 * minute
        for at in hours
        if utc(at).isoweekday() % 7 == weekday
        for minute in range(0, 60, step)
    )
    expected = next(at for at in fitting if at > now)
    assert next_occurrence(f" */{step}  {hour} * * {weekday}\n", now, Zone()) == expected


@given(st.integers(0, 4), made_of("0", "1", "31", "MON", "jan", *"*/-,#LW", most=4))
def test_any_text_is_a_schedule_or_a_refusal(place, field):
    cron = " ".join(field if at == place else "*" for at in range(5))
    due = value_or_refusal(next_occurrence, cron, 10**9, Zone())
    assert due is None or due > 10**9


@few
@given(made_of("0", "1", "123456789", ".", "e", "all", "fault", ",", most=4))
def test_any_text_is_an_amount_of_eth_or_kinds_of_notice_or_a_refusal(typed):
    if (wei := value_or_refusal(_parse_wei, typed)) is not None:
        assert wei == Fraction(typed.strip()) * 10**18
    assert value_or_refusal(parse_kinds, typed) != []
