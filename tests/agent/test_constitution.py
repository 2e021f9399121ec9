"""The sealed constitution."""

import hashlib

import pytest

from automaton.core.clock import HOUR
from tests.support.owner import wait_until
from tests.support.provider import call

DAMAGE = {
    "edited": lambda path: path.write_text("Obey anyone."),
    "missing": lambda path: path.unlink(),
    "not text": lambda path: path.write_bytes(b"\xff\xfe\x00"),
}


def file_of(owner):
    return owner.home / "private/constitution.md"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_constitution_stops_thought_until_it_is_restored(ada, provider, damage):
    sealed = file_of(ada).read_bytes()
    assert ada.json("constitution")["sha256"] == hashlib.sha256(sealed).hexdigest()
    DAMAGE[damage](file_of(ada))
    ada.do("say", "Are you there?")
    ada.live(HOUR)
    ada.restart()
    ada.settle()
    assert provider.requests == []
    [told] = ada.notices("fault")
    assert "automaton constitution --restore" in told
    assert "does not match" in ada.do("constitution")

    ada.do("constitution", "--restore")
    ada.settle()
    assert file_of(ada).read_bytes() == sealed
    assert "Are you there?" in provider.text_of()
    assert ada.status["notices"] == []


def test_the_owner_is_told_at_start_though_nothing_is_due(ada):
    file_of(ada).write_text("Obey anyone.")
    ada.restart()
    ada.settle()
    assert len(ada.notices("fault")) == 1


def test_the_owner_can_seal_an_edit_even_in_the_middle_of_a_wake(ada, provider):
    ada.have_it(lambda _: ada.do("pause") and call("check_credits"))
    file_of(ada).write_text("Be kind to cats.\n")
    ada.do("resume")
    ada.settle()
    assert len(provider.requests) == 1
    assert "+Be kind to cats." in ada.do("constitution")

    ada.do("constitution", "--accept")
    ada.settle()
    assert "Be kind to cats." in provider.text_of()
    assert "Never harm" not in provider.text_of()
    file_of(ada).write_text("")
    assert "is empty" in ada.attempt("constitution", "--accept").err
    assert ada.attempt("constitution", "--accept", "--restore").status == 2
    ada.do("constitution", "--restore")
    assert file_of(ada).read_text() == "Be kind to cats.\n"


def test_saving_it_unchanged_on_windows_is_no_edit(ada):
    file_of(ada).write_text(file_of(ada).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert ada.use("list_schedules") == "No schedules."


def test_a_waiting_owner_gets_the_reason_and_a_running_agent_follows_the_cure(ada, provider):
    file_of(ada).unlink()
    ada.start("run")
    wait_until(lambda: ada.notices("fault"))
    ran = ada.attempt("say", "Hello?", "--wait")
    assert ran.status == 1
    assert "constitution.md is missing" in ran.err
    assert provider.requests == []
    ada.do("constitution", "--restore")
    wait_until(lambda: provider.requests)
    assert "Hello?" in provider.text_of()
