"""Chat, jobs, files, memories and the soul in a real browser."""

import io
import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import (
    browsing,
    confirm,
    link_of,
    photograph,
    press,
    start_agent,
    start_dashboard,
    visit,
)
from tests.support.dashboard import REPORT, Dashboard
from tests.support.provider import call, say

pytestmark = pytest.mark.peer


def write(page, text):
    page.get_by_label("Your message").fill(text)
    press(page, "Send")


def test_a_reply_is_streamed_and_formatted_and_its_job_can_be_cancelled(ada, tmp_path):
    halfway, never = threading.Event(), threading.Event()
    long_reply = REPORT + "\n".join(f"\nParagraph {number}." for number in range(60))
    ada.provider.script = [say(long_reply, pause=halfway), say("Never.", wait=never)]
    start_agent(ada)
    with browsing(link_of(start_dashboard(ada))) as page:
        visit(page, "Chat")
        sheet = {"name": "März.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n"}
        page.get_by_label("Attach").set_input_files(sheet)
        page.get_by_label("The most that the job may cost").fill("0.75")
        write(page, "How do we sell?")
        expect(page.locator("#draft th")).to_have_text(["Service", "Sold", "Revenue"])
        assert "Paragraph 59" not in page.locator("#lines").inner_text()
        photograph(page, tmp_path / "streaming")
        halfway.set()
        reply = page.locator(".line.message:not(#draft)").last
        expect(reply).to_contain_text("Paragraph 59.")
        expect(page.locator("#draft")).to_have_count(0)
        page.reload()
        expect(reply.locator("strong")).to_be_in_viewport()
        expect(reply.get_by_text("Paragraph 59.")).not_to_be_in_viewport()
        assert "mono" in reply.locator("pre").evaluate("e => getComputedStyle(e).fontFamily")
        expect(page.locator(".own").get_by_role("link", name="März.csv")).to_be_visible()
        assert "März.csv" in ada.provider.text_of()

        reply.get_by_role("link", name="Job 2").click()
        expect(page.locator("#request")).to_contain_text("How do we sell?")
        expect(page.locator(".stat").first).to_contain_text("$0.0024of a budget of $0.75")

        visit(page, "Chat")
        write(page, "Think for ever.")
        visit(page, "Jobs")
        expect(page.locator("#job-3")).to_contain_text("running")
        press(page, "Cancel job")
        confirm(page, "Cancel job")
        expect(page.locator("#job-3")).to_contain_text("cancelled")
    assert (ada.json("jobs")[-1]["state"], ada.status["control"]) == ("cancelled", "active")


def test_files_go_both_ways_and_none_of_the_agents_runs(ada, closing, tmp_path):
    script = "<script>localStorage.reached = true</script>"
    ada.use("write_file", path="out/report.md", content=f"# Findings\n{REPORT}\n{script}")
    ada.use("message_owner", text="It is ready.", files=["out/report.md"])
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{script}</svg>'
    for name in ("page.html", "drawing.svg", "disguised.png"):
        (ada.workspace / name).write_text(svg)
    Image.new("RGB", (300, 200), "#ff0000").save(picture := io.BytesIO(), "PNG")
    auth = closing(Dashboard(ada)).auth
    with browsing(auth.link) as page:
        visit(page, "Chat")
        sent = page.locator(".line", has_text="It is ready.")
        expect(sent.locator(".bubble")).to_have_text("It is ready.")
        photograph(page, tmp_path / "sent")
        sent.get_by_role("link", name="report.md").click()
        expect(page.get_by_role("heading", name="Findings")).to_be_visible()

        visit(page, "Files")
        photo = {"name": "photo.png", "mimeType": "image/png", "buffer": picture.getvalue()}
        page.get_by_label("Hand in").set_input_files(photo)
        page.get_by_role("link", name="photo.png").click()
        expect(page.locator("canvas")).to_have_attribute("width", "300")
        pixel = "e => [...e.getContext('2d').getImageData(5, 5, 1, 1).data]"
        assert page.locator("canvas").evaluate(pixel) == [255, 0, 0, 255]
        photograph(page, tmp_path / "picture")
        assert (ada.workspace / "photo.png").read_bytes() == picture.getvalue()

        for name, shown in (
            ("page.html", script),
            ("drawing.svg", script),
            ("disguised.png", "cannot read"),
        ):
            visit(page, "Files")
            page.get_by_role("link", name=name).click()
            expect(page.locator("#preview").get_by_text(shown)).to_be_visible()
        visit(page, "Files")
        page.get_by_role("link", name="out", exact=True).click()
        page.get_by_role("link", name="report.md").click()
        expect(page.get_by_role("heading", name="Findings")).to_be_visible()
        with page.expect_download() as saving:
            press(page, "Download")
        assert saving.value.suggested_filename == "report.md"
        assert saving.value.path().read_bytes() == (ada.workspace / "out/report.md").read_bytes()
        assert page.evaluate("localStorage.reached") is None

        visit(page, "Files")
        with (large := tmp_path / "large.bin").open("wb") as file:
            file.truncate(100 * 2**20)
        page.get_by_label("Hand in").set_input_files(large)
        expect(page.get_by_role("status")).to_contain_text("large.bin is over 64 MB")


def test_what_is_unread_is_counted_until_it_is_seen_and_advice_is_a_button(ada, closing):
    ada.set(pace__max_turns=1)
    ada.have_it(call("message_owner", text="Blue or green?"))
    with browsing(closing(Dashboard(ada)).auth.link) as page:
        expect(page).to_have_title("(3) Ada · Not running")
        expect(page.locator("#need-chat")).to_contain_text("3 unread messages")
        expect(page.get_by_role("link", name="Chat 3")).to_be_visible()
        visit(page, "Chat")
        expect(page).to_have_title("Ada · Not running")
        expect(page.locator(".line.new")).to_have_count(3)
        assert "automaton say" not in page.locator("#lines").inner_text()
        press(page, "Go on")
        expect(page.locator(".own .bubble").last).to_have_text("go on")
        page.reload()
        expect(page.locator(".line")).to_have_count(5)
        expect(page.locator(".line.new")).to_have_count(0)


def test_a_draft_a_place_and_the_token_are_not_lost(owner, closing):
    owner.init()
    for _ in range(55):
        owner.do("fund", "0.01")
    auth = closing(Dashboard(owner)).auth
    with browsing(auth.link) as page:
        visit(page, "Chat")
        page.get_by_label("Your message").fill("Half a thought")
        visit(page, "Money")
        older = page.get_by_role("link", name="Older")
        older.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        older.click()
        expect(page.locator("#entry-31")).to_be_in_viewport()
        page.go_back()
        expect(page.locator("#entry-32")).to_be_in_viewport()
        assert page.evaluate("scrollY") == place > 1000

        other = page.context.new_page()
        other.goto(f"{auth.origin}/#token=from-an-earlier-start")
        expect(other.locator("#overview")).to_be_visible()
        visit(page, "Chat")
        page.reload()
        expect(page.get_by_label("Your message")).to_have_value("Half a thought")


def test_arabic_reads_from_the_right_and_a_pile_of_marks_stays_in_its_row(ada, closing, tmp_path):
    arabic, pile = "USDC هي عملة مستقرة.", "e" + "\u0301" * 140
    for text in (arabic, "Plain.", pile):
        ada.do("memory", "add", text)
    ada.do("memory", "add", "Above the pile.")
    ada.have_it(say(arabic))
    with browsing(closing(Dashboard(ada)).auth.link) as page:
        for name in ("Chat", "Memory"):
            visit(page, name)
            line = page.locator("main").get_by_text(arabic).last
            assert line.evaluate("e => getComputedStyle(e).direction") == "rtl"
        page.set_viewport_size({"width": 1280, "height": 1200})
        above = page.locator(".row", has_text="Above the pile.")
        with_pile = above.screenshot()
        page.screenshot(path=tmp_path / "scripts.png")
        ada.do("memory", "forget", "mem-3")
        expect(page.get_by_text(pile)).to_have_count(0)
        assert above.screenshot() == with_pile


def test_memories_page_and_are_forgotten_with_their_copies_and_a_soul_change_is_undone(
    ada, closing, tmp_path
):
    for number in range(26):
        ada.do("memory", "add", f"Invoice {number} is paid.")
    ada.provider.script = [
        call("remember_fact", category="people", key="bank", value="The banker is Kowalski."),
        *(
            call("update_soul", section="strategy", content=text)
            for text in ("Be cheap.", "Be dear.")
        ),
        call("update_soul", section="values", content=["Be kind."]),
        call("update_soul", section="personality", content="Dry."),
        say("Noted."),
    ]
    ada.do("say", "My banker is called Kowalski, by the way.")
    ada.settle()
    auth = closing(Dashboard(ada)).auth
    with browsing(auth.link) as page:
        visit(page, "Memory")
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".text", has_text="Invoice 0 is paid.")).to_be_visible()
        page.get_by_label("Search its memory").fill("kowal")
        press(page, "Search")
        press(page.locator(".row", has_text="people/bank"), "Forget")
        confirm(page, "Forget")
        expect(page.locator("#copies .row .text")).to_have_text(
            ["My banker is called Kowalski, by the way."]
        )
        photograph(page, tmp_path / "copies")
        press(page, "Forget")
        confirm(page, "Forget")
        expect(page.get_by_text("They are forgotten")).to_be_visible()
        assert "Kowalski" not in ada.do("memory", "search", "Kowalski")

        for number, warning in ((3, "Later changes stay"), (1, "Change 2:")):
            page.goto(f"{auth.origin}/change?id={number}")
            press(page, "Revert")
            expect(page.get_by_role("dialog")).to_contain_text(warning)
            photograph(page, tmp_path / f"revert-{number}")
            confirm(page, "Revert")
            expect(page.locator("#soul .document")).not_to_contain_text("Be kind.")
            assert ("Dry." in ada.do("soul"), "Be dear." in ada.do("soul")) == (number == 3,) * 2
