"""Recipes, methods and sweeps, on made-up files in the published layouts and a tiny model."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from efl_fairseq.benchmarks import catalogue, plans, protocol
from efl_fairseq.benchmarks.results import Result, read_all
from efl_fairseq.benchmarks.settings import METHODS
from efl_fairseq.benchmarks.splits import Places, draw
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.training import distill
from efl_fairseq.zoo.folder import ModelFolder
from tests.benchmarks.published import write_benchmark

ROOT = Path(__file__).parents[2]
QUICK = ("--k", 2, "--epochs", 1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name in catalogue.names():
        write_benchmark(name, root / name)
    return root


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", catalogue.names())
def test_every_benchmark_has_a_recipe_that_runs(efl, data, nli, tmp_path, name):
    assert f'run.sh" {name} "$@"' in (ROOT / "examples" / f"{name}.sh").read_text()
    efl(
        "recipe",
        name,
        data / name,
        tmp_path,
        "--model",
        nli,
        "--k",
        1,
        "--epochs",
        1,
        "--max-eval",
        6,
    )
    metrics, found = (
        json.loads((tmp_path / "metrics.json").read_text()),
        lines(tmp_path / "predictions.jsonl"),
    )
    assert catalogue.get(name).metric in metrics and metrics["rows"]["evaluation"] == len(found)
    if name != "stsb":
        right = [row["label"] == row["truth"] for row in found]
        assert metrics["accuracy"] == pytest.approx(sum(right) / len(right))


def test_the_shell_recipe_prints_a_line_that_trains_the_same_model(shell, data, nli, tmp_path):
    settings = {"K": 3, "SEED": 7, "MODEL": nli, "UCA": 1, "MAX_EVAL": 5}
    done = shell(ROOT / "examples" / "sst2.sh", data / "sst2", "out", **settings)
    result = Result.read(tmp_path / "out" / "metrics.json")
    assert result.rows == {"train": 6, "evaluation": 5} and result.settings.seed == 7
    (line,) = [line for line in done.stderr.splitlines() if line.startswith("fairseq-train ")]
    assert "--uca" in line and "--separate-passes" in line
    shell(*shlex.split(line), "--save-dir", "again")
    first, again = (tmp_path / name / "model.safetensors" for name in ("out/model", "again"))
    assert first.read_bytes() == again.read_bytes()
    refused = shell(ROOT / "examples" / "sst2.sh", data / "sst2", "out", status=2, MODEL=nli)
    assert "other settings" in refused.stderr


def test_the_preprocessing_script_records_its_draw(shell, data, nli, tmp_path):
    script = (sys.executable, ROOT / "preprocess" / "binarize.py")
    shell(*script, "trec", data / "trec", "-o", "bin", "--k", 2, "--model", nli, "--detokenize")
    binarized = Binarized(tmp_path / "bin")
    split, source = binarized.split("train"), (data / "trec" / "train_5500.label").read_bytes()
    assert len(split.examples) == 12
    for index, example in enumerate(split.examples):
        assert example.text.split()[0].encode() in source.splitlines()[example.row - 1]
        assert split.ids(index)[0] == binarized.tokenizer.encode([example.text])[0]
    refused = shell(*script, "trec", data / "trec", "-o", "other", "--k", 99, status=2)
    assert "fewer than K=99" in refused.stderr


@pytest.mark.parametrize("method", ["finetune", "stilts-nli", "lm-bff", "efl-no-pt", "default"])
@pytest.mark.parametrize("name", ["agnews", "stsb"])
def test_each_method_runs_with_uca(efl, data, nli, plain, tmp_path, method, name):
    model = nli if METHODS[method].entailment_start else plain
    efl("recipe", name, data, tmp_path, "--method", method, "--model", model, "--uca", *QUICK)
    manifest = ModelFolder.open(tmp_path / "model").manifest
    head = {"finetune": "classifier", "stilts-nli": "classifier", "lm-bff": "prompt"}
    assert list(manifest.heads) == [head.get(method, "entailment")]
    assert manifest.about["augmentation"] == "UCA"


@pytest.mark.parametrize("option", ["unlabelled", "distill"])
def test_spare_texts_serve_self_training_and_students(
    efl, data, nli, tmp_path, monkeypatch, option
):
    monkeypatch.setattr(distill, "FEWEST_TEXTS", 10)
    options = ("--method", "default", "--model", nli, f"--{option}", 12)
    efl("recipe", "agnews", data, tmp_path, *options, *QUICK, "--k", 1)
    result = Result.read(tmp_path / "metrics.json")
    assert getattr(result.settings, option) == 12 and "calibration_error" in result.metrics
    assert ("embedder_accuracy" in result.metrics) == (option == "unlabelled")
    assert ModelFolder.open(tmp_path / "model").manifest.about["model_labelled_rows"] > 0
    rows = draw(result.settings, Places(data))
    assert not {e.text for e in rows.unlabelled} & {
        e.text for e in rows.train + rows.evaluation[""]
    }
    assert {row.label for row in rows.unlabelled} == {None}


def test_entailment_training_makes_a_start_for_efl(efl, shell, data, plain, tmp_path):
    done = shell(ROOT / "examples" / "entailment.sh", data / "mnli", "mnli", MODEL=plain)
    assert "--batch-size 32 --max-epoch 10" in done.stderr and "--weight-decay 0.1" in done.stderr
    efl("recipe", "sst2", data, tmp_path / "sst2", "--model", tmp_path / "mnli" / "model", *QUICK)
    assert Result.read(tmp_path / "sst2" / "metrics.json").rows["train"] == 4


def test_languages_and_translate_train(efl, data, nli, tmp_path):
    for code in ("de", "fr"):
        shutil.copytree(data / "sst2", tmp_path / "languages" / code)
    options = ("--model", nli, "--languages", tmp_path / "languages", *QUICK)
    efl("recipe", "sst2", data, tmp_path / "out", *options, "--translate-train")
    result = Result.read(tmp_path / "out" / "metrics.json")
    assert list(result.languages) == ["de", "fr"] and result.rows["train"] == 3 * 4


def test_spare_rows_are_training_rows_that_were_not_drawn(efl, data, nli, tmp_path):
    efl("recipe", "rte", data, tmp_path, "--model", nli, "--spare", "--swap-pair", *QUICK)
    drawn, spare = (
        {r["row"] for r in lines(tmp_path / "bin" / f"{s}.jsonl")} for s in ("train", "valid")
    )
    assert not drawn & spare and len(drawn | spare) == 8


def test_negatives_are_fresh_unless_the_run_was_begun_otherwise(efl, data, nli, tmp_path):
    def negatives(name, folder, *more):
        options = ("--model", nli, "--k", 1, "--epochs", 1, *more)
        said = efl("recipe", name, data, tmp_path / folder, *options)
        trained = json.loads((tmp_path / folder / "model" / "run.json").read_text())
        return json.loads(said)["settings"]["negatives"], trained["--negatives"]

    assert negatives("trec", "new") == ("fresh", "fresh")
    assert negatives("trec", "old", "--negatives", "once") == ("once", "once")
    assert negatives("trec", "old") == ("once", "once")


def test_only_results_that_the_negatives_change_are_run_again():
    runs = plans.expand({"benchmark": ["sst2", "trec"], "method": ["efl", "lm-bff"]})
    renamed = [run for run in runs if run.name != replace(run, negatives="once").name]
    assert [(run.benchmark, run.method) for run in renamed] == [("trec", "efl")]


def test_a_sweep_is_shared_out_skips_what_is_done_and_cleans_up(
    efl, data, nli, tmp_path, monkeypatch
):
    command = ("benchmark", "sst2", "--data", data, "-o", tmp_path, "--model", nli, "--seeds", 2)
    command += ("--k", 1, *QUICK)
    efl(*command, "--shard", "2/2")
    assert len(efl(*command, "--dry-run").splitlines()) == 2
    table = efl(*command)
    assert len(read_all(tmp_path)) == len(list(tmp_path.iterdir())) == 4 and "[2 × 8]" in table
    monkeypatch.setattr(protocol, "run", None)
    assert efl(*command) == table
    assert "fewer than K=50" in efl.refusal(*command, "--k", 50)
    efl("report", tmp_path)
    assert (tmp_path / "shots.png").exists()


def test_stilts_close_trains_each_source_once_and_gives_a_matrix(efl, data, plain, tmp_path):
    efl(
        *(
            "benchmark",
            "sst2",
            "mr",
            "--data",
            data,
            "-o",
            tmp_path,
            "--model",
            plain,
            "--seeds",
            1,
        ),
        *(
            "--method",
            "stilts-close",
            "--source",
            "mr",
            "--source",
            "cr",
            "--source-rows",
            6,
            *QUICK,
        ),
    )
    pairs = {(r.settings.source, r.settings.benchmark) for r in read_all(tmp_path)}
    assert pairs == {("mr", "sst2"), ("cr", "sst2"), ("cr", "mr")}
    assert "[best 2 of 2 sources]" in efl("report", tmp_path)
    assert (tmp_path / "transfer.png").exists() and not (tmp_path / ".work").exists()


def test_the_papers_sweeps_have_its_cells(efl, tmp_path):
    counts = {
        name: sum(len(plans.expand(g)) for g in grids)
        for name, grids in plans.paper_grids().items()
    }
    assert (counts["table1"], counts["table5"], counts["table7"], counts["figure2"]) == (
        12,
        12,
        30,
        110,
    )
    assert len(efl("benchmark", "table6", "--data", ".", "-o", tmp_path, "--dry-run").split()) == 60
