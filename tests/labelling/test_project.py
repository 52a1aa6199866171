import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.labelling import database
from efl_fairseq.labelling.project import Conflict, Project, is_project, open_project, read_project
from efl_fairseq.labelling.sheet import read_sheet
from efl_fairseq.tables.readers import ReadOptions

STORED = Path(__file__).parent
TEXTS = [f"The parcel with number {n} has not come yet" for n in range(6)]


def write_sheet(tmp_path, header, cells):
    lines = [f"{text},{cell}" for text, cell in zip(TEXTS, cells, strict=True)]
    (tmp_path / "sheet.csv").write_text("\n".join([header, *lines]))
    return tmp_path / "sheet.csv"


def sheet_of(tmp_path, header, cells, *classes):
    return read_sheet(write_sheet(tmp_path, header, cells), ReadOptions(), classes)


def opened(data, labels=True, **options):
    path = data.with_name("p.efl")
    return closing(open_project(data, path, ReadOptions(**options), {}, labels=labels))


@pytest.fixture
def project(tmp_path):
    with opened(write_sheet(tmp_path, "text,label", ["late", "", "", "", "", ""])) as project:
        project.describe({"lost": "It is lost.", "broken": ""})
        yield project


def labels_on_disk(project):
    return {e.row: e.label for e in read_project(project.path).data.examples}


def test_labels_in_the_sheet_are_taken_in(tmp_path):
    cells = ["Late", "late", "", "lost", "late", "None of these"]
    sheet = sheet_of(tmp_path, "message,category", cells)
    assert [row.label for row in sheet.rows] == ["late", "late", None, "lost", "late", ()]
    assert sheet.layout.label_columns == ("category",) and sheet.labels == ("late", "lost")
    assert len(sheet.warnings) == 1 and "read as one" in sheet.warnings[0]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("message,customer", "ababab"), ("text,stars", "155151"), ("text,label", [""] * 6)],
)
def test_other_columns_are_not_taken_for_labels(tmp_path, header, cells):
    sheet = sheet_of(tmp_path, header, cells, "1", "5")
    assert sheet.labels == () and [row.text for row in sheet.rows] == TEXTS


def test_a_column_of_numbers_that_never_repeat_is_not_offered(tmp_path):
    assert sheet_of(tmp_path, "text,ticket", range(4100, 4106)).layout.possible_labels == ()


def test_a_column_that_holds_the_named_classes_is_taken_in(tmp_path):
    sheet = sheet_of(tmp_path, "text,mine", ["late", "", "", "", "", "lost"], "late", "lost")
    assert sheet.labels == ("late", "lost")


def test_scores_are_refused(tmp_path):
    with pytest.raises(UserError, match="--no-labels"):
        sheet_of(tmp_path, "text,label", ["0.5", "1.5", "2.25", "", "", ""])


@pytest.mark.parametrize("name", ["Type", "Team", "Theme", "Reason", "Code"])
def test_a_column_that_may_hold_labels_is_taken_in_or_named(tmp_path, caplog, name):
    data = write_sheet(tmp_path, f"text,{name}", ["late", "lost", "late", "lost", "late", ""])
    with caplog.at_level("INFO"), opened(data) as project:
        assert name in caplog.text
        layout = project.state.layout
        assert layout.label_columns + layout.possible_labels == (name,)
    with opened(data, label_columns=(name,)) as project:
        assert len(project.state.labelled) == 5


def test_flags_still_work_once_there_are_answers(tmp_path):
    cells = ["late,a", "lost,b", "late;lost,a", "late,b", ",a", ",b"]
    data = write_sheet(tmp_path, "text,label,mine", cells)
    with opened(data, kind="classification") as project:
        project.edit_class(project.state.find("late").id, name="slow")
        project.answer(3, [project.add_class("other")], "blind", project.state.answers[3].id)
    with opened(data, kind="multilabel") as project:
        assert labels_on_disk(project) == {
            2: ("slow",),
            3: ("other",),
            4: ("lost", "slow"),
            5: ("slow",),
        }
    with opened(project.path, labels=False) as project:
        assert labels_on_disk(project) == {3: ("other",)}
        assert project.state.names(project.state.classes) == ("other",)
    with opened(data, label_columns=("mine",), kind="classification") as project:
        assert labels_on_disk(project) == {2: "a", 3: "other", 4: "a", 5: "b", 6: "a", 7: "b"}
    with pytest.raises(UserError, match="other texts than those that you labelled"):
        opened(data, text_columns=("label",))
    with opened(data) as project:
        assert len(project.state.labelled) == 6


def test_another_text_column_is_taken_while_nothing_is_answered(tmp_path):
    data = write_sheet(tmp_path, "text,subject", [f"Order {name}" for name in "abcdef"])
    with opened(data, text_columns=("text",)) as project:
        assert project.cells(2) == {"subject": "Order a"}
    with opened(data, text_columns=("subject",)) as project:
        assert (project.rows[2].text, project.cells(2)) == ("Order a", {"text": TEXTS[0]})


def test_answers_changes_and_undo_are_on_disk_at_once(project):
    first = project.answer(3, [2], "blind")
    project.answer(4, [], "blind")
    project.answer(5, None, "blind")
    second = project.answer(3, [3], "blind", replaces=project.state.answers[3].id)
    assert labels_on_disk(project) == {2: "late", 3: "broken"}
    with closing(Project(project.path)) as other:
        assert other.state.labelled[4] == ()
    for action, row in ((first, 3), (second, 4)):
        with pytest.raises(Conflict):
            project.undo(action, row)
    project.undo(second, 3)
    assert labels_on_disk(project) == {2: "late", 3: "lost"}
    assert project.answer(3, None, "blind") is None
    cleared = project.answer(2, None, "cleared", replaces=project.state.answers[2].id)
    assert labels_on_disk(project) == {3: "lost"} and cleared > second
    project.undo(cleared, 2)
    assert labels_on_disk(project) == {2: "late", 3: "lost"}
    assert [path.name for path in project.path.parent.glob("*p.efl*")] == ["p.efl"]


def test_a_second_writer_is_seen_and_never_overwritten(project):
    with closing(Project(project.path)) as other:
        other.answer(3, [2], "blind")
        project.answer(3, [2], "blind")
        with pytest.raises(Conflict):
            project.answer(3, [3], "blind")
        other.merge_classes(2, 1)
    project.answer(4, [2], "blind")
    assert labels_on_disk(project) == {2: "late", 3: "late", 4: "late"}


@pytest.mark.parametrize(
    ("missed", "changed", "set_aside"), [(5, 0, 30), (5, 2, 28), (5, 9, 0), (1, 0, 0), (0, 0, 0)]
)
def test_suggestions_that_went_unread_are_not_learnt_from(tmp_path, missed, changed, set_aside):
    (tmp_path / "sheet.csv").write_text("\n".join(["text", *(f"Parcel {n}" for n in range(41))]))
    with opened(tmp_path / "sheet.csv") as project:
        project.describe({"late": "", "lost": ""})
        for turn in range(10):
            project.answer(2 + turn, [turn % 2 + 1], "blind", agreed=turn >= missed)
        for turn in range(30):
            project.answer(12 + turn, [1], "suggested", agreed=turn >= changed)
        project.accept({42: [1]})
    training = read_project(project.path)
    assert len(training.data.examples) == 41 - set_aside and len(training.measured_on) == 10
    assert ("accepted suggestions" in " ".join(training.data.warnings)) == bool(set_aside)


def test_merges_are_undone_one_by_one(project):
    project.answer(3, [2], "blind")
    project.answer(4, [3], "blind")
    project.merge_classes(1, 2)
    project.merge_classes(2, 3)
    assert set(labels_on_disk(project).values()) == {"broken"}
    project.restore_class(2)
    assert labels_on_disk(project) == {2: "lost", 3: "lost", 4: "broken"}


def test_classes_are_checked(project):
    for change, message in (
        (lambda: project.add_class(" LATE "), "There is a class 'late'"),
        (lambda: project.add_class("gone", "It is lost."), "same description"),
        (lambda: project.add_class("(None of these)"), "is an answer already"),
        (lambda: project.edit_class(2, " ", ""), "needs a name"),
        (lambda: project.remove_class(1), "Rows have this class"),
        (lambda: project.answer(3, [1, 2], "blind"), "one class"),
        (lambda: project.answer(99, [1], "blind"), "not in the sheet"),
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


def test_a_project_that_another_program_holds_says_so(project, monkeypatch):
    monkeypatch.setattr(database, "SECONDS_TO_WAIT", 0.01)
    with closing(Project(project.path)) as ours, closing(sqlite3.connect(project.path)) as theirs:
        theirs.execute("BEGIN EXCLUSIVE")
        assert is_project(project.path)
        for use in (lambda: Project(ours.path), lambda: ours.state, lambda: ours.flag(3, True)):
            with pytest.raises(UserError, match="Another program is holding"):
                use()
        theirs.rollback()
        ours.answer(3, [2], "blind")
    assert labels_on_disk(project)[3] == "lost"


def test_a_file_that_a_sync_tool_replaces_is_followed(project, tmp_path):
    Path(shutil.copy(project.path, tmp_path / "copy")).replace(project.path)
    project.answer(3, [2], "blind")
    assert labels_on_disk(project)[3] == "lost"
    project.path.rename(tmp_path / "away")
    with pytest.raises(UserError, match="moved or deleted"):
        project.answer(4, [2], "blind")
    shutil.copy(STORED / "v1" / "inbox.efl", project.path)
    with pytest.raises(UserError, match="is now another project"):
        project.answer(4, [2], "blind")


def test_looking_at_a_project_does_not_drop_its_lock(project):
    write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    with project._change():
        assert is_project(project.path)
        other = subprocess.run([sys.executable, "-c", write, project.path], capture_output=True)
    assert b"database is locked" in other.stderr


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_every_version_opens_whole(tmp_path, version):
    """These folders are never written anew: a new version gets one of its own."""
    path = Path(shutil.copy(STORED / version / "inbox.efl", tmp_path))
    expected = json.loads((STORED / version / "inbox.json").read_text())
    before, training = path.read_bytes(), read_project(path)
    assert path.read_bytes() == before
    assert [[e.row, e.text, e.label] for e in training.data.examples] == expected["labelled"]
    assert training.descriptions == expected["descriptions"]
    with closing(open_project(path, path, ReadOptions(), {})) as project:
        state = project.state
        assert read_project(path) == training
        assert [row for row, classes in state.labelled.items() if not classes] == expected["none"]
        assert project.order == expected["order"]
        assert project.content().decode() == expected["sheet"]
        assert project.cells(3)["id"] == "12"
        independent = [a.row for a in state.answers.values() if a.is_independent]
        assert independent == expected.get("independent", [2])
        assert [a.row for a in state.answers.values() if a.agreed] == expected.get("agreed", [])
        assert sorted(state.flagged) == expected.get("flagged", [])
        assert state.guidelines == expected.get("guidelines", "")
        assert state.finished == expected.get("finished")
        project.undo(max(state.actions), expected["last"])
        assert project.answer(9, [1], "blind") > max(state.actions)


def test_newer_damaged_and_foreign_files_are_refused(project, tmp_path):
    (tmp_path / "cut.efl").write_bytes(project.path.read_bytes()[:5000])
    with pytest.raises(UserError, match="cannot be read"):
        Project(tmp_path / "cut.efl")
    with closing(sqlite3.connect(project.path)) as db, db:
        db.execute("UPDATE meta SET value = '3' WHERE key = 'version'")
    with pytest.raises(UserError, match="Upgrade efl-fairseq"):
        Project(project.path)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE meta (key)")
    assert not any(map(is_project, (tmp_path / "other.db", tmp_path / "sheet.csv", tmp_path)))
