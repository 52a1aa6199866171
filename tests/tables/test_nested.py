"""Records nested in JSON, a file for each record, and chat and completion files."""

import json

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import NoLabels, ReadOptions, read_descriptions, read_labelled
from tests.tables.tickets import CLASSES, MANY, ONE, labels_of, warns

RECORDS = [{"text": text, "label": label} for text, label in ONE.items()]
BY_CLASS = {name: [text for text in ONE if ONE[text] == name] for name in CLASSES}
PAGES = [{"page": n, "items": RECORDS[n : n + 4]} for n in (0, 4, 8)]
NOTE = "These are the tickets of one month"

DOCUMENTS = {
    "deep": {"response": {"status": "ok", "body": {"tickets": RECORDS}}},
    "beside a message": {"message": "OK", "description": NOTE, "tickets": RECORDS},
    "beside other lists": {"users": [{"name": "Ada"}, {"name": "Bo"}], "tickets": RECORDS},
    "beside described classes": {
        "intents": [{"category": name, "description": NOTE} for name in CLASSES],
        "utterances": RECORDS,
    },
    "pages": {"pages": PAGES},
    "a list of pages": PAGES,
    "lists in lists": {"days": [{"shifts": [page]} for page in PAGES]},
    "a list of lists": [page["items"] for page in PAGES],
    "hits": {
        "hits": {"total": 12, "hits": [{"_id": n, "_source": r} for n, r in enumerate(RECORDS)]}
    },
    "edges": {"data": {"issues": {"edges": [{"node": record} for record in RECORDS]}}},
    "attributes": {"data": [{"attributes": {"body": t, "team": x}} for t, x in ONE.items()]},
    "labelled messages": {"messages": [record | {"from": "user"} for record in RECORDS]},
    "by id": {"tickets": {f"t{n}": record for n, record in enumerate(RECORDS)}},
    "typed": {"Items": [{key: {"S": v} for key, v in record.items()} for record in RECORDS]},
    "fields": {
        "issues": [
            {"fields": {"summary": t, "category": {"name": x, "id": "7"}}} for t, x in ONE.items()
        ]
    },
    "rendered": [
        {"subject": "", "body": {"type": "text", "content": t}, "label": x} for t, x in ONE.items()
    ],
    "a label in metadata": [
        {"source": t, "job-metadata": {"class-name": x, "confidence": 0.9}} for t, x in ONE.items()
    ],
    "one label in a list": [{"text": t, "annotations": [{"label": x}]} for t, x in ONE.items()],
    "votes in a list": [
        {
            "text": t,
            "annotations": [{"label": v, "annotator": n} for n, v in enumerate([x, "app", x])],
        }
        for t, x in ONE.items()
    ],
    "examples of intents": {
        "intents": [
            {"intent": name, "description": NOTE, "examples": [{"text": text} for text in texts]}
            for name, texts in BY_CLASS.items()
        ]
    },
    "patterns and responses": {
        "intents": [
            {"tag": x, "patterns": texts, "responses": [NOTE]} for x, texts in BY_CLASS.items()
        ]
    },
    "named classes": [{"name": name, "utterances": texts} for name, texts in BY_CLASS.items()],
    "records by class": {
        name: [{"text": text} for text in texts] for name, texts in BY_CLASS.items()
    },
    "texts by class": {"version": 2, "classes": BY_CLASS},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_records_anywhere_in_a_document(read, save, texts_of, shape):
    assert labels_of(read("a.json", DOCUMENTS[shape])) == ONE
    assert sorted(texts_of(save("a.json", DOCUMENTS[shape]))) == sorted(ONE)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "labels",
    [
        lambda names: {"labels": [{"id": len(x), "name": x, "color": "red"} for x in names]},
        lambda names: {"labels": {"nodes": [{"name": name} for name in names]}},
        lambda names: {"meta": {"source": "web", "tags": list(names)}},
        lambda names: {"classes": [{"category": name} for name in names]},
    ],
)
def test_labels_in_lists_of_objects(read, labels, ending):
    rows = [{"title": text, **labels(names)} for text, names in MANY.items()]
    assert labels_of(read(f"a.{ending}", rows)) == MANY


def test_dotted_names_go_through_lists(read, save, texts_of):
    rows = [{"text": t, "routing": [{"desk": x} for x in names]} for t, names in MANY.items()]
    with pytest.raises(NoLabels, match=r"--label-column routing\.desk"):
        read("a.jsonl", rows)
    assert labels_of(read("a.jsonl", rows, label_columns=("routing.desk",))) == MANY
    pages = {"pages": [page | {"notes": [{"text": NOTE}]} for page in PAGES]}
    flags = {"text_columns": ("pages.items.text",), "label_columns": ("pages.items.label",)}
    assert labels_of(read("a.json", pages, **flags)) == ONE
    assert texts_of(save("a.json", pages), text_columns=("notes.text",)) == [NOTE] * 3


def test_several_lists_of_texts_need_a_flag(read):
    document = {"export": {"tickets": RECORDS, "replies": [{"body": NOTE}]}}
    with pytest.raises(UserError, match=r"'tickets', 'replies'.*--split"):
        read("a.json", document)
    assert labels_of(read("a.json", document, split="tickets")) == ONE
    rows = [{"mails": RECORDS[:6], "calls": RECORDS[6:]}]
    with pytest.raises(UserError, match=r"--text-column one of 'mails.text', 'calls.text'"):
        read("a.json", rows)
    assert len(read("a.json", rows, text_columns=("calls.text",)).examples) == 6


def test_a_row_with_its_own_text_stays_one_row(read, save, texts_of):
    extra = {"comments": [{"body": NOTE}] * 2, "user": {"bio": NOTE}, "meta": {"type": "mail"}}
    rows = [{"description": text, "desk": label, **extra} for text, label in ONE.items()]
    assert labels_of(read("a.jsonl", rows)) == ONE
    assert texts_of(save("a.json", rows[0])) == [rows[0]["description"]]
    spans = [
        {"text": text, "entities": [{"start": 0, "end": 1, "label": x}]} for text, x in ONE.items()
    ]
    with pytest.raises(NoLabels):
        read("a.jsonl", spans)


@pytest.mark.parametrize(
    "files",
    [
        {f"{n:02}.json": record for n, record in enumerate(RECORDS)},
        {f"{n:02}": {"ticket": record} for n, record in enumerate(RECORDS)},
        {f"day{n % 2}/{n}.json": record for n, record in enumerate(RECORDS)},
        {f"{label}/{n}.json": {"body": text} for n, (text, label) in enumerate(ONE.items())},
        {f"page{n}.json": page for n, page in enumerate(PAGES)} | {"README.md": NOTE},
        {f"texts/{n}.txt": text for n, text in enumerate(ONE)}
        | {
            "list.csv": [{"file": f"texts/{n}.txt", "label": x} for n, x in enumerate(ONE.values())]
        },
    ],
)
def test_a_file_for_each_record(save, texts_of, tmp_path, files):
    for name, content in files.items():
        save(name, content)
    assert labels_of(read_labelled(tmp_path, ReadOptions())) == ONE
    assert sorted(texts_of(tmp_path)) == sorted(ONE)


@pytest.mark.parametrize("place", ["gs://bucket/gone.txt", "../outside.txt"])
def test_texts_in_other_files_must_be_in_the_tables_folder(read, save, place):
    save("outside.txt", NOTE)
    with pytest.raises(UserError, match="The texts are in other files"):
        read("inner/a.jsonl", [{"uri": place, "label": label} for label in CLASSES])


def turns(*said, role="role", content="content"):
    return [{role: who, content: what} for who, what in said]


def parts(text):
    return [{"type": "text", "text": text}]


SYSTEM = ("system", "Name the topic of the ticket that follows.")
CHATS = {
    "bare turns": lambda t, x: turns(SYSTEM, ("user", t), ("assistant", x)),
    "parts": lambda t, x: {
        "system": SYSTEM[1],
        "messages": turns(("user", parts(t)), ("assistant", parts(x))),
    },
    "contents": lambda t, x: {
        "contents": turns(("user", parts(t)), ("model", parts(x)), content="parts")
    },
    "conversations": lambda t, x: {
        "conversations": turns(("human", t), ("gpt", x), role="from", content="value")
    },
    "a batch": lambda t, x: {"body": {"messages": turns(("User", t), ("Chatbot", x))}},
    "two halves": lambda t, x: {
        "prompt": turns(("user", t)),
        "completion": turns(("assistant", x)),
    },
    "examples first": lambda t, x: {
        "messages": turns(("user", NOTE), ("assistant", "app"), ("user", t), ("assistant", x))
    },
    "a reply in JSON": lambda t, x: {
        "messages": turns(("user", t), ("assistant", json.dumps({"topic": x})))
    },
    "a label of its own": lambda t, x: {
        "messages": turns(("user", t), ("assistant", NOTE)),
        "label": x,
    },
    "an arrow": lambda t, x: {"prompt": f"{t} ->", "completion": f" {x}\n"},
    "a cue": lambda t, x: {"prompt": f"{t}\n\nCategory:", "completion": f" {x}<|endoftext|>"},
    "hashes": lambda t, x: {"prompt": f"{t}\n###\n", "completion": f" {x} ###"},
    "an instruction": lambda t, x: {"instruction": SYSTEM[1], "input": t, "output": x},
}


@pytest.mark.parametrize("shape", CHATS)
def test_chats_and_completions(read, save, texts_of, shape):
    rows = [CHATS[shape](*row) for row in ONE.items()]
    assert labels_of(read("a.jsonl", rows)) == ONE
    assert texts_of(save("a.json", rows)) == list(ONE)
    if shape != "bare turns":
        assert labels_of(read("a.json", [{"page": 1, "chats": rows}])) == ONE
        assert labels_of(read("a.json", {"chats": rows})) == ONE


def test_a_label_that_ends_like_a_stop_sequence_stays_whole(read):
    rows = [{"prompt": t, "completion": ("BACKEND", "FRONTEND")[n % 2]} for n, t in enumerate(ONE)]
    assert read("a.jsonl", rows).labels == {"BACKEND": 6, "FRONTEND": 6}


def test_chats_without_labels(read, save, texts_of):
    rows = [{"messages": turns(SYSTEM, ("user", text))} for text in ONE]
    assert texts_of(save("a.jsonl", rows[:1])) == list(ONE)[:1]
    answered = [{"messages": turns(("user", t), ("assistant", f"Sorry, {t}"))} for t in ONE]
    for chats in (rows, answered):
        with pytest.raises(NoLabels):
            read("a.jsonl", chats)
    assert warns(
        read("a.jsonl", [CHATS["examples first"](*row) for row in ONE.items()]), "Only the last"
    )


def test_descriptions_under_a_key_of_their_own(save):
    about = {"name": "tickets", "descriptions": {"billing": "It is about money."}}
    assert read_descriptions(save("about.json", about)) == {"billing": ["It is about money."]}
