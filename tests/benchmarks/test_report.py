import json

from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings


def store(folder, accuracy, name="sst2", languages=None, hardware="a CPU", **settings):
    chosen = Settings(name, max_eval=400, **settings).current()
    metrics = {"accuracy": accuracy, "macro_f1": accuracy, "matthews": 0.0}
    rows, seconds = {"train": 16, "evaluation": 400}, {"train": 100 * accuracy}
    result = Result(chosen, metrics, languages or {}, rows, seconds, hardware)
    result.write(folder / f"{chosen.name}.json")
    assert Result.read(folder / f"{chosen.name}.json") == result


def test_our_figures_stand_beside_the_papers(efl, tmp_path):
    store(tmp_path, 0.90, seed=1)
    store(tmp_path, 0.92, seed=2)
    store(tmp_path, 0.70, "mr")
    store(tmp_path, 0.55, model="roberta.base", source="mnli")
    store(tmp_path, 0.6, "xnli", {"de": {"accuracy": 0.6}}, multilingual="zero-shot")
    page = efl("report", tmp_path)
    assert (
        "| EFL | 91.0 (1.4) [2 × 400]<br>*90.8 (1.0)* | 70.0 [1 × 400] **not reproduced**" in page
    )
    assert "| LM-BFF |" not in page and "Table 4" not in page
    assert "| SST-2 | EFL, roberta.base, from mnli | accuracy | 55.0 [1 × 400] | – |" in page
    assert "| XNLI: EFL, zero-shot (**not held out**" in page and "rows) | 60.0 |" in page
    assert "(model-size.png)" in page
    assert (tmp_path / "README.md").read_text() == page


def test_the_default_recipe_stands_beside_its_rivals_on_the_same_rows(efl, tmp_path):
    store(tmp_path, 0.9, method="default")
    store(tmp_path, 0.5, method="default", spare=True)
    store(tmp_path, 0.8, method="setfit", model="an-embedder")
    store(tmp_path, 0.7)
    store(tmp_path, 0.6, "trec")
    section = efl("report", tmp_path).split("## ")[2]
    assert "| Default recipe | 90.0 [1 × 400] |" in section
    assert "| SetFit | 80.0 [1 × 400] |" in section and "| EFL | 70.0 [1 × 400] |" in section
    assert "TREC" not in section and "spare" not in section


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
    for method, accuracy in (("efl", 0.9), ("finetune", 0.4)):
        store(tmp_path, accuracy, "xnli", method=method, multilingual="zero-shot")
    table = efl("report", tmp_path).split("## ")[1]
    assert "XNLI +50.0 [1], not held out |" in table
    assert "at K=8 | SST-2 +5.0 [1] | Too few runs |" in table
    assert "training | SST-2 +20.0 (0.0) [3], MPQA +30.0 (0.0) [3] | Holds |" in table
    assert "pairs | SST-2 -10.0 (0.0) [3], MPQA +10.0 (0.0) [3] | Holds on MPQA only |" in table
    assert "K=32 | SST-2 +20.0 [1] | Too few runs |" in table


def test_a_verdict_does_not_rest_on_rows_that_the_checkpoint_has_seen(efl, tmp_path):
    for seed in (1, 2, 3):
        for name in ("umsab", "xnli"):
            for method, accuracy in (("efl", 0.9), ("finetune", 0.4)):
                store(tmp_path, accuracy, name, seed=seed, method=method, multilingual="zero-shot")
    assert "| Holds on UMSAB only; XNLI is no evidence |" in efl("report", tmp_path)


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


def test_task_folders_get_a_table_of_their_own(efl, tmp_path):
    for name, accuracy in (("task-a", 0.9), ("task-b", 0.5)):
        store(tmp_path, accuracy, name, method="instant")
    store(tmp_path, 0.8, "task-a", method="blend")
    store(tmp_path, 0.7, method="stilts-close", source="mr")
    speeds = {"hardware": "a CPU", "a": {"texts_a_second": {"instant": 4, "blend": 5}}}
    (tmp_path / "speed.json").write_text(json.dumps(speeds))
    page = efl("report", tmp_path)
    assert "(trade-off.png)" in page and (tmp_path / "trade-off.png").exists()
    assert "| a | 80.0 [1 × 400] | 90.0 [1 × 400] |" in page and "| b | – | 50.0 [1 × 400]" in page


def test_a_page_of_the_users_is_not_replaced(efl, tmp_path):
    assert "no results" in efl.refusal("report", tmp_path)
    store(tmp_path, 0.9)
    (tmp_path / "README.md").write_text("mine")
    assert "Move it" in efl.refusal("report", tmp_path)
