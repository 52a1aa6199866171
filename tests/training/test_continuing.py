"""`efl train NEW --model OLD`."""

from dataclasses import replace

import pytest

from tests.tiny import tickets, write_csv

OLD, NEW = tickets(6, ("billing", "delivery")), tickets(6, ("login",))
UNSEEN = tickets(10, seed=7)


@pytest.mark.parametrize("recipe", ["instant", "fast", "default"])
def test_a_file_of_one_new_class_gives_the_model_of_all_rows(train, tmp_path, recipe):
    train(OLD, name="old", recipe=recipe)
    grown = train(NEW, name="grown", recipe=None, start=tmp_path / "old")
    anew = train(OLD + NEW, name="anew", recipe=recipe)
    assert (grown.labels, grown.about["recipe"]) == (anew.labels, recipe)
    assert grown.probabilities(UNSEEN) == pytest.approx(anew.probabilities(UNSEEN), abs=1e-3)


def test_a_text_that_comes_again_is_corrected(train, tmp_path):
    train(OLD, name="old")
    model = train([replace(OLD[0], label="Delivery")], start=tmp_path / "old")
    assert len(model.rows) == len(OLD)
    assert [row.label for row in model.rows if row.text == OLD[0].text] == ["delivery"]


def test_a_folder_without_its_rows_says_so_before_it_forgets(train, efl, tmp_path):
    train(OLD, "--no-keep-rows", name="old")
    files = filter(lambda path: path.is_file(), (tmp_path / "old").rglob("*"))
    assert not any(OLD[0].text.encode() in file.read_bytes() for file in files)
    data = write_csv(tmp_path / "new.csv", NEW)
    refusal = efl.refusal("train", data, "--model", tmp_path / "old", "-o", tmp_path / "grown")
    assert "would forget 'billing', 'delivery'" in refusal and not (tmp_path / "grown").exists()
