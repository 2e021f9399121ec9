"""`automaton memory`, and the search behind it."""

import json
import re

import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.home import Home
from automaton.features.memory.public import Memories, Memory, MemoryKind, parse_time
from benchmarks.recall import episodes
from tests.support.dashboard import Dashboard


@pytest.fixture
def agent(owner):
    return owner.init()


def lines(owner, *records):
    path = owner.home.parent / "episodes.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def load(owner, *records):
    return owner.json("memory", "import", lines(owner, *records))


def ids(owner, query, *more):
    return [found["id"] for found in owner.json("memory", "search", query, *more)]


def test_any_script_is_found_and_nothing_is_an_operator(agent):
    cases = [
        ("我的猫喜欢在北京的公园散步", "北京有什么公园"),
        ("主人养了一只狗", "狗"),
        ("来週は東京でラーメンを食べます", "ﾗｰﾒﾝ"),
        ("ฉันชอบกินข้าวผัดที่เชียงใหม่", "ข้าวผัด"),
        ("서울에서 회의가 있습니다", "서울"),
        ("मुझे किताबें पसंद हैं", "किताबें"),
        ("Позвонить бухгалтеру", "бухгалтер"),
        ("Crème brûlée in Łódź", "CREME lodz"),
        ("Die Strasse", "Straße"),
        ("She bought two canoes", 'NEAR("buying" AND -canoe*) ^col: {x} \''),
        ("Set maxRetryCount to 3", "--retry"),
        ("Mind the hedgehog", "-hedgehog"),
        ("The physician is Dr Okafor", "Who is my doctor?"),
    ]
    load(agent, *({"id": n, "text": text} for n, (text, _) in enumerate(cases)))
    assert [ids(agent, query)[0] for _, query in cases] == list(range(len(cases)))
    assert [ids(agent, query) for query in ("", '"', "* ( )", "\udcff", "zebra")] == [[]] * 5


def test_importing_again_changes_only_what_differs(agent):
    first, second = {"id": "D1:3", "text": "A red kite."}, {"id": 7, "text": "A blue kite."}
    assert load(agent, first, second)["added"] == 2
    assert load(agent, first, second)["unchanged"] == 2
    assert load(agent, first | {"text": "A green boat."})["replaced"] == 1
    assert (ids(agent, "red kite"), ids(agent, "boat")) == ([7], ["D1:3"])
    assert len(agent.json("memory", "list")) == 2


def test_neighbours_in_a_session_are_context_even_when_sessions_interleave(agent):
    load(
        agent,
        {"id": "asked", "text": "Which instrument do you practise?", "session": 1},
        {"id": "other", "text": "Rain is forecast.", "session": 2},
        {"id": "answer", "text": "The oboe.", "session": 1},
    )
    assert ids(agent, "instrument") == ["asked", "answer"]


def test_old_episodes_stay_and_are_found_by_their_date(agent):
    times = {"may": "1:56 pm on 8 May, 2023", "june": "2023-06-09T10:00+02:00", "vague": "Easter"}
    done = load(agent, *({"id": id_, "text": "We hiked.", "time": t} for id_, t in times.items()))
    assert done["times_kept_as_text"] == 1
    agent.clock.advance(400 * DAY)
    assert {each["id"]: each["time"] for each in agent.json("memory", "list")} == {
        "may": "2023-05-08T13:56:00Z",
        "june": "2023-06-09T08:00:00Z",
        "vague": "Easter",
    }
    queries = ("hiking in May", "hike on 2023-06-09", "hike at easter")
    assert [ids(agent, query)[0] for query in queries] == list(times)


def test_a_time_is_read_only_if_it_names_one_day():
    written = ("May 13th 2023", "13/05/2023", "5/13/2023", "2023/5/13", "1683936000000", "20230513")
    assert {parse_time(text) for text in written} == {1683936000}
    assert parse_time("02.06.2023") == parse_time("2023-06-02")
    unclear = ("01/02/2024", "May 2023", "10:30", "8 May 2023 10:00 XYZ", "9" * 40)
    assert {parse_time(text) for text in unclear} == {None}


def test_a_file_of_queries_gets_a_list_for_each_line(agent, tmp_path):
    turns = [
        {"speaker": "Al", "dia_id": f"D1:{n}", "text": t} for n, t in enumerate(["tea", "jam"])
    ]
    load(agent, *episodes({"session_1": turns, "session_1_date_time": "8 May, 2023"}))
    (path := tmp_path / "queries").write_bytes("\ufeffjam\r\n\r\ntea\r\n".encode())
    answers = agent.json("memory", "search", "--queries", path, "--limit", 1)
    assert [[each["text"] for each in found] for found in answers] == [["Al: jam"], [], ["Al: tea"]]
    assert agent.attempt("memory", "search").status == 2


def test_a_bad_record_is_named_and_nothing_is_imported(agent):
    good = {"id": 1, "text": "Fine."}
    for bad in ({"text": "x"}, {"id": 2}, {"id": [], "text": "x"}, {"id": 1, "text": "Other."}):
        ran = agent.attempt("memory", "import", lines(agent, good, bad))
        assert (ran.status, ran.err[:6]) == (1, "Line 2")
    assert agent.json("memory", "list") == []


def test_the_owner_adds_replaces_and_forgets(agent):
    agent.do("memory", "add", "The gate is red.", "--key", "gate")
    added = agent.json("memory", "add", "The gate is blue.", "--key", "Gate")
    assert "gate is blue" in agent.do("memory", "list", "--kind", "semantic")
    assert ids(agent, "red") == ids(agent, "gate", "--kind", "episodic") == []
    assert agent.attempt("memory", "forget", added["id"], "mem-99").status == 1
    assert ids(agent, "gate") == [added["id"]]
    agent.do("memory", "forget", added["id"])
    assert ids(agent, "gate") == []


def test_the_one_old_memory_where_common_words_meet_is_found(agent):
    memories = Memories(Core(Home.at(agent.home)))
    texts = ["apple pear", *["apple", "pear"] * 3000]
    memories.keep_all(Memory(MemoryKind.EPISODIC, text) for text in texts)
    assert memories.search("pear apple", 1)[0].memory.text == "apple pear"


def test_a_button_forgets_its_own_entry_alone_though_an_import_bears_the_same_id(agent, closing):
    own = agent.json("memory", "add", "The gate is red.")["id"]
    load(agent, {"id": own, "text": "A kite."}, {"id": "other", "text": "A boat."})
    web = closing(Dashboard(agent))

    def press(query):
        form = r'data-action="(\w+)">\s*<input type="hidden" name="id" value="([^"]+)"'
        [(action, id_)] = re.findall(form, web.html(f"memory?q={query}"))
        assert web.do(action, id=[id_, "other"]).status_code == 400
        assert web.do(action, id=id_).text == "Forgotten."
        return [each["text"] for each in agent.json("memory", "list")]

    assert press("gate") == ["A boat.", "A kite."]
    assert press("kite") == ["A boat."]
    assert [each["detail"] for each in agent.json("audit")][-2:] == [f"forgot memory {own}"] * 2
