import pytest

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.errors import UserError

BENCHMARKS = [catalogue.get(name) for name in catalogue.names()]


def named(condition):
    return [benchmark.name for benchmark in BENCHMARKS if condition(benchmark)]


def test_the_papers_18_come_first():
    assert named(lambda b: b.figures) == catalogue.names()[:18]
    assert catalogue.names()[18:] == ["mnli", "xnli", "umsab", "banking77"]


@pytest.mark.parametrize(("spelling", "name"), [("SST-2", "sst2"), ("AG News", "agnews")])
def test_other_spellings(spelling, name):
    assert catalogue.get(spelling).name == name


def test_an_unknown_name_lists_every_choice():
    with pytest.raises(UserError, match=r"'sst5'.*sst2.*banking77"):
        catalogue.get("sst5")


def test_traits():
    metrics = {b.name: b.metric for b in BENCHMARKS if b.metric != "accuracy"}
    assert metrics == {"qqp": "f1", "mrpc": "f1", "stsb": "pearson"}
    assert named(lambda b: b.other_descriptions) == ["sst2", "os"]


@pytest.mark.parametrize("benchmark", BENCHMARKS[:-1], ids=lambda b: b.name)
def test_prompt_and_descriptions_follow_the_labels(benchmark):
    spec = benchmark.spec
    filled = spec.prompt.template.format(text="<a>", second="<b>", mask="<m>", sep=" ")
    assert "<a>" in filled and filled.count("<m>") == 1 and ("<b>" in filled) == spec.pair
    assert len(spec.prompt.words) == max(2, len(spec.labels))
    if spec.pair:
        assert spec.is_inference and spec.prompt.words[-1] == "yes"
    else:
        assert all(w in d for w, d in zip(spec.prompt.words, spec.descriptions, strict=True))


@pytest.mark.parametrize(
    ("name", "label", "description"),
    [
        ("sst2", "positive", "It was great"),
        ("subj", "objective", "It was objective"),
        ("os", "offensive", "It was hatespeech"),
        ("cola", "acceptable", "It was correct"),
        ("banking77", "country_support", "It is about country support."),
    ],
)
def test_the_last_label_and_its_description(name, label, description):
    spec = catalogue.get(name).spec
    assert (spec.labels[-1], spec.descriptions[-1]) == (label, description)


def test_a_model_carries_over_to_the_multilingual_sets():
    assert catalogue.get("umsab").spec == catalogue.get("sst2").spec
    assert catalogue.get("xnli").spec == catalogue.get("mnli").spec
