from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings


def store(folder, accuracy, name="sst2", languages=None, hardware="a CPU", **settings):
    chosen = Settings(name, max_eval=400, **settings).with_model()
    metrics = {"accuracy": accuracy, "macro_f1": accuracy}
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
    assert "| LM-BFF | not run<br>*79.9 (6.0)*" in page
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
    section = efl("report", tmp_path).split("## ")[1]
    scores = section.split("Seconds to train")[0]
    assert "| Default recipe | 90.0 [1 × 400] |" in scores
    assert "| SetFit | 80.0 [1 × 400] |" in scores and "| EFL | 70.0 [1 × 400] |" in scores
    assert "TREC" not in section and "spare" not in section


def test_times_are_compared_only_on_the_same_split_and_hardware(efl, tmp_path):
    store(tmp_path, 0.9, method="default")
    store(tmp_path, 0.5, method="default", seed=2)
    store(tmp_path, 0.4, method="default", seed=3)
    store(tmp_path, 0.3, method="default", distill=100)
    store(tmp_path, 0.8, method="setfit", model="an-embedder")
    store(tmp_path, 0.2, method="setfit", model="an-embedder", seed=2, hardware="a GPU")
    seconds = efl("report", tmp_path).split("Seconds to train")[1].split("## ")[0]
    assert seconds.strip().splitlines()[2:] == [
        "| Default recipe | 90 [1] |",
        "| SetFit | 80 [1] |",
    ]


def test_a_page_of_the_users_is_not_replaced(efl, tmp_path):
    assert "no results" in efl.refusal("report", tmp_path)
    store(tmp_path, 0.9)
    (tmp_path / "README.md").write_text("mine")
    assert "Move it" in efl.refusal("report", tmp_path)
