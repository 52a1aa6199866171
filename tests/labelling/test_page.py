"""Answering on the page in Chromium, as a person at the keyboard meets it."""

import queue
import subprocess
import threading
import webbrowser

import httpx
from playwright.sync_api import expect

from efl_fairseq.cli.label import _open_browser
from efl_fairseq.labelling.project import Project
from scripts.time_serving import EFL
from tests.labelling.conftest import DESCRIBED, PAIR, RANGE, ROWS, TEXTS, TRUTH, key_for
from tests.tiny import WORDS, many_labels

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; <script>alert(1)</script>'


def test_every_answer_has_a_key_and_stands_beside_the_card(server, visit):
    tab = visit(server.url)
    suggested = tab["#suggestion strong"].inner_text()
    accepted, chosen, none, skipped = (tab.answer(key) for key in ("Enter", "2", "n", "s"))
    assert server.stored() == {accepted: (suggested,), chosen: ("delivery",), none: ()}
    expect(tab["#recent .tags"]).to_have_text(["Skipped", "None of these", "delivery", suggested])
    tab.page.reload()
    tab.row()
    tab.press("u")
    expect(tab["#row"]).to_have_text(f"Row {skipped}")
    # The fourth row was a spot check, and is one again.
    expect(tab["#reason"]).to_have_text("Spot check")
    tab.row()
    tab[f"#recent [data-row='{chosen}']"].click()
    tab.shows("#suggestion", "Your answer: delivery")
    assert tab.answer("3") == chosen and server.stored()[chosen] == ("login",)
    assert tab.row() == skipped


def test_typed_letters_are_never_shortcuts(label, sheet, visit):
    names = ["business", "sports", "news", "culture", "N"]
    server = label(sheet(), *(f"--class={name}" for name in names))
    tab, expected = visit(server.url), {}
    for letters, name in [
        ("tbusiness", "business"),
        ("sports", "sports"),
        ("cul", "culture"),
        ("n", "N"),
    ]:
        tab.row()
        tab.type(letters, delay=30)
        expected[tab.answer("Enter")] = (name,)
    assert server.stored() == expected and len(server.loop.project.state.answers) == 4
    assert tab["dialog[open]"].count() == 0


def test_a_double_press_does_one_thing(server, visit):
    tab = visit(server.url)
    first = tab.row()
    tab.click_twice(".choice")
    second = tab.row()
    tab.press("Enter")
    tab.page.wait_for_timeout(150)
    tab.press("Enter")
    assert tab.row() not in (first, second) and server.stored().keys() == {first, second}

    for name in ("spare", "extra"):
        server.post("classes", name=name)
    tab.open("c", "#classes")
    expect(tab["#class-list li"]).to_have_count(5)
    tab.click_twice("[aria-label='Remove spare']")
    tab.shows("#classes-note", "removal")
    assert list(server.classes()) == [*WORDS, "extra"]
    tab["#classes-note button"].click()
    expect(tab["#class-list li"]).to_have_count(5)
    tab["#classes-done"].focus()
    tab.press("Enter")
    expect(tab["#classes"]).to_be_hidden()
    tab.press("Enter")
    tab.row()
    assert list(server.classes()) == [*WORDS, "spare", "extra"] and len(server.stored()) == 2


def test_many_classes_show_the_likely_first_and_accept_stores_the_highlight(label, sheet, visit):
    rows = many_labels(64, 1)
    server = label(sheet([row.text for row in rows]), *(f"--class={row.label}" for row in rows))
    server.settle()
    tab = visit(server.url)
    suggested, names = tab["#suggestion strong"].inner_text(), tab["#choices bdi"].all_inner_texts()
    scores = server.get(f"rows/{tab.row()}")["suggestion"]["scores"]
    likeliest = sorted(scores, key=lambda id: -scores[id])[:3]
    assert names[:3] == [rows[int(id) - 1].label for id in likeliest] and names[0] == suggested
    expect(tab[".choice.marked"]).to_be_in_viewport()
    row = tab.answer("ArrowRight", "Enter")
    assert server.stored() == {row: (names[1],)}

    wanted = next(r.label for r in rows if r.label != tab["#suggestion strong"].inner_text())
    row = tab.row()
    tab.type("t" + " ".join(reversed(wanted.split())))
    tab["#accept"].click()
    tab.shows("#saved", f"Row {row} saved")
    assert server.stored()[row] == (wanted,)
    tab.row()
    tab.type(f"t{wanted.split()[0]}")
    second = tab["#choices bdi"].all_inner_texts()[1]
    row = tab.answer("ArrowDown", "Enter")
    assert server.stored()[row] == (second,)


def test_a_tab_that_was_left_open_cannot_answer_for_another_project(server, label, sheet, visit):
    tab = visit(server.url)
    tab.row()
    # The tab has not asked for news since, as when it was in the background.
    tab.page.route("**/api/progress*", lambda route: None)
    server.stop()
    flags = "-o", server.loop.project.path.with_name("other.efl"), *DESCRIBED
    other = label(sheet(TEXTS[::-1], name="other.csv"), *flags, port=httpx.URL(server.url).port)
    tab.press("1")
    tab.shows("#problem", "Open the whole address")
    expect(tab["#card"]).to_be_hidden()
    assert other.stored() == {}


def test_undo_takes_back_this_tabs_last_action(server, visit):
    first = visit(server.url)
    old, new = first.answer("1"), first.answer("2")
    first.open("h", "#history")
    first[f"#past [data-row='{old}']"].click()
    first.shows("#accept", "Keep")
    first.answer("Enter")
    first.undo(f"the answer for row {old}")
    assert first.row() == old and server.stored() == {old: ("billing",), new: ("delivery",)}

    second = visit(server.url)
    expect(second["#undo"]).to_be_disabled()
    theirs = second.answer("3")
    first.undo(f"the answer for row {new}")
    assert server.stored() == {old: ("billing",), theirs: ("login",)}

    # The first tab now shows a row that the second answers.
    assert first.row() == new
    server.answer(new, 3)
    first.press("1")
    first.shows("#problem", "Keep that answer, or choose again")
    assert server.stored()[new] == ("login",)


def test_ticks_outlast_a_new_class_and_an_undo(label, sheet, visit):
    pairs = [[a.text, b.text] for a, b in zip(ROWS[:9], ROWS[9:], strict=False)]
    server = label(
        sheet(pairs, ("id", "premise", "hypothesis")), *DESCRIBED, "--recipe=fast", *PAIR
    )
    server.settle()
    tab = visit(server.url)
    expect(tab["#second"]).to_have_text(pairs[tab.row() - 2][1])
    tab.answer("1")
    tab.open("c", "#classes")
    tab["#several"].check()
    tab.press("Escape")
    expect(tab["#choices [role=checkbox]"]).to_have_count(3)
    tab.shows("#suggestion", "Suggested")
    tab.row()
    tab.press(
        *(key for key, ticked in zip("123", tab.ticks(), strict=True) if ticked != (key != "1"))
    )
    tab.open("c", "#classes")
    tab.type("other\n")
    tab.press("Escape")
    expect(tab["#choices [role=checkbox]"]).to_have_count(4)
    tab.shows("#suggestion", "Suggested")
    assert tab.ticks() == [False, True, True, False]
    row = tab.answer("Enter")
    assert server.stored()[row] == ("delivery", "login") and len(server.stored()) == 2
    tab.undo("the answer")
    assert tab.row() == row and tab.ticks() == [False, True, True, False]


def test_class_edits_in_two_tabs_and_refusals(server, visit):
    server.answer(2, 2)
    tab = visit(server.url)
    tab.open("c", "#classes")
    tab["[aria-label='Description of billing']"].fill("It is about money.")
    server.post("classes/1", name="money")
    tab.press("Tab")
    tab.shows("#classes-note", "Saved")
    assert server.classes()["money"] == "It is about money."
    for name, why in (("Money", "There is a class"), ("None of these", "is an answer already")):
        tab["[aria-label='Name of login']"].fill(name)
        tab.press("Tab")
        tab.shows("#classes .problem", why)
        expect(tab["[aria-label='Name of login']"]).to_have_value("login")
        expect(tab["#classes-note"]).to_be_empty()
    tab["[aria-label='Merge… delivery']"].click()
    tab.page.select_option("#merge-into", label="money")
    tab["#merge-form button"].click()
    expect(tab["#class-list li"]).to_have_count(2)
    assert server.stored() == {2: ("money",)}
    tab.press("Escape")
    tab.undo("the merge")
    assert server.stored() == {2: ("delivery",)}


def test_classes_typed_at_speed_and_then_a_model_and_a_sheet(label, sheet, visit):
    server = label(sheet())
    tab = visit(server.url)
    expect(tab["[aria-label='Name of a new class']"]).to_be_focused()
    tab.type(f"billing\n{WORDS['billing']}\ndelivery")
    tab.press("Tab")
    tab.type(f"{WORDS['delivery']}\nlogin\nspare\nlost or stolen\n")
    expect(tab["#class-list li"]).to_have_count(5)
    assert server.classes() == WORDS | dict.fromkeys(["login", "spare", "lost or stolen"], "")
    tab.press("Escape")
    tab.shows("#suggestion", "Suggested")
    server.teach(list(TRUTH.keys() - {tab.row()})[:8])
    tab.answer(key_for(tab.row()))
    expect(tab["#range"]).to_have_text(RANGE)
    tab.finish()
    sources = [row["label_source"] for row in tab.write()]
    assert (sources.count("person"), sources.count("model")) == (9, 27)


def test_a_long_text_takes_the_page_and_the_next_starts_in_view(label, sheet, visit):
    server = label(sheet([f"{text} " * 800 for text in TEXTS[:3]]), *DESCRIBED)
    tab = visit(server.url)
    assert tab["#texts"].bounding_box()["height"] > 2000
    tab.page.evaluate("scrollTo(0, 1500)")
    expect(tab["#row"]).not_to_be_in_viewport()
    expect(tab["#skip"]).to_be_in_viewport()
    tab.answer("1")
    expect(tab["#row"]).to_be_in_viewport()


def test_details_and_classes_that_are_numbers(label, sheet, visit):
    data = sheet([[text, "Oslo"] for text in TEXTS], ("id", "text", "city"))
    server = label(data, "--describe=0=It is calm.", "--class=1", "--class=2")
    tab = visit(server.url)
    tab.open("c", "#classes")
    tab["#classes summary"].click()
    tab["#guidelines"].fill("When in doubt, choose 1.")
    tab["#classes-done"].click()
    expect(tab["#classes"]).to_be_hidden()
    expect(tab["#details"]).to_be_hidden()
    tab.open("d", "#details")
    expect(tab["#details dd"]).to_have_text(
        [str(tab.row() + 99), "Oslo", "When in doubt, choose 1."]
    )
    expect(tab[".choice .description"]).to_be_visible()
    rows = [tab.answer(key) for key in "10"]
    assert [server.stored()[row] for row in rows] == [("1",), ("0",)]


def test_a_text_stays_text_and_fits_a_narrow_window(label, sheet, visit):
    lines = [MARKUP, "Re: " + "الطرد لم يصل بعد. " * 20 + "شكرا", "x" * 3000]
    server = label(sheet(["\n".join(lines)]), "--class", MARKUP, "--class=b", "--text-column=text")
    tab = visit(server.url)
    tab.page.set_viewport_size({"width": 340, "height": 640})
    assert tab["#text"].text_content() == "\n".join(lines)
    for index, direction in enumerate(["ltr", "rtl", "ltr"]):
        expect(tab["#text span"].nth(index)).to_have_css("direction", direction)
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 340
    tab.answer("1")
    assert MARKUP in tab["#choices"].text_content() and MARKUP in tab["#recent"].text_content()
    assert tab[".columns :is(img, b, script)"].count() == 0
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_hung_server_is_reported_until_it_answers(server, visit, monkeypatch):
    go, real = threading.Event(), Project.answer
    monkeypatch.setattr(Project, "answer", lambda *a: go.wait(60) and real(*a))
    tab = visit(server.url)
    row = tab.row()
    tab.page.route("**/api/progress*", lambda route: go.is_set() and route.continue_())
    try:
        tab.press("1")
        tab.shows("#problem", "slow to answer")
    finally:
        go.set()
    tab.shows("#saved", f"Row {row} saved")
    expect(tab["#problem"]).to_be_empty()


def test_the_browser_is_opened_without_the_token_on_its_command_line(server, browser, monkeypatch):
    asked = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", asked.put)
    (workspace,) = server.loop.project.path.parent.glob(".*")
    _open_browser(server.url, workspace / "open.html")
    address = asked.get(timeout=10)
    assert "token=" not in address and workspace.stat().st_mode & 0o077 == 0
    with browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#tally")).to_have_text("0 of 36 labelled")


def test_an_answer_survives_a_kill_and_nothing_is_left_behind(sheet, label, visit, tmp_path):
    command = [*EFL, "label", data := sheet(), "-o", tmp_path / "inbox.efl", *DESCRIBED]
    with subprocess.Popen(
        [*command, "--no-browser", "--port=0"], stdout=subprocess.PIPE
    ) as process:
        try:
            url = process.stdout.readline().decode().split()[2]
            assert httpx.URL(url).host == "127.0.0.1"
            tab = visit(url)
            row = tab.answer("3")
        finally:
            process.kill()
    (workspace,) = tmp_path.glob(".*")
    (workspace / "finish").mkdir()
    tab.row()
    tab.press("1")
    tab.shows("#problem", "The server does not answer")
    assert label(data).stored() == {row: ("login",)} and not workspace.exists()
