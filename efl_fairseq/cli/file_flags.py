"""Defines the flags that say how to read a file, for every command that reads one."""

import argparse
import logging
from pathlib import Path

from efl_fairseq.corpus.examples import Example
from efl_fairseq.tables.readers import open_rows
from efl_fairseq.tables.readers.table import INPUT_FORMATS, ReadOptions, TrainedColumns

logger = logging.getLogger(__name__)

# Hard to type in a shell.
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "\\n": "\n"}


def _mark(text: str) -> str:
    return _SPELLED.get(text.lower(), text)


def add_reading_arguments(parser: argparse.ArgumentParser, labelled: bool) -> None:
    group = parser.add_argument_group(
        "reading the file",
        "Each is worked out from the file when left out. "
        "A COLUMN is a header name in any letter case, or a number from 1.",
    )
    add = group.add_argument
    add("--text-column", action="append", metavar="COLUMN", help="repeat it to join several")
    add("--pair-column", metavar="COLUMN", help="the second text of a pair: the hypothesis")
    if labelled:
        add(
            "--label-column",
            action="append",
            metavar="COLUMN",
            help="repeat it where the labels are spread over several columns",
        )
        add("--kind", choices=("auto", "classification", "multilabel", "regression"))
        add("--label-separator", type=_mark, metavar="TEXT", help="between labels in one cell")
        add("--missing-label", action="append", metavar="LABEL", help="one that means: no label")
        add("--empty-is-none", action="store_true", help="multi-label: a blank means none applies")
        add("--use-guesses", action="store_true", help="take a model's label where no person's is")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--header-rows", type=int, metavar="N", help="how many rows the header has")
    add("--quote", metavar="CHAR", help="around a cell that holds the separator")
    add("--separator", type=_mark, metavar="CHAR", help="between cells: a character, tab or space")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or shift_jis")
    add("--sheet", metavar="SHEET", help="of a workbook, by name or by number from 1")
    add("--split", metavar="NAME", help="of a data set that has several, such as test")
    add("--input-format", choices=INPUT_FORMATS)


def read_options(args: argparse.Namespace) -> ReadOptions:
    """Gathers the flags. A command that reads no labels lacks some of them."""
    return ReadOptions(
        text_columns=tuple(args.text_column or ()),
        pair_column=args.pair_column,
        label_columns=tuple(getattr(args, "label_column", None) or ()),
        kind=getattr(args, "kind", None) or "auto",
        header=args.header,
        header_rows=args.header_rows,
        separator=args.separator,
        quote=args.quote,
        encoding=args.encoding,
        sheet=args.sheet,
        input_format=args.input_format,
        label_separator=getattr(args, "label_separator", None),
        split=getattr(args, "split", None),
        missing_labels=tuple(getattr(args, "missing_label", None) or ()),
        empty_is_none=getattr(args, "empty_is_none", False),
        use_guesses=getattr(args, "use_guesses", False),
    )


def read_unlabelled(
    path: Path, options: ReadOptions, pair: bool, columns: TrainedColumns
) -> list[Example]:
    """Reads a file's texts, without any blank ones, and logs its warnings."""
    with open_rows(path, options, pair=pair, columns=columns) as rows:
        texts = [Example(r.text, second=r.second, row=r.row) for r in rows if r.has_text]
    for warning in rows.warnings:
        logger.warning(warning)
    return texts
