from dataclasses import replace

import pytest

from efl_fairseq.cli.main import main
from efl_fairseq.corpus.examples import Example
from tests.tiny import NLI, many_labels, tagged, tickets, write_checkpoint, write_csv

PAIRED = ("--text-column", "text", "--pair-column", "second")
PAIRS = [Example(row.text, NLI[row.row % 3], "my code") for row in tickets()]
# Each kind of model: its rows, and further options of `efl train`.
MODELS = {
    "blend": (tickets(), ()),
    "xlmr": (tickets(), ("--embedder", "minilm.l12", "--describe", "other=It was great")),
    "shortlist": (many_labels(20, 2), ("--describe", "other=It was great")),
    "paper": (tickets(4, ("billing", "login")), ("--recipe", "paper")),
    "many-passes": (many_labels(50, 1), ("--embedder", "none")),
    "multilabel": (tagged(12), ("--max-rows", "8")),
    "regression": ([replace(row, label=row.row / 4) for row in tickets()], ()),
    "inference": (PAIRS, PAIRED),
    "described-pairs": ([replace(row, second="my code") for row in tickets()], PAIRED),
}
INSTANT = ("--recipe", "instant")
FROZEN = {
    "default": (tickets(6), ("--none-of-these",)),
    "instant": (tickets(), INSTANT),
    "fast": (many_labels(20, 2), ("--recipe", "fast")),
    **{
        f"instant-{name}": (
            MODELS[name][0],
            INSTANT + (PAIRED if MODELS[name][0][0].second else ()),
        )
        for name in ("multilabel", "regression", "inference", "described-pairs")
    },
}
# The others start from RoBERTa, and one from XLM-R.
ON_DEBERTA = ("paper", "multilabel", "described-pairs", "default", "instant", "instant-regression")


@pytest.fixture(scope="session")
def model_of(tmp_path_factory, nli, deberta):
    root = tmp_path_factory.mktemp("exportable")

    def make(name):
        folder = root / name
        if folder.exists():
            return folder
        if name.startswith("student"):
            texts = write_csv(root / "texts.csv", tickets(10, seed=2))
            more = ("--student", "mpnet.base") if name == "student-mpnet" else ()
            command = ("distill", make("blend"), texts, *more)
            if name == "student-pairs":
                pairs = [replace(row, second="my code") for row in tickets(10, seed=2)]
                texts = write_csv(root / "pairs.csv", pairs, ("text", "second", "label"))
                command = ("distill", make("inference"), texts, *PAIRED)
        else:
            rows, options = (MODELS | FROZEN)[name]
            header = ("text", "second", "label") if rows[0].second else ("text", "label")
            start = deberta if name in ON_DEBERTA else nli
            if name == "xlmr":
                write_checkpoint(start := root / "tiny-xlmr", family="xlm-roberta")
            data = write_csv(root / f"{name}.csv", rows, header)
            recipe = () if name in FROZEN or "--recipe" in options else ("--recipe", "blend")
            command = ("train", data, "--model", start, *recipe, *options)
        brief = [] if name in FROZEN else ["--epochs", "1"]
        main([*map(str, command), "-o", str(folder), *brief])
        return folder

    return make
