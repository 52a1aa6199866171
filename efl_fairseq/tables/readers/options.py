"""What a user can say about a file to settle an ambiguity."""

import codecs
from dataclasses import dataclass
from typing import Literal

from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError, listed

INPUT_FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet", "lines")

# The header names that a model was trained from: its text columns, and a pair's second column.
TrainedColumns = tuple[tuple[str, ...], str | None]


@dataclass(frozen=True)
class ReadOptions:
    """What is left at its default is worked out from the file.

    A column is a header name in any letter case, a number from 1, or "last".
    """

    text_columns: tuple[str, ...] = ()
    pair_column: str | None = None
    label_columns: tuple[str, ...] = ()
    kind: Kind | Literal["auto"] = "auto"
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    input_format: str | None = None
    label_separator: str | None = None
    split: str | None = None
    missing_labels: tuple[str, ...] = ()
    empty_is_none: bool = False
    use_guesses: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UserError(
                f"--separator is {self.separator!r}. Give one character other than a quote, "
                "or the word tab or space."
            )
        if self.label_separator == "":
            raise UserError("--label-separator is empty. Give what stands between two labels.")
        if self.input_format not in (None, *INPUT_FORMATS):
            raise UserError(f"--input-format must be one of {listed(INPUT_FORMATS)}.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, UnicodeError):
                raise UserError(
                    f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or utf-16."
                ) from None

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the user named."""
        pair = (self.pair_column,) if self.pair_column else ()
        return (*self.text_columns, *pair, *self.label_columns)


@dataclass(frozen=True)
class Request:
    """What a file is opened for. `wanted` are the name keys of the columns that are looked for.

    `has_model` is whether its labels are for a model that exists already.
    """

    options: ReadOptions
    wanted: set[str]
    labelled: bool
    has_model: bool
    warnings: list[str]
