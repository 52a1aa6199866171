"""The loop, through the requests that the page makes."""

import csv
import threading

import pytest

from efl_fairseq.classifier.loading import load
from efl_fairseq.labelling import encoders, turns
from tests.tiny import WORDS, tickets

ROWS = tickets(12)
# The header is row 1 of a sheet.
TRUTH = {row.row + 1: row.label for row in ROWS}
IDS = {name: id for id, name in enumerate(WORDS, 1)}
DESCRIBED = [f"--describe={name}={words}" for name, words in WORDS.items()]
PAIR = "--text-column=premise", "--pair-column=hypothesis"


def answer_next(server, rows):
    cards = []
    for _ in range(rows):
        server.settle()
        cards.append(card := server.ask("GET", "next"))
        server.answer(card["row"], IDS[TRUTH[card["row"]]])
    server.settle()
    return cards


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


@pytest.fixture
def server(label, sheet):
    return label(sheet([row.text for row in ROWS]), *DESCRIBED)


def test_descriptions_alone_give_suggestions(server):
    server.settle()
    said = [server.suggested(row) == [IDS[name]] for row, name in TRUTH.items()]
    assert sum(said) > 0.7 * len(said)


def test_it_learns_what_the_descriptions_do_not_say(label, sheet):
    wrong = zip(WORDS, [*list(WORDS.values())[1:], WORDS["billing"]], strict=True)
    server = label(sheet([row.text for row in ROWS]), *(f"--describe={a}={b}" for a, b in wrong))
    cards = answer_next(server, 24)
    reasons = [card["reason"] for card in cards]
    assert set(reasons[::4]) == {"random"} and set(reasons[:12]) == {"random", "varied"}
    assert "doubtful" in reasons[12:] and "varied" not in reasons[12:]
    left = TRUTH.keys() - server.stored().keys()
    assert len(left) == 12
    assert sum(server.suggested(row) == [IDS[TRUTH[row]]] for row in left) >= 9
    assert len(cards[-1]["similar"]) == 3 and all(x["answer"] for x in cards[-1]["similar"])


def test_only_rows_drawn_at_random_move_the_estimate(server):
    order = server.loop.project.order
    for row in order[20:]:
        server.answer(row, IDS[TRUTH[row]])
    server.settle()
    assert server.ask("GET", "progress")["estimate"] == {"rows": 0, "needs": 5}
    for row in order[:8]:
        server.answer(row, IDS[TRUTH[row]])
    server.settle()
    good = server.ask("GET", "progress")["estimate"]
    assert good["rows"] == 8 and good["low"] > 0.4
    # A model that had seen these answers would agree with them.
    for row in order[8:16]:
        server.answer(row, IDS[TRUTH[row]] % 3 + 1)
    server.settle()
    bad = server.ask("GET", "progress")["estimate"]
    assert bad["rows"] == 16 and bad["high"] < 0.9 < good["high"]


def test_nobody_waits_for_the_model(label, sheet, monkeypatch):
    go, real = threading.Event(), encoders.Encoders.read
    monkeypatch.setattr(encoders.Encoders, "read", lambda *a, **k: go.wait(60) and real(*a, **k))
    server = label(sheet([row.text for row in ROWS]), *DESCRIBED)
    try:
        card = server.ask("GET", "next")
        server.answer(card["row"], 1)
        assert card["suggestion"] is None and server.ask("GET", "next")["row"] != card["row"]
    finally:
        go.set()
    server.settle()
    assert server.loop.fit.rows == [card["row"]]


def test_without_a_model_answers_are_still_kept(label, sheet, tmp_path):
    server = label(sheet([row.text for row in ROWS]), *DESCRIBED, "--embedder", tmp_path / "no")
    model = server.until(lambda found: found["model"]["status"] == "failed")["model"]
    assert "The model did not load" in model["message"]
    server.answer(row := server.ask("GET", "next")["row"], 2)
    assert server.stored() == {row: ("delivery",)}


def test_search_reaches_past_the_pool(label, sheet, monkeypatch):
    monkeypatch.setattr(turns, "POOL_ROWS", 10)
    server = label(sheet([row.text for row in ROWS]), *DESCRIBED)
    server.settle()
    found = server.ask("GET", "search", query="REFUND my", by="word")
    expected = [row.row + 1 for row in ROWS if "refund" in row.text and "my" in row.text]
    assert [row["row"] for row in found["rows"]] == expected != []
    last = server.loop.project.order[-1]
    found = server.ask("GET", "search", query=ROWS[last - 2].text, by="meaning")
    assert found["total"] == len(ROWS) and found["rows"][0]["row"] == last
    assert server.until(lambda card: card["suggestion"], f"rows/{last}")["row"] == last


def test_suggestions_follow_a_merge_and_a_new_class(server):
    answer_next(server, 8)
    server.ask("POST", "classes/2/merge", {"into": 1})
    server.ask("POST", "classes", {"name": "other", "description": "It was great"})
    server.settle()
    assert set(server.ask("GET", "next")["suggestion"]["scores"]) == {"1", "3", "4"}
    assert set(server.stored().values()) == {("billing",), ("login",)}


def test_a_multilabel_task_starts_from_its_descriptions_too(label, sheet):
    server = label(sheet([row.text for row in ROWS]), *DESCRIBED, "--kind=multilabel")
    server.settle()
    assert sum(IDS[name] in server.suggested(row) for row, name in TRUTH.items()) > 24
    assert sum(len(server.suggested(row)) for row in TRUTH) < 1.2 * len(TRUTH)


def test_finishing_writes_a_model_and_the_sheet(label, sheet, tmp_path, efl):
    cells = [[row.text, row.label if row.row < 4 else ""] for row in ROWS]
    data = sheet([*cells, ["", ""]], ("id", "text", "topic"))
    data.with_name("inbox-labelled.csv").write_text("mine")
    before, server = data.read_bytes(), label(data, *DESCRIBED)
    for row in range(5, 20):
        server.answer(row, IDS[TRUTH[row]])
    server.answer(20)
    server.ask("POST", "answers", {"row": 21, "classes": None})
    server.settle()
    job = server.finish()
    assert job["stage"] == "done" and job["sheet"].endswith("inbox-labelled-2.csv")
    assert data.read_bytes() == before and (tmp_path / "inbox-labelled.csv").read_text() == "mine"
    rows = read(job["sheet"])
    assert [(r["id"], r["text"], r["topic"]) for r in rows] == [(*r.values(),) for r in read(data)]
    assert [row["label_source"] for row in rows] == ["person"] * 19 + ["model"] * 17 + [""]
    assert [row["label"] for row in rows[:19]] == [row.label for row in ROWS[:18]] + [""]
    assert rows[18]["label_status"] == "none"
    guesses = load(job["model"]).predict([row["text"] for row in rows[19:-1]])
    assert [row["label"] or None for row in rows[19:-1]] == guesses
    download = server.client.get("/api/finish/sheet")
    assert download.text.count("person") == 19

    flags = "--recipe=fast", "--embedder=mpnet.base"
    efl("train", tmp_path / "inbox.efl", "-o", tmp_path / "again", *flags)
    assert load(tmp_path / "again").predict([row["text"] for row in rows[19:-1]]) == guesses
    efl("train", job["sheet"], "-o", tmp_path / "from-sheet", *flags)
    assert load(tmp_path / "from-sheet").about["training_rows"] == 18


def test_pairs_are_read_by_entailment_and_finish(label, sheet, nli):
    pairs = [[a.text, b.text] for a, b in zip(ROWS[:12], ROWS[12:], strict=False)]
    data = sheet(pairs, ("id", "premise", "hypothesis"))
    server = label(data, "--class=yes", "--class=no", "--model", nli, *PAIR)
    for row in range(2, 8):
        server.answer(row, row % 2 + 1)
    server.answer(8)
    server.settle()
    card = server.ask("GET", "rows/9")
    assert [card["text"], card["second"]] == pairs[7] and card["suggestion"]["classes"]
    job = server.finish(server.ask("GET", "progress")["recipe"])
    model = load(job["model"])
    assert model.spec.is_inference and model.about["recipe"] == "instant"
    assert [row["label"] for row in read(job["sheet"])[:7]] == [*["yes", "no"] * 3, ""]


def test_finishing_is_refused_early_and_can_be_stopped(server, tmp_path):
    server.answer(2, 1)
    refusal = server.client.post("/api/finish", json={"recipe": "fast"})
    assert refusal.status_code == 400 and "one class" in refusal.text
    server.answer(3, 2)
    server.ask("POST", "finish", {"recipe": "fast"})
    server.ask("DELETE", "finish")
    server.until(lambda found: found["finishing"]["stage"] == "stopped")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inbox.csv", "inbox.efl"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.org"},
        {"Host": "localhost.example.org"},
    ],
)
def test_other_sites_can_neither_read_nor_write(server, headers):
    assert server.client.get("/api/next", headers=headers).status_code == 403
    reply = server.client.post("/api/answers", json={"row": 2, "classes": [1]}, headers=headers)
    assert reply.status_code == 403 and server.stored() == {}


def test_bad_requests_are_refused_and_change_nothing(server):
    post = server.client.post
    assert post("/api/answers", content='{"row": 2, "classes": [1]}').status_code == 415
    assert post("/api/classes", json={"name": "x" * 200_000}).status_code == 413
    assert post("/api/answers", json={"row": "two"}).status_code == 422
    for row, classes in ((1, [1]), (2, [9]), (2, [1, 2]), (10**30, [1])):
        assert post("/api/answers", json={"row": row, "classes": classes}).status_code == 400
    assert server.client.delete(f"/api/answers/{10**30}").status_code == 409
    assert server.client.get("/inbox.efl").status_code == 404
    assert server.stored() == {}
