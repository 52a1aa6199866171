from statistics import mean

import pytest

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.paper import figure

TABLE_7 = [name for name in catalogue.names()[:18] if name not in ("trec", "yelp", "agnews")]
TABLE_8 = ["mpqa", "subj", "imdb", "os", "cola", "qqp", "qnli", "stsb"]
TABLE_9 = ["sst2", "mr", "cr", "mpqa", "subj", "os", "cola"]


@pytest.mark.parametrize(
    ("name", "method", "options", "expected"),
    [
        ("SST-2", "efl", {}, (90.8, 1.0)),
        ("sst2", "efl", {"description": "It was great", "metric": "accuracy"}, (90.8, 1.0)),
        ("os", "efl", {"description": "It is peace and love"}, (74.3, 4.7)),
        ("imdb", "stilts-close", {}, (86.9, 4.0)),
        ("snli", "finetune", {"k": None}, (77.6, 8.8)),
        ("qqp", "majority", {"k": None}, (0.0, None)),
        ("yelp", "lm-bff", {}, (64.5, 2.5)),
        ("trec", "efl", {"metric": "macro_f1"}, (69.0, 4.9)),
        ("subj", "efl", {"k": 32}, (92.6, 0.9)),
        ("qqp", "efl", {"uca": True}, (81.5, 0.8)),
        ("mpqa", "finetune", {"uca": True}, (56.95, None)),
        ("cola", "efl-no-pt", {"multilingual": "translate-train"}, (69.2, 0.1)),
    ],
)
def test_a_figure_from_each_table(name, method, options, expected):
    assert figure(name, method, **options) == expected


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("banking77", "efl", {}),
        ("rte", "stilts-nli", {}),
        ("stsb", "majority", {}),
        ("sst2", "efl", {"k": 16}),
        ("subj", "efl", {"k": 16, "uca": True}),
        ("sst2", "finetune", {"uca": True}),
        ("cola", "efl", {"metric": "matthews"}),
        ("sst2", "efl", {"description": "It is fine"}),
        ("sst2", "lm-bff", {"description": "It is cute"}),
        ("imdb", "majority", {"multilingual": "zero-shot"}),
        ("sst2", "efl", {"multilingual": "zero-shot", "uca": True}),
    ],
)
def test_what_the_paper_did_not_measure(name, method, options):
    assert figure(name, method, **options) is None


@pytest.mark.parametrize(
    ("names", "method", "options", "average"),
    [
        (TABLE_7, "efl", {}, 79.5),
        (TABLE_7, "efl", {"uca": True}, 82.2),
        (TABLE_9, "majority", {"multilingual": "zero-shot"}, 55.3),
        (TABLE_9, "finetune", {"multilingual": "zero-shot"}, 61.9),
        (TABLE_9, "efl-no-pt", {"multilingual": "zero-shot"}, 62.4),
        (TABLE_9, "efl", {"multilingual": "zero-shot"}, 80.7),
        (TABLE_9, "finetune", {"multilingual": "translate-train"}, 67.0),
        (TABLE_9, "efl-no-pt", {"multilingual": "translate-train"}, 67.2),
        (TABLE_9, "efl", {"multilingual": "translate-train"}, 81.3),
    ],
)
def test_rows_give_the_papers_own_averages(names, method, options, average):
    means = [figure(name, method, **options)[0] for name in names]
    assert mean(means) == pytest.approx(average, abs=0.1)


@pytest.mark.parametrize(("method", "average"), [("finetune", 4.35), ("lm-bff", 3.38)])
def test_uca_gains_give_the_papers_own_averages(method, average):
    gains = [figure(name, method, uca=True)[0] - figure(name, method)[0] for name in TABLE_8]
    assert mean(gains) == pytest.approx(average, abs=0.01)
