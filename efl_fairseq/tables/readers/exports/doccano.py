"""doccano, which exports the texts that nobody has reached with an empty list of labels."""

from collections.abc import Iterator

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.tables.readers.exports.export import Answer, Export, answered, objects
from efl_fairseq.tables.readers.label_sets import HASH
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row

_NAME = "doccano"
_OWN = ("Comments", "annotation_approver", "meta", "metadata", "entities", "user", "username")
# `cats` is that of a project for intents and slots.
_LABELS = ("label", "labels", "cats")


def read(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    if "id" not in columns:
        return None
    if any("user" in each for row in rows for each in objects(row.fields.get("annotations"))):
        return answered(_NAME, [(row, list(_by_user(row))) for row in rows], bookkeeping=_OWN)
    column = next((name for name in _LABELS if name in columns), None)
    if column is None or not _is_marked(columns, rows, column):
        return None
    # Before version 1.3, CSV has a row for each label that each user gave.
    given: dict[object, list[object]] = {}
    answers = []
    for row in rows:
        task = cell_text(row.fields.get("id")) if "user" in columns else ""
        key = (task, cell_text(row.fields.get("user"))) if task else row.number
        if key not in given:
            answers.append((row, task or None, given.setdefault(key, [])))
        given[key] += _labels(row.fields.get(column), options.label_separator)
    merged = [Row(r.number, r.fields | {column: cell or None}, task) for r, task, cell in answers]
    return Export(_NAME, merged, [column], _OWN)


def _is_marked(columns: list[str], rows: list[Row], column: str) -> bool:
    """From version 1.3 to 1.7 the only mark is that the text is called `data`."""

    def all_lists(name: str) -> bool:
        return all(isinstance(structured(row.fields.get(name)), list) for row in rows)

    is_called_data = "text" not in columns and isinstance(rows[0].fields.get("data"), str)
    return (
        "annotation_approver" in columns
        or all_lists("Comments")
        or ((is_called_data or "entities" in columns) and all_lists(column))
    )


def _labels(cell: object, separator: str | None) -> list[object]:
    if isinstance(value := structured(cell), list):
        return value
    text = cell_text(cell)
    return [*filter(None, text.split(separator) if separator else HASH.split(text))]


def _by_user(row: Row) -> Iterator[Answer]:
    given: dict[str, list[object]] = {}
    for each in objects(row.fields.get("annotations")):
        if "start_offset" not in each:
            given.setdefault(str(each.get("user")), []).append(each.get("label"))
    return (({"label": labels}, None) for labels in given.values())
