"""Small made-up data sets in each benchmark's published layout, oddities included.

The layouts are written out here, not taken from the catalogue, so that they can check it. The
sentences are made up and model-labelled. Each split has `rows_per_class` rows of each class
(STS-B on each side of the median; OS of each of its three published classes).
"""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from efl_fairseq.benchmarks import catalogue

NLI = ("contradiction", "neutral", "entailment")
_THINGS = ("film", "meal", "camera", "hotel", "book", "concert", "train")
_VERDICTS = ("dull", "lovely", "slow", "bright", "noisy", "calm")


def rows(labels: Sequence[object], count: int, split: str) -> Iterator[tuple[str, str, str]]:
    """Label, text and second text. No text comes twice, and each shows its class and split."""
    day = "monday" if split == "train" else "friday"
    for turn in range(count):
        for place, label in enumerate(labels):
            thing, verdict = _THINGS[turn % len(_THINGS)], _VERDICTS[place % len(_VERDICTS)]
            number = turn * len(labels) + place
            yield (
                str(label),
                f"{thing} {number} on {day} was {verdict}",
                f"one {thing} is {verdict}",
            )


def write(path: Path, lines: Iterable[str], end: str = "\n", encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode(encoding))


def _write_csv(
    path: Path, table: Iterable[Sequence[object]], end: str = "\n", quote_all: bool = False
) -> None:
    buffer = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(buffer, lineterminator=end, quoting=quoting).writerows(table)
    write(path, [buffer.getvalue()], end="")


def _glue(header: str, row: str, labels: Sequence[object], folder: Path, count: int) -> None:
    """In `header` and `row`, a bar stands for a tab."""
    for split in ("train", "dev"):
        lines = [row.format(y=y, a=a, b=b) for y, a, b in rows(labels, count, split)]
        lines = [header, *lines] if header else lines
        write(folder / f"{split}.tsv", (line.replace("|", "\t") for line in lines))


def _cola(folder: Path, count: int) -> None:
    _glue("", "xx01|{y}||The {a}.", (0, 1), folder, count)
    (folder / "dev.tsv").write_bytes((folder / "dev.tsv").read_bytes().rstrip())


def _nli(ids: str, dev: str, folder: Path, count: int) -> None:
    parses = "sentence1_binary_parse sentence2_binary_parse sentence1_parse sentence2_parse"
    before = f"index {ids} {parses}".split()
    for split, name, votes in (("train", "train.tsv", 1), ("dev", dev, 5)):
        names = [f"label{vote + 1}" for vote in range(votes)]
        table = [[*before, "sentence1", "sentence2", *names, "gold_label"]]
        for number, (label, text, second) in enumerate(rows(NLI, count, split)):
            # Some training rows have five votes under a header that names one.
            given = ["neutral"] * (5 if number == 0 else votes)
            table.append(["0"] * len(before) + [f"The {text}.", f"{second} ", *given, label])
        write(folder / name, map("\t".join, table))


def write_corpus(names: Sequence[str], folder: Path, count: int) -> None:
    """A sentence a line and a class a file, holding the rows of both of LM-BFF's files."""
    every = [*rows(names, count, "train"), *rows(names, count, "test")]
    for name in names:
        lines = (f"{text} , a cliché … " for label, text, _ in every if label == name)
        write(folder / name, lines, encoding="cp1252" if name.startswith(("rt", "s")) else "utf-8")


def _lm_bff(names: Sequence[str], folder: Path, count: int) -> None:
    write_corpus(names, folder, count)
    for split in ("train", "test"):
        table = [(label, f"{text} , a cliché …") for label, text, _ in rows((0, 1), count, split)]
        _write_csv(folder / "lm-bff" / f"{split}.csv", table)


def _cr(folder: Path, count: int) -> None:
    _lm_bff(("custrev.neg", "custrev.pos"), folder, count)
    with (folder / "lm-bff" / "train.csv").open("a") as file:
        file.write("1,\n")


def _os(folder: Path, count: int) -> None:
    header = ["", "count", "hate_speech", "offensive_language", "neither", "class", "tweet"]
    every = [*rows(range(3), count, "train"), *rows(range(3), count, "test")]
    table = [[0, 3, 1, 1, 1, y, f'"{text}"\n&amp; more &#128514;'] for y, text, _ in every]
    _write_csv(folder / "labeled_data.csv", [header, *table])


def _imdb(folder: Path, count: int) -> None:
    for split in ("train", "test"):
        for number, (label, text, second) in enumerate(rows(("neg", "pos"), count, split)):
            path = folder / split / label / f"{number}_{2 if label == 'neg' else 9}.txt"
            write(path, [f"The {text}.<br /><br />So {second}."], end="")


def _trec(folder: Path, count: int) -> None:
    labels = ("ABBR:exp", "ENTY:other", "DESC:def", "HUM:ind", "LOC:city", "NUM:date")
    for split, name in (("train", "train_5500.label"), ("test", "TREC_10.label")):
        lines = (f"{y} Which café 's {text} ?" for y, text, _ in rows(labels, count, split))
        write(folder / name, lines, encoding="latin-1")


def _zhang(classes: int, cells: Sequence[str], folder: Path, count: int) -> None:
    for split in ("train", "test"):
        written = rows(range(1, classes + 1), count, split)
        table = [[y, *(cell.format(a=a, b=b) for cell in cells)] for y, a, b in written]
        _write_csv(folder / f"{split}.csv", table, quote_all=True)


def _boolq(folder: Path, count: int) -> None:
    for split in ("train", "dev"):
        lines = (
            json.dumps({"question": b, "title": "Note", "answer": y == "1", "passage": f"The {a}."})
            for y, a, b in rows((0, 1), count, split)
        )
        write(folder / f"{split}.jsonl", lines)


def _xnli(folder: Path, count: int) -> None:
    for language, word in (("en", "Yes"), ("de", "Ja"), ("zh", "是的")):
        lines = (f"{word}, {a}.\t{b}\t{y}" for y, a, b in rows(NLI, count, "dev"))
        write(folder / f"dev-{language}.tsv", lines, end="\r\n")


def _umsab(folder: Path, count: int) -> None:
    for language in ("german", "spanish"):
        for split in ("train", "test"):
            written = list(rows(range(3), count, split))
            texts = "\n".join(f"@user {text} &lt;3" for _, text, _ in written)
            write(folder / language / f"{split}_text.txt", [texts], end="")
            labels = "\n".join(label for label, _, _ in written)
            write(folder / language / f"{split}_labels.txt", [labels], end="")


def _banking77(folder: Path, count: int) -> None:
    for split in ("train", "test"):
        written = rows(catalogue.get("banking77").spec.labels, count, split)
        table = [(f"\nMy {text}, why?", label) for label, text, _ in written]
        _write_csv(folder / f"{split}.csv", [("text", "category"), *table], end="\r\n")


_ENTAILS = ("not_entailment", "entailment")
_WRITERS: dict[str, Callable[[Path, int], None]] = {
    "sst2": partial(_glue, "sentence|label", "{a} , is n't it ? |{y}", (0, 1)),
    "mr": partial(_lm_bff, ("rt-polarity.neg", "rt-polarity.pos")),
    "cr": _cr,
    "mpqa": partial(_lm_bff, ("mpqa.neg", "mpqa.pos")),
    "subj": partial(_lm_bff, ("subj.subjective", "subj.objective")),
    "os": _os,
    "imdb": _imdb,
    "cola": _cola,
    "trec": _trec,
    "yelp": partial(_zhang, 5, [r"The {a}.\n\nA \"caf\u00e9\"."]),
    "agnews": partial(
        _zhang, 4, ["The {a}", r"Acme #39;s &lt;b&gt;new&lt;/b&gt; deal\costs \$5 &lt;A.N&gt;"]
    ),
    "qqp": partial(
        _glue, "id|qid1|qid2|question1|question2|is_duplicate", "0|1|2|Which {a}?|{b}?|{y}", (0, 1)
    ),
    "mrpc": partial(
        _glue, "\ufeffQuality|#1 ID|#2 ID|#1 String|#2 String", '{y}|1|2|"The {a}.|{b}', (0, 1)
    ),
    "qnli": partial(_glue, "index|question|sentence|label", "0|{b}?|The {a}.|{y}", _ENTAILS),
    "snli": partial(_nli, "captionID pairID", "dev.tsv"),
    "rte": partial(_glue, "index|sentence1|sentence2|label", '0|"The {a}.|{b}|{y}', _ENTAILS),
    "stsb": partial(
        _glue,
        "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2|score",
        "0|news|none|2012|0001|none|none|The {a}.|{b}|{y}",
        ("0.800", "4.250"),
    ),
    "boolq": _boolq,
    "mnli": partial(_nli, "promptID pairID genre", "dev_matched.tsv"),
    "xnli": _xnli,
    "umsab": _umsab,
    "banking77": _banking77,
}


def write_benchmark(name: str, folder: Path, rows_per_class: int = 4) -> None:
    _WRITERS[name](folder, rows_per_class)
