import shutil

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.uca import synonyms
from efl_fairseq.uca.synonyms import load_synonyms

# Made-up entries in the format of WordNet's database.
DATABASE = {
    "data.noun": "01 06 n 02 film 0 membrane 0 000 | a thin layer\n"
    "02 10 n 04 movie 0 film 1 moving_picture 0 Pic 0 001 @ 01 n 0000 | a story on a screen\n"
    "03 23 n 02 inch 0 in 0 000 | a length\n",
    "index.noun": "film n 2 1 @ 2 2 02 01\nin n 1 0 1 1 03\n",
    "data.verb": "01 32 v 02 film 0 shoot 0 000 | to record\n",
    "index.verb": "film v 1 0 1 1 01\n",
    "data.adj": "01 00 s 02 ample 0 galore(ip) 0 000 | plenty\n",
    "index.adj": "ample a 1 0 1 0 01\n",
    "data.adv": "",
    "index.adv": "",
}
EXPECTED = {"film": ("movie", "moving picture"), "ample": ("galore",)}


@pytest.fixture
def wordnet(tmp_path, monkeypatch):
    """A tiny database, on a machine that seems to have no other."""
    for name in ("WNSEARCHDIR", "WNHOME", "NLTK_DATA"):
        monkeypatch.delenv(name, raising=False)
    places = synonyms.usual_places
    monkeypatch.setattr(
        synonyms, "usual_places", lambda: (p for p in places() if p.is_relative_to(tmp_path))
    )
    folder = tmp_path / "wordnet"
    folder.mkdir()
    for name, content in DATABASE.items():
        (folder / name).write_text("  1 A licence comes first.\n" + content)
    return folder


def test_wordnet_gives_the_commonest_sense_and_no_function_words(wordnet):
    assert load_synonyms(str(wordnet)) == EXPECTED


def test_wordnet_is_found_through_its_variable(wordnet, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(wordnet))
    assert load_synonyms() == EXPECTED


def test_wordnet_is_found_in_nltks_zip(wordnet, tmp_path, monkeypatch):
    shutil.make_archive(str(tmp_path / "nltk" / "corpora" / "wordnet"), "zip", tmp_path, "wordnet")
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk"))
    assert load_synonyms() == EXPECTED


def test_each_fault_of_wordnet_has_its_message(wordnet):
    with pytest.raises(UserError, match=r"wordnet-base.*--uca-synonyms"):
        load_synonyms()
    with pytest.raises(UserError, match="nothing at"):
        load_synonyms(str(wordnet / "absent"))
    (wordnet / "data.noun").write_text("cut short")
    with pytest.raises(UserError, match="damaged"):
        load_synonyms(str(wordnet))
    (wordnet / "data.noun").unlink()
    with pytest.raises(UserError, match="not a whole WordNet"):
        load_synonyms(str(wordnet))


def test_a_users_groups_work_in_every_direction(tmp_path):
    path = tmp_path / "synonyms.txt"
    path.write_text("# sizes\nBig, large\n\nbig\tvery tall\n电影，影片\n", encoding="utf-8-sig")
    assert load_synonyms(str(path)) == {
        "big": ("large", "very tall"),
        "large": ("Big",),
        "very tall": ("big",),
        "电影": ("影片",),
        "影片": ("电影",),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a, b\nbig large\n", "line 2"), (b"\xff\xfe", "not UTF-8"), (b"\n", "no synonyms")],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "mine.txt").write_bytes(content)
    with pytest.raises(UserError, match=f"mine.txt.*{message}"):
        load_synonyms(str(tmp_path / "mine.txt"))
