"""The shell recipes and the preprocessing script, on made-up files in the published layouts."""

import json
import os
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.training import job
from efl_fairseq.zoo.resolve import resolve
from tests.benchmarks.published import write_benchmark
from tests.plugin.test_task import TASKS
from tests.tiny import write_csv

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name in catalogue.names():
        write_benchmark(name, root / name)
    return root


@pytest.fixture
def commands_of(shell, tmp_path):
    """Runs a script with stand-ins for efl and fairseq-train, and returns what it asked of them."""
    stubs, record = tmp_path / "stubs", tmp_path / "commands"
    stubs.mkdir()
    (tmp_path / "out").mkdir()
    for name in ("efl", "fairseq-train"):
        note = f'printf "%q " {name} "$@" >> {record}; echo >> {record}'
        (stubs / name).write_text(f'#!/usr/bin/env bash\n{note}\necho "$PRINTED"\n')
        (stubs / name).chmod(0o755)

    def run(script, *arguments, printed="", **variables):
        record.write_text("")
        path = f"{stubs}{os.pathsep}{os.environ['PATH']}"
        shell(EXAMPLES / script, *arguments, PATH=path, PRINTED=printed, **variables)
        (tmp_path / "out" / "train.log").unlink(missing_ok=True)
        return [shlex.split(line) for line in record.read_text().splitlines()]

    return run


def by_flag(words):
    """The options of a fairseq-train line, without its folders. The last value of a flag holds."""
    options = dict(group.strip().partition(" ")[::2] for group in " ".join(words).split(" --")[1:])
    del options["save-dir"]
    return options | {"lr": float(options["lr"])}


class Reached(Exception):
    pass


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        *((name, {}) for name in catalogue.names()),
        ("agnews", {"K": "full", "UCA": 1, "SEED": 2}),
        *(("rte", {"METHOD": x}) for x in ("finetune", "stilts-nli", "lm-bff", "efl-no-pt")),
    ],
)
def test_a_scripts_line_is_the_one_that_efl_benchmark_runs(
    efl, commands_of, data, nli, tmp_path, monkeypatch, name, variables
):
    variables = {"K": 1, "SEED": 1, "METHOD": "efl"} | variables
    lines = []

    def note(arguments, *_, **__):
        lines.append(arguments)
        raise Reached

    # The paper's checkpoints keep their names on the line, and a tiny one stands behind them.
    monkeypatch.setattr(job, "resolve", lambda _: resolve(nli))
    monkeypatch.setattr(job, "run_fairseq", note)
    monkeypatch.chdir(tmp_path)
    seed, options = variables["SEED"], ["--k", variables["K"], "--method", variables["METHOD"]]
    options += ["--uca"] if "UCA" in variables else []
    with pytest.raises(Reached):
        efl("benchmark", name, "--data", data, "--seeds", seed, f"--shard={seed}/{seed}", *options)

    binarize = commands_of(f"{name}.sh", data / name, "out", **variables)[0]
    flags = efl(*binarize[1:]).strip()
    _, train, evaluate = commands_of(f"{name}.sh", data / name, "out", printed=flags, **variables)
    assert train[:2] == ["fairseq-train", "out/bin"] and by_flag(train) == by_flag(lines[0])
    assert evaluate == [*binarize[:-1], "evaluate"]


def test_a_script_leaves_what_efl_recipe_leaves(efl, shell, data, nli, tmp_path):
    variables = {"K": 1, "SEED": 7, "MODEL": nli, "UCA": 1, "MAX_EVAL": 5}
    done = shell(EXAMPLES / "sst2.sh", data / "sst2", "my out", **variables)
    assert any(line.startswith("fairseq-train ") for line in done.stderr.splitlines())
    options = ("--k", 1, "--seed", 7, "--model", nli, "--uca", "--max-eval", 5)
    efl("recipe", "sst2", data, tmp_path / "whole", *options)
    folders = tmp_path / "my out", tmp_path / "whole"
    assert len({frozenset(path.name for path in folder.iterdir()) for folder in folders}) == 1
    for file in ("model/model.safetensors", "predictions.jsonl", "settings.json"):
        assert len({(folder / file).read_bytes() for folder in folders}) == 1
    result = Result.read(folders[1] / "metrics.json")
    assert json.loads(done.stdout)["accuracy"] == result.metrics["accuracy"]


def test_a_script_hands_over_what_one_line_cannot_do(commands_of, tmp_path):
    usual = ["efl", "recipe", "--k", "8", "--seed", "1", "--method"]
    assert commands_of("rte.sh", "RTE", "out", METHOD="default") == [
        [*usual, "default", "rte", "RTE", "out"]
    ]
    assert commands_of("rte.sh", "RTE", "out", "--spare") == [
        [*usual, "efl", "rte", "RTE", "out", "--spare"]
    ]
    (tmp_path / "task").mkdir()
    assert commands_of("run.sh", "task", "out") == [[*usual, "efl", "task", "out"]]


def test_entailment_training_is_all_of_mnli_from_a_plain_model(commands_of):
    binarize, train, _ = commands_of("entailment.sh", "MNLI", "out")
    assert " ".join(binarize[2:]).startswith("--k full --seed 1 --method efl-no-pt mnli ")
    assert by_flag(train)["pretrained"] == "roberta.large"


@pytest.fixture
def preprocess(monkeypatch, tmp_path, nli):
    def run(*arguments):
        words = ["binarize.py", *arguments, "-o", tmp_path / "bin", "--model", nli]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        runpy.run_path(str(ROOT / "preprocess" / "binarize.py"), run_name="__main__")
        return Binarized(tmp_path / "bin")

    return run


def test_the_preprocessing_script_records_its_draw(preprocess, data, capsys):
    with pytest.raises(SystemExit, match="2"):
        preprocess("trec", data / "trec", "--k", 99)
    assert "fewer than K=99" in capsys.readouterr().err
    binarized = preprocess("trec", data / "trec", "--k", 2, "--detokenize")
    split, source = binarized.split("train"), (data / "trec" / "train_5500.label").read_bytes()
    assert len(split.examples) == 12
    for index, example in enumerate(split.examples):
        assert example.text.split()[0].encode() in source.splitlines()[example.row - 1]
        assert split.ids(index)[0] == binarized.tokenizer.encode([example.text])[0]


def test_the_preprocessing_script_takes_a_private_task_folder_of_pairs(preprocess, tmp_path):
    task, make = tmp_path / "task", TASKS["pair"][1]
    task.mkdir(0o700)
    for seed, name in enumerate(("train", "test")):
        write_csv(task / f"{name}.csv", make(3, seed), ("a", "b", "label"))
    binarized = preprocess(task, "--k", 2, "--text-column", "a", "--pair-column", "b")
    assert binarized.spec.pair and binarized.rows == {"train": 4, "valid": 6}
    assert binarized.path.stat().st_mode & 0o077 == 0
