"""From what a request holds to rows and a task, cleaned as the cells of a file are."""

from typing import NamedTuple

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.descriptions import TEMPLATE
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.limits import MAX_TEXT_CHARACTERS
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.serving.limits import MAX_CANDIDATES
from efl_fairseq.serving.schemas import Parameters


class Texts(NamedTuple):
    rows: list[Example]
    is_batch: bool


def read_inputs(inputs: object, *, pair: bool, flat_batch: bool) -> Texts:
    """A flat list of texts is one pair, unless `flat_batch` and the model reads single texts."""
    if inputs == []:
        raise UserError("inputs is an empty list. Send at least one text.")
    if isinstance(inputs, list):
        flat = all(isinstance(item, str) for item in inputs)
        if not flat or (flat_batch and not pair):
            return Texts([_row(item, f"inputs[{i}]", pair) for i, item in enumerate(inputs)], True)
    return Texts([_row(inputs, "inputs", pair)], False)


def _row(item: object, place: str, pair: bool) -> Example:
    parts = item if isinstance(item, list) else [item]
    if isinstance(item, dict):
        second = item.get("text_pair")
        parts = [item.get("text"), *([] if second is None else [second])]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise UserError(f"{place} is not a text or a pair of texts. Send each as a JSON string.")
    if pair and len(parts) != 2:
        raise UserError(
            f'This model reads pairs, and {place} is not one. Send ["first", "second"], or a '
            "list of those."
        )
    if not pair and len(parts) != 1:
        raise UserError(
            f"This model reads single texts, and {place} has {len(parts)}. Send a batch as "
            '[["one text"], ["another"]].'
        )
    texts = list(map(cell_text, parts))
    if max(map(len, texts)) > MAX_TEXT_CHARACTERS:
        raise UserError(f"{place} is past the limit of {MAX_TEXT_CHARACTERS:,} characters.")
    return Example(texts[0], second=texts[1] if pair else None)


def read_task(parameters: Parameters) -> TaskSpec | None:
    """The task that `candidate_labels` sets, as transformers' zero-shot pipeline reads it."""
    labels, template = parameters.candidate_labels, parameters.hypothesis_template or TEMPLATE
    if labels is None:
        return None
    if isinstance(labels, str):
        labels = [label.strip() for label in labels.split(",") if label.strip()]
    if not 0 < len(labels) <= MAX_CANDIDATES:
        raise UserError(f"There are {len(labels)} candidate_labels. Give 1 to {MAX_CANDIDATES}.")
    if not all(map(cell_text, labels)):
        raise UserError("One of the candidate_labels is blank. Leave it out.")
    if template.count("{}") != 1:
        raise UserError(f"hypothesis_template needs one {{}} for the label, like {TEMPLATE!r}.")
    alone = parameters.multi_label or len(labels) == 1
    descriptions = tuple(cell_text(template.replace("{}", label)) for label in labels)
    return TaskSpec("multilabel" if alone else "classification", tuple(labels), descriptions)
