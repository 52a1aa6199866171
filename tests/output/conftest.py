from itertools import pairwise

import pytest


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, nli):
    """Fits a model on frozen parts, in about a second. Its rows are in train.csv beside it."""
    from efl_fairseq.cli.main import main
    from tests.tiny import write_csv

    def fit(rows, *options):
        folder = tmp_path_factory.mktemp("fitted")
        data = write_csv(folder / "train.csv", rows)
        words = ["train", data, "-o", folder / "model", "--model", nli, "--recipe", "instant"]
        main([str(word) for word in (*words, *options)])
        return folder / "model"

    return fit


@pytest.fixture(scope="session")
def model(fitted):
    from tests.tiny import tickets

    return fitted(tickets(6))


@pytest.fixture(scope="session")
def tagger(fitted):
    from efl_fairseq.corpus.examples import Example
    from tests.tiny import tickets

    rows = tickets(6)
    both = [Example(f"{a.text} {b.text}", f"{a.label};{b.label}") for a, b in pairwise(rows[:7])]
    return fitted(rows + both)


@pytest.fixture(scope="session")
def rater(fitted):
    from efl_fairseq.corpus.examples import Example
    from tests.tiny import tickets

    return fitted([Example(row.text, len(row.label) / 4 + 0.1) for row in tickets(6)])


@pytest.fixture
def heldout(tmp_path):
    from tests.tiny import tickets, write_csv

    return write_csv(tmp_path / "heldout.csv", tickets(12, seed=9))


@pytest.fixture
def no_scoring(monkeypatch):
    def fail(*_, **__):
        pytest.fail("Rows were scored before the refusal.")

    monkeypatch.setattr("efl_fairseq.classifier.classifier.Classifier.scores", fail)
