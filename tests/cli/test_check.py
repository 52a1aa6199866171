import json
import subprocess
import sys

import pytest

from efl_fairseq.cli.main import main
from efl_fairseq.labelling.project import open_project
from efl_fairseq.tables.readers import ReadOptions

DATA = (
    "id,text,label\n5,It broke,bad\n6,So slow,Bad\n7,It works,good\n8,So fast,good\n9,Who knows,\n"
)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data.csv").write_text(DATA)
    return tmp_path / "data.csv"


def test_shows_rows_columns_labels_and_warnings(data, capsys):
    main(["check", str(data)])
    assert capsys.readouterr().out.splitlines() == [
        "Rows: 4 (classification, single texts), and 1 row set aside",
        "Columns: text = text; label = label; unused = id",
        "Labels: bad (2), good (2)",
        "Row 2: 'It broke' -> 'bad'",
        "warning: Set aside 1 row with no label (row 6).",
        "warning: The labels 'bad', 'Bad' are read as one: 'bad'.",
    ]


def test_json_report(data, capsys):
    main(["check", str(data), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["rows"], report["labels"], report["unlabelled"]) == (4, {"bad": 2, "good": 2}, 1)


def test_a_labelling_project_shows_its_labels(efl, data):
    open_project(data, project := data.with_suffix(".efl"), ReadOptions(), {}).close()
    report = json.loads(efl("check", project, "--json"))
    assert (report["labels"], report["format"]) == ({"bad": 2, "good": 2}, "efl label")


def test_flags_reach_the_reader_and_foreign_text_gets_a_hint(data, capsys):
    data.write_text("1\tОчень плохо\tУжасно\n5\tОчень хорошо\tОтлично\n", encoding="koi8-r")
    flags = "--no-header --separator tab --encoding koi8-r --kind regression"
    main(["check", str(data), *flags.split(), "--text-column", "2", "--pair-column", "3"])
    out = capsys.readouterr().out
    assert "(regression, pairs)" in out
    assert "Values: 1 to 5\nRow 1: 'Очень плохо' / 'Ужасно'" in out
    assert "--model xlmr.large.xnli" in out


@pytest.mark.parametrize(
    ("suffix", "flags", "cause"),
    [
        (".gone", [], "No such file"),
        ("", ["--label-column", "9"], "names no column"),
        ("", ["--encoding", "base64"], "--encoding base64 is not known"),
        ("", ["--encoding", "utf-16"], "--encoding"),
        ("", ["--separator", "::"], "one character"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(data, capsys, suffix, flags, cause):
    with pytest.raises(SystemExit) as stop:
        main(["check", f"{data}{suffix}", *flags])
    out, err = capsys.readouterr()
    assert (stop.value.code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_help_and_check_load_nothing_heavy(data):
    script = (
        "import contextlib, sys\n"
        "from efl_fairseq.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "main(['check', sys.argv[1]])\n"
        "print({'torch', 'fairseq', 'numpy', 'sklearn', 'openpyxl'} & set(sys.modules))\n"
    )
    done = subprocess.run([sys.executable, "-c", script, data], capture_output=True, text=True)
    assert "usage: efl" in done.stdout
    assert done.stdout.endswith("set()\n"), done.stderr


def test_an_object_from_text_to_label_is_read(efl, tmp_path):
    rows = {"I was charged twice": "billing", "It is late": "delivery", "Refund me": "billing"}
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    report = json.loads(efl("check", tmp_path / "rows.json", "--json"))
    assert report["labels"] == {"billing": 2, "delivery": 1}
