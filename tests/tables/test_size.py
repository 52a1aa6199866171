"""Reading for prediction holds few rows, and wide or odd files are answered promptly."""

import json
import time
import tracemalloc

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows, read_labelled

FILLER = " and then some more words" * 8


def content(name, count):
    texts = [f"Ticket {number}{FILLER}" for number in range(count)]
    if name == "fasttext.txt":
        return "".join(f"__label__a {text}\n" for text in texts)
    if name == "tasks.jsonl":
        return [{"data": {"text": text}, "annotations": []} for text in texts]
    return [{"id": number, "text": text} for number, text in enumerate(texts)]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "tasks.jsonl", "fasttext.txt"])
def test_memory_is_flat_at_ten_times_the_rows(save, name):
    peaks = []
    for count in (700, 700, 7000):
        path = save(name, content(name, count))
        tracemalloc.start()
        with open_rows(path, ReadOptions(), pair=False) as rows:
            seen = sum(1 for _ in rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert seen == count
    # Parquet is read through a buffer of 1 MB, which the smaller file does not fill.
    assert peaks[2] < 1.3 * peaks[1] + 1e6 * name.endswith("parquet")


def test_a_key_of_its_own_in_each_line(save):
    rows = [{"text": f"Ticket {n}", "label": "ab"[n % 2], f"key{n}": 1} for n in range(8000)]
    path, start = save("a.jsonl", rows), time.process_time()
    assert read_labelled(path, ReadOptions()).labels == {"a": 4000, "b": 4000}
    with pytest.raises(UserError):
        read_labelled(
            save("b.jsonl", [{f"key{n}": "Some words"} for n in range(8000)]), ReadOptions()
        )
    assert time.process_time() - start < 8


def test_styles_in_the_last_column_cost_nothing(tmp_path):
    book = Workbook()
    for row in (["text", "label"], ["Hello there", "a"], ["Good bye", "b"]):
        book.active.append(row)
    for row in range(1, 3000):
        book.active.cell(row, 16_384).font = Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    start = time.process_time()
    assert read_labelled(tmp_path / "a.xlsx", ReadOptions()).labels == {"a": 1, "b": 1}
    assert time.process_time() - start < 3


def test_a_huge_label_gets_a_short_message(save):
    path = save("a.jsonl", json.dumps({"text": "Some words", "label": "x" * 500_000}))
    with pytest.raises(UserError, match="label of 500,000 characters") as stop:
        read_labelled(path, ReadOptions())
    assert len(str(stop.value)) < 400
