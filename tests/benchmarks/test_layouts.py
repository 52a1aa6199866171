import json
import shutil
from collections import Counter

import pytest

from efl_fairseq.benchmarks import catalogue, layouts
from efl_fairseq.corpus.sampling import draw_shots, strata
from efl_fairseq.errors import UserError
from tests.benchmarks.published import write, write_benchmark, write_corpus


def load(name, folder, **options):
    return layouts.load(catalogue.get(name), folder, **options)


def made(name, folder, **options):
    write_benchmark(name, folder)
    return load(name, folder, **options)


@pytest.mark.parametrize("name", catalogue.names())
def test_every_benchmark_loads_whole(name, tmp_path):
    spec, splits = catalogue.get(name).spec, made(name, tmp_path)
    languages = {"xnli": ["de", "en", "zh"], "umsab": ["de", "es"]}
    assert list(splits.evaluation) == languages.get(name, [""])
    for rows in splits.evaluation.values():
        sizes = [len(group) for group in strata(rows, spec).values()]
        assert sizes == ([4, 8] if name == "os" else [4] * max(2, len(spec.labels)))
        assert all((row.second is not None) == spec.pair for row in rows)
        assert len({row.row for row in rows}) == len(rows)
        assert not {row.text for row in rows} & {row.text for row in splits.train}
    assert splits.train == [] if name in languages else draw_shots(splits.train, spec, 4, seed=0)


@pytest.mark.parametrize(
    ("name", "text", "second", "label"),
    [
        ("sst2", "{} , is n't it ?", None, "negative"),
        ("subj", "{} , a cliché …", None, "subjective"),
        ("imdb", "The {}. So one film is dull.", None, "negative"),
        ("cola", "The {}.", None, "unacceptable"),
        ("trec", "Which café 's {} ?", None, "abbreviation"),
        ("yelp", 'The {}. A "café".', None, "1 star"),
        ("agnews", "The {} Acme's new deal costs $5 <A.N>", None, "world"),
        ("mrpc", '"The {}.', "one film is dull", "not paraphrase"),
        ("qnli", "The {}.", "one film is dull?", "not entailment"),
        ("snli", "The {}.", "one film is dull", "contradiction"),
        ("stsb", "The {}.", "one film is dull", 0.8),
        ("boolq", "The {}.", "one film is dull", "no"),
        ("banking77", "My {}, why?", None, "card_arrival"),
    ],
)
def test_first_row(name, text, second, label, tmp_path):
    first = made(name, tmp_path).train[0]
    expected = (text.format("film 0 on monday was dull"), second, label, 1)
    assert (first.text, first.second, first.label, first.row) == expected


def test_blank_rows_are_kept(tmp_path):
    assert [(row.text, row.row) for row in made("cr", tmp_path).train[8:]] == [("", 9)]


def test_umsab_drops_neutral_rows_and_keeps_row_numbers(tmp_path):
    splits = made("umsab", tmp_path, train_file="german/train_text.txt")
    assert [row.row for row in splits.evaluation["de"][:4]] == [1, 3, 4, 6]
    assert len(splits.train) == 8 and splits.train[0].text.endswith("<3")


def test_a_raw_corpus_gives_2000_held_out_rows(tmp_path):
    write_corpus(("rt-polarity.neg", "rt-polarity.pos"), tmp_path, 510)
    splits = load("mr", tmp_path)
    held_out = splits.evaluation[""]
    assert Counter(row.label for row in held_out) == {"negative": 1000, "positive": 1000}
    assert sorted(row.row for row in splits.train + held_out) == list(range(1, 2041))
    assert held_out[0].text.endswith("cliché …")
    assert load("mr", tmp_path) == splits


def test_subj_under_its_authors_file_names(tmp_path):
    write(tmp_path / "quote.tok.gt9.5000", ["a gem", "a bore"])
    write(tmp_path / "plot.tok.gt9.5000", ["he leaves", "she returns"])
    splits = load("subj", tmp_path)
    labels = {row.text: row.label for row in splits.train + splits.evaluation[""]}
    assert (labels["a gem"], labels["he leaves"]) == ("subjective", "objective")


def test_the_corpus_is_never_paired_with_the_lm_bff_test_file(tmp_path):
    write_benchmark("mr", tmp_path)
    (tmp_path / "lm-bff" / "train.csv").unlink()
    with pytest.raises(UserError, match=r"lm-bff/train\.csv"):
        load("mr", tmp_path)
    with pytest.raises(UserError, match=r"ends in \.csv"):
        load("mr", tmp_path, train_file="rt-polarity.pos")


def test_os_draws_equally_from_its_three_published_classes(tmp_path):
    sizes = {0: 7, 1: 40, 2: 12}
    lines = [f"{kind},{kind} no. {n}" for kind, size in sizes.items() for n in range(size)]
    write(tmp_path / "labeled_data.csv", ["class,tweet", *lines])
    splits = load("os", tmp_path)
    for rows in (splits.train, splits.evaluation[""]):
        drawn = Counter((row.text[0], row.label) for row in rows)
        assert drawn == {("0", "offensive"): 3, ("1", "offensive"): 3, ("2", "benign"): 3}


def test_qqp_prefers_dev_to_heldout(tmp_path):
    write_benchmark("qqp", tmp_path)
    write(tmp_path / "heldout.tsv", ["question1\tquestion2\tis_duplicate", "a\tb\t1"])
    assert len(load("qqp", tmp_path).evaluation[""]) == 8
    (tmp_path / "dev.tsv").unlink()
    assert len(load("qqp", tmp_path).evaluation[""]) == 1


def test_boolq_as_in_superglue(tmp_path):
    line = json.dumps({"question": "is it wet", "passage": "It rains.", "idx": 0, "label": True})
    write(tmp_path / "train.jsonl", [line])
    write(tmp_path / "val.jsonl", [line, line])
    splits = load("boolq", tmp_path)
    assert [row.label for row in splits.train + splits.evaluation[""]] == ["yes"] * 3


def test_json_lines_drop_rows_with_no_agreed_label(tmp_path):
    rows = [{"sentence1": "a", "sentence2": "b", "gold_label": y} for y in ("-", "neutral")]
    for name in ("snli_1.0_train.jsonl", "snli_1.0_dev.jsonl", "other.jsonl"):
        write(tmp_path / name, map(json.dumps, rows))
    train = load("snli", tmp_path).train
    assert [(row.label, row.row) for row in train] == [("neutral", 2)]
    assert made("mnli", tmp_path, train_file="other.jsonl").train == train


def test_xnli_in_one_file_with_mnli_beside_it(tmp_path):
    lines = ["language\tgold_label\tsentence1\tsentence2", "de\tneutral\ta\tb", "th\tneutral\tc\td"]
    write(tmp_path / "xnli.dev.tsv", lines)
    write_benchmark("mnli", tmp_path)
    splits = load("xnli", tmp_path)
    assert {code: rows[0].text for code, rows in splits.evaluation.items()} == {
        "de": "a",
        "th": "c",
    }
    assert len(splits.train) == 12


@pytest.mark.parametrize("name", ["sst2", "mr", "os", "imdb"])
def test_translations_line_up_with_the_original(name, tmp_path):
    original = made(name, tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "translated" / "de")
    (tmp_path / "translated" / ".cache").mkdir()
    assert layouts.load_languages(catalogue.get(name), tmp_path / "translated") == {"de": original}


def test_a_translation_may_be_utf8_and_have_no_training_file(tmp_path):
    write(tmp_path / "zh" / "TREC_10.label", ["HUM:ind 他是谁"])
    splits = layouts.load_languages(catalogue.get("trec"), tmp_path)["zh"]
    assert (splits.train, splits.evaluation[""][0].text) == ([], "他是谁")


def test_missing_things_are_named(tmp_path):
    with pytest.raises(UserError, match=r"no folder .*absent.*Download"):
        load("rte", tmp_path / "absent")
    with pytest.raises(UserError, match=r"dev\.tsv"):
        load("rte", tmp_path)
    with pytest.raises(UserError, match="no sub-folders"):
        layouts.load_languages(catalogue.get("rte"), tmp_path)
    with pytest.raises(UserError, match=r"other\.tsv cannot be read"):
        made("rte", tmp_path, train_file="other.tsv")
    write_benchmark("imdb", tmp_path)
    shutil.rmtree(tmp_path / "test" / "pos")
    with pytest.raises(UserError, match="test/pos cannot be read"):
        load("imdb", tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("sst2", "dev.tsv", b"sentence\tlabel\nfine\t2\n", "line 2, has the label '2'"),
        ("sst2", "dev.tsv", b"sentence\tlabel\nfine\n", "line 2, has 1 columns"),
        ("sst2", "dev.tsv", b"index\tsentence\n0\tfine\n", "line 2, has no column 'label'"),
        ("sst2", "dev.tsv", b"fine\t1\n", "line 1, is not a header"),
        ("sst2", "dev.tsv", b"sentence\tlabel\n\xff\t1\n", "line 2, is not UTF-8"),
        ("sst2", "dev.tsv", b"", "no labelled rows"),
        ("stsb", "dev.tsv", b"sentence1\tsentence2\tscore\na\tb\tnan\n", "from 0 to 5"),
        ("yelp", "test.csv", b'"1","cut short', "is not CSV"),
        ("boolq", "dev.jsonl", b"[1]\n", "line 1, is not a JSON object"),
        ("umsab", "german/test_labels.txt", b"0\n", "has 1. Each text"),
    ],
)
def test_a_malformed_file_is_named(name, file, content, message, tmp_path):
    write_benchmark(name, tmp_path)
    (tmp_path / file).write_bytes(content)
    with pytest.raises(UserError, match=f"{file}.*{message}"):
        load(name, tmp_path)
