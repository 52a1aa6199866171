"""The project's file: one SQLite database, in the format `efl-project`.

Only SQLite ever opens the file. Closing any other handle on it would drop this process's locks.
"""

import hashlib
import json
import random
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, atomic_file
from efl_fairseq.labelling.sheet import Layout, Sheet
from efl_fairseq.labelling.state import Answer, Class, State
from efl_fairseq.tables.readers import ReadOptions

FORMAT = Format("efl-project", 2)
_APPLICATION_ID = int.from_bytes(b"eflP")
# How long a statement waits for another program that holds the file.
SECONDS_TO_WAIT = 5.0

# `answers` is a log: a row's last entry counts, and what was given on the page comes after all that
# the sheet brought. `classes` is a JSON list of ids, or null for a skipped row. `cells` has a row's
# other columns, as a JSON object.
_SINCE_VERSION_2 = [
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY AUTOINCREMENT, row INTEGER NOT NULL REFERENCES rows, classes TEXT,
        source TEXT NOT NULL, action INTEGER NOT NULL, agreed INTEGER,
        time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    "CREATE TABLE cells (row INTEGER PRIMARY KEY REFERENCES rows, cells TEXT NOT NULL)",
    "CREATE TABLE flags (row INTEGER PRIMARY KEY REFERENCES rows)",
]
# `draw` is a row's place in the one random order. A class that is merged or removed stays, so that
# this can be undone.
_SCHEMA = [
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE sheet (content BLOB NOT NULL)",
    """CREATE TABLE rows (
        number INTEGER PRIMARY KEY, text TEXT NOT NULL, second TEXT, draw INTEGER NOT NULL)""",
    """CREATE TABLE classes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,
        description TEXT NOT NULL DEFAULT '', merged_into INTEGER REFERENCES classes,
        removed INTEGER NOT NULL DEFAULT 0)""",
    *_SINCE_VERSION_2,
]
# Version 1 showed the suggestion on every card, so none of its answers is blind.
_FROM_VERSION_1 = [
    "ALTER TABLE classes ADD COLUMN removed INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE answers RENAME TO old_answers",
    *_SINCE_VERSION_2,
    """INSERT INTO answers SELECT id, row, classes,
        CASE WHEN from_sheet THEN 'sheet' ELSE 'suggested' END, id, NULL, time FROM old_answers""",
    "DROP TABLE old_answers",
    "UPDATE meta SET value = '2' WHERE key = 'version'",
]


class Held(UserError):
    """Another program holds the file, so the same request may work in a moment."""


def is_project(path: Path) -> bool:
    """Says whether the file is a labelling project, even a damaged one. It waits for no lock."""
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as db:
            # With this, SQLite reads the header of a file that has been cut short.
            db.execute("PRAGMA writable_schema = ON")
            return db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
    except sqlite3.Error:
        return False


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def create(path: Path, sheet: Sheet, like: Path) -> None:
    """Makes the file, whole or not at all, and no more open to others than `like`."""
    try:
        with (
            atomic_file(path, overwrite=False, like=like) as scratch,
            closing(sqlite3.connect(scratch)) as db,
            db,
        ):
            db.execute("BEGIN")
            for statement in _SCHEMA:
                db.execute(statement)
            write_meta(db, "format", FORMAT.name)
            write_meta(db, "version", FORMAT.version)
            write_meta(db, "digest", digest(sheet.content))
            db.execute("INSERT INTO sheet VALUES (?)", (sheet.content,))
            write_rows(db, sheet)
            write_labels(db, sheet, {})
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot write {path}: {error}. Choose another place.") from error


def write_rows(db: sqlite3.Connection, sheet: Sheet) -> None:
    draws = random.Random(1).sample(range(len(sheet.rows)), len(sheet.rows))
    db.execute("DELETE FROM rows")
    write_meta(db, "texts", digest(json.dumps([(r.text, r.second) for r in sheet.rows]).encode()))
    db.executemany(
        "INSERT INTO rows VALUES (?, ?, ?, ?)",
        ((r.row, r.text, r.second, draw) for r, draw in zip(sheet.rows, draws, strict=True)),
    )


def write_cells(db: sqlite3.Connection, sheet: Sheet) -> None:
    db.execute("DELETE FROM cells")
    cells = ((row, json.dumps(fields, ensure_ascii=False)) for row, fields in sheet.cells.items())
    db.executemany("INSERT INTO cells VALUES (?, ?)", cells)
    write_meta(db, "has_cells", True)


def write_labels(db: sqlite3.Connection, sheet: Sheet, known: Mapping[str, int]) -> None:
    """Replaces the answers that came with the sheet. `known` are labels that have a class."""
    insert = "INSERT INTO classes (name) VALUES (?)"
    ids = {name: known.get(name) or db.execute(insert, (name,)).lastrowid for name in sheet.labels}
    answers = []
    for row in sheet.rows:
        if isinstance(row.label, str | tuple):
            names = (row.label,) if isinstance(row.label, str) else row.label
            answers.append((row.row, json.dumps([ids[name] for name in names])))
    db.execute("DELETE FROM answers WHERE source = 'sheet'")
    db.executemany(
        "INSERT INTO answers (row, classes, source, action) VALUES (?, ?, 'sheet', 0)", answers
    )
    write_meta(db, "sheet_classes", ids)
    write_meta(db, "layout", asdict(sheet.layout))
    write_cells(db, sheet)


def connect(path: Path, *, read_only: bool = False) -> sqlite3.Connection:
    """Opens a project in today's version. With `read_only`, an older file stays as it is.

    Transactions are the caller's. With no write-ahead log, the one file is the whole project.
    """
    if not is_project(path):
        raise UserError(
            f"{path} is not a labelling project. `efl label DATA -o PROJECT` makes one."
        )
    db = sqlite3.connect(path, SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False)
    try:
        db.execute("PRAGMA synchronous = FULL")
        if (version := read_meta(db, "version")) > FORMAT.version:
            raise UserError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT.version}. Upgrade efl-fairseq."
            )
        if version == 1:
            if read_only:
                with closing(db) as stored:
                    stored.backup(db := sqlite3.connect(":memory:", isolation_level=None))
            _upgrade(db)
    except BaseException:
        db.close()
        raise
    return db


def _upgrade(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Another process may have done it while this one waited for the lock.
        if read_meta(db, "version") == 1:
            for statement in _FROM_VERSION_1:
                db.execute(statement)


def explained(path: Path, error: Exception) -> UserError:
    """Turns an error of SQLite's, or one that a damaged file caused, into a message."""
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Held(f"Another program is holding {path}. Close it, or wait, and try again.")
    if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")):
        return UserError(f"{path} cannot be written ({error}). Check its permissions and its disk.")
    return UserError(f"{path} cannot be read ({error}). Copy it again.")


def read_meta(db: sqlite3.Connection, key: str, default: Any = None) -> Any:
    stored = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return json.loads(stored[0]) if stored else default


def write_meta(db: sqlite3.Connection, key: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))


def read_identity(db: sqlite3.Connection) -> tuple[str, str | None]:
    """Returns the digests of the sheet and of its texts, which settle what a row number means."""
    return read_meta(db, "digest"), read_meta(db, "texts")


def read_state(db: sqlite3.Connection) -> State:
    query = "SELECT id, name, description, merged_into FROM classes WHERE NOT removed"
    stored = db.execute(query).fetchall()
    classes = {id: Class(id, name, text) for id, name, text, into in stored if into is None}
    merged = {id: into for id, _, _, into in stored if into is not None}
    # A class that took another over may have been merged in its turn.
    for id in merged:
        while merged[id] in merged:
            merged[id] = merged[merged[id]]
    state = State(
        _read_layout(db),
        classes,
        merged=merged,
        flagged=frozenset(row for (row,) in db.execute("SELECT row FROM flags")),
        guidelines=read_meta(db, "guidelines", ""),
        finished=read_meta(db, "finished"),
    )
    columns = ", ".join(Answer._fields)
    log = db.execute(f"SELECT {columns} FROM answers ORDER BY source != 'sheet', id").fetchall()
    # Few lists differ, and a sheet can bring a hundred thousand answers.
    lists = {text: _live_classes(text, state) for text in {entry[2] for entry in log}}
    return state.with_answers(Answer(id, row, lists[text], *rest) for id, row, text, *rest in log)


def _live_classes(stored: str | None, state: State) -> tuple[int, ...] | None:
    """Undo can bring back an answer that the classes no longer allow. It counts as skipped."""
    if stored is None:
        return None
    ids = {state.merged.get(id, id) for id in json.loads(stored)}
    live = tuple(sorted(ids & state.classes.keys()))
    return None if (ids and not live) or (len(live) > 1 and not state.is_multilabel) else live


def _read_layout(db: sqlite3.Connection) -> Layout:
    def tupled(body: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in body.items()}

    body = tupled(read_meta(db, "layout"))
    body["options"] = ReadOptions(**tupled(body["options"]))
    return Layout(**body)
