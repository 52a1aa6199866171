import csv
import io
import json

import pytest

from efl_fairseq.tables.readers import ReadOptions, read_labelled


@pytest.fixture
def save(tmp_path):
    """Saves a text as it is, and rows in the format that the name's ending says."""

    def save(name, content):
        path = tmp_path / name
        if isinstance(content, str):
            text = content
        elif path.suffix == ".jsonl":
            text = "".join(f"{json.dumps(row)}\n" for row in content)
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
