"""The page's accuracy, its lists of rows and Finish, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.labelling.conftest import DESCRIBED, IDS, RANGE, ROWS, TEXTS, TRUTH, read
from tests.tiny import tickets


def test_a_column_that_may_hold_labels_is_offered_and_they_count(label, sheet, visit):
    cells = [[row.text, row.label if row.row <= 30 else ""] for row in ROWS]
    server = label(sheet(cells, ("id", "text", "Team")))
    tab = visit(server.url)
    tab["#classes-offer button"].click()
    expect(tab["#class-list li"]).to_have_count(3)
    tab.press("Escape")
    expect(tab["#tally"]).to_have_text("30 of 36 labelled")
    tab.shows("#range-note", "From 30 of the sheet's labels")
    expect(tab["#range"]).to_have_text(RANGE)
    assert tab.row() > 31
    tab.undo("the labels under")
    assert server.stored() == {} == server.classes()


def test_accepting_every_suggestion_does_not_raise_the_range(server, visit):
    tab = visit(server.url)
    for _ in range(3):
        tab.answer("Enter")
    check = tab.row()
    tab.press("Enter")
    tab.shows("#saved", "Nothing is chosen")
    assert "%" not in tab["#card"].inner_text() and tab[".marked, #similar li"].count() == 0
    assert tab.answer("s") == check
    # Left to themselves, this person never says what the model would.
    for _ in range(28):
        card = server.get("next")
        server.until(lambda _, row=card["row"]: server.loop.fit.suggest(row))
        if card["blind"]:
            (guess,) = server.loop.fit.suggest(card["row"]).classes
            server.answer(card["row"], guess % 3 + 1, source="blind")
        else:
            shown = card["suggestion"]["classes"]
            server.post("answers", row=card["row"], classes=shown, source="suggested", shown=shown)
        server.settle()
    tab.shows("#range-note", "From 7 spot checks. Leaves out 24 answers given with a suggestion")
    tab.shows("#range-note", "and 1 skipped check")
    assert int(tab["#range"].inner_text().split()[0]) < 50
    tab.shows("#unread", "does not learn from the 24 that you accepted")
    assert len(server.loop.fit.rows) == 7
    tab["#unread button"].click()
    expect(tab["#behind-rows li"]).to_have_count(24)


def test_each_figure_opens_the_rows_behind_it(label, sheet, visit):
    rows = tickets(16)
    wrong = [row.row + 1 for row in rows if row.label == "billing"][:2]
    cells = [[row.text, "login" if row.row + 1 in wrong else row.label] for row in rows]
    server = label(sheet([*cells, ["parcel", ""]], ("id", "text", "label")), *DESCRIBED)
    server.settle()
    tab = visit(server.url)
    tab.open("a", "#accuracy")
    tab.shows("#advice", "twice the labelled rows")
    assert tab["#curve circle"].count() >= 3
    login = "#class-figures tr:has-text('login')"
    tab.shows(login, "of 18")
    confused = "#confused li:has-text('billing and login') button"
    for figure in (f"{login} td:last-child button", confused, "#suspects button"):
        count = int(tab[figure].inner_text().split()[0])
        tab[figure].click()
        expect(tab["#behind-rows li"]).to_have_count(count)
        tab.shows(f"#behind-rows [data-row='{wrong[0]}']", "model: billing")
        tab.press("Escape")
    tab["#suspects button"].press("Enter")
    tab[f"#behind-rows [data-row='{wrong[0]}']"].click()
    expect(tab["#suggestion"]).to_have_text("The sheet says login")
    assert tab.answer("1") == wrong[0] and server.stored()[wrong[0]] == ("billing",)


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_no_row_stays_blank_without_a_word(label, sheet, visit, kind):
    server = label(sheet([*TEXTS, "It was great", "great", "It was"]), *DESCRIBED, f"--kind={kind}")
    server.teach(range(2, 14))
    server.answer(38)
    tab = visit(server.url)
    tab.finish()
    tab.shows("#review-blank", "leaves no row blank. You put 1 row in no class.")
    counts = tab["#review-counts td:last-child"].all_inner_texts()
    assert sum(map(int, counts)) >= 26
    tab["#threshold"].fill("95")
    if kind == "multilabel":
        tab["#fill"].uncheck()
    tab.shows("#review-blank", "95%")
    blank = int(tab["#review-blank strong"].inner_text().split()[0])
    tab["#review-blank button"].click()
    expect(tab["#behind-rows li"]).to_have_count(blank)
    tab.press("Escape")
    assert sum(not row["label"] for row in tab.write()) == blank + 1
    tab.shows("#finish-blank", f"left {blank} row")


def test_finished_files_are_found_again_and_say_when_they_are_old(server, label, visit):
    server.teach(range(2, 12))
    tab = visit(server.url)
    tab.open("f", "#finish")
    tab.press("Enter", "Escape")
    tab["#finish-notice button:has-text('Review')"].click()
    tab.write()
    server.stop()
    again = label(server.loop.project.path)
    tab = visit(again.url)
    expect(tab["#accuracy-title"]).to_have_text("Accuracy of the finished model")
    with tab.page.expect_download() as download:
        tab["#finish-notice a"].click()
    assert len(read(download.value.path())) == 36
    tab.page.focus("#texts")
    tab.answer("1")
    tab.shows("#finish-notice", "older than your answers")
    expect(tab["#accuracy-title"]).to_have_text("Accuracy")
    tab.open("f", "#finish")
    tab.shows("#finish-outcome", "older than your answers")
    expect(tab["#finish-start"]).to_be_focused()


def test_our_own_output_is_labelled_again_in_the_same_columns(label, sheet, visit, tmp_path):
    server = label(
        sheet(), "--kind=multilabel", "--class=login", "--class=delivery", "--class=billing"
    )
    server.answer(2, 1, 3)
    for row in range(3, 8):
        server.answer(row, 4 - IDS[TRUTH[row]])
    server.train()
    first = server.write(threshold=0)["sheet"]
    assert read(first)[0]["label"] == read(first)[-1]["label"].replace("delivery; ", "")
    tab = visit(label(first, "-o", tmp_path / "again.efl").url)
    expect(tab["#tally"]).to_have_text("6 of 36 labelled")
    assert "score" not in tab["#details"].text_content()
    tab.finish()
    assert list(tab.write()[0]) == list(read(first)[0])


def test_search_reaches_every_match(label, sheet, visit):
    texts = [f"I can\u2019t reset it, try {number}" for number in range(121)] + ["reset can't I"]
    server = label(sheet(texts), *DESCRIBED)
    tab = visit(server.url)
    tab.open("/", "#search")
    tab.type('"can\'t reset"\n')
    tab.shows("#found-note", "121 rows")
    expect(tab["#found mark"].first).to_have_text("can\u2019t reset")
    for count in (100, 121):
        tab["#search .more"].press("Enter")
        expect(tab["#found li"]).to_have_count(count)
    tab["#found [data-row='51']"].click()
    expect(tab["#reason"]).to_have_text("From your search: 72 left")
    assert [tab.answer("3"), tab.row()] == [51, 52]
    tab.open("/", "#search")
    tab.shows("#found [data-row='51']", "login")
    expect(tab["#found [data-row='52']"]).to_be_in_viewport()


def test_a_pass_through_a_class_the_flagged_and_the_skipped_rows(server, visit):
    server.teach([2, 3, 5, 8, 11], "suggested")
    server.post("answers", row=20, classes=None, source="suggested")
    tab = visit(server.url)
    tab.open("h", "#history")
    tab.page.select_option("#history-of", label="billing (4)")
    expect(tab["#past li"]).to_have_count(4)
    tab["#past button"].first.click()
    expect(tab["#reason"]).to_have_text("billing: 4 left")
    assert [tab.answer("2"), tab.answer("Delete"), tab.row()] == [11, 8, 5]
    assert server.stored()[11] == ("delivery",) and 8 not in server.loop.project.state.answers
    tab.press("!")
    tab.shows("#flag", "Flagged")
    tab.open("h", "#history")
    expect(tab["#past li"]).to_have_count(2)
    expect(tab["#past [data-row='5']"]).to_be_focused()
    for name, row in (("Flagged", 5), ("Skipped", 20)):
        tab.page.select_option("#history-of", label=f"{name} (1)")
        expect(tab["#past .number"]).to_have_text([str(row)])
    tab["#past button"].click()
    expect(tab["#reason"]).to_have_text("Skipped: 1 left")
    assert tab.answer("1") == 20
    tab.shows("#saved", "the last row of the list")


def test_sure_and_identical_rows_are_accepted_at_once(label, sheet, visit):
    server = label(sheet(TEXTS * 2), *DESCRIBED)
    server.teach(range(2, 17))
    server.settle()
    tab = visit(server.url)
    tab.shows("#twins", "1 other row")
    row = tab.answer("1")
    assert server.stored()[(row - 2 + 36) % 72 + 2] == ("billing",)
    before = server.stored()
    assert len(before) == 32 and tab.row() not in before
    tab.open("m", "#sure")
    tab["#sure-rows input"].first.uncheck()
    offered = server.get("list", of="sure")["rows"]
    tab["#sure-accept"].click()
    tab.shows("#saved", f"Accepted {len(offered) - 1} rows")
    labelled = server.loop.project.state.labelled
    assert offered[0]["row"] not in labelled and len(labelled) == 32 + 2 * len(offered[1:])
    assert all(list(labelled[line["row"]]) == line["guess"] for line in offered[1:])
    tab.undo("accepting")
    assert server.stored() == before
