"""The loop and finishing, through the requests that the page makes."""

import json
import stat
import threading
from pathlib import Path

import httpx
import openpyxl
import pytest

from efl_fairseq.classifier.loading import load
from efl_fairseq.labelling import active_learning, final_training, suggestions
from tests.labelling.conftest import DESCRIBED, IDS, PAIR, ROWS, TEXTS, TRUTH, read
from tests.tiny import WORDS

ROTATED = zip(WORDS, [*list(WORDS.values())[1:], WORDS["billing"]], strict=True)
MISLEADING = [f"--describe={name}={words}" for name, words in ROTATED]


def answer_next(server, rows):
    cards = []
    for _ in range(rows):
        server.settle()
        cards.append(card := server.get("next"))
        server.teach([card["row"]], "blind" if card["blind"] else "suggested")
    server.settle()
    return cards


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_descriptions_alone_give_suggestions(label, sheet, kind):
    server = label(sheet(), *DESCRIBED, f"--kind={kind}")
    server.settle()
    said = {row: server.suggested(row) for row in TRUTH}
    assert sum(IDS[name] in said[row] for row, name in TRUTH.items()) > 24
    assert sum(map(len, said.values())) < 1.2 * len(TRUTH)


def test_it_learns_what_the_descriptions_do_not_say(label, sheet):
    server = label(sheet(), *MISLEADING)
    cards = answer_next(server, 23)
    reasons = [card["reason"] for card in cards]
    assert set(reasons[3::4]) == {"check"} and set(reasons[:12]) == {"check", "varied"}
    assert "doubtful" in reasons[12:] and "varied" not in reasons[12:]
    for card in cards[1:]:
        assert card["blind"] == (card["suggestion"] is None) == (not card["similar"])
    left = TRUTH.keys() - server.stored().keys()
    assert sum(server.suggested(row) == [IDS[TRUTH[row]]] for row in left) >= 9
    assert len(cards[-1]["similar"]) == 3 and all(x["answer"] for x in cards[-1]["similar"])


def test_only_blind_answers_move_the_range(server):
    rows = list(TRUTH)
    server.teach(rows[20:], "suggested")
    assert server.settle()["accuracy"]["rows"] == 0
    server.teach(rows[:8])
    good = server.settle()["accuracy"]
    assert (good["rows"], good["suggested"]) == (8, 16) and good["low"] > 0.4
    # A model that had seen these answers would agree with them.
    for row in rows[8:16]:
        server.answer(row, IDS[TRUTH[row]] % 3 + 1, source="blind")
    bad = server.settle()["accuracy"]
    assert bad["rows"] == 16 and bad["high"] < 0.9 < good["high"]
    assert server.get(f"rows/{rows[8]}")["suggestion"] is None


def test_a_repeated_text_is_held_out_with_its_copies(label, sheet):
    cells = [[row.text, "ab"[row.row % 2]] for row in ROWS[:20]] * 5
    accuracy = label(sheet(cells, ("id", "text", "label"))).settle()["accuracy"]
    assert accuracy["rows"] == 20 and accuracy["low"] < 0.5


def test_nobody_waits_for_the_model(label, sheet, monkeypatch):
    go, real = threading.Event(), suggestions.Encoders.read
    monkeypatch.setattr(suggestions.Encoders, "read", lambda *a, **k: go.wait(60) and real(*a, **k))
    server = label(sheet(), *DESCRIBED)
    try:
        card = server.get("next")
        server.answer(card["row"], 1)
        assert card["suggestion"] is None and server.get("next")["row"] != card["row"]
    finally:
        go.set()
    server.settle()
    assert server.loop.fit.rows == [card["row"]]


def test_without_a_model_answers_are_still_kept(label, sheet, tmp_path):
    server = label(sheet(), *DESCRIBED, "--embedder", tmp_path / "no")
    model = server.until(lambda progress: progress["model"]["status"] == "failed")["model"]
    assert "The model did not load" in model["message"]
    server.answer(row := server.get("next")["row"], 2)
    assert server.stored() == {row: ("delivery",)}
    assert server.get("accuracy")["curve"] is None


def test_search_reaches_past_the_pool(label, sheet, monkeypatch):
    monkeypatch.setattr(active_learning, "POOL_ROWS", 10)
    server = label(sheet(), *DESCRIBED)
    server.settle()
    expected = [row.row + 1 for row in ROWS if "refund" in row.text and "my" in row.text]
    assert server.get("list", of="word", query="REFUND my")["numbers"] == expected != []
    last = server.loop.project.order[-1]
    nearest = server.get("list", of="meaning", query=ROWS[last - 2].text)
    assert nearest["total"] == len(ROWS) and nearest["rows"][0]["row"] == last
    assert server.until(lambda card: card["suggestion"], f"rows/{last}")["row"] == last


def test_suggestions_follow_a_merge_and_a_new_class(server):
    server.teach(range(2, 10))
    server.post("classes/2/merge", into=1)
    server.post("classes", name="other", description="It was great")
    server.settle()
    assert set(server.get("next")["suggestion"]["scores"]) == {"1", "3", "4"}
    assert set(server.stored().values()) == {("billing",), ("login",)}


def test_finishing_writes_a_model_and_the_sheet(label, sheet, tmp_path, efl):
    cells = [[row.text, row.label if row.row < 4 else ""] for row in ROWS]
    data = sheet([*cells, ["", ""]], ("id", "text", "topic"))
    data.chmod(0o600)
    data.with_name("inbox-labelled.csv").write_text("mine")
    before, server = data.read_bytes(), label(data, *DESCRIBED)
    server.teach(range(5, 10))
    server.teach(range(10, 20), "suggested")
    server.answer(20)
    server.post("answers", row=21, classes=None, source="suggested")
    server.train()
    assert not (tmp_path / "inbox-model-2").exists()
    files = server.write()
    assert files["sheet"].endswith("inbox-labelled-2.csv")
    assert data.read_bytes() == before and (tmp_path / "inbox-labelled.csv").read_text() == "mine"
    for name in ("inbox.efl", "inbox-labelled-2.csv", "inbox-model-2"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) & 0o077 == 0
    rows = read(files["sheet"])
    assert [(r["id"], r["text"], r["topic"]) for r in rows] == [(*r.values(),) for r in read(data)]
    assert [row["label_source"] for row in rows] == ["person"] * 19 + ["model"] * 17 + [""]
    assert [row["label"] for row in rows[:19]] == [row.label for row in ROWS[:18]] + [""]
    assert rows[18]["label_status"] == "none"
    model, texts = load(files["model"]), [row["text"] for row in rows[19:-1]]
    guesses = model.predict(texts)
    assert [row["label"] for row in rows[19:-1]] == guesses
    assert server.client.get("/api/finish/sheet").text.count("person") == 19
    estimate, shown = model.about["estimate"], server.get("progress")["accuracy"]
    assert estimate["rows"] == 8 and shown["finished"]
    assert (shown["low"], shown["high"]) == (estimate["low"], estimate["high"])

    flags = "--recipe=fast", "--embedder=mpnet.base"
    efl("train", tmp_path / "inbox.efl", "-o", tmp_path / "again", *flags)
    assert load(tmp_path / "again").predict(texts) == guesses
    assert load(tmp_path / "again").about["estimate"] == estimate
    efl("train", files["sheet"], "-o", tmp_path / "from-sheet", *flags)
    assert load(tmp_path / "from-sheet").about["training_rows"] == 18


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_the_review_counts_what_is_written(label, sheet, efl, tmp_path, in_process, kind):
    odd = [f"It was great{'.' * count}" for count in range(7)]
    data = sheet([*TEXTS, *odd])
    server = label(data, *DESCRIBED, f"--kind={kind}")
    server.teach(range(2, 14))
    for row in range(38, 43):
        server.answer(row)
    server.train()
    review = server.get("finish/review", threshold=0.9)
    rows = [row for row in read(server.write(threshold=0.9)["sheet"]) if row["score_login"]]
    assert len(rows) == review["rows"] == 26 and not review["fill"] and review["outside"] > 0
    assert sum(not row["label"] for row in rows) == review["unsure"] + review["outside"]
    for name, id in IDS.items():
        assert sum(name in row["label"] for row in rows) == review["counts"][str(id)]
    efl("predict", tmp_path / "inbox-model", data, "-o", tmp_path / "p.csv", "--threshold=0.9")
    predicted = {row["id"]: (row["label"], row["label_status"]) for row in read(tmp_path / "p.csv")}
    assert all(predicted[row["id"]] == (row["label"], row["label_status"]) for row in rows)


def test_a_sheet_that_is_labelled_to_the_end_with_one_tag(label, sheet, in_process):
    server = label(sheet(TEXTS[:15]), "--kind=multilabel", DESCRIBED[0])
    for row in range(2, 17):
        server.answer(row, *([1] if TRUTH[row] == "billing" else []), source="blind")
    assert server.settle()["accuracy"]["rows"] == 15 and server.get("next") is None
    assert server.get("accuracy")["recall"]["1"]["rows"] == 5
    assert server.get("list", of="sure")["total"] == 0
    server.train()
    assert server.get("list", of="doubtful")["total"] == server.get("finish/review")["rows"] == 0
    assert [row["label"] for row in read(server.write()["sheet"])] == ["billing", "", ""] * 5


def test_a_workbook_gets_a_list_of_the_classes(label, tmp_path, in_process):
    book = openpyxl.Workbook()
    for text in ["text", *TEXTS]:
        book.active.append([text])
    book.save(tmp_path / "inbox.xlsx")
    server = label(tmp_path / "inbox.xlsx", *DESCRIBED)
    server.teach(range(2, 8))
    server.train()
    written = openpyxl.load_workbook(server.write()["sheet"]).worksheets[0]
    (choices,) = written.data_validations.dataValidation
    assert written["B1"].value == "label" and "B20" in choices and choices.type == "list"


def test_texts_in_files_of_their_own_go_into_the_project(label, sheet, tmp_path, in_process):
    for row in ROWS:
        (tmp_path / f"{row.row}.txt").write_text(row.text)
    cells = [[f"{row.row}.txt", row.label if row.row < 7 else ""] for row in ROWS]
    server = label(sheet(cells, ("id", "file", "label")))
    for file in tmp_path.glob("*.txt"):
        file.unlink()
    server.train()
    lines = map(json.loads, Path(server.write()["sheet"]).read_text().splitlines())
    given = [(line["text"], line["label"]) for line in lines if line["label_source"] == "person"]
    assert given == [(row.text, row.label) for row in ROWS[:6]]


def test_a_file_that_appears_meanwhile_survives(server, tmp_path, in_process, monkeypatch):
    real = final_training._free_names

    def taken_at_once(project):
        model, sheet = real(project)
        model.write_text("mine"), sheet.write_text("mine")
        return model, sheet

    monkeypatch.setattr(final_training, "_free_names", taken_at_once)
    server.teach(range(2, 8))
    server.train()
    files = server.write()
    assert (tmp_path / "inbox-model").read_text() == "mine"
    assert (tmp_path / "inbox-labelled.csv").read_text() == "mine"
    assert len(read(files["sheet"])) == 36 and load(files["model"]).labels == tuple(WORDS)


def test_a_draft_for_other_classes_is_not_written(server, in_process):
    server.teach(range(2, 8))
    server.train()
    server.teach([8])
    assert server.get("progress")["job"]["outdated"]
    assert server.get("finish/review")["rows"] == 29
    server.post("classes/1", name="money")
    assert server.client.post("/api/finish/write", json={}).status_code == 409
    assert server.get("progress")["job"] is None


def test_pairs_are_read_by_entailment_and_finish(label, sheet, nli, in_process):
    pairs = [[a.text, b.text] for a, b in zip(ROWS[:12], ROWS[12:], strict=False)]
    data = sheet(pairs, ("id", "premise", "hypothesis"))
    server = label(data, "--class=yes", "--class=no", "--model", nli, *PAIR)
    for row in range(2, 8):
        server.answer(row, row % 2 + 1)
    server.answer(8)
    recipe = server.settle()["recipe"]
    card = server.get("rows/9")
    assert [card["text"], card["second"]] == pairs[7] and card["suggestion"]["classes"]
    server.train(recipe)
    files = server.write()
    model = load(files["model"])
    assert model.spec.is_inference and model.about["recipe"] == "instant"
    assert [row["label"] for row in read(files["sheet"])[:7]] == [*["yes", "no"] * 3, ""]


def test_finishing_is_refused_early_and_can_be_stopped(server, tmp_path):
    server.answer(2, 1)
    refusal = server.client.post("/api/finish/train", json={"recipe": "fast"})
    assert refusal.status_code == 400 and "one class" in refusal.text
    server.answer(3, 2)
    server.post("finish/train", recipe="fast")
    server.post("finish/stop")
    server.until(lambda progress: progress["job"]["stage"] == "stopped")
    server.stop()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inbox.csv", "inbox.efl"]


def test_only_this_runs_own_page_can_read_or_write(server):
    answer = {"row": 2, "classes": [1], "source": "blind"}
    for headers in [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.org"},
        {"Host": "localhost.example.org"},
    ]:
        assert server.client.get("/api/next", headers=headers).status_code == 403
        assert server.client.post("/api/answers", json=answer, headers=headers).status_code == 403
    with httpx.Client(base_url=server.client.base_url, trust_env=False) as stranger:
        for query in ({}, {"token": ""}, {"token": "é"}, {"token": server.url[-48:-1]}):
            for path in ("next", "progress", "rows/2", "finish/sheet"):
                assert stranger.get(f"/api/{path}", params=query).status_code == 401
            assert stranger.post("/api/answers", json=answer, params=query).status_code == 401
        assert server.url[-48:] not in stranger.get("/").text
    assert server.stored() == {}


def test_bad_requests_are_refused_and_change_nothing(server):
    post = server.client.post
    assert post("/api/answers", content='{"row": 2, "classes": [1]}').status_code == 415
    assert post("/api/classes", json={"name": "x" * 200_000}).status_code == 413
    assert post("/api/answers", json={"row": "two"}).status_code == 422
    for row, classes in ((1, [1]), (2, [9]), (2, [1, 2]), (10**30, [1])):
        answer = {"row": row, "classes": classes, "source": "blind"}
        assert post("/api/answers", json=answer).status_code == 400
    assert post("/api/undo", json={"action": 10**30, "row": 2}).status_code == 409
    for change in ("remove", "restore"):
        assert post(f"/api/classes/{10**30}/{change}", json={}).status_code == 409
    assert post("/api/label-column", json={"column": "nowhere"}).status_code == 400
    assert server.client.get("/inbox.efl").status_code == 404
    assert server.stored() == {}
