import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.labelling.database import create
from efl_fairseq.labelling.project import Conflict, Project, is_project, read_project
from efl_fairseq.labelling.sheet import read_sheet
from efl_fairseq.tables.readers import ReadOptions

V1 = Path(__file__).with_name("v1")
TEXTS = [f"The parcel with number {n} has not come yet" for n in range(6)]


def sheet_of(tmp_path, header, cells, *classes, **options):
    path = tmp_path / "sheet.csv"
    lines = [f"{text},{cell}" for text, cell in zip(TEXTS, cells, strict=True)]
    path.write_text("\n".join([header, *lines] if header else lines))
    return read_sheet(path, ReadOptions(**options), classes)


@pytest.fixture
def project(tmp_path):
    create(tmp_path / "p.efl", sheet_of(tmp_path, "text,label", ["late", "", "", "", "", ""]))
    with closing(Project(tmp_path / "p.efl")) as project:
        project.describe({"lost": "It is lost.", "broken": ""})
        yield project


def labels_on_disk(project):
    return {e.row: e.label for e in read_project(project.path).data.examples}


def test_labels_in_the_sheet_are_taken_in(tmp_path):
    sheet = sheet_of(tmp_path, "message,category", ["Late", "late", "", "lost", "late", ""])
    assert [row.label for row in sheet.rows] == ["late", "late", None, "lost", "late", None]
    assert sheet.layout.label_columns == ("category",)
    assert len(sheet.warnings) == 1 and "read as one" in sheet.warnings[0]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("message,customer", "ababab"), ("text,stars", "155151"), ("text,label", [""] * 6)],
)
def test_other_columns_are_not_taken_for_labels(tmp_path, header, cells):
    sheet = sheet_of(tmp_path, header, cells, "1", "5")
    assert sheet.labels == () and [row.text for row in sheet.rows] == TEXTS


def test_a_column_that_holds_the_named_classes_is_taken_in(tmp_path):
    sheet = sheet_of(tmp_path, "text,mine", ["late", "", "", "", "", "lost"], "late", "lost")
    assert sheet.labels == ("late", "lost")


def test_scores_are_refused(tmp_path):
    with pytest.raises(UserError, match="--no-labels"):
        sheet_of(tmp_path, "text,label", ["0.5", "1.5", "2.25", "", "", ""])


def test_answers_changes_and_undo_are_on_disk_at_once(project):
    project.answer(3, [2])
    project.answer(4, [])
    project.answer(5, None)
    project.answer(3, [3], replaces=project.state.answers[3].id)
    assert labels_on_disk(project) == {2: "late", 3: "broken"}
    with closing(Project(project.path)) as other:
        assert other.state.labelled[4] == ()
    assert project.undo(project.state.last.id) == 3
    assert labels_on_disk(project) == {2: "late", 3: "lost"}
    project.answer(3, None)
    assert labels_on_disk(project)[3] == "lost"
    assert [path.name for path in project.path.parent.glob("*p.efl*")] == ["p.efl"]


def test_a_second_writer_is_seen_and_never_overwritten(project):
    with closing(Project(project.path)) as other:
        other.answer(3, [2])
        project.answer(3, [2])
        with pytest.raises(Conflict):
            project.answer(3, [3])
        other.merge_classes(2, 1)
    project.answer(4, [2])
    assert labels_on_disk(project) == {2: "late", 3: "late", 4: "late"}


def test_classes_are_checked(project):
    for change, message in (
        (lambda: project.add_class(" LATE "), "There is a class 'late'"),
        (lambda: project.add_class("gone", "It is lost."), "same description"),
        (lambda: project.edit_class(2, " ", ""), "needs a name"),
        (lambda: project.remove_class(1), "Rows have this class"),
        (lambda: project.answer(3, [1, 2]), "one class"),
        (lambda: project.answer(99, [1]), "not in the sheet"),
        (lambda: project.describe({"new": "", "newer": "It is lost."}), "same description"),
    ):
        with pytest.raises(UserError, match=message):
            change()
    assert [item.name for item in project.state.classes.values()] == ["late", "lost", "broken"]


def test_the_same_flags_do_not_undo_later_edits(project):
    project.edit_class(2, "missing", "It never came.")
    project.describe({"lost": "It is lost.", "late": "It is slow."})
    assert read_project(project.path).descriptions == {
        "late": "It is slow.",
        "missing": "It never came.",
        "broken": "This example is broken.",
    }


def test_version_1_opens_whole(tmp_path):
    """`v1/` is never written anew: a new version gets a folder of its own."""
    path = Path(shutil.copy(V1 / "inbox.efl", tmp_path))
    expected = json.loads((V1 / "inbox.json").read_text())
    data, descriptions, none = read_project(path)
    assert [[e.row, e.text, e.label] for e in data.examples] == expected["labelled"]
    assert (descriptions, [e.row for e in none]) == (expected["descriptions"], expected["none"])
    with closing(Project(path)) as project:
        assert project.order == expected["order"]
        assert project.content().decode() == expected["sheet"]
        assert project.undo(project.state.last.id) == expected["last"]


def test_newer_damaged_and_foreign_files_are_refused(project, tmp_path):
    (tmp_path / "cut.efl").write_bytes(project.path.read_bytes()[:5000])
    with pytest.raises(UserError, match="cannot be read"):
        Project(tmp_path / "cut.efl")
    with closing(sqlite3.connect(project.path)) as db, db:
        db.execute("UPDATE meta SET value = '2' WHERE key = 'version'")
    with pytest.raises(UserError, match="Upgrade efl-fairseq"):
        Project(project.path)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE meta (key)")
    assert not any(map(is_project, (tmp_path / "other.db", tmp_path / "sheet.csv", tmp_path)))
