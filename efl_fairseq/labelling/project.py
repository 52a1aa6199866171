"""A labelling project: how it is made and opened, and every change that can be made to it.

Each change is on disk before its method returns.
"""

import json
import logging
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError, listed
from efl_fairseq.labelling import database
from efl_fairseq.labelling.database import is_project
from efl_fairseq.labelling.sheet import Sheet, read_content, read_sheet, read_stored_sheet
from efl_fairseq.labelling.state import Answer, Source, State, TrainingData
from efl_fairseq.tables.readers import ReadOptions

__all__ = ["Conflict", "Project", "is_project", "open_project", "read_project"]

logger = logging.getLogger(__name__)

Classes = tuple[int, ...] | None


class Conflict(UserError):
    """Another tab, or another process, got there first."""


class Project:
    """`rows` are by their number in the sheet, and `order` is the numbers in one random order.

    `repeats` gives all the rows of one text, for each row whose text comes more than once.
    """

    _state: State
    # SQLite's count of others' changes when the state was loaded, or None if it is to be reloaded.
    _version: int | None

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self._read_only, self._lock = path, read_only, threading.RLock()
        try:
            self._db = database.connect(path, read_only=read_only)
            self._inode = path.stat().st_ino
            self._load_rows()
            self._load_state()
        except (sqlite3.DatabaseError, TypeError, KeyError) as error:
            raise database.explained(path, error) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @property
    def state(self) -> State:
        """The same object until something changes, here or in another process."""
        with self._reading():
            return self._state

    def content(self) -> bytes:
        """Returns the sheet's file as it was when the project was made."""
        with self._reading():
            return self._db.execute("SELECT content FROM sheet").fetchone()[0]

    def cells(self, row: int) -> dict[str, str]:
        """Returns the row's other columns."""
        with self._reading():
            stored = self._db.execute("SELECT cells FROM cells WHERE row = ?", (row,)).fetchone()
        return json.loads(stored[0]) if stored else {}

    def check_row(self, row: int) -> None:
        if row not in self.rows:
            raise UserError(f"Row {row} is not in the sheet, or has no text.")

    def twins(self, row: int) -> list[int]:
        """Returns the other rows that an answer goes to: those of the same text and label."""
        labelled = self.state.labelled
        same_text = (other for other in self.repeats.get(row, ()) if other != row)
        return [other for other in same_text if labelled.get(other) in (None, labelled.get(row))]

    def answer(
        self,
        row: int,
        classes: Sequence[int] | None,
        source: Source,
        replaces: int | None = None,
        agreed: bool | None = None,
    ) -> int | None:
        """Stores an answer, and returns its action, or None if the row had that answer already.

        `replaces` is the id of the row's answer that the caller saw, if it saw one.
        """
        self.check_row(row)
        with self._change() as state:
            ids, old = self._checked(classes), state.answers.get(row)
            # Skipping never takes a label away.
            if old and source != "cleared" and ids in (None, old.classes):
                return None
            if old and old.classes is not None and old.id != replaces:
                raise Conflict("This row was just answered in another tab.")
            return self._log(dict.fromkeys([*self.twins(row), row], ids), source, agreed)

    def accept(self, answers: Mapping[int, Sequence[int]]) -> int | None:
        """Stores suggestions as one action, for those of the rows that still have no answer."""
        with self._change() as state:
            entries: dict[int, Classes] = {}
            for row, classes in answers.items():
                self.check_row(row)
                if row not in state.answers:
                    entries |= dict.fromkeys([*self.twins(row), row], self._checked(classes))
            return self._log(entries, "suggested", None) if entries else None

    def undo(self, action: int, row: int) -> None:
        """Takes back an action on this row, unless one of its rows has been answered since."""
        with self._change():
            query = "SELECT row, action FROM answers WHERE source != 'sheet' ORDER BY id"
            log = self._db.execute(query).fetchall()
            rows, latest = {number for number, by in log if by == action}, dict(log)
            if row not in rows or any(latest[number] != action for number in rows):
                raise Conflict(f"Row {row} has been changed in another tab, so it stays as it is.")
            self._write("DELETE FROM answers WHERE action = ?", action)

    def flag(self, row: int, flagged: bool) -> None:
        self.check_row(row)
        add, remove = "INSERT OR IGNORE INTO flags VALUES (?)", "DELETE FROM flags WHERE row = ?"
        self._write(add if flagged else remove, row)

    def add_class(self, name: str, description: str = "") -> int:
        with self._change() as state:
            new = state.checked(0, name, description)
            self._write("INSERT INTO classes (name, description) VALUES (?, ?)", *new[1:])
            return max(self._state.classes)

    def edit_class(self, id: int, name: str | None = None, description: str | None = None) -> None:
        """Changes only what is given, since another tab may have changed the rest."""
        with self._change() as state:
            if not (old := state.classes.get(id)):
                raise Conflict("That class has been merged or removed in another tab.")
            description = old.description if description is None else description
            new = state.checked(id, old.name if name is None else name, description)
            self._write("UPDATE classes SET name = ?2, description = ?3 WHERE id = ?1", *new)

    def merge_classes(self, id: int, into: int) -> None:
        with self._change() as state:
            if id not in state.classes or id == (into := state.live(into)):
                raise Conflict("That class has been merged or removed already.")
            self._write("UPDATE classes SET merged_into = ? WHERE id = ?", into, id)

    def remove_class(self, id: int) -> None:
        with self._change() as state:
            if id not in state.classes:
                raise Conflict("That class has been merged or removed already.")
            if state.counts[id]:
                raise UserError("Rows have this class. Merge it into another, or change them.")
            self._write("UPDATE classes SET removed = 1 WHERE id = ?", id)

    def restore_class(self, id: int) -> None:
        """Undoes a merge or a removal."""
        with self._change() as state:
            stored = self._db.execute("SELECT id, name, description FROM classes").fetchall()
            if not (old := next((item for item in stored if item[0] == id), None)):
                raise Conflict("There is no such class to bring back.")
            state.checked(*old)
            self._write("UPDATE classes SET merged_into = NULL, removed = 0 WHERE id = ?", id)

    def set_kind(self, kind: Kind) -> None:
        with self._change() as state:
            several = [row for row, classes in state.labelled.items() if len(classes) > 1]
            if several and kind != "multilabel":
                raise UserError(f"Row {several[0]} has several classes. Give each row one first.")
            self.note("layout", asdict(replace(state.layout, kind=kind)))

    def note(self, key: str, value: Any) -> None:
        """Stores one of the project's settings or records."""
        with self._change():
            database.write_meta(self._db, key, value)
            self._load_state()

    def describe(self, flags: Mapping[str, str]) -> None:
        """Takes each flag once, so that the same command does not undo what was edited since."""
        with self._change():
            seen = database.read_meta(self._db, "flags", {})
            for name, description in flags.items():
                if seen.get(name) == description:
                    continue
                if known := self._state.find(name):
                    self.edit_class(known.id, description=description or None)
                else:
                    self.add_class(name, description)
            database.write_meta(self._db, "flags", seen | dict(flags))

    def read_again(self, options: ReadOptions, *, labels: bool = True) -> Sheet:
        """Reads the stored sheet with other flags. What was answered on the page stays."""
        state = self.state
        # Classes that came from a named column would only point to that column again.
        names = () if state.layout.options.label_columns else state.names(state.classes)
        sheet = read_stored_sheet(self.content(), state.layout.name, options, names, labels=labels)
        with self._change() as state:
            if [replace(row, label=None) for row in sheet.rows] != list(self.rows.values()):
                if state.actions or state.flagged:
                    raise UserError(
                        f"These flags give other texts than those that you labelled in {self.path}."
                        " Leave them out, or start anew with another -o."
                    )
                self._db.execute("DELETE FROM answers")
                database.write_rows(self._db, sheet)
                self._load_rows()
            # A class that the sheet brought may have been renamed or merged since.
            earlier = database.read_meta(self._db, "sheet_classes", {})
            known = {name: item.id for name in sheet.labels if (item := state.find(name))}
            known |= {n: i for n, i in earlier.items() if state.merged.get(i, i) in state.classes}
            stays_multilabel = state.is_multilabel and options.kind == "auto"
            kind = "multilabel" if stays_multilabel else sheet.layout.kind
            layout = replace(sheet.layout, kind="multilabel")
            database.write_labels(self._db, replace(sheet, layout=layout), known)
            self._load_state()
            self.set_kind(kind)
            brought = {id for a in state.answers.values() for id in a.classes or ()}
            for id in brought - self._state.counts.keys():
                if not state.classes[id].description:
                    self.remove_class(id)
        return sheet

    def fill_cells(self) -> None:
        """Stores the rows' other columns, which a project of version 1 has only in its sheet."""
        with self._change() as state, suppress(UserError):
            if not database.read_meta(self._db, "has_cells"):
                name, options = state.layout.name, state.layout.options
                sheet = read_stored_sheet(self.content(), name, options, (), labels=False)
                database.write_cells(self._db, sheet)

    def _checked(self, classes: Sequence[int] | None) -> Classes:
        ids = None if classes is None else tuple(sorted(set(map(self._state.live, classes))))
        if ids and len(ids) > 1 and not self._state.is_multilabel:
            raise UserError("In this project a text has one class. Classes (C) can allow several.")
        return ids

    def _log(self, entries: Mapping[int, Classes], source: Source, agreed: bool | None) -> int:
        """An action is numbered as its first entry, so no number is ever used twice."""
        query = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'answers'"
        action = self._db.execute(query).fetchone()[0]
        answers = [
            Answer(id, row, classes, source, action, agreed)
            for id, (row, classes) in enumerate(entries.items(), action)
        ]
        self._db.executemany(
            f"INSERT INTO answers ({', '.join(Answer._fields)}) VALUES (?, ?, ?, ?, ?, ?)",
            (a if a.classes is None else (*a[:2], json.dumps(a.classes), *a[3:]) for a in answers),
        )
        self._state = self._state.with_answers(answers)
        return action

    def _write(self, statement: str, *values: object) -> None:
        with self._change():
            self._db.execute(statement, values)
            self._load_state()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Holds the connection, with the state brought up to date."""
        with self._lock:
            try:
                if not self._db.in_transaction:
                    self._follow_file()
                if self._version != self._db.execute("PRAGMA data_version").fetchone()[0]:
                    self._load_state()
                yield
            except sqlite3.DatabaseError as error:
                raise database.explained(self.path, error) from error

    @contextmanager
    def _change(self) -> Iterator[State]:
        """Makes the block one transaction, or a part of the one that is open."""
        with self._reading():
            if self._db.in_transaction:
                yield self._state
                return
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield self.state
                self._db.execute("COMMIT")
            except BaseException:
                self._db.rollback()
                self._version = None
                raise

    def _follow_file(self) -> None:
        """A sync tool puts a new file in the old one's place, and that needs a new connection."""
        try:
            inode = self.path.stat().st_ino
        except OSError as error:
            raise UserError(f"{self.path} has been moved or deleted. Put it back.") from error
        if inode != self._inode:
            old, self._db = self._db, database.connect(self.path, read_only=self._read_only)
            self._inode, self._version = inode, None
            old.close()

    def _load_state(self) -> None:
        version = self._db.execute("PRAGMA data_version").fetchone()[0]
        if database.read_identity(self._db) != self.identity:
            raise UserError(f"{self.path} is now another project. Run efl label again.")
        self._state = database.read_state(self._db)
        self._version = version

    def _load_rows(self) -> None:
        self.identity = database.read_identity(self._db)
        stored = self._db.execute("SELECT number, text, second, draw FROM rows").fetchall()
        self.rows = {row: Example(text, None, second, row) for row, text, second, _ in stored}
        self.order: list[int] = [row[0] for row in sorted(stored, key=lambda row: row[3])]
        by_text: dict[tuple[str, str | None], list[int]] = {}
        for row, text, second, _ in stored:
            by_text.setdefault((text, second), []).append(row)
        self.repeats = {row: rows for rows in by_text.values() if len(rows) > 1 for row in rows}


def open_project(
    data: Path, path: Path, options: ReadOptions, classes: Mapping[str, str], *, labels: bool = True
) -> Project:
    """Opens the project at `path`, and first makes it from the sheet `data` if it is new.

    `data` may be the project itself. `classes` are names with their descriptions.
    """
    if is_new := not is_project(path):
        if path.exists():
            raise UserError(f"{path} exists and is not a labelling project. Choose another name.")
        sheet = read_sheet(data, options, classes, labels=labels)
        database.create(path, sheet, like=data)
        _report(sheet)
    project = Project(path)
    try:
        if not is_new:
            _take_flags(project, data, options, labels)
        project.describe(classes)
    except UserError:
        project.close()
        if is_new:
            path.unlink()
        raise
    return project


def _take_flags(project: Project, data: Path, options: ReadOptions, labels: bool) -> None:
    """Flags that are left out stay as they were, and others than before read the sheet again."""
    layout, usual = project.state.layout, asdict(ReadOptions())
    given = {name: value for name, value in asdict(options).items() if value != usual[name]}
    options = replace(layout.options, **given)
    if not is_project(data) and database.digest(read_content(data, options)) != project.identity[0]:
        raise UserError(
            f"{project.path} was not made from {data} as it is now. Go on with "
            f"`efl label {project.path}`, or start anew with another -o."
        )
    if options != layout.options or (layout.label_columns and not labels):
        has_labels = bool(layout.label_columns or "label_columns" in given or options.use_guesses)
        _report(project.read_again(options, labels=labels and has_labels))
    project.fill_cells()


def _report(sheet: Sheet) -> None:
    for warning in sheet.warnings:
        logger.warning(warning)
    if columns := sheet.layout.label_columns:
        logger.info("Took in the labels under %s. --no-labels leaves them out.", listed(columns))
    elif columns := sheet.layout.possible_labels:
        logger.warning(
            "Took in no labels. If %s holds them, say so on the page or with --label-column.",
            " or ".join(map(repr, columns)),
        )


def read_project(path: Path) -> TrainingData:
    """Returns what a project has to train on. The file is not changed."""
    with closing(Project(path, read_only=True)) as project:
        training = project.state.training_data(project.rows)
    if not training.data.examples:
        raise UserError(f"{path} has no labelled rows yet. Label some: efl label {path}")
    return training
