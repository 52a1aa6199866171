"""The project's file: one SQLite database, in the format `efl-project`."""

import hashlib
import json
import random
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, atomic_file
from efl_fairseq.labelling.sheet import Layout, Sheet
from efl_fairseq.tables.readers import ReadOptions

FORMAT = Format("efl-project", 1)
# SQLite keeps this at byte 68 of the file, so a project is recognised without being opened.
_APPLICATION_ID = b"eflP"

# `draw` is a row's place in the one random order. `answers` is a log: a row's last entry counts,
# and its `classes` is a JSON list of ids, empty for "none of these", or null for a skipped row.
# A merged class stays, and points to the class that took it over.
_SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sheet (content BLOB NOT NULL);
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, text TEXT NOT NULL, second TEXT, draw INTEGER NOT NULL);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '', merged_into INTEGER REFERENCES classes);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, row INTEGER NOT NULL REFERENCES rows, classes TEXT,
    from_sheet INTEGER NOT NULL DEFAULT 0, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
"""


def is_project(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(72)
    return head.startswith(b"SQLite format 3\0") and head[68:] == _APPLICATION_ID


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_vacant(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists and is not a labelling project. Choose another name.")


def create(path: Path, sheet: Sheet, seed: int = 1) -> None:
    """The file appears whole or not at all."""
    check_vacant(path)
    draws = random.Random(seed).sample(range(len(sheet.rows)), len(sheet.rows))
    ids = {name: index for index, name in enumerate(sheet.labels, 1)}
    answers = [
        (
            row.row,
            [ids[name] for name in ([row.label] if isinstance(row.label, str) else row.label)],
        )
        for row in sheet.rows
        if isinstance(row.label, str | tuple)
    ]
    meta = {"format": FORMAT.name, "version": FORMAT.version, "layout": asdict(sheet.layout)}
    try:
        with atomic_file(path) as scratch, closing(sqlite3.connect(scratch)) as db, db:
            db.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
            db.executescript(f"BEGIN; {_SCHEMA}")
            for key, value in (meta | {"digest": digest(sheet.content)}).items():
                write_meta(db, key, value)
            db.execute("INSERT INTO sheet VALUES (?)", (sheet.content,))
            db.executemany(
                "INSERT INTO rows VALUES (?, ?, ?, ?)",
                ((r.row, r.text, r.second, at) for r, at in zip(sheet.rows, draws, strict=True)),
            )
            db.executemany("INSERT INTO classes (name, id) VALUES (?, ?)", ids.items())
            db.executemany(
                "INSERT INTO answers (row, classes, from_sheet) VALUES (?, ?, 1)",
                ((row, json.dumps(classes)) for row, classes in answers),
            )
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot write {path}: {error}. Choose another place.") from error


def connect(path: Path) -> sqlite3.Connection:
    """Transactions are the caller's. With no write-ahead log, the one file is the whole project."""
    if not is_project(path):
        raise UserError(
            f"{path} is not a labelling project. `efl label DATA -o PROJECT` makes one."
        )
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        db.execute("PRAGMA synchronous = FULL")
        if (version := read_meta(db, "version")) > FORMAT.version:
            raise UserError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT.version}. Upgrade efl-fairseq."
            )
    except BaseException:
        db.close()
        raise
    return db


def read_meta(db: sqlite3.Connection, key: str, default: Any = None) -> Any:
    found = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return json.loads(found[0]) if found else default


def write_meta(db: sqlite3.Connection, key: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))


def read_layout(db: sqlite3.Connection) -> Layout:
    def tupled(body: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in body.items()}

    body = tupled(read_meta(db, "layout"))
    body["options"] = ReadOptions(**tupled(body["options"]))
    return Layout(**body)
