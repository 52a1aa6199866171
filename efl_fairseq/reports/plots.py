"""Pictures, in which a user's text is shown and nothing else."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from efl_fairseq.errors import printable
from efl_fairseq.files import atomic_file
from efl_fairseq.reports.evaluation_text import WIDEST_MATRIX

logger = logging.getLogger(__name__)

# Past this, the names would overlap.
_MOST_NAMES = 200
# Where they are installed, these supply the letters that matplotlib's own font lacks.
_WIDE_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)


@contextmanager
def plain_text() -> Iterator[None]:
    """Make and save a figure inside this. Otherwise a dollar sign starts a formula."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *filter(installed.__contains__, _WIDE_FONTS), "sans-serif"]
    settings: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}
    # SVG then holds the letters themselves, for the viewer's fonts.
    with matplotlib.rc_context(settings | {"svg.fonttype": "none", "font.family": fonts}):
        yield


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    for text in figure.findobj(Text):
        text.set_text(printable(text.get_text(), 200))
    format = path.suffix[1:].lower()
    with atomic_file(path) as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(scratch, format=format, dpi=dpi)
    if format != "svg" and any(str(each.message).startswith("Glyph") for each in caught):
        logger.warning("No font has some letters in %s, so they are boxes. SVG keeps them.", path)


@plain_text()
def plot_confusion(matrix: dict[str, Any], path: Path) -> None:
    counts, names = np.array(matrix["counts"]), [printable(name, 40) for name in matrix["labels"]]
    side = min(30, 2.5 + 0.35 * len(names) + 0.09 * max(map(len, names)))
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", interpolation="nearest", vmin=0)
    axes.set(xlabel="Predicted label", ylabel="True label")
    if len(names) <= _MOST_NAMES:
        axes.set_xticks(range(len(names)), names, rotation="vertical")
        axes.set_yticks(range(len(names)), names)
    if len(names) <= WIDEST_MATRIX:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    save_figure(figure, path, dpi=120)
