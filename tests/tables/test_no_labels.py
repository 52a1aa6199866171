"""A sheet that has no labels is never trained on some other column."""

import shlex

import pytest

from efl_fairseq.tables.readers import NoLabels
from tests.tables.tickets import CLASSES, TEXTS

PEOPLE = ["Ada Quill", "Bo Marsh", "Cy Thorn", "Di Vale", "Ed Frost", "Flo Reed", "Gus Pike"]


def inbox(**columns):
    return [
        {"id": n + 100, "date": f"2026-03-{n % 9 + 1:02}", "message": f"{TEXTS[n % 6]} ({n})"}
        | {name: cells[n % len(cells)] for name, cells in columns.items()}
        for n in range(24)
    ]


SHEETS = {
    "bare": inbox(),
    "customers": inbox(customer=[f"customer-{n:03}" for n in range(8)]),
    "unnamed people": inbox(who=PEOPLE),
    "senders": inbox(sent_by=PEOPLE[:3]),
    "addresses": inbox(reply=["a@example.com", "b@example.com"]),
    "channels": inbox(channel=["mail", "chat"], customer_name=PEOPLE),
    "blank labels": inbox(customer=PEOPLE, label=[""]),
    "blank categories": inbox(team=["a", "b"], category=[""]),
    "guesses": inbox(predicted_label=CLASSES),
}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("name", SHEETS)
def test_it_points_to_labelling(read, name, ending):
    with pytest.raises(NoLabels, match=rf"efl label \S+inbox.{ending} -o PROJECT"):
        read(f"inbox.{ending}", SHEETS[name])


def test_plain_lines_are_not_taken_for_a_label_and_a_text(read):
    with pytest.raises(NoLabels) as stop:
        read("texts.txt", "\n".join(TEXTS))
    assert "--separator" not in str(stop.value)


def test_labels_under_any_name_are_found_beside_the_customers(efl, save):
    path = save("inbox.csv", inbox(customer=PEOPLE, **{"Sent to desk": CLASSES}))
    with pytest.raises(SystemExit):
        efl("check", path)
    advice = efl.capsys.readouterr().err.splitlines()[0].partition("as in ")[2]
    assert "billing (8), delivery (8), login (8)" in efl("check", path, *shlex.split(advice[:-1]))


@pytest.mark.parametrize("columns", [{"customer": PEOPLE}, {"desk": ["north", "south"]}])
def test_training_stops_before_a_model_is_fetched(efl, save, tmp_path, columns):
    described = [word for name in CLASSES for word in ("--describe", f"{name}=It is {name}.")]
    path = save("inbox.csv", inbox(**columns))
    line = efl.refusal("train", path, "-o", tmp_path / "m", "--model", tmp_path / "no", *described)
    assert "efl label" in line
    assert not (tmp_path / "m").exists()
