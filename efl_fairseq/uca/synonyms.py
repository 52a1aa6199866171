"""Synonyms for UCA's substitution, from a user's file or from WordNet's database files."""

import os
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from efl_fairseq.errors import UserError

Synonyms = dict[str, tuple[str, ...]]
_Folder = Path | zipfile.Path

_PARTS_OF_SPEECH = ("adj", "adv", "verb", "noun")
_SYSTEM_FOLDERS = ("/usr/share/wordnet", "/usr/local/WordNet-3.0/dict")
_NLTK_PREFIXES = ("/usr/share", "/usr/local/share", "/usr/lib", "/usr/local/lib")


def load_synonyms(source: str = "") -> Synonyms:
    """Maps words in lower case to their synonyms. With no `source`, looks for WordNet."""
    if not source:
        for place in usual_places():
            if folder := _database_in(place):
                return _read_wordnet(folder)
        raise UserError(
            "Synonym substitution is on, and WordNet was not found. Install it (on Debian, the "
            "package wordnet-base), or give --uca-synonyms a WordNet folder or a file of synonyms."
        )
    path = Path(source).expanduser()
    if folder := _database_in(path):
        return _read_wordnet(folder)
    if not path.exists():
        raise UserError(f"There is nothing at {path}. Check the path given to --uca-synonyms.")
    if path.is_dir() or path.suffix == ".zip":
        raise UserError(
            f"{path} is not a whole WordNet database. Give --uca-synonyms the folder that holds "
            "index.noun, data.noun and their like for verbs, adjectives and adverbs."
        )
    return _read_groups(path)


def usual_places() -> Iterator[Path]:
    """Yields the places where WordNet's tools, system packages and NLTK keep the database."""
    yield from (Path(os.environ[name]) for name in ("WNSEARCHDIR", "WNHOME") if os.getenv(name))
    yield from map(Path, _SYSTEM_FOLDERS)
    roots = [Path(root) for root in os.getenv("NLTK_DATA", "").split(os.pathsep) if root]
    prefixes = (Path.home(), sys.prefix, Path(sys.prefix, "share"), *_NLTK_PREFIXES)
    for root in roots + [Path(prefix, "nltk_data") for prefix in prefixes]:
        yield from (root / "corpora" / "wordnet", root / "corpora" / "wordnet.zip")


def _database_in(place: Path) -> _Folder | None:
    root: _Folder = zipfile.Path(place) if zipfile.is_zipfile(place) else place
    names = [f"{kind}.{part}" for kind in ("index", "data") for part in _PARTS_OF_SPEECH]
    for folder in (root, root / "dict", root / "wordnet"):
        if all((folder / name).is_file() for name in names):
            return folder
    return None


def _read_groups(path: Path) -> Synonyms:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save the synonyms as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    synonyms: Synonyms = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        group = [word.strip() for word in re.split(r"[,\t，、،]", line) if word.strip()]
        if len({word.lower() for word in group}) < 2:
            raise UserError(
                f"{path}, line {number}, has fewer than two different words. Put words that mean "
                "the same on one line, with commas or tabs between them."
            )
        for key in map(str.lower, group):
            others = (word for word in group if word.lower() != key)
            synonyms[key] = tuple(dict.fromkeys((*synonyms.get(key, ()), *others)))
    if not synonyms:
        raise UserError(f"{path} holds no synonyms. Add lines such as: big, large, huge")
    return synonyms


def _read_wordnet(folder: _Folder) -> Synonyms:
    """Takes only a word's commonest sense, since a rarer one would change what a text says."""
    # Imported here because it takes a second, and few runs substitute synonyms.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    commonest: dict[str, tuple[int, list[str]]] = {}
    try:
        for part in _PARTS_OF_SPEECH:
            for word, attested, members in _first_senses(folder, part):
                if word not in commonest or attested > commonest[word][0]:
                    commonest[word] = (attested, members)
    except (ValueError, LookupError, OSError, zipfile.BadZipFile) as error:
        raise UserError(f"The WordNet files in {folder} are damaged. Install it again.") from error
    synonyms: Synonyms = {}
    for word, (_, members) in commonest.items():
        # WordNet has no function words: its "in" is an inch, and its "or" is Oregon.
        if len(word) > 2 and "_" not in word and word not in ENGLISH_STOP_WORDS:
            others = [m.replace("_", " ") for m in members if m != word and m.islower()]
            if others and word in members:
                synonyms[word] = tuple(others)
    return synonyms


def _first_senses(folder: _Folder, part: str) -> Iterator[tuple[str, int, list[str]]]:
    """Yields each word, how many of its senses are attested, and the words of its first."""
    senses = {}
    for offset, _, _, count, *rest in _records(folder / f"data.{part}"):
        # An adjective may carry its position in brackets, as in "galore(ip)".
        senses[offset] = [word.partition("(")[0] for word in rest[: 2 * int(count, 16) : 2]]
    for word, _, count, *rest in _records(folder / f"index.{part}"):
        attested, first = rest[-int(count) - 1], rest[-int(count)]
        yield word, int(attested), senses[first]


def _records(path: _Folder) -> Iterator[list[str]]:
    for line in path.read_bytes().decode("utf-8").splitlines():
        # The licence at the top of each file is indented.
        if line and not line.startswith(" "):
            yield line.partition("|")[0].split()
