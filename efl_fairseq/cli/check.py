"""Show what is read from a labelled file or project: columns, rows, labels and warnings.

It loads no model, and reads the file just as `efl train` does.
"""

import argparse
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.cells import HINT, counted, looks_foreign
from efl_fairseq.corpus.dataset import Dataset
from efl_fairseq.errors import printable, printable_lines
from efl_fairseq.labelling.project import is_project, read_project
from efl_fairseq.tables.readers import read_labelled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a table of texts and labels, a folder of classes or records, or a labelling project",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    if is_project(args.data):
        dataset = replace(read_project(args.data).data, format="efl label")
    else:
        dataset = read_labelled(args.data, read_options(args))
    foreign = looks_foreign(example.text for example in dataset.examples)
    warnings = [*dataset.warnings, HINT] if foreign else dataset.warnings
    if args.json:
        report = {
            "rows": len(dataset.examples),
            "labels": dataset.labels,
            "kind": dataset.kind,
            "pair": dataset.pair,
            "range": _range(dataset),
            "unlabelled": dataset.unlabelled,
            "set_aside": dataset.set_aside,
            "blank": dataset.blank,
            "columns": dataset.roles,
            "format": dataset.format,
            "warnings": warnings,
        }
        print(json.dumps(report, indent=2))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    first = dataset.examples[0]
    texts = " / ".join(repr(_cut(text)) for text in (first.text, first.second) if text)
    print(summary(dataset, most_labels=200))
    print(f"Row {first.row}: {texts} -> {printable(repr(first.label), 200)}")
    for warning in warnings:
        print(f"warning: {printable_lines(warning)}")


def summary(dataset: Dataset, most_labels: int = 12) -> str:
    """Returns a few lines on the rows, columns and labels, without the warnings."""
    unit = "pairs" if dataset.pair else "single texts"
    aside = dataset.unlabelled + dataset.blank
    lines = [
        f"Rows: {len(dataset.examples):,} ({dataset.kind}, {unit})"
        + (f", and {counted(aside, 'row')} set aside" if aside else "")
    ]
    if dataset.format:
        lines.append(f"Format: {dataset.format}")
    if dataset.roles:
        roles = (
            f"{role} = {printable(_cut(', '.join(names)), 300)}"
            for role, names in dataset.roles.items()
        )
        lines.append(f"Columns: {'; '.join(roles)}")
    if extremes := _range(dataset):
        lines.append(f"Values: {extremes[0]:g} to {extremes[1]:g}")
    else:
        counts = [f"{printable(label, 70)} ({count:,})" for label, count in dataset.labels.items()]
        more = f" and {len(counts) - most_labels:,} more" if len(counts) > most_labels else ""
        lines.append(f"Labels: {', '.join(counts[:most_labels])}{more}")
    return "\n".join(lines)


def _range(dataset: Dataset) -> tuple[float, float] | None:
    values = [e.label for e in dataset.examples if isinstance(e.label, float | int)]
    return (min(values), max(values)) if values else None


def _cut(text: str, most: int = 70) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
