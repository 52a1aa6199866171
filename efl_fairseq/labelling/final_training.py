"""Finishing: trains a model, lets the person review what it gives, and only then writes the files.

Training runs in a process of its own, which can be stopped at any point. It leaves a `Draft`: the
model in a hidden folder, and its probabilities for the rows that nobody labelled. A `Review`
applies a `Rule` to those, both for the counts on the page and for the sheet that is written.
"""

import logging
import os
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from efl_fairseq import child_process
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import KeptBeside, move_to_free_name
from efl_fairseq.labelling.active_learning import margins
from efl_fairseq.labelling.encoder_thread import explained
from efl_fairseq.labelling.loop import Loop
from efl_fairseq.labelling.project import Conflict, Project
from efl_fairseq.labelling.sheet import unpacked
from efl_fairseq.labelling.state import LEAST_NONE_ROWS, Assessment, State
from efl_fairseq.tables.output_columns import SOURCE
from efl_fairseq.tables.readers import open_rows
from efl_fairseq.tables.writers import OUTPUT_FORMATS, open_copy
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES

Json = dict[str, Any]

# Few, so that progress shows often.
STEP_ROWS = 64
# The time left is told by the last stretch: rows that were read before go by far faster.
PACE_SECONDS = 20
# A row is doubtful if a change of this much in its probabilities would give another answer.
DOUBTFUL_MARGIN = 0.3


class Rule(BaseModel):
    """How probabilities become labels. What is None is left to the model and the answers.

    `threshold` is that of `efl predict`. With `fill`, a row that the model puts in no class gets
    its likeliest one.
    """

    threshold: float | None = Field(None, ge=0, le=1)
    fill: bool | None = None


@dataclass(frozen=True)
class Draft:
    """A model that was trained on `state`, and what it makes of the `rows` that were left.

    `outside` marks the rows that it puts in no class. `threshold` is its own, for several labels.
    """

    state: State
    spec: TaskSpec
    threshold: float
    assessment: Assessment
    rows: list[int]
    probabilities: np.ndarray
    outside: np.ndarray
    remarks: list[str]


class Review:
    """The labels that a draft gives under a rule, to the rows that still have none."""

    def __init__(self, draft: Draft, state: State, rule: Rule) -> None:
        self.state = state
        left = np.array([row not in state.labelled for row in draft.rows], bool)
        self.rows, scores = np.array(draft.rows, int)[left], draft.probabilities[left]
        self.probabilities = scores
        self._ids = [state.ids(label)[0] for label in draft.spec.labels]
        # Until the person has met several texts in no class, the sheet is taken to have none.
        self.fill = state.none_rows < LEAST_NONE_ROWS if rule.fill is None else rule.fill
        usual = draft.threshold if state.is_multilabel else 0.0
        self.threshold = usual if rule.threshold is None else rule.threshold
        self._likeliest = np.arange(len(self._ids)) == scores.argmax(1)[:, None]
        if state.is_multilabel:
            self.marks = scores >= self.threshold
            self.classless, self.unsure = ~self.marks.any(1), np.zeros(len(scores), bool)
            self.marks |= self._likeliest & (self.classless & self.fill)[:, None]
        else:
            self.classless = draft.outside[left]
            # Rounded as the score that is written, so that the two never disagree.
            self.unsure = scores.max(1).astype(float).round(6) < self.threshold
            self.marks = self._likeliest.copy()
        self.outside = self.classless & (not self.fill)
        self.unsure &= ~self.outside
        self.marks[self.outside | self.unsure] = False
        self._margins = margins(scores, self.threshold if state.is_multilabel else None)

    def summary(self) -> Json:
        return {
            "threshold": self.threshold,
            "fill": self.fill,
            "rows": len(self.rows),
            "counts": dict(zip(self._ids, self.marks.sum(0).tolist(), strict=True)),
            "classless": int(self.classless.sum()),
            **{of: len(self.select(of, ())) for of in ("outside", "unsure", "doubtful")},
        }

    def select(self, of: str, classes: Sequence[int]) -> list[int]:
        """Returns the rows behind one of the summary's counts, the least sure first."""
        chosen = {
            "guessed": self.marks[:, np.isin(self._ids, classes)].any(1),
            "doubtful": self.marks.any(1) & (self._margins < DOUBTFUL_MARGIN),
            "unsure": self.unsure,
            "outside": self.outside,
        }[of]
        return self.rows[chosen][np.argsort(self._margins[chosen], kind="stable")].tolist()

    def guesses(self, rows: Sequence[int]) -> dict[int, list[int]]:
        """Returns each row's class ids or, where it stays blank, the likeliest."""
        shown = np.where(self.marks.any(1, keepdims=True), self.marks, self._likeliest)
        places = np.flatnonzero(np.isin(self.rows, rows))
        return {int(self.rows[i]): np.array(self._ids)[shown[i]].tolist() for i in places}

    def label(self, index: int) -> Label | None:
        return self.state.label(self._ids[i] for i in np.flatnonzero(self.marks[index]))


class Finisher:
    """Runs one job at a time, and keeps its model in `workspace` until that is written.

    A job's `stage` is training, scoring, review, writing, stopped or failed. Once the files are
    written, the project records them, and there is no job.
    """

    def __init__(self, loop: Loop, workspace: Path) -> None:
        self._loop, self._project, self._folder = loop, loop.project, workspace / "finish"
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._job: Json | None = None
        self._draft: Draft | None = None

    def report(self) -> Json:
        """Describes the job and the written files, and says of each whether it is outdated."""
        state, job, draft = self._project.state, self._job, self._draft
        if job and draft and job["stage"] == "review":
            job = job | {"outdated": draft.state.stamp != state.stamp, "remarks": draft.remarks}
            job = job if self._fits(draft, state) else None
        files = None
        if record := state.finished:
            model, sheet = (path and str(path) for path in map(self.written, ("model", "sheet")))
            quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
            files = {name: record[name] for name in ("blank", "remarks")} | {
                "model": model,
                "sheet": sheet,
                "serve": model and quoted(["efl", "serve", str(model)]),
                "outdated": record["stamp"] != state.stamp,
            }
        return {"job": job and job | {"stopping": self._stop.is_set()}, "files": files}

    def written(self, which: str) -> Path | None:
        """Returns the "model" or the "sheet" that was written last, if it is still there."""
        if not (record := self._project.state.finished):
            return None
        path = self._project.path.absolute().with_name(record[which])
        return path if path.exists() else None

    def assessment(self) -> Assessment | None:
        """Returns the newest trained model's, unless the answers have changed since."""
        state, draft = self._project.state, self._draft
        if draft and draft.state.stamp == state.stamp:
            return draft.assessment
        if (record := state.finished) and record["stamp"] == state.stamp:
            return Assessment(*record["assessment"])
        return None

    def train(self, recipe: str) -> None:
        state = self._project.state
        if not state.is_ready:
            raise UserError("There are too few classes to choose between. Add one first.")
        if not state.counts:
            raise UserError("No row has a class yet. Label a few first.")
        if len(state.counts) < 2 and not state.is_multilabel:
            raise UserError("All your rows are in one class. Label a row of another first.")
        options = replace(self._loop.options, recipe=recipe)
        self._start("training", partial(self._train, state, options))

    def review(self, rule: Rule) -> Review:
        return Review(*self._current(), rule)

    def write(self, rule: Rule) -> None:
        draft, state = self._current()
        self._start("writing", partial(self._write, draft, Review(draft, state, rule)))

    def stop(self) -> None:
        """Stops the work that is under way or, if there is none, drops the draft."""
        with self._lock:
            if self._is_working:
                self._stop.set()
            else:
                self._job = self._draft = None

    @property
    def _is_working(self) -> bool:
        return bool(self._job and self._job["stage"] in ("training", "scoring", "writing"))

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _current(self) -> tuple[Draft, State]:
        draft, state = self._draft, self._project.state
        if not (draft and self._fits(draft, state)):
            raise Conflict("There is no model for the project as it is now. Train one first.")
        return draft, state

    @staticmethod
    def _fits(draft: Draft, state: State) -> bool:
        """Says whether the draft has these classes, and a guess for every row without a label."""
        had_labels = draft.state.labelled.keys()
        return draft.state.task == state.task and had_labels <= state.labelled.keys()

    def _start(self, stage: str, work: Callable[[], Json | None]) -> None:
        with self._lock:
            if self._is_working:
                raise Conflict("Finishing is under way already.")
            self._stop.clear()
            self._job = {"stage": stage}
            self._thread = threading.Thread(target=self._run, args=(work,), name="efl-finish")
            self._thread.start()

    def _run(self, work: Callable[[], Json | None]) -> None:
        self._loop.encoders.pause(True)
        try:
            job = work()
        except child_process.Stopped:
            job = {"stage": "review" if self._draft else "stopped"}
        except Exception as error:
            message = explained(error, "Finishing failed")
            job = {"stage": "review" if self._draft else "failed", "message": message}
        self._loop.encoders.pause(False)
        self._job = job

    def _train(self, state: State, options: Options) -> Json:
        self._draft = None
        shutil.rmtree(self._folder, ignore_errors=True)
        threads = self._loop.encoders.threads
        work = partial(make_draft, self._project.path, state, options, self._folder, threads)
        self._draft = child_process.call_apart(
            work, on_progress=partial(setattr, self, "_job"), stop=self._stop
        )
        return {"stage": "review"}

    def _write(self, draft: Draft, review: Review) -> None:
        project, remarks = self._project, list(draft.remarks)
        model, sheet = _free_names(project)
        try:
            _write_sheet(project, draft.spec, review, sheet, self._stop, remarks)
        except KeptBeside as moved:
            sheet = moved.path
        try:
            move_to_free_name(self._folder / "model", model)
        except KeptBeside as moved:
            model = moved.path
        self._draft, summary = None, review.summary()
        record = {"model": model.name, "sheet": sheet.name, "remarks": remarks}
        blank = {why: summary[why] for why in ("unsure", "outside", "threshold")}
        figures = {"blank": blank, "stamp": draft.state.stamp, "assessment": draft.assessment}
        project.note("finished", record | figures)


def _free_names(project: Project) -> tuple[Path, Path]:
    """Returns the first names beside the project that neither a model nor a sheet has."""
    ending = Path(project.state.layout.name).suffix.lower()
    ending = ending if ending[1:] in (*OUTPUT_FORMATS, "xlsm") else ".csv"
    stem = project.path.with_suffix("")
    marks = (f"-{number}" if number > 1 else "" for number in count(1))
    named = ((Path(f"{stem}-model{x}"), Path(f"{stem}-labelled{x}{ending}")) for x in marks)
    return next(paths for paths in named if not any(map(os.path.lexists, paths)))


def _write_sheet(
    project: Project,
    spec: TaskSpec,
    review: Review,
    path: Path,
    stop: threading.Event,
    remarks: list[str],
) -> None:
    """Writes the columns of `efl predict`, and `label_source`. A person's rows have no scores."""
    from efl_fairseq.classifier.decision import EMPTY, Answer
    from efl_fairseq.reports.output_rows import OutputRows

    state, layout = review.state, review.state.layout
    shape = OutputRows(spec, table=not path.suffix.startswith(".json"))
    places = {row: index for index, row in enumerate(review.rows.tolist())}

    def added(row: int) -> Json:
        if row in state.labelled:
            return shape.given(state.label(state.labelled[row])) | {SOURCE: "person"}
        if (index := places.get(row)) is None:
            return shape.row(EMPTY) | {SOURCE: None}
        answer = Answer(review.label(index), "ok", review.probabilities[index])
        if answer.label is None:
            answer = replace(answer, status="review" if review.unsure[index] else "none")
        return shape.row(answer) | {SOURCE: "model"}

    options = replace(layout.options, label_columns=(), kind="auto")
    text_columns, columns = (layout.text_columns, layout.pair_column), [*shape.columns, SOURCE]
    settings: Json = {"numbers": shape.numbers, "choices": shape.choices, "like": project.path}
    with (
        unpacked(project.content(), layout.name) as source,
        open_rows(source, options, pair=layout.pair, columns=text_columns) as rows,
        open_copy(rows, source, path, columns, **settings) as copy,
    ):
        for record in copy:
            if stop.is_set():
                raise child_process.Stopped
            copy.write(record, added(record.row))
    remarks += rows.warnings


class _Remarks(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def make_draft(
    path: Path,
    state: State,
    options: Options,
    folder: Path,
    threads: int | None,
    report: Callable[[Json], None],
) -> Draft:
    """Trains as `efl train` does, saves the model in `folder`, and scores the other rows."""
    import torch

    from efl_fairseq.classifier.storing import save
    from efl_fairseq.labelling.suggestions import assess
    from efl_fairseq.training.train import train

    torch.set_num_threads(threads or torch.get_num_threads())
    logging.getLogger("efl_fairseq").addHandler(remarks := _Remarks())
    with closing(Project(path, read_only=True)) as project:
        rows = project.rows
    training = state.training_data(rows)
    options = replace(
        options,
        model=options.model if RECIPES[options.recipe].entailment else None,
        candidates={label: [text] for label, text in training.descriptions.items()},
        outsiders=training.none,
        measured_on=training.measured_on,
        about={"data": path.name},
        folder=folder / "work",
        owns_process=True,
    )
    classifier = train(training.data, options)
    save(classifier, folder / "model", like=path)

    left = [row for number, row in rows.items() if number not in state.labelled]
    answers, marks = [], [(time.monotonic(), 0)]
    for done in range(0, len(left), STEP_ROWS):
        marks.append((now := time.monotonic(), done))
        while len(marks) > 2 and now - marks[1][0] > PACE_SECONDS:
            del marks[0]
        then, before = marks[0]
        seconds = (len(left) - done) * (now - then) / (done - before) if done > before else None
        report({"stage": "scoring", "done": done, "total": len(left), "seconds_left": seconds})
        answers += classifier.answer(left[done : done + STEP_ROWS], cached=True)
    return Draft(
        state,
        classifier.spec,
        classifier.calibration.threshold,
        assess(state, classifier.about, classifier.mistakes, classifier.suspects),
        [row.row for row in left],
        classifier.matrix(answers),
        np.array([answer.status == "none" for answer in answers], bool),
        list(dict.fromkeys(remarks.lines)),
    )
