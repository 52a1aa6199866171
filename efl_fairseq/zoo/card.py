"""Writes the model card, which tells a person what a model does, how well, and on what terms."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import markdown_text
from efl_fairseq.zoo.manifest import DIGESTS, Manifest, Origin

# What a part does, by its role or its head.
JOBS = {
    "entailment": "Judges whether a description is true of the text",
    "embedder": "Turns the text into a vector",
    "embedding": "Turns the text into a vector",
    "classifier": "Scores the text directly",
    "prompt": "Fills in a prompt about the text",
}
# Entries of `about` that the card says in words, or that only a program needs.
_NOT_TABULATED = ("none_of_these", "python_", *DIGESTS)


class CardPart(NamedTuple):
    """One network of a model. Its `role` is a key of `JOBS`."""

    name: str
    role: str
    origin: Origin | None

    @classmethod
    def of_network(cls, manifest: Manifest) -> "CardPart":
        start = manifest.about.get("started_from")
        name = f"{start}, tuned" if start else manifest.about.get("converted_from", "encoder")
        return cls(name, manifest.scoring.head, manifest.origin)


def model_card(
    spec: TaskSpec | None,
    about: Mapping[str, Any],
    parts: Sequence[CardPart],
    usage: str,
    library: str = "efl-fairseq",
) -> str:
    """Returns the card as Markdown, with the Hub's metadata. A bare checkpoint has no `spec`."""
    sections = [_metadata(parts, library), *_introduction(spec, about), "## How to use it", usage]
    if spec and spec.labels:
        sections += ["## Labels", _labels(spec, about.get("estimate") or {})]
    if spec:
        sections += ["## How good it is", *_quality(spec, about)]
    sections += ["## Parts and licences", *_parts(parts)]
    if facts := _facts(about):
        sections += ["## How it was made", _table(("Setting", "Value"), facts)]
    return "\n\n".join(sections) + "\n"


def usage_of(
    spec: TaskSpec | None, name: str = "FOLDER", *, slim: bool = False, has_rows: bool = False
) -> str:
    """Returns the card's instructions for a model folder, or for its `name` on the Hub."""
    if spec is None:
        return f"With efl-fairseq, train from it:\n\n```sh\nefl train DATA --model {name}\n```"
    estimator = "EntailmentRegressor" if spec.kind == "regression" else "EntailmentClassifier"
    example = '("The first text.", "The second.")' if spec.pair else '"Some text."'
    paragraphs = [
        "With efl-fairseq installed, label a file or call it from Python:",
        f"```sh\nefl predict {name} texts.csv -o labelled.csv\n```",
        f"```python\nfrom efl_fairseq import {estimator}\n\n"
        f'model = {estimator}.load("{name}")\nmodel.predict([{example}])\n```',
    ]
    if slim:
        paragraphs.append(
            "This slim form holds what was learnt. The first use downloads the checkpoints below. "
            f"`efl convert {name} -o whole` makes a folder that works offline."
        )
    if has_rows:
        paragraphs.append("`rows.jsonl` holds the texts that it learnt from.")
    return "\n\n".join(paragraphs)


def range_sentence(estimate: Mapping[str, Any], kind: Kind) -> str:
    """Says how good a model is likely to be, without a full stop."""
    low, high = estimate["low"], estimate["high"]
    if kind == "regression":
        return f"Pearson's r on new texts is likely {low:.2f} to {high:.2f}"
    span = f"{math.floor(100 * low)}% to {math.ceil(100 * high)}%"
    if kind == "multilabel":
        return f"Accuracy on new texts, with all of a text's labels right, is likely {span}"
    return f"Accuracy on new texts is likely {span}"


def _metadata(parts: Sequence[CardPart], library: str) -> str:
    fields: dict[str, Any] = {"library_name": library, "tags": ["text-classification"]}
    # The Hub accepts only full names here.
    if names := sorted({p.origin.name for p in parts if p.origin and "/" in p.origin.name}):
        fields["base_model"] = names
    lines = (f"{name}: {json.dumps(value)}" for name, value in fields.items())
    return "\n".join(["---", *lines, "---"])


def _introduction(spec: TaskSpec | None, about: Mapping[str, Any]) -> list[str]:
    if spec is None:
        return ["# A checkpoint for efl-fairseq", "It has no task of its own."]
    row, rows = ("pair of texts", "pairs of texts") if spec.pair else ("text", "texts")
    if spec.kind == "regression":
        low, high = spec.value_range or (0, 1)
        sentences = [f"This model gives each {row} a score from {low:g} to {high:g}."]
        sentences += [f"A high score means: {markdown_text(text)}" for text in spec.descriptions]
    else:
        share = "any number" if spec.kind == "multilabel" else "one"
        sentences = [f"This model gives each {row} {share} of the labels below."]
    if about.get("none_of_these"):
        sentences.append("A text that fits none of them gets no label.")
    if count := about.get("training_rows"):
        sentences.append(f"It learnt from {counted(count, 'row')}.")
    kind = "multi-label" if spec.kind == "multilabel" else spec.kind
    return [f"# A {kind} model for {rows}", " ".join(sentences)]


def _labels(spec: TaskSpec, estimate: Mapping[str, Any]) -> str:
    columns: dict[str, Sequence[str]] = {"Label": spec.labels}
    if spec.descriptions:
        columns["Description"] = spec.descriptions
    if recall := estimate.get("recall"):
        tested = (recall.get(label, {}) for label in spec.labels)
        columns["Recall"] = [
            f"{x['recall']:.0%} of {counted(x['rows'], 'row')}" if x.get("rows") else "not known"
            for x in tested
        ]
    return _table(columns, zip(*columns.values(), strict=True))


def _quality(spec: TaskSpec, about: Mapping[str, Any]) -> list[str]:
    paragraphs = []
    if estimate := about.get("estimate"):
        basis = f"{counted(estimate['rows'], 'row')} ({markdown_text(estimate['method'])})"
        paragraphs.append(
            f"{range_sentence(estimate, spec.kind)}. That rests on {basis}, and holds for texts "
            "like those that it learnt from."
        )
        if confused := estimate.get("confused"):
            lines = (
                f"- {markdown_text(' and '.join(pair['labels']))}: {counted(pair['rows'], 'row')}"
                for pair in confused
            )
            paragraphs += ["It confuses these labels most:", "\n".join(lines)]
    for name, heading in (("held_out", "held-out rows"), ("agreement", "its teacher's answers")):
        if scores := about.get(name):
            paragraphs += [
                f"Compared with {heading}:",
                _table(("Measure", "Value"), _facts(scores)),
            ]
    return paragraphs or ["That has not been estimated. Measure it on labelled texts of your own."]


def _parts(parts: Sequence[CardPart]) -> list[str]:
    rows = []
    for name, role, origin in parts:
        source = "not on record"
        if origin:
            source = f"{origin.name} at {origin.revision[:7]}" if origin.revision else origin.name
        licence = origin.license if origin and origin.license else "see the checkpoint's own card"
        rows.append((name, JOBS[role], source, licence))
    return [
        _table(("Part", "Job", "Checkpoint on the Hub", "Licence"), rows),
        "The terms of those checkpoints, and of the data that it learnt from, apply to it too.",
    ]


def _facts(about: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the entries that fit in a cell. Those with a structure stay in `efl.json`."""
    facts = []
    for name, value in about.items():
        values = value if isinstance(value, list | tuple) else [value]
        plain = all(isinstance(x, str | int | float) for x in values)
        if values and plain and not name.startswith(_NOT_TABULATED):
            cell = ", ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in values)
            facts.append((name.replace("_", " "), cell))
    return facts


def _table(header: Iterable[str], rows: Iterable[Sequence[str]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *(map(markdown_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
