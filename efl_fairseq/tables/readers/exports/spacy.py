"""spaCy's `cats`: an object that gives 1 or 0 for each label."""

from efl_fairseq.tables.readers.exports.export import Answer, Export, answered, mapping, objects
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.table import Row


def read(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    for column in filter(columns.__contains__, ("cats", "labels", "label")):
        cats = [_cats(row.fields.get(column)) for row in rows]
        values = [value for each in cats for value in each.values()]
        if values and all(isinstance(value, int | float) and 0 <= value <= 1 for value in values):
            known = {name for each in cats for name in each}
            answers = [[_answer(column, each, len(known))] if each else [] for each in cats]
            return answered("spaCy", zip(rows, answers, strict=True))
    return None


def _cats(cell: object) -> dict[str, float]:
    """The training files of version 2 have a list of labels and values. None is "not known"."""
    listed = {str(each["label"]): each.get("value") for each in objects(cell) if "label" in each}
    return {name: value for name, value in (listed or mapping(cell)).items() if value is not None}


def _answer(column: str, cats: dict[str, float], labels: int) -> Answer:
    """Fractions are what a model leaves in `cats`. A label that is left out is not known."""
    chosen = [name for name, value in cats.items() if value >= 0.5]
    if not set(cats.values()) <= {0, 1}:
        is_exclusive = len(cats) > 1 and abs(sum(cats.values()) - 1) < 0.02
        return {column: [max(cats, key=cats.__getitem__)] if is_exclusive else chosen}, "guessed"
    return {column: chosen}, None if chosen or len(cats) == labels else "rejected"
