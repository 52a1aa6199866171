"""The recipes that fine-tune the entailment model with fairseq, and the tuning of an embedder.

`paper` trains every layer, on a pair for each label. `blend` first tunes a sentence encoder with a
contrastive loss, and then the upper half of the entailment model with all labels in one pass; its
scores are a weighted sum of the two. Either can then learn from its own surest answers on
unlabelled texts. `holdout` calibrates and scores the result.
"""

import bisect
import logging
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from efl_fairseq.child_process import call_apart
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.formulation import DescriptionFormulation, formulate_for
from efl_fairseq.classifier.networks import head_outputs
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.cells import HINT, looks_foreign
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import draw_balanced, labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import training_device, training_precision
from efl_fairseq.training import budget, holdout, hyperparameters
from efl_fairseq.training.descriptions import best_descriptions
from efl_fairseq.training.hyperparameters import Hyperparameters
from efl_fairseq.training.job import Job, open_job, start_or_resume
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import confident_rows, unlabelled_pool
from efl_fairseq.training.recipes import RECIPES, Recipe
from efl_fairseq.zoo.folder import EMBEDDER, ModelFolder
from efl_fairseq.zoo.manifest import Scoring
from efl_fairseq.zoo.names import embedder_for, entailment_for
from efl_fairseq.zoo.resolve import resolve
from efl_fairseq.zoo.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

# From this estimate on, the user is told how to shorten the run.
LONG_MINUTES = 30
# An embedder stops reading before this, so counting its tokens need go no further.
EMBEDDED_CHARACTERS = 2000


def fit_fine_tuned(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    """Fine-tunes on `rows`, and judges the model on those of them that it did not learn from."""
    tuner, unlabelled = Tuner.choose(rows, spec, options), []
    if options.unlabelled is not None:
        most = hyperparameters.SELF_TRAINING_ROWS
        unlabelled = unlabelled_pool(options.unlabelled, most, options.seed, labelled=rows)
    device = training_device(options.device, options.precision)
    precision = tuning_precision(tuner.recipe, tuner.start, device, options.precision)
    with open_job(options, device, precision) as job:
        training, left_over = _split_rows(rows, spec, tuner, job, len(unlabelled))
        judge = partial(open_part, tuner.start, "entailment", str(device))
        spec, about = best_descriptions(judge, training, spec, options)
        if unlabelled:
            folder = tuner.self_train(job, spec, training, unlabelled)
        else:
            folder = tuner.train(job, spec, training)
        classifier = job.load(folder).noting(**about)

        held_out = holdout.unseen_rows(classifier, left_over, options)
        if holdout.needs_folds(tuner.recipe, spec, len(training), held_out):
            classifier = holdout.calibrate_on_folds(classifier, training, job, tuner.train)
        return holdout.judge(classifier, held_out, tuner.recipe)


def tuning_precision(recipe: Recipe, start: str, device: torch.device, asked: str = "auto") -> str:
    """Returns the precision to tune `start` in. The paper's recipe keeps to fp32 on a CPU."""
    if recipe.follows_paper and device.type == "cpu" and asked in ("auto", "int8"):
        return "fp32"
    return training_precision(device, resolve(start).manifest.encoder.width, asked)


@dataclass(frozen=True)
class Tuner:
    """Makes the fairseq runs of one model, from the checkpoints `start` and `embedder`."""

    start: str
    embedder: str | None
    options: Options

    @classmethod
    def choose(cls, rows: Sequence[Example], spec: TaskSpec, options: Options) -> "Tuner":
        """Takes the checkpoints that the user named, or else those for the task and language."""
        recipe, foreign = RECIPES[options.recipe], looks_foreign(row.text for row in rows)
        start = options.model or str(recipe.entailment)
        if not (options.model or recipe.follows_paper):
            start = entailment_for(start, spec, foreign=foreign)
        if foreign and not resolve(start).manifest.encoder.multilingual:
            logger.warning(HINT)
        return cls(start, _choose_embedder(start, spec, options), options)

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.options.recipe]

    def train(self, job: Job, spec: TaskSpec, rows: Sequence[Example]) -> Path:
        """Tunes the embedder, if there is one, and the entailment model. Returns their folder."""
        line = [*self.settings(spec, len(rows)).options(), *self.options.fairseq_options]
        if self.embedder:
            embedder = tune_embedder(job, self.embedder, spec, rows)
            line += hyperparameters.blend_options(embedder, self.shortlist(spec, rows))
            logger.info("Training the entailment model.")
        elif spec.kind == "classification" and not self.recipe.follows_paper:
            line += ["--temperature", f"{hyperparameters.ENTAILMENT_TEMPERATURE:g}"]
        return job.run(self.start, spec, {"train": rows}, line)

    def self_train(
        self, job: Job, spec: TaskSpec, rows: Sequence[Example], unlabelled: Sequence[Example]
    ) -> Path:
        """Trains a teacher, whose surest answers then tune the embedder, or else entailment."""
        teacher = self.train(job.within("teacher"), spec, rows)
        added = confident_rows(job.load(teacher), unlabelled, job)
        about = {"unlabelled_rows": len(unlabelled), "model_labelled_rows": len(added)}
        if not self.embedder:
            added = draw_balanced(added, spec, hyperparameters.USUAL_ROWS, job.seed)
            return self.train(replace(job, about={**job.about, **about}), spec, [*rows, *added])
        taught = set(_labels_with_rows_only(spec, rows).labels)
        added = [row for row in added if taught.issuperset(_labels_of(row))]
        embedder = tune_embedder(job, self.embedder, spec, [*rows, *added])
        ModelFolder.open(embedder).copy_to(job.model / EMBEDDER)
        checkpoint = ModelFolder.open(teacher).load(mapped=True)
        manifest = replace(checkpoint.manifest, about=checkpoint.manifest.about | about)
        replace(checkpoint, manifest=manifest).save(job.model)
        return job.model

    def settings(self, spec: TaskSpec, rows: int) -> Hyperparameters:
        """Returns the entailment model's hyper-parameters: the recipe's, or the user's."""
        encoder, usual = resolve(self.start).manifest.encoder, Hyperparameters()
        if not self.recipe.follows_paper:
            usual = hyperparameters.one_pass(
                spec, rows=rows, layers=encoder.layers, width=encoder.width
            )
        settings = replace(
            usual,
            epochs=self.options.epochs or usual.epochs,
            learning_rate=self.options.learning_rate or usual.learning_rate,
        )
        # Further options may add items, and then the number of updates is not known here.
        constant = self.recipe.follows_paper or self.options.fairseq_options
        if constant or rows <= hyperparameters.USUAL_ROWS:
            return settings
        return settings.decaying(rows)

    def shortlist(self, spec: TaskSpec, rows: Sequence[Example]) -> int:
        """Returns how many of the embedder's best labels entailment is asked about; 0 is all."""
        if self.embedder and len(labels_with_rows(rows, spec)) > hyperparameters.MANY_LABELS:
            return hyperparameters.SHORTLIST[spec.kind]
        return 0


def _choose_embedder(start: str, spec: TaskSpec, options: Options) -> str | None:
    usual = RECIPES[options.recipe].tuned_embedder if spec.suits_embedder else None
    if options.embedder == "none" or (options.embedder == "auto" and not usual):
        return None
    if not usual:
        raise UserError(
            "Fine-tuning uses an embedder only in the recipe blend, on classes of single texts. "
            "Leave it out, or choose the recipe instant."
        )
    folder = resolve(start)
    if options.embedder != "auto":
        embedder = options.embedder
    elif folder.manifest.blend:
        embedder = str(folder.embedder().path)
    elif folder.manifest.encoder.multilingual:
        embedder = embedder_for(multilingual=True)
    else:
        embedder = usual
    try:
        resolve(embedder)
    except UserError as error:
        raise UserError(f"{error} To train without it, add --embedder none.") from error
    return embedder


def _split_rows(
    rows: Sequence[Example], spec: TaskSpec, tuner: Tuner, job: Job, unlabelled: int
) -> tuple[list[Example], list[Example]]:
    """Returns the rows to train on and the others, and says how long training will take.

    A stopped run keeps the number that it began with, whatever the machine's pace is now.
    """
    options, limit = tuner.options, tuner.options.max_minutes
    draw = partial(budget.choose_rows, rows, spec, options.seed, corrections=options.corrections)
    ordered, fewest = draw(len(rows)), len(draw(0))
    wanted = options.max_rows or len(rows) - holdout.rows_to_hold_out(tuner.recipe, spec, len(rows))
    count = most = max(fewest, min(wanted, len(rows)))

    minutes = _time_estimate(tuner, spec, ordered, most, unlabelled, job)
    if limit:
        count = fewest + bisect.bisect(range(fewest + 1, most + 1), limit, key=minutes)
    inputs = ordered, spec, resolve(tuner.start).manifest.to_dict()
    count = start_or_resume(job, inputs, options, count)

    if count < most or options.max_rows:
        budget.report_draw(ordered[:count], len(rows), spec)
    elif count < len(rows):
        logger.info("Holding out %d rows, to calibrate and score the model.", len(rows) - count)
    expected = minutes(count)
    if limit and expected > limit:
        logger.warning("One row of each label takes longer than the time allowed.")
    time = budget.duration(expected)
    logger.info("Training on %d rows should take %s. The log is %s.", count, time, job.log)
    if expected > LONG_MINUTES and not limit:
        logger.info("To train on fewer rows, stop this run and add --max-minutes.")
    return ordered[:count], ordered[count:]


def _time_estimate(
    tuner: Tuner, spec: TaskSpec, ordered: Sequence[Example], most: int, unlabelled: int, job: Job
) -> Callable[[int], float]:
    """Returns a function from a number of rows, up to `most`, to the minutes that they take.

    It lays those rows out as training will, so a task that the model cannot read is refused now.
    """
    start, pace = resolve(tuner.start), budget.Pace(job.device, job.precision)
    manifest = replace(start.manifest, scoring=Scoring(separate_passes=tuner.recipe.follows_paper))
    formulation = formulate_for(manifest, spec, start.tokenizer())
    head_outputs(start.manifest, formulation, tuner.start)
    texts = formulation.encode_all(ordered[:most])
    formulation.warn_shortened(sum(formulation.fit(*text) != text for text in texts))
    shortlist = tuner.shortlist(spec, ordered)
    if shortlist and isinstance(formulation, DescriptionFormulation):
        sequences = (formulation.among(*text, range(shortlist)) for text in texts)
    else:
        sequences = (formulation.sequences(*text) for text in texts)
    row_tokens = statistics.fmean(sum(map(len, row)) for row in sequences)
    embedder = resolve(tuner.embedder).manifest.encoder if tuner.embedder else None

    def runs(rows: int) -> list[float]:
        """Returns the minutes of the entailment model's run, and then of any embedder's."""
        settings = tuner.settings(spec, rows)
        items = hyperparameters.items_per_row(spec, settings)
        tokens = row_tokens / spec.outputs if items > 1 else row_tokens
        taken = [pace.training(manifest.encoder, settings, rows * items, tokens)]
        if embedder:
            taken.append(pace.embedder(embedder, spec, [len(text) for text, _ in texts[:rows]]))
        return taken

    def minutes(rows: int) -> float:
        total = sum(runs(rows))
        if unlabelled:  # The teacher reads them, and the last run is repeated on more rows.
            total += pace.forward(manifest.encoder, unlabelled * row_tokens) + 2 * runs(rows)[-1]
        if holdout.needs_folds(tuner.recipe, spec, rows, ordered[rows:]):
            total += 2 * sum(runs(rows // 2))
        return total

    return minutes


@contextmanager
def tuned_embedders(
    start: str,
    spec: TaskSpec,
    row_sets: Sequence[Sequence[Example]],
    options: Options,
    minutes: float | None,
) -> Iterator[list[Path] | None]:
    """Tunes an embedder on each set of rows, for a frozen recipe, and yields their folders.

    The folders may go with the block. It yields None if tuning would take more than `minutes`.
    """
    folder = resolve(start)
    device, encoder = training_device(options.device, options.precision), folder.manifest.encoder
    precision = training_precision(device, encoder.width, options.precision)
    pace, tokenizer = budget.Pace(device, precision), folder.tokenizer()
    expected = sum(pace.embedder(encoder, spec, _lengths(tokenizer, rows)) for rows in row_sets)
    time = budget.duration(expected)
    if minutes and expected > minutes:
        logger.info("There is no time to tune an embedder: it takes %s.", time)
        yield None
        return
    with open_job(options, device, precision) as job:
        start_or_resume(job, (row_sets, spec, folder.manifest.to_dict()), options, len(row_sets[0]))
        logger.info("Tuning should take %s. The recipe instant does without.", time)
        # One child serves them all, since importing fairseq takes as long as a short run.
        tune = partial(_tune_each, replace(job, owns_process=True), start, spec, row_sets)
        yield tune() if job.owns_process else call_apart(tune, echo=job.progress)


def _tune_each(
    job: Job, start: str, spec: TaskSpec, row_sets: Sequence[Sequence[Example]]
) -> list[Path]:
    return [
        tune_embedder(job.within(f"rows{index}"), start, spec, rows, "--vectors-only")
        for index, rows in enumerate(row_sets)
    ]


def tune_embedder(
    job: Job, start: str, spec: TaskSpec, rows: Sequence[Example], *options: str
) -> Path:
    """Draws the rows of each class together, and returns the embedder's folder within the job's."""
    logger.info("Tuning the embedder on %d rows.", len(rows))
    spec = _labels_with_rows_only(spec, rows)
    sizes = hyperparameters.embedded_sizes(_lengths(resolve(start).tokenizer(), rows))
    settings = hyperparameters.contrastive(sizes=sizes, labels=len(spec.labels))
    return job.within(EMBEDDER).run(start, spec, {"train": rows}, [*settings.options(), *options])


def _lengths(tokenizer: Tokenizer, rows: Sequence[Example]) -> list[int]:
    texts = [row.text[:EMBEDDED_CHARACTERS] for row in rows]
    return [len(ids) for ids in tokenizer.encode(texts)]


def _labels_with_rows_only(spec: TaskSpec, rows: Sequence[Example]) -> TaskSpec:
    """Cuts a task down to what an embedder can learn, since it reads no descriptions."""
    kept = labels_with_rows(rows, spec) or range(len(spec.labels))
    labels = tuple(spec.labels[index] for index in kept)
    descriptions = tuple(spec.descriptions[index] for index in kept)
    return replace(spec, labels=labels, descriptions=descriptions, prompt=None)


def _labels_of(row: Example) -> tuple[str, ...]:
    return row.label if isinstance(row.label, tuple) else (str(row.label),)
