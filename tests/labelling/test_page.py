"""The page in Chromium, as a person at the keyboard meets it."""

import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from scripts.time_serving import EFL
from tests.labelling.test_loop import DESCRIBED, PAIR, ROWS, TRUTH, read
from tests.tiny import WORDS

expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; <script>alert(1)</script>'


@pytest.fixture
def visit(browser):
    """Opens a tab. No test may raise a script error or ask another address."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 800}), []

    def open_tab(url):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked.url))
        page.goto(url)
        expect(page.locator("#text")).not_to_be_empty()
        return page

    yield open_tab
    context.close()
    assert faults == []


@pytest.fixture
def server(label, sheet):
    running = label(sheet([row.text for row in ROWS]), *DESCRIBED)
    running.settle()
    return running


def shown(page):
    expect(page.locator("#card")).not_to_have_attribute("aria-busy", "true")
    return int(page.inner_text("#row").removeprefix("Row "))


def answer(page, key):
    row = shown(page)
    page.keyboard.press(key)
    expect(page.locator("#saved")).to_contain_text(f"Row {row} saved")
    return row


def key_for(row):
    return str(list(WORDS).index(TRUTH[row]) + 1)


def test_every_answer_has_a_key_and_can_be_undone(server, visit):
    page = visit(server.url)
    suggested = page.inner_text("#suggestion strong")
    accepted, chosen, none, skipped = (answer(page, key) for key in ("Enter", "2", "n", "s"))
    assert server.stored() == {accepted: (suggested,), chosen: ("delivery",), none: ()}
    expect(page.locator("#tally")).to_have_text("3 of 36 labelled")
    for row in (skipped, none):
        shown(page)
        page.keyboard.press("u")
        expect(page.locator("#row")).to_have_text(f"Row {row}")
    assert server.stored().keys() == {accepted, chosen}
    page.reload()
    expect(page.locator("#tally")).to_have_text("2 of 36 labelled")


def test_from_no_classes_to_a_model_and_a_sheet(label, sheet, visit):
    server = label(sheet([row.text for row in ROWS]))
    page = visit(server.url)
    for count, (name, words) in enumerate(WORDS.items(), 1):
        expect(page.get_by_label("Name of a new class")).to_be_focused()
        for text, key in ((name, "Tab"), (words, "Enter")):
            page.keyboard.insert_text(text)
            page.keyboard.press(key)
        expect(page.locator("#class-list li")).to_have_count(count)
    page.keyboard.press("Escape")
    expect(page.locator("#suggestion")).to_contain_text("Suggested")
    page.keyboard.press("r")
    for _ in range(9):
        answer(page, key_for(shown(page)))
    expect(page.locator("#range")).to_have_text(re.compile(r"\d+ to \d+%"))
    expect(page.locator("#similar li")).to_have_count(3)
    page.keyboard.press("f")
    page.keyboard.press("Enter")
    expect(page.locator("#finish-outcome")).to_have_text("Finished.")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    sources = [row["label_source"] for row in read(download.value.path())]
    assert (sources.count("person"), sources.count("model")) == (9, 27)


def test_search_history_rename_and_merge(server, visit):
    page = visit(server.url)
    page.keyboard.press("/")
    page.keyboard.insert_text("refund")
    page.keyboard.press("Enter")
    expect(page.locator("#found mark").first).to_have_text("refund")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#reason")).to_have_text("From your search")
    row = answer(page, "3")

    page.keyboard.press("h")
    expect(page.locator("#past button")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#suggestion")).to_contain_text("Your answer: login")
    shown(page)
    page.keyboard.press("2")
    expect(page.locator("#saved")).to_have_text(f"Row {row} saved: delivery")

    page.keyboard.press("c")
    page.get_by_label("Name of billing").fill("money")
    page.get_by_label("Merge… delivery").click()
    page.select_option("#merge-into", label="money")
    page.click("#merge-form button")
    expect(page.locator("#class-list li")).to_have_count(2)
    assert server.stored() == {row: ("money",)}


def test_a_second_tab_does_not_overwrite_an_answer_unseen(server, visit):
    first, second = visit(server.url), visit(server.url)
    row = answer(first, "1")
    assert shown(second) == row
    second.keyboard.press("2")
    expect(second.locator("#problem")).to_contain_text("Keep that answer, or choose again")
    assert server.stored() == {row: ("billing",)}
    answer(second, "2")
    assert server.stored() == {row: ("delivery",)}


def test_several_labels_for_a_pair(label, sheet, visit):
    data = sheet([["late parcel", "refund please"]] * 2, ("id", "premise", "hypothesis"))
    server = label(data, *DESCRIBED, "--kind=multilabel", "--recipe=fast", *PAIR)
    server.settle()
    page = visit(server.url)
    expect(page.locator("#second")).to_have_text("refund please")
    expect(page.locator("#suggestion")).to_contain_text("Suggested")
    for key, box in zip("123", page.get_by_role("checkbox").all(), strict=False):
        if box.is_checked() != (key != "3"):
            page.keyboard.press(key)
    row = answer(page, "Enter")
    assert server.stored() == {row: ("billing", "delivery")}


@pytest.mark.parametrize(
    "text, direction",
    [(MARKUP, "ltr"), ("الطرد لم يصل بعد. " * 200 + "شكرا", "rtl"), ("x" * 3000, "ltr")],
    ids=["markup", "right to left", "one long word"],
)
def test_a_text_stays_text_and_fits_a_narrow_window(label, sheet, visit, text, direction):
    page = visit(label(sheet([text]), "--class", MARKUP, "--class=b", "--text-column=text").url)
    page.set_viewport_size({"width": 340, "height": 640})
    assert page.text_content("#text") == text
    assert MARKUP in page.text_content("#choices")
    assert page.locator("#text *, #choices img, #counts img").count() == 0
    expect(page.locator("#text")).to_have_css("direction", direction)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_an_answer_survives_a_kill(sheet, label, visit, tmp_path):
    data = sheet([row.text for row in ROWS])
    command = [*EFL, "label", data, "-o", tmp_path / "inbox.efl", *DESCRIBED]
    with subprocess.Popen(
        [*command, "--no-browser", "--port=0"], stdout=subprocess.PIPE
    ) as process:
        try:
            url = process.stdout.readline().decode().split()[2]
            assert httpx.URL(url).host == "127.0.0.1"
            page = visit(url)
            row = answer(page, "3")
        finally:
            process.kill()
    page.keyboard.press("1")
    expect(page.locator("#problem")).to_contain_text("The server does not answer")
    assert label(data).stored() == {row: ("login",)}
