import pytest

from efl_fairseq.tables.readers import ReadOptions, open_rows
from efl_fairseq.tables.writers import open_copy


class Copier:
    """Copies a file with a label and a score for each row, as `efl predict` does with a model's."""

    def __init__(self, folder):
        self.folder, self.scored = folder, []

    def __call__(self, source, name="out.xlsx", read=None, values=None, **options):
        self.scored, path = [], name and self.folder / name
        added = list(values or ("label", "score"))
        with (
            open_rows(source, ReadOptions(**read or {}), pair=False) as rows,
            open_copy(rows, source, path, added, overwrite=True, **options) as copy,
        ):
            for record in copy:
                self.scored.append(record.row)
                copy.write(record, values or {"label": f"of {record.text}", "score": 0.5})
        self.warnings = "\n".join(rows.warnings)
        return path


@pytest.fixture
def copied(tmp_path):
    return Copier(tmp_path)
