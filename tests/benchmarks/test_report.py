"""The results page, from made-up results."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from efl_fairseq.benchmarks import plots
from efl_fairseq.benchmarks.results import Result, read_all
from efl_fairseq.benchmarks.settings import Settings


def store(folder, accuracy, name="sst2", languages=None, more=None, version=None, **settings):
    """Stores a result whose macro-F1 is ten points below its accuracy."""
    chosen = Settings(name, **{"max_eval": 400} | settings).current()
    chosen = replace(chosen, recipe_version=version or chosen.recipe_version)
    metrics = {"accuracy": accuracy, "macro_f1": accuracy - 0.1, **(more or {"matthews": 0.0})}
    rows = {"train": 16, "evaluation": chosen.max_eval}
    result = Result(chosen, metrics, languages or {}, rows, {}, "a CPU")
    result.store(folder)
    assert Result.read(folder / f"{chosen.name}.json") == result


def section(page, heading):
    return page.split(f"\n## {heading}")[1].split("\n## ")[0]


def test_the_page_opens_with_each_benchmark_the_papers_figure_and_ours(efl, tmp_path):
    store(tmp_path, 0.90, seed=1)
    store(tmp_path, 0.92, seed=2)
    store(tmp_path, 0.70, "mr")
    assert "deberta" not in efl("report", tmp_path)
    store(tmp_path, 0.95, model="deberta.large.zeroshot")
    store(tmp_path, 0.85, "subj", model="deberta.large.zeroshot")
    store(tmp_path, 0.55, model="roberta.base", source="mnli")
    page = efl("report", tmp_path)
    first = [line for line in page.split("\n## ")[1].splitlines() if line.startswith("|")]
    assert len(first) == 2 + 18
    assert first[2:4] == [
        "| SST-2 | accuracy | 90.8 (1.0) | 91.0 (1.4) [2 × 400] | 95.0 [1 × 400] † |",
        "| MR | accuracy | 86.2 (0.8) | 70.0 [1 × 400] **not reproduced** |  |",
    ]
    assert "| Subj | accuracy | 80.0 (5.4) |  | 85.0 [1 × 400] |" in first
    assert "| EFL | 91.0 (1.4) [2 × 400]<br>*90.8 (1.0)* | 70.0 [1 × 400] **not" in page
    assert "| LM-BFF |" not in page and "Table 4" not in page and "Table 1" not in page
    assert "| SST-2 | EFL, roberta.base, from mnli | accuracy | 55.0 [1 × 400] | – |" in page
    assert "(model-size.png)" in page
    assert (tmp_path / "README.md").read_text() == page


def test_the_suites_means_are_over_unseen_tasks_and_draws_that_both_sides_ran(
    efl, tmp_path, monkeypatch
):
    stated = {"matthews": 0, "calibration_error": 0.05, "estimate_accuracy": 0.75}
    stated |= {"estimate_low": 0.65, "estimate_high": 0.85}
    for name, first, second in (("task-a", 0.8, 0.9), ("trec", 0.6, 0.7), ("task-agnews", 1, 1)):
        store(tmp_path, first, name, method="default", more=stated)
        store(tmp_path, second, name, method="default", more=stated, seed=2)
        store(tmp_path, 0.5, name, method="no-labels")
    store(tmp_path, 0.2, "task-tags", method="default", more={"f1": 0.6})
    store(tmp_path, 0.82, "task-a", method="setfit")
    store(tmp_path, 0.1, "task-agnews", method="setfit")
    store(tmp_path, 0.65, "trec", method="default", version=2, seed=2)
    store(tmp_path, 0.3, "trec", method="default", version=2, max_eval=100)
    store(tmp_path, 0.4, "task-a", method="default", k=32)
    speeds = {"hardware": "a CPU", "a": {"texts_a_second": {"default": 4, "setfit": 5, "fast": 9}}}
    (tmp_path / "speed.json").write_text(json.dumps(speeds))
    figures = []
    monkeypatch.setattr(plots, "save_figure", lambda figure, *_, **__: figures.append(figure))

    page = efl("report", tmp_path)
    lines = section(page, "The suite").splitlines()
    for line in (
        "| Accuracy / macro-F1 [draws] | Rows | Default recipe | SetFit | Default recipe, "
        "version 2 | No labels, deberta.base.zeroshot |",
        "| a | 400 | 85.0 / 75.0 [2] | 82.0 / 72.0 [1] |  | 50.0 / 40.0 [1] |",
        "| tags (micro-F1 / macro-F1) | 400 | 60.0 / 10.0 [1] |  |  |  |",
        "| TREC | 400 | 65.0 / 55.0 [2] |  | 65.0 / 55.0 [1] | 50.0 / 40.0 [1] |",
        "| agnews † | 400 | 100.0 / 90.0 [2] | 10.0 / 0.0 [1] |  | 50.0 / 40.0 [1] |",
        "| Calibration error |  | 0.050 |  |  |  |",
        "| The stated range held the accuracy |  | 2 of 6, 20 points wide |  |  |  |",
        "| Stated less measured accuracy |  | -8.3 |  |  |  |",
        "| Default recipe | 2, 4 | 75.0 / 65.0 |  |  |  |",
        "| SetFit | 1, 1 | 82.0 / 72.0 | 80.0 / 70.0 | -2.0 / -2.0 | -2.0 (a) / -2.0 (a) |",
        "| No labels, deberta.base.zeroshot | 2, 4 | 50.0 / 40.0 | 75.0 / 65.0 | +25.0 / +25.0 | "
        "+15.0 (TREC) / +15.0 (TREC) |",
        "![trade-off.png](trade-off.png)",
    ):
        assert line in lines
    others = section(page, "Other runs of the recipes")
    assert "| a | Default recipe, K=32 | 400 | 40.0 / 30.0 [1] |" in others
    assert "| TREC | Default recipe, version 2 | 100 | 30.0 / 20.0 [1] |" in others
    assert [text.get_text() for text in figures[0].axes[0].texts] == ["default 80.0", "SetFit 82.0"]


def test_the_stated_gain_is_compared_with_the_same_run_on_twice_the_rows(efl, tmp_path):
    def run(name, seed, stated, *accuracies):
        more = {"matthews": 0, "stated_gain": stated}
        for k, accuracy in zip((8, 16), accuracies, strict=False):
            store(tmp_path, accuracy, name, method="fast", k=k, seed=seed, more=more)

    run("task-a", 3, 0.5, 0.1)
    assert "| Gain from twice the rows" not in efl("report", tmp_path)
    run("task-a", 1, 0.04, 0.70, 0.80)
    run("task-a", 2, 0.06, 0.70, 0.74)
    run("trec", 1, 0.05, 0.60, 0.61)
    row = "| Gain from twice the rows |  | stated +5.0, measured +4.0, 3.0 apart [2] |"
    assert row in efl("report", tmp_path)


def test_the_projects_own_results_all_open(efl, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[2] / "docs" / "results", tmp_path / "results")
    assert len(read_all(stored)) == len(list(stored.glob("*-seed*.json")))
    assert "## The suite" in efl("report", stored)


def test_a_claim_is_judged_on_the_splits_that_both_sides_have(efl, tmp_path):
    for seed in (1, 2, 3):
        for name, untrained, augmented in (("sst2", 0.6, 0.7), ("mpqa", 0.5, 0.9)):
            store(tmp_path, 0.8, name, seed=seed)
            store(tmp_path, untrained, name, seed=seed, method="efl-no-pt")
            store(tmp_path, augmented, name, seed=seed, uca=True)
    store(tmp_path, 0.1, seed=4)
    for method, accuracy in (("finetune", 0.5), ("stilts-nli", 0.6), ("lm-bff", 0.75)):
        store(tmp_path, accuracy, method=method)
    store(tmp_path, 0.9, k=32)
    store(tmp_path, 0.8, k=32, method="finetune")
    table = section(efl("report", tmp_path), "The paper's claims")
    assert "at K=8 | SST-2 +5.0 [1] | Too few runs |" in table
    assert "training | SST-2 +20.0 (0.0) [3], MPQA +30.0 (0.0) [3] | Holds |" in table
    assert "pairs | SST-2 -10.0 (0.0) [3], MPQA +10.0 (0.0) [3] | Holds on MPQA only |" in table
    assert "K=32 | SST-2 +20.0 [1] | Too few runs |" in table


def test_xnli_counts_only_from_a_checkpoint_that_has_not_seen_it(efl, tmp_path):
    for seed in (1, 2, 3):
        for name in ("umsab", "xnli"):
            for method, accuracy in (("efl", 0.9), ("finetune", 0.4)):
                store(tmp_path, accuracy, name, seed=seed, method=method, multilingual="zero-shot")
    page = efl("report", tmp_path)
    assert "| UMSAB +50.0 (0.0) [3] | Too few runs |" in page and "| XNLI | EFL" not in page
    clean = {"model": "xlmr.base", "source": "mnli", "multilingual": "zero-shot"}
    for seed in (1, 2, 3):
        store(tmp_path, 0.6, "xnli", {"de": {"accuracy": 0.6}}, seed=seed, **clean)
    page = efl("report", tmp_path)
    assert "XNLI +20.0 (0.0) [3] | Holds |" in page
    assert "| XNLI: EFL, xlmr.base, from mnli, zero-shot | 60.0 (0.0) |" in page


def test_a_verdict_says_where_the_splits_disagree(efl, tmp_path):
    for seed, accuracy in enumerate((0.7, 0.79, 0.88), 1):
        for name, untrained in (("sst2", accuracy), ("mpqa", 0.5)):
            store(tmp_path, 0.8, name, seed=seed)
            store(tmp_path, untrained, name, seed=seed, method="efl-no-pt")
    assert "| Holds; within noise on SST-2 |" in efl("report", tmp_path)


def test_readings_are_compared_on_spare_rows_and_the_usual_one_meets_the_paper(efl, tmp_path):
    for negatives, accuracy in (("fresh", 0.8), ("once", 0.6)):
        store(tmp_path, accuracy, "trec", negatives=negatives)
        store(tmp_path, accuracy - 0.1, "trec", negatives=negatives, spare=True)
    store(tmp_path, 0.4, "subj", spare=True)
    store(tmp_path, 0.6, "subj", spare=True, seed=2)
    store(tmp_path, 0.7, "subj", spare=True, seed=2, epochs=30)
    page = efl("report", tmp_path)
    assert "| EFL, 30 epochs | +10.0 [1 × 400] |  |" in page
    assert "| EFL | 50.0 (14.1) [2 × 400] | 70.0 [1 × 400] |" in page
    assert "| EFL, negatives once |  | -20.0 [1 × 400] |" in page
    assert "| EFL | 80.0 [1 × 400]<br>*80.9 (3.1)* |" in page
    assert "| TREC | EFL, negatives once | accuracy | 60.0 [1 × 400] | – |" in page


def test_a_page_of_the_users_is_not_replaced(efl, tmp_path):
    assert "no results" in efl.refusal("report", tmp_path)
    store(tmp_path, 0.9)
    (tmp_path / "README.md").write_text("mine")
    assert "Move it" in efl.refusal("report", tmp_path)
