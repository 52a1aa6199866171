from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import Places, draw

SENTENCES = [f"it 's a film of {n} acts , is n't it ?\t{n % 2}" for n in range(20)]
PHRASES = [f"phrase {n}\t{n % 2}" for n in range(60)]


def sst2(folder, **settings):
    for name in ("train.tsv", "dev.tsv"):
        (folder / name).write_text("\n".join(["sentence\tlabel", *PHRASES, *SENTENCES]))
    return draw(Settings("sst2", **settings), Places(folder))


def test_shots_follow_the_seed_and_grow_with_k(tmp_path):
    first = sst2(tmp_path, k=4).train
    assert first == sst2(tmp_path, k=4).train != sst2(tmp_path, k=4, seed=2).train
    assert sorted(row.label for row in first) == ["negative"] * 4 + ["positive"] * 4
    assert set(first) < set(sst2(tmp_path, k=8).train)


def test_sst2_shots_are_sentences_while_there_are_enough(tmp_path):
    assert all(row.text.endswith("?") for row in sst2(tmp_path, k=10).train)
    assert len(sst2(tmp_path, k=11).train) == 22
    assert len(sst2(tmp_path, k=None).train) == 80


def test_every_seed_is_scored_on_the_same_rows(tmp_path):
    one, two = (sst2(tmp_path, max_eval=9, seed=seed).evaluation[""] for seed in (1, 2))
    assert one == two and len(one) == 9


def test_detokenizing_keeps_the_draw(tmp_path):
    plain, joined = sst2(tmp_path), sst2(tmp_path, detokenize=True)
    assert [row.row for row in plain.train] == [row.row for row in joined.train]
    for row in (joined.train[0], joined.evaluation[""][-1]):
        assert row.text.startswith("it's") and row.text.endswith("acts, isn't it?")


def test_untokenized_corpora_are_left_alone(tmp_path):
    for name in ("train.tsv", "dev.tsv"):
        (tmp_path / name).write_text("xx\t1\t\tLeft , as it is .")
    rows = draw(Settings("cola", k=None, detokenize=True), Places(tmp_path))
    assert rows.train[0].text == "Left , as it is ."
