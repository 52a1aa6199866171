"""Recipes, methods and sweeps, on made-up files in the published layouts and a tiny model."""

import json
import shlex
import shutil
import stat
from dataclasses import replace

import pytest

from efl_fairseq.benchmarks import catalogue, paper, protocol
from efl_fairseq.benchmarks.results import Result, find_result, read_all
from efl_fairseq.benchmarks.settings import METHODS, Settings, expand
from efl_fairseq.benchmarks.splits import Places, draw
from efl_fairseq.classifier.loading import load
from efl_fairseq.training import distill, train
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.training.job import run_fairseq
from efl_fairseq.zoo.folder import ModelFolder
from tests.benchmarks.published import write_benchmark
from tests.tiny import tickets, write_csv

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
    efl(
        "recipe", name, data / name, tmp_path, "--model", nli, "--k=1", "--epochs=1", "--max-eval=6"
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    answers = lines(tmp_path / "predictions.jsonl")
    assert catalogue.get(name).metric in metrics and metrics["rows"]["evaluation"] == len(answers)
    if name != "stsb":
        right = [row["label"] == row["truth"] for row in answers]
        assert metrics["accuracy"] == pytest.approx(sum(right) / len(right))


@pytest.mark.parametrize("method", ["finetune", "stilts-nli", "lm-bff", "efl-no-pt", "blend"])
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
    options = ("--method", "blend", "--model", nli, f"--{option}", 12)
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


def test_capitalizing_changes_only_the_first_letter_of_each_text(data):
    plain, capital = (
        draw(Settings("boolq", k=2, capitalize=wanted), Places(data)) for wanted in (False, True)
    )
    before, after = (
        [text for row in rows.train + rows.evaluation[""] for text in (row.text, row.second)]
        for rows in (plain, capital)
    )
    assert before != after and not any(text[0].islower() for text in after)
    assert [text[1:] for text in before] == [text[1:] for text in after]


def test_readings_are_swept_and_reported_as_gains_on_spare_rows(efl, data, nli, tmp_path):
    command = ("benchmark", "stsb", "--data", data, "-o", tmp_path, "--model", nli, "--spare")
    command += ("--seeds", 1, *QUICK)
    form = ("--uca-pair-form", "section-5.1")
    assert "Add --uca" in efl.refusal(*command, *form)
    efl(*command, "--regression-scale=probability", "--regression-scale=log-odds")
    efl(*command, "--uca", *form)
    options = sorted(" ".join(result.settings.options()) for result in read_all(tmp_path))
    assert options == ["", "--regression-scale log-odds", "--uca --uca-pair-form section-5.1"]
    page = efl("report", tmp_path)
    assert "regression scale log-odds" in page and "pair form section-5.1" in page


def test_a_sweep_is_shared_out_skips_what_is_done_and_cleans_up(
    efl, data, nli, tmp_path, monkeypatch
):
    command = ("benchmark", "sst2", "--data", data, "-o", tmp_path, "--model", nli, "--seeds", 2)
    command += ("--k", 1, *QUICK)
    efl(*command, "--shard", "2/2")
    assert len(efl(*command, "--dry-run").splitlines()) == 2
    table = efl(*command)
    assert len(read_all(tmp_path)) == len(list(tmp_path.iterdir())) == 4 and "[2 × 8]" in table
    monkeypatch.setattr(protocol, "train_and_score", None)
    assert efl(*command) == table
    assert efl(*command, "--k", 50) == table and "fewer than K=50" in efl.err
    assert "fewer than K=50" in efl.refusal(*command[:8], "--k", 50)
    efl("report", tmp_path)
    assert (tmp_path / "shots.png").exists()


def test_stilts_close_trains_each_source_once_and_gives_a_matrix(efl, data, plain, tmp_path):
    command = ("benchmark", "sst2", "mr", "--data", data, "-o", tmp_path, "--model", plain)
    sources = ("--method=stilts-close", "--source=mr", "--source=cr", "--source-rows=6")
    efl(*command, "--seeds=1", *sources, *QUICK)
    pairs = {(r.settings.source, r.settings.benchmark) for r in read_all(tmp_path)}
    assert pairs == {("mr", "sst2"), ("cr", "sst2"), ("cr", "mr")}
    assert "[best 2 of 2 sources]" in efl("report", tmp_path)
    assert (tmp_path / "transfer.png").exists() and not (tmp_path / ".work").exists()


def test_the_papers_sweeps_have_its_cells(efl, tmp_path):
    counts = {name: sum(len(expand(g)) for g in grids) for name, grids in paper.sweeps().items()}
    assert (counts["table1"], counts["table5"], counts["table7"], counts["figure2"]) == (
        12,
        12,
        30,
        110,
    )
    assert len(efl("benchmark", "table6", "--data", ".", "-o", tmp_path, "--dry-run").split()) == 60


def test_negatives_are_a_setting_only_where_they_are_drawn(efl, data, nli, tmp_path):
    grid = {"benchmark": ["sst2", "trec"], "method": ["efl", "lm-bff"], "negatives": ["once"]}
    drawn_once = [(run.benchmark, run.method) for run in expand(grid) if run.negatives == "once"]
    assert drawn_once == [("trec", "efl")]
    efl("recipe", "trec", data, tmp_path, "--model", nli, "--negatives=once", *QUICK)
    assert json.loads((tmp_path / "model" / "run.json").read_text())["--negatives"] == "once"


def test_the_two_steps_around_fairseq_train_give_the_whole_runs_result(efl, data, nli, tmp_path):
    flags = ("--model", nli, "--method=stilts-nli", "--k=full", "--epochs=1")
    whole = json.loads(efl("recipe", "sst2", data, tmp_path / "whole", *flags))
    command = ("recipe", "sst2", data, out := tmp_path / "steps", *flags)
    added = shlex.split(efl(*command, "--step=binarize"))
    assert added[:2] == ["--batch-size", "32"] and added[-3:] == ["--head", "classifier", "--cpu"]
    assert "Run fairseq-train first" in efl.refusal(*command, "--step=evaluate")
    options = [*Hyperparameters().options(), *added]
    line = command_line(out / "bin", out / "model", str(nli), options, seed=1, gpu=False)
    run_fairseq(line, tmp_path / "log")
    steps = json.loads(efl(*command, "--step=evaluate"))
    assert steps | {"seconds": None} == whole | {"seconds": None}
    assert "other settings" in efl.refusal(*command, "--seed=2", "--step=evaluate")
    assert "one fairseq-train line" in efl.refusal(*command, "--method=blend", "--step=binarize")


def write_task(folder, train, test, header=("text", "label")):
    folder.mkdir(parents=True)
    write_csv(folder / "train.csv", train, header)
    write_csv(folder / "test.csv", test, header)
    return folder


def test_a_task_folder_of_pairs_is_a_benchmark_and_stays_private(efl, nli, tmp_path):
    rows = [
        replace(row, second=f"ticket {row.row}", label=("no", "yes")[row.row % 2])
        for row in tickets()
    ]
    task = write_task(tmp_path / "pairs", rows[:8], rows[8:], ("question", "answer", "label"))
    (task / "train.csv").chmod(0o600)
    out, flags = tmp_path / "out", ("--model", nli, *QUICK)
    efl("recipe", task, out, *flags, "--pair-column=answer")
    assert load(out / "model").spec.is_inference
    assert stat.S_IMODE((out / "bin" / "train.jsonl").stat().st_mode) == 0o600
    (task / "about.json").write_text('{"pair_column": "answer"}')
    efl("benchmark", task, "-o", tmp_path / "results", "--method=efl", "--seeds=1", *flags)
    assert read_all(tmp_path / "results")[0].metrics == read_all(out)[0].metrics
    assert "other rows of the task" in efl.refusal("recipe", task, out, *flags)
    write_csv(task / "test.csv", rows[9:], ("question", "answer", "label"))
    assert "have changed" in efl.refusal("benchmark", task, "-o", tmp_path / "results")


def test_a_sweep_goes_on_past_a_small_class_and_a_failed_run(efl, embedders, tmp_path):
    write_task(tmp_path / "tasks" / "large", tickets(6), tickets(2, seed=1))
    write_task(tmp_path / "tasks" / "small", tickets(3), tickets(2, seed=1))
    command = ("benchmark", tmp_path / "tasks", "-o", tmp_path / "out", "--seeds=1")
    efl(*command, "--method=fast", "--k=2", "--k=4", "--k=full")
    assert "Skipping runs on task-small: The class 'billing' has 3 rows" in efl.err
    assert len(read_all(tmp_path / "out")) == 5
    said = efl.refusal(*command, "--method=lm-bff", "--method=majority", "--k=2", "--model=./none")
    assert "2 of 4 runs failed" in said and len(read_all(tmp_path / "out")) == 7


def test_a_recipe_is_run_as_a_user_runs_it(efl, nli, tmp_path, monkeypatch):
    task, asked = write_task(tmp_path / "task", tickets(8), tickets(3, seed=1)), []

    def fit(rows, spec, options):
        asked.append((options.recipe, options.model, options.max_rows))
        return train.fit(rows, spec, replace(options, recipe="fast", model=None)).noting(
            estimate={"accuracy": 0.6, "low": 0.5, "high": 0.7}, learning_curve={"gain": 0.03}
        )

    monkeypatch.setattr(protocol, "fit", fit)
    command = ("benchmark", task, "-o", tmp_path / "out", "--seeds=1")
    efl(*command)
    efl(*command, "--model=roberta.large.mnli")
    assert asked == [("default", None, None), ("default", "roberta.large.mnli", None)]
    chosen, named = sorted(read_all(tmp_path / "out"), key=lambda r: bool(r.settings.model))
    assert (chosen.settings.model, named.settings.model) == (None, "roberta.large.mnli")
    stated = {"estimate_accuracy": 0.6, "estimate_low": 0.5, "stated_gain": 0.03}
    assert stated.items() <= chosen.metrics.items()
    assert {"accuracy", "macro_f1", "calibration_error"} <= chosen.metrics.keys()
    assert "--method blend" in efl.refusal(*command, "--epochs=2")


def test_no_labels_gives_the_checkpoints_own_answers_once(efl, data, embedders, tmp_path):
    efl("benchmark", "trec", "--data", data, "-o", tmp_path, "--method=no-labels", "--k=2", "--k=4")
    (result,) = read_all(tmp_path)
    rows = draw(result.settings, Places(data))
    described = dict(zip(rows.spec.labels, rows.spec.descriptions, strict=True))
    model, scored = load("deberta.base.zeroshot", descriptions=described), rows.evaluation[""]
    right = [model.predict(row.text) == row.label for row in scored]
    assert result.metrics["accuracy"] == sum(right) / len(right) and result.rows["train"] == 0


@pytest.mark.parametrize(
    ("stored", "today"),
    [
        ({"method": "efl"}, {"model": "roberta.large.mnli", "negatives": "once"}),
        ({"method": "default"}, {"method": "blend"}),
        ({"method": "fast", "negatives": "once"}, {"method": "fast"}),
        ({"method": "default", "recipe_version": 2}, {"method": "default", "recipe_version": 2}),
    ],
)
def test_an_earlier_result_is_found_by_its_settings(tmp_path, stored, today):
    settings = {"benchmark": "trec", "model": "roberta.large.mnli", **stored}
    body = {"settings": settings, "languages": {}, "rows": {}, "seconds": {}, "hardware": ""}
    body |= {"format": "efl-result", "version": 2, "accuracy": 0.5}
    (tmp_path / "trec-some-name-seed1-00000000.json").write_text(json.dumps(body))
    assert find_result(tmp_path, Settings("trec", **today)).metrics == {"accuracy": 0.5}
    assert find_result(tmp_path, Settings("trec").current()) is None


def test_a_new_result_leaves_an_earlier_one_that_has_its_name(tmp_path):
    today = Settings("trec").current()
    body = {"settings": {"benchmark": "trec", "model": today.model}, "hardware": ""}
    body |= {"format": "efl-result", "version": 1, "accuracy": 0.5}
    body |= {"languages": {}, "rows": {}, "seconds": {}}
    (tmp_path / f"{today.name}.json").write_text(json.dumps(body))
    for accuracy in (0.7, 0.8):
        Result(today, {"accuracy": accuracy}, {}, {}, {}, "").store(tmp_path)
    found = {r.settings.negatives: r.metrics["accuracy"] for r in read_all(tmp_path)}
    assert found == {"once": 0.5, "fresh": 0.8}
    assert find_result(tmp_path, today).metrics == {"accuracy": 0.8}
    assert len(list(tmp_path.iterdir())) == 2
