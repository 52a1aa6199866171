"""What the page's choice of rows is worth, against rows that are drawn at random."""

import random
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks import folders
from efl_fairseq.classifier.fitting import fit_frozen
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import measure
from efl_fairseq.corpus.sampling import cap
from efl_fairseq.errors import UserError
from efl_fairseq.labelling.encoders import Encoders, Task
from efl_fairseq.labelling.learning import Fit
from efl_fairseq.labelling.state import Answer, Class, State
from efl_fairseq.labelling.turns import Turns
from efl_fairseq.training.options import Options
from efl_fairseq.training.sources import open_parts

# The page gets this share of the labels that the random draw gets.
SHARE = 0.7


def _chosen(task: Task, sheet: Mapping[int, Example], order: list[int], count: int) -> list[int]:
    """The rows that the page shows, to a person who is always right."""
    labels = task.spec.labels if task.spec else ()
    classes = {id: Class(id, label) for id, label in enumerate(labels)}
    state, turns = State(classes, {}, {}), Turns(order)
    while len(state.answers) < count and (pick := turns.next(state, Fit(state, task, turns).picks)):
        answer = Answer(len(state.answers), pick.row, (labels.index(str(sheet[pick.row].label)),))
        state = replace(state, answers={**state.answers, pick.row: answer})
    return list(state.answers)


def labels_saved(
    folder: Path, rows: int, answers: int, seeds: int, max_eval: int
) -> dict[str, Any]:
    """Macro-F1 on the test rows, of the recipe fast. Each seed shuffles the sheet."""
    spec, train, test = folders.load(folder)
    if spec.kind != "classification":
        raise UserError(f"The simulation gives one class a row, unlike {folder}. Leave it out.")
    sheet, test = {row.row: row for row in cap(train, rows)}, cap(test, max_eval)
    _, parts = open_parts(Options("fast"), sheet.values(), entailment=False)
    encoders = Encoders(parts, pair=spec.pair)
    task, fewer = encoders.retask(spec), round(SHARE * answers)
    encoders.read(list(sheet.values()), keep=True)

    def score(labelled: list[int]) -> float:
        model = fit_frozen(parts, [sheet[row] for row in labelled], spec)
        said = model.decide(model.calibrated(model.scores(test, cached=True).logits))
        return measure([row.label for row in test], said, spec.kind, spec.labels)["macro_f1"]

    orders = [random.Random(seed).sample(list(sheet), len(sheet)) for seed in range(1, seeds + 1)]
    draws = {
        f"{fewer} chosen": [_chosen(task, sheet, order, fewer) for order in orders],
        f"{fewer} at random": [order[:fewer] for order in orders],
        f"{answers} at random": [order[:answers] for order in orders],
    }
    means = {name: round(100 * statistics.fmean(map(score, own)), 1) for name, own in draws.items()}
    return {"rows": len(sheet), "test_rows": len(test), "seeds": seeds, "macro_f1": means}
