"""From a user's labelled rows to a model folder. `efl train` and the estimators both call this."""

import hashlib
import logging
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from efl_fairseq.corpus.dataset import Dataset
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.language import HINT, looks_foreign
from efl_fairseq.corpus.metrics import measure
from efl_fairseq.corpus.sampling import cap, strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.files import Format, move_folder
from efl_fairseq.inference.building import head_outputs
from efl_fairseq.inference.device import pick_device
from efl_fairseq.inference.formulation import formulate
from efl_fairseq.inference.predictor import Predictor
from efl_fairseq.training import budget, recipes
from efl_fairseq.training.runner import run_fairseq
from efl_fairseq.zoo.folder import ModelFolder, check_output, write_manifest
from efl_fairseq.zoo.manifest import Scoring
from efl_fairseq.zoo.names import DEFAULT
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)

PLAN = Format("efl-plan", 1)
MOST_SCORED_ROWS = 200
# Above this, a vocabulary is XLM-R's and not an English one.
MULTILINGUAL_VOCABULARY = 100_000


@dataclass(frozen=True)
class Request:
    model: str = DEFAULT
    recipe: str = "default"
    seed: int = 1
    max_rows: int | None = None
    max_minutes: float | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    device: str = "auto"
    about: Mapping[str, Any] = field(default_factory=dict)

    def recipe_for(self, rows: int, start: ModelFolder) -> recipes.Recipe:
        recipe = recipes.few_shot(self.recipe, rows=rows, layers=start.manifest.encoder.layers)
        return replace(
            recipe,
            epochs=self.epochs or recipe.epochs,
            learning_rate=self.learning_rate or recipe.learning_rate,
        )


def fit(
    data: Dataset,
    spec: TaskSpec,
    output: Path,
    request: Request,
    *,
    progress: bool,
    overwrite: bool = False,
) -> None:
    """Works in a folder beside `output`, where the same call picks up after a stop."""
    check_output(output, overwrite=overwrite)
    _check(data, spec, request)
    output = output.resolve()
    work = output.with_name(f".{output.name}.training")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            _fit(data, spec, work, request, progress)
            # Training took a while, and the user may have put something there since.
            check_output(output, overwrite=overwrite)
            # These two serve fairseq's resuming, and name folders that are about to go.
            for name in ("checkpoint_last.pt", "run.json"):
                (work / "model" / name).unlink()
            move_folder(work / "model", output)
    except Timeout:
        raise UserError(f"Another run is training {output}. Wait, or choose another.") from None
    except UserError:
        if not (work / "train.log").exists():
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)


def _check(data: Dataset, spec: TaskSpec, request: Request) -> None:
    pick_device(request.device)
    recipes.few_shot(request.recipe, rows=1, layers=1)
    if spec.kind == "classification" and len(data.labels) < 2:
        raise UserError(
            f"All rows have the label {listed(data.labels)}, which leaves nothing to learn. Add "
            "rows of another, or use `efl predict --describe`, which needs no training."
        )
    classes = len(data.labels) or 2
    for name in ("max_minutes", "epochs", "learning_rate"):
        if (value := getattr(request, name)) is not None and not value > 0:
            raise UserError(f"{name} is {value!r}. It must be above 0.")
    if request.max_rows is not None and request.max_rows < classes:
        raise UserError(
            f"A budget of {request.max_rows} rows is too small. Allow {classes} or more."
        )


def _fit(data: Dataset, spec: TaskSpec, work: Path, request: Request, progress: bool) -> None:
    start = resolve(request.model)
    english = start.manifest.encoder.vocabulary < MULTILINGUAL_VOCABULARY
    if english and looks_foreign(example.text for example in data.examples):
        logger.warning(HINT)
    rows = _plan(data, spec, work, request, start)
    recipe = request.recipe_for(len(rows), start)

    about = {"recipe": request.recipe, "rows_given": len(data.examples), **request.about}
    about |= {"text_columns": data.text_columns or None, "pair_column": data.pair_column}
    device, _ = pick_device(request.device)
    gpu = device.type == "cuda"
    arguments = recipes.command_line(
        work / "bin", work / "model", request.model, recipe.options(), seed=request.seed, gpu=gpu
    )
    from efl_fairseq.data.binarized import binarize  # Imports fairseq, which takes a second or two.

    binarize(work / "bin", spec, {"train": rows}, start.tokenizer(), about)
    with torch.cuda.device(device) if gpu else nullcontext():
        run_fairseq(arguments, work / "train.log", progress=progress)

    model = work / "model"
    _score(model, data.examples, request)
    shutil.copyfile(work / "train.log", model / "train.log")


def _plan(
    data: Dataset, spec: TaskSpec, work: Path, request: Request, start: ModelFolder
) -> list[Example]:
    """Chooses the rows and says what will happen. A stopped run keeps its choice."""
    timed = request.max_minutes is not None
    rows = budget.choose_rows(data.examples, spec, request.seed, most=request.max_rows, timed=timed)
    encoder = start.manifest.encoder
    scoring = Scoring(separate_passes=request.recipe_for(1, start).separate_passes)
    formulation = formulate(spec, scoring, start.tokenizer(), encoder.max_positions)
    head_outputs(start.manifest, formulation, request.model)
    clock = budget.Clock(rows, formulation, encoder, pick_device(request.device)[0])

    def seconds(count: int) -> float:
        return clock.seconds(count, request.recipe_for(count, start))

    asked = repr((rows, spec, request, start.manifest.to_dict())).encode("utf-8", "replace")
    identity, count = hashlib.sha256(asked).hexdigest(), len(rows)
    stored = PLAN.read(work / "plan.json") if (work / "plan.json").exists() else {}
    if stored.get("identity") == identity and (work / "model" / "run.json").exists():
        logger.info("Picking up the run that was stopped.")
        count = stored["rows"]
    else:
        shutil.rmtree(work / "model", ignore_errors=True)
        (work / "train.log").unlink(missing_ok=True)
        fewest = len(data.labels) or 2
        while request.max_minutes and count > fewest and seconds(count) > 60 * request.max_minutes:
            count = max(fewest, int(count * 0.95))
        PLAN.write(work / "plan.json", {"identity": identity, "rows": count})

    rows = rows[:count]
    if count < len(data.examples):
        sizes = [len(found) for found in strata(rows, spec).values() if found]
        logger.info(
            "Training on a balanced draw of %d of the %d rows, %d to %d a class. "
            "--max-rows or --max-minutes changes that.",
            *(count, len(data.examples), min(sizes), max(sizes)),
        )
    formulation.warn_shortened(sum(clock.shortened[:count]))
    minutes = seconds(count) / 60
    duration = f"about {minutes:.0f} min" if minutes >= 1 else "under a minute"
    logger.info(
        "Training on %d rows should take %s. The log is %s.", count, duration, work / "train.log"
    )
    return rows


def _score(model: Path, examples: list[Example], request: Request) -> None:
    """Scores the model on rows that it never saw, if there are any, and notes that on its card."""
    manifest = ModelFolder.open(model).manifest
    unseen = [example for example in examples if example.digest() not in manifest.trained_on]
    if not unseen:
        logger.info("Every row was trained on, so there is no score. Use `efl evaluate` on others.")
        return
    rows = cap(unseen, MOST_SCORED_ROWS, request.seed)
    logger.info("Scoring on %d rows that were not trained on.", len(rows))
    predictor = Predictor(model, device=request.device)
    labels = predictor.decide(predictor.probabilities(rows))
    spec = predictor.spec
    scores = measure([row.label for row in rows], labels, spec.kind, spec.labels)
    present = {name for name, found in strata(rows, spec).items() if found}
    if absent := [label for label in spec.labels if label not in present]:
        logger.info("The score leaves out %s: no such rows were left over.", listed(absent))
    held_out = {"rows": len(rows), **scores}
    write_manifest(model, replace(manifest, about=manifest.about | {"held_out": held_out}))
