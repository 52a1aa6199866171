import csv
import io
import json

import pytest

from efl_fairseq.tables.readers import ReadOptions, open_rows, read_labelled


@pytest.fixture
def save(tmp_path):
    """Saves a text as it is, and rows (objects, or lists of cells) as the name's ending says."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            text = content
        elif path.suffix == ".jsonl":
            text = "".join(f"{json.dumps(row)}\n" for row in content)
        elif path.suffix == ".csv" and not isinstance(content[0], dict):
            buffer = io.StringIO()
            csv.writer(buffer).writerows(content)
            text = buffer.getvalue()
        elif path.suffix == ".xlsx" and (isinstance(content, dict) or type(content[0]) is not dict):
            from openpyxl import Workbook

            book = Workbook()
            for title, rows in (
                content if isinstance(content, dict) else {"Rows": content}
            ).items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
            return path
        elif path.suffix == ".csv":
            buffer = io.StringIO()
            writer = csv.DictWriter(buffer, list({key: 0 for row in content for key in row}))
            writer.writeheader()
            writer.writerows(content)
            text = buffer.getvalue()
        elif path.suffix in (".parquet", ".xlsx"):
            import pandas as pd

            frame = pd.DataFrame(content)
            (frame.to_parquet if path.suffix == ".parquet" else frame.to_excel)(path, index=False)
            return path
        else:
            text = json.dumps(content, indent=1)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return save


@pytest.fixture
def read(save):
    return lambda name, content, **flags: read_labelled(save(name, content), ReadOptions(**flags))


@pytest.fixture
def texts_of():
    """Gives the texts that `efl predict` would label."""

    def texts_of(path, **flags):
        with open_rows(path, ReadOptions(**flags), pair=False) as rows:
            return [record.text for record in rows]

    return texts_of
