"""Tells, in what `efl predict` and `efl label` wrote, the model's labels from a person's."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from efl_fairseq.corpus.cells import cell_text, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.tables.readers import label_sets
from efl_fairseq.tables.readers.exports.export import mapping
from efl_fairseq.tables.readers.table import Row

Scores = dict[str, float]

STATUSES = ("ok", "review", "none", "empty")
# Scores are written with six decimals.
_ROUNDING = 2e-6


def _mostly(facts: Sequence[bool]) -> bool:
    return sum(facts) > len(facts) / 2


@dataclass
class Output:
    """A table with a column `label`, which may be ours."""

    columns: list[str]
    rows: list[Row]

    @cached_property
    def status(self) -> str | None:
        return self._column("label_status", STATUSES)

    @cached_property
    def source(self) -> str | None:
        return self._column("label_source", ("person", "model"))

    def _column(self, name: str, words: Collection[str]) -> str | None:
        """Ours has the prefix `efl_` where the user's sheet had the name already."""
        for column in reversed(self.columns):
            if re.fullmatch(f"(efl_)*{name}", column):
                cells = filter(None, (cell_text(row.fields.get(column)) for row in self.rows))
                if _mostly([cell.lower() in words for cell in cells]):
                    return column
        return None

    @cached_property
    def scores(self) -> list[Scores]:
        """For each row, by label key. JSON has one object, and a table a column for each label."""
        found = []
        for row in self.rows:
            cells = {k[6:]: cell for k, cell in row.fields.items() if k.startswith("score_")}
            cells = mapping(row.fields.get("scores")) or cells
            numbers = {label_key(k): parse_number(cell_text(cell)) for k, cell in cells.items()}
            found.append({k: p for k, p in numbers.items() if p is not None and 0 <= p <= 1})
        return found

    @cached_property
    def classes(self) -> dict[str, str]:
        """The model's spelling of each label key, as far as the file shows it."""
        names = [name[6:] for name in self.columns if name.startswith("score_")]
        names += [name for row in self.rows for name in mapping(row.fields.get("scores"))]
        if not any(self.scores):
            names = [cell_text(row.fields.get("label")) for row in self.rows]
        return {label_key(name): name for name in names if name}

    @cached_property
    def is_multilabel(self) -> bool:
        """With one class a row, `score` is the highest of the scores, and they add up to 1."""
        if not any(self.scores):
            cells = [row.fields.get("label") for row in self.rows]
            is_joined = label_sets.parts_recur(set(map(cell_text, cells)), ";")
            return is_joined or any(isinstance(cell, list) for cell in cells)
        return not _mostly(
            [
                abs(sum(scores.values()) - 1) < len(scores) * _ROUNDING
                or parse_number(cell_text(row.fields.get("score"))) == max(scores.values())
                for row, scores in zip(self.rows, self.scores, strict=True)
                if scores
            ]
        )

    def labels(self, cell: object) -> list[str]:
        text = cell_text(cell)
        if label_key(text) in self.classes and any(self.scores):
            return [self.classes[label_key(text)]]
        if (given := label_sets.as_list(cell)) is None:
            separator = label_sets.likeliest_separator([text]) if self.is_multilabel else None
            given = label_sets.split_cell(text, separator)
        return [self.classes.get(label_key(name), name) for name in given]

    @property
    def is_ours(self) -> bool:
        """The first release wrote no status, so its output is known by its scores."""
        if self.status or self.source:
            return True
        if not any(self.scores):
            return all(row.fields.get("scores") == {} for row in self.rows)
        named = [
            label_key(name) for row in self.rows for name in self.labels(row.fields.get("label"))
        ]
        return not named or _mostly([key in self.classes for key in named])

    @property
    def source_is_for_input(self) -> bool:
        """Whether `efl predict` was run on the sheet of `efl label`, and renamed its labels."""
        return self.source in self.columns[: self.columns.index("label")]

    def by_person(self) -> list[bool]:
        """For each row, whether `label` is something other than the model can have written."""
        given = [{*map(label_key, self.labels(row.fields.get("label")))} for row in self.rows]
        spans = list(map(_span, given, self.scores))
        threshold = _likeliest(spans) if self.is_multilabel else 0.0
        found = []
        for row, keys, scores, (low, high) in zip(
            self.rows, given, self.scores, spans, strict=True
        ):
            status = cell_text(row.fields.get(self.status or "")).lower()
            source = cell_text(row.fields.get(self.source or "")).lower()
            if source == "person" and not self.source_is_for_input:
                found.append(True)
            elif status in STATUSES[1:]:
                found.append(bool(keys))
            elif self.is_multilabel:
                found.append(bool(scores) and not low - _ROUNDING <= threshold <= high + _ROUNDING)
            else:
                found.append(bool(keys and scores) and high < low)
        return found


def _span(keys: set[str], scores: Scores) -> tuple[float, float]:
    """The thresholds at which these labels and no others apply. It is empty if there are none."""
    left_out = (score for key, score in scores.items() if key not in keys)
    return max(left_out, default=0.0), min((scores.get(key, -1.0) for key in keys), default=1.0)


def _likeliest(spans: list[tuple[float, float]]) -> float:
    """The threshold is not written down. It is the one that explains the most rows."""
    edges = sorted(edge for low, high in spans if low < high for edge in ((low, 1), (high, -1)))
    counts = accumulate(step for _, step in edges)
    stretches = zip(counts, edges, edges[1:], strict=False)
    # Of equals, the nearest to the usual threshold.
    options = [
        (count, -abs(at - 0.5), at)
        for count, (low, _), (high, _) in stretches
        for at in [min(max(0.5, low + 2 * _ROUNDING), high - 2 * _ROUNDING)]
    ]
    return max(options)[2] if options else 0.5
