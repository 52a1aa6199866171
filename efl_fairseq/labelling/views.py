"""What the page is told, as JSON: its progress, a card, a list of rows, and the accuracy."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal

from pydantic import Field

from efl_fairseq.corpus.examples import Example
from efl_fairseq.labelling.final_training import Finisher, Rule
from efl_fairseq.labelling.loop import Loop
from efl_fairseq.labelling.project import Project
from efl_fairseq.labelling.state import Assessment, State
from efl_fairseq.reports.training_summary import more_labels_sentence

Json = dict[str, Any]

# A list comes in pages of this many rows, and a pass through it takes in this many at most.
LIST_ROWS, PASS_ROWS = 50, 10_000
RECENT_ANSWERS, CONFUSED_PAIRS = 10, 5
# As many as a person will really read before accepting them all.
SURE_ROWS = 20
# The texts that are on show while the first classes are named.
SAMPLES = 5
# With fewer rows the range covers most of the scale.
ESTIMATE_ROWS = 5
# Whoever opens the accuracy's details waits this long for the model to take in the last answer.
_DETAILS_SECONDS = 10
# About what two lines of a list hold, and how much of it may come before the first match.
_EXCERPT, _BEFORE = 300, 60
# Phones and word processors curl the quotes that a keyboard types straight.
_STRAIGHT = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u201e\u00ab\u00bb", '\'\'\'"""""')


class Selection(Rule):
    """Which rows a list holds, and the page of it from `offset`. `classes` narrows some lists."""

    of: (
        Literal["word", "meaning", "all", "class", "none", "skipped", "flagged", "unread"]
        | Literal["sure", "missed", "confused", "suspects"]
        | Literal["guessed", "doubtful", "unsure", "outside"]
    )
    query: str = Field("", max_length=500)
    classes: list[int] = Field(default_factory=list)
    offset: int = Field(0, ge=0)


def progress(loop: Loop, finisher: Finisher) -> Json:
    project, state = loop.project, loop.project.state
    layout = state.layout
    recent = islice(reversed(state.actions.values()), RECENT_ANSWERS)
    return {
        "sheet": layout.name,
        "kind": layout.kind,
        "columns": [", ".join(layout.text_columns) or "First", layout.pair_column or "Second"],
        "possible_labels": layout.possible_labels,
        "rows": len(project.rows),
        "labelled": len(state.labelled),
        "skipped": len(state.answers) - len(state.labelled),
        "flagged": len(state.flagged),
        "none": state.none_rows,
        "unread": len(state.unread),
        "classes": [c._asdict() | {"count": state.counts[c.id]} for c in state.classes.values()],
        "guidelines": state.guidelines,
        "ready": state.is_ready,
        "samples": [excerpt(project.rows[row]) for row in project.order[:SAMPLES]],
        "recent": [_line(project, state, each[-1].row) | {"rows": len(each)} for each in recent],
        "accuracy": _range(state, *_assessment(loop, finisher)),
        "recipe": loop.options.recipe,
        "model": loop.report(),
        **finisher.report(),
    }


def card(loop: Loop, row: int, reason: str) -> Json:
    """Describes the row to label. A blind card holds nothing that the model thinks of it.

    A row that the accuracy rests on is blind whenever it is opened, or accepting a suggestion there
    would turn the model's mistake into its success.
    """
    project, state, fit = loop.project, loop.project.state, loop.fit
    loop.encoders.hurry(row)
    answer = state.answers.get(row)
    is_blind = reason == "check" or bool(answer and answer.is_independent)
    suggestion = fit.suggest(row) if fit and not is_blind else None
    similar = fit.similar(row) if fit and not is_blind else []
    return _line(project, state, row) | {
        "text": project.rows[row].text,
        "second": project.rows[row].second,
        "cells": list(project.cells(row).items()),
        "twins": len(project.twins(row)),
        "reason": reason,
        "blind": is_blind,
        "suggestion": suggestion._asdict() if suggestion else None,
        "similar": [_line(project, state, other) for other in similar if other in state.labelled],
    }


def listing(loop: Loop, finisher: Finisher, selection: Selection) -> Json:
    """Returns a page of a list. `numbers` are its rows from there on, for a pass through them."""
    project, state = loop.project, loop.project.state
    rows, guesses = _select(loop, finisher, selection)
    terms = search_terms(selection.query) if selection.of == "word" else []
    onward = rows[selection.offset :][:PASS_ROWS]
    lines = [_line(project, state, row, terms) for row in onward[:LIST_ROWS]]
    return {
        "total": len(rows),
        "rows": [line | {"guess": guesses.get(line["row"])} for line in lines],
        "numbers": onward,
        "labelled": [row for row in onward if row in state.labelled],
        "terms": terms,
    }


def _select(
    loop: Loop, finisher: Finisher, selection: Selection
) -> tuple[list[int], Mapping[int, Sequence[int]]]:
    """Returns a list's rows, and the classes that a model gives to some of them."""
    state, of, classes = loop.project.state, selection.of, set(selection.classes)
    newest_first = list(state.answers.values())[::-1]
    match of:
        case "word":
            return by_word(loop.project.rows.values(), selection.query), {}
        case "meaning":
            return loop.encoders.nearest(selection.query), {}
        case "all":
            return [a.row for a in newest_first], {}
        case "class":
            return [a.row for a in newest_first if classes.intersection(a.classes or ())], {}
        case "none" | "skipped":
            return [a.row for a in newest_first if a.classes == (() if of == "none" else None)], {}
        case "flagged" | "unread":
            return sorted(state.flagged if of == "flagged" else state.unread), {}
        case "sure":
            loop.catch_up(_DETAILS_SECONDS)
            sure = fit.sure if (fit := loop.fit) else []
            guesses = dict(islice((p for p in sure if p[0] not in state.answers), SURE_ROWS))
            return sorted(guesses, key=guesses.__getitem__), guesses
        case "missed" | "confused" | "suspects":
            assessment = _assessment(loop, finisher)[0] or Assessment()
            return _disagreements(state, assessment, of, classes), dict(assessment.mistakes)
        case _:
            review = finisher.review(selection)
            rows = review.select(of, selection.classes)
            return rows, review.guesses(rows[selection.offset :][:LIST_ROWS])


def _disagreements(state: State, assessment: Assessment, of: str, classes: set[int]) -> list[int]:
    """Returns rows where the answer is not what the other rows make the model expect."""
    labelled = state.labelled
    wrong = {r: said for r, said in assessment.mistakes if labelled.get(r) not in (None, (*said,))}
    if of == "suspects":
        return [row for row in assessment.suspects if row in wrong]
    if of == "confused":
        return [row for row, said in wrong.items() if {*labelled[row], *said} == classes]
    missed = (row for row, said in wrong.items() if classes & (set(labelled[row]) - set(said)))
    return [row for row in missed if state.answers[row].is_independent]


def _assessment(loop: Loop, finisher: Finisher) -> tuple[Assessment | None, bool]:
    """Returns the finished model's assessment while it is up to date, and whether it is that."""
    if finished := finisher.assessment():
        return finished, True
    fit = loop.fit
    return fit.assessment if fit else None, False


def _range(state: State, assessment: Assessment | None, is_finished: bool) -> Json:
    """Describes the accuracy range, with what it rests on and what it leaves out."""
    estimate = (assessment and assessment.estimate) or {"rows": 0}
    given = [answers[-1] for answers in state.actions.values()]
    # A finished model that cannot answer "none of these" is not given such rows.
    leaves_none_out = is_finished and not (state.learns_none or state.is_multilabel)
    unseen = state.answers.values() if leaves_none_out else ()
    figures = ("rows", "low", "high") if estimate["rows"] >= ESTIMATE_ROWS else ("rows",)
    return {name: estimate[name] for name in figures} | {
        "needs": ESTIMATE_ROWS,
        "finished": is_finished,
        "from_sheet": len(state.answers) > sum(map(len, state.actions.values())),
        "checks": sum(a.source == "blind" and a.classes is not None for a in given),
        "classless": sum(a.is_independent and a.classes == () for a in unseen),
        "skipped": sum(a.source == "blind" and a.classes is None for a in given),
        "suggested": sum(a.source == "suggested" and a.classes is not None for a in given),
    }


def accuracy_details(loop: Loop, finisher: Finisher) -> Json:
    """Describes the learning curve, each class's recall, the confusions and the doubted answers."""
    loop.catch_up(_DETAILS_SECONDS)
    state, fit = loop.project.state, loop.fit
    assessment, is_finished = _assessment(loop, finisher)
    assessment = assessment or Assessment()
    estimate, curve = assessment.estimate or {"rows": 0}, None
    if estimate["rows"] >= ESTIMATE_ROWS:
        curve = assessment.curve if is_finished or not fit else fit.learning_curve
    recall = estimate.get("recall", {})
    pairs = Counter[tuple[int, ...]]()
    for row, said in assessment.mistakes:
        pair = tuple(sorted({*state.labelled.get(row, ()), *said}))
        if len(pair) == 2 and len(said) == len(state.labelled.get(row, ())) == 1:
            pairs[pair] += 1
    return {
        "curve": curve,
        "advice": more_labels_sentence(curve),
        "recall": {item.id: recall.get(item.name) for item in state.classes.values()},
        "confused": [{"classes": pair, "rows": n} for pair, n in pairs.most_common(CONFUSED_PAIRS)],
        "suspects": len(_disagreements(state, assessment, "suspects", set())),
    }


def _line(project: Project, state: State, row: int, terms: Sequence[str] = ()) -> Json:
    answer = state.answers.get(row)
    return {
        "row": row,
        "excerpt": excerpt(project.rows[row], terms),
        "answer": answer._asdict() if answer else None,
        "flagged": row in state.flagged,
    }


def _whole(example: Example) -> str:
    return f"{example.text} | {example.second}" if example.second else example.text


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(text.casefold().split())


def search_terms(query: str) -> list[str]:
    """Splits a query into its words and its "quoted phrases"."""
    terms = re.findall(r'"([^"]*)"?|([^\s"]+)', _folded(query))
    return [term for phrase, word in terms if (term := phrase.strip() or word)]


def by_word(rows: Iterable[Example], query: str) -> list[int]:
    """Returns the rows that hold every term, even inside a word: some scripts have no spaces."""
    if not (terms := search_terms(query)):
        return []
    texts = ((row.row, _folded(_whole(row))) for row in rows)
    return [row for row, text in texts if all(term in text for term in terms)]


def excerpt(example: Example, terms: Sequence[str] = ()) -> str:
    """Returns the part of a text that a list shows: its start, or its first match."""
    text, start = _whole(example), 0
    if terms:
        text = " ".join(text.split())
        match = re.search("|".join(map(re.escape, terms)), text.translate(_STRAIGHT), re.IGNORECASE)
        start = match.start() - _BEFORE if match and match.start() > 2 * _BEFORE else 0
    before, after = "…" if start else "", "…" if start + _EXCERPT < len(text) else ""
    return before + " ".join(text[start : start + _EXCERPT].split()) + after
