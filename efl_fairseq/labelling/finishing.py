"""Finishing: trains a model on the answers, and writes it and the labelled sheet."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from efl_fairseq.errors import UserError
from efl_fairseq.files import check_place
from efl_fairseq.labelling.project import Project
from efl_fairseq.labelling.state import State
from efl_fairseq.labelling.task import is_ready, labelled_rows
from efl_fairseq.tables.readers import open_rows
from efl_fairseq.tables.writers import OUTPUT_FORMATS, open_copy
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from efl_fairseq.classifier.classifier import Classifier

SOURCE = "label_source"
# Few, so that progress shows and a stop is prompt.
STEP_ROWS = 64


class Outputs(NamedTuple):
    model: Path
    sheet: Path


def new_outputs(project: Project) -> Outputs:
    """Beside the project, under the first names that nothing has."""
    ending = Path(project.layout.name).suffix.lower()
    ending = ending if ending[1:] in (*OUTPUT_FORMATS, "xlsm") else ".csv"
    stem = project.path.with_suffix("")
    marks = (f"-{number}" * (number > 1) for number in count(1))
    named = (Outputs(Path(f"{stem}-model{x}"), Path(f"{stem}-labelled{x}{ending}")) for x in marks)
    outputs = next(paths for paths in named if not any(p.exists() or p.is_symlink() for p in paths))
    check_place(outputs.model)
    return outputs


def check_finishable(project: Project) -> None:
    state = project.state
    if not is_ready(state, project.layout):
        raise UserError("There are too few classes to choose between. Add one first.")
    if not state.counts:
        raise UserError("No row has a class yet. Label a few first.")
    if project.layout.kind == "classification" and len(state.counts) < 2:
        raise UserError("All your rows are in one class. Label a row of another first.")


def finish(
    project: Project, options: Options, outputs: Outputs, report: Callable[[int, int], None]
) -> list[str]:
    """Returns remarks. Once the model is saved, `report` is told the rows done and the total."""
    from efl_fairseq.classifier.storing import save
    from efl_fairseq.training.job import work_folder
    from efl_fairseq.training.train import train
    from efl_fairseq.zoo.folder import LOG

    check_finishable(project)
    state = project.state
    data, descriptions, none = labelled_rows(project.rows, state, project.layout)
    options = replace(
        options,
        model=None if options.recipe == "fast" else options.model,
        candidates={label: [text] for label, text in descriptions.items()},
        outsiders=none,
        about={"data": project.path.name},
    )
    with work_folder(outputs.model, overwrite=False) as work:
        classifier = train(data, replace(options, folder=work))
        save(classifier, outputs.model, log=work / LOG)
    return write_sheet(project, state, classifier, outputs.sheet, report)


def write_sheet(
    project: Project,
    state: State,
    classifier: "Classifier",
    path: Path,
    report: Callable[[int, int], None],
) -> list[str]:
    """The columns are those of `efl predict`, and one more. A person's rows have no scores."""
    from efl_fairseq.classifier.decision import EMPTY, Answer
    from efl_fairseq.reports.output_rows import Answers

    layout = project.layout
    shape = Answers(classifier.spec, table=not path.suffix.startswith(".json"))

    def given(row: int) -> Answer:
        names = state.names(state.labelled[row])
        if layout.kind == "multilabel":
            return Answer(names, "ok")
        return Answer(names[0], "ok") if names else Answer(None, "none")

    left = [row for number, row in project.rows.items() if number not in state.labelled]
    guesses: dict[int, Answer] = {}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / layout.name
        source.write_bytes(project.content())
        options = replace(layout.options, label_columns=(), kind="auto")
        columns = layout.text_columns, layout.pair_column
        added = [*shape.columns(()), SOURCE]
        with (
            open_rows(source, options, pair=layout.pair, columns=columns) as rows,
            open_copy(rows, source, path, added, fixed=("label_status",)) as copy,
        ):
            for start in range(0, len(left), STEP_ROWS):
                report(start, len(left))
                step = left[start : start + STEP_ROWS]
                found = classifier.answer(step, cached=True)
                guesses.update(zip((row.row for row in step), found, strict=True))
            report(len(left), len(left))
            for record in copy:
                if record.row in state.labelled:
                    answer, by = given(record.row), "person"
                else:
                    answer, by = guesses.get(record.row, EMPTY), "model"
                origin = {SOURCE: None if answer is EMPTY else by}
                copy.write(record, shape.row({}, answer) | origin)
    return rows.warnings
