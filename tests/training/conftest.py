import pytest

from efl_fairseq.classifier.loading import load
from tests.tiny import write_csv


@pytest.fixture
def train(efl, nli, tmp_path):
    """Runs `efl train`, and loads what it saved."""

    def run(rows, *options, name="model", recipe="instant", start=nli):
        header = ("text", "second", "label") if rows and rows[0].second else ("text", "label")
        data = [write_csv(tmp_path / f"{name}.csv", rows, header)] if rows else []
        pair = ["--text-column=text", "--pair-column=second"] * (len(header) == 3)
        chosen = [f"--recipe={recipe}"] * bool(recipe)
        efl("train", *data, "-o", tmp_path / name, "--model", start, *chosen, *pair, *options)
        return load(tmp_path / name)

    return run


@pytest.fixture
def reads(monkeypatch):
    """The role of the part and the text, for each text that a network reads."""
    from efl_fairseq.classifier.parts.packed import PackedPart

    seen, read = [], PackedPart.read

    def noting(part, rows, spec):
        seen.extend((part.role, row.text) for row in rows)
        return read(part, rows, spec)

    monkeypatch.setattr(PackedPart, "read", noting)
    return seen
