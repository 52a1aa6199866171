"""Draws the confusion matrix and the learning curve. A user's text is shown as it was typed."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from efl_fairseq.errors import UserError, printable
from efl_fairseq.files import Sources, atomic_file, check_place

logger = logging.getLogger(__name__)

# Past this, the names would overlap.
_MOST_NAMES = 200
# Past this, the cells are too small for their numbers.
_MOST_NUMBERED = 15
# Where they are installed, these supply the letters that matplotlib's own font lacks.
_WIDE_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)


def check_picture(path: Path) -> None:
    """Refuses a name or a place at which no picture can be saved. Call it before long work."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or path.is_dir():
        raise UserError(f"{path} is not a picture's name. End it in .png, .svg or .pdf.")
    check_place(path)


@contextmanager
def plain_text() -> Iterator[None]:
    """Keeps a dollar sign from starting a formula, in figures that are made and saved inside it."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *filter(installed.__contains__, _WIDE_FONTS), "sans-serif"]
    settings: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}
    # SVG then holds the letters themselves, for the viewer's fonts.
    with matplotlib.rc_context(settings | {"svg.fonttype": "none", "font.family": fonts}):
        yield


def save_figure(
    figure: Figure, path: Path, dpi: int, *, overwrite: bool | None = None, like: Sources = ()
) -> None:
    """Saves a figure in the format that the ending names. The options are `atomic_file`'s."""
    for text in figure.findobj(Text):
        text.set_text(printable(text.get_text(), 200))
    format = path.suffix[1:].lower()
    with (
        atomic_file(path, overwrite=overwrite, like=like) as scratch,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        figure.savefig(scratch, format=format, dpi=dpi)
    if format != "svg" and any(str(each.message).startswith("Glyph") for each in caught):
        logger.warning("No font has some letters in %s, so they are boxes. SVG keeps them.", path)


@plain_text()
def plot_confusion(
    matrix: Mapping[str, Any], path: Path, *, overwrite: bool = False, like: Sources = ()
) -> None:
    """Draws the `confusion` of an evaluation."""
    counts, names = np.array(matrix["counts"]), [printable(name, 40) for name in matrix["labels"]]
    side = min(30, 2.5 + 0.35 * len(names) + 0.09 * max(map(len, names)))
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", interpolation="nearest", vmin=0)
    axes.set(xlabel="Predicted label", ylabel="True label")
    if len(names) <= _MOST_NAMES:
        axes.set_xticks(range(len(names)), names, rotation="vertical")
        axes.set_yticks(range(len(names)), names)
    if len(names) <= _MOST_NUMBERED:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    save_figure(figure, path, dpi=120, overwrite=overwrite, like=like)


@plain_text()
def plot_learning_curve(curve: Mapping[str, Any], path: Path, *, overwrite: bool = False) -> None:
    """Draws a model's accuracy against its labelled rows, and what twice the rows should give."""
    rows, accuracy = ([point[key] for point in curve["points"]] for key in ("rows", "accuracy"))
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(rows, accuracy, "o-", color="C0", label="Estimated from the rows at hand")
    doubled = [rows[-1], 2 * rows[-1]], [accuracy[-1], min(1, accuracy[-1] + curve["gain"])]
    axes.plot(*doubled, "o--", color="C0", fillstyle="none", label="Expected with twice the rows")
    axes.set(xlabel="Labelled rows", xlim=(0, None), ylim=(min(0, *accuracy), 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if curve.get("measure") == "pearson":
        axes.set_ylabel("Pearson's r")
    else:
        axes.set_ylabel("Accuracy")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="best")
    save_figure(figure, path, dpi=120, overwrite=overwrite)
