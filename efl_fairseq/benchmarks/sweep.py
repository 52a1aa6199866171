"""Many runs, each stored as it ends and skipped when it is asked for again."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from efl_fairseq.benchmarks import protocol
from efl_fairseq.benchmarks.results import FORMAT, Result, result_file
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import Places, draw, draw_source
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, is_vacant

logger = logging.getLogger(__name__)

RECIPE = Format("efl-recipe", FORMAT.version)
RECORD = "settings.json"


def _source_name(settings: Settings) -> str:
    source = settings.source_run()
    return source.name if source else ""


def _check_data(runs: Sequence[Settings], places: Places) -> None:
    """A missing file or too large a K stops the sweep now, not hours into it."""
    for settings in {(s.benchmark, s.k, s.description, s.multilingual): s for s in runs}.values():
        draw(settings, places)
    for source in {s.source_run() for s in runs}:
        if source:
            draw_source(source, places)


def sweep(
    runs: Sequence[Settings], places: Places, results: Path, shard: tuple[int, int] = (1, 1)
) -> Iterator[Result]:
    """`shard` (i, n) takes every n-th run. Checkpoints are deleted once they have been scored."""
    mine = sorted(dict.fromkeys(runs), key=_source_name)[shard[0] - 1 :: shard[1]]
    _check_data([s for s in mine if not result_file(results, s).exists()], places)
    work = results / ".work"
    sources = work / f"sources-{shard[0]}-of-{shard[1]}"
    for source, group in groupby(mine, _source_name):
        for settings in group:
            file = result_file(results, settings)
            if not file.exists():
                logger.info("Run %d of %d: %s", mine.index(settings) + 1, len(mine), settings.name)
                protocol.run(settings, places, work / settings.name, sources).write(file)
            shutil.rmtree(work / settings.name, ignore_errors=True)
            yield Result.read(file)
        if source:
            shutil.rmtree(sources / source, ignore_errors=True)
    for folder in (sources, work):
        if folder.exists() and is_vacant(folder):
            folder.rmdir()


def begun(folder: Path) -> Settings | None:
    """The run that `run_recipe` has begun in this folder."""
    record = folder / RECORD
    return Settings.stored(RECIPE.read(record)) if record.exists() else None


def run_recipe(settings: Settings, places: Places, folder: Path) -> Result:
    """One run that keeps its model and predictions."""
    record = folder / RECORD
    if any((folder / name).exists() for name in ("model", "metrics.json")):
        if begun(folder) != settings:
            raise UserError(f"{folder} holds a run with other settings. Choose another folder.")
    elif not record.exists() and not is_vacant(folder):
        raise UserError(f"{folder} holds other files. Choose a new or empty folder.")
    _check_data([settings], places)
    RECIPE.write(record, asdict(settings))
    result = protocol.run(settings, places, folder, folder / "source", keep=True)
    result.write(folder / "metrics.json")
    shutil.rmtree(folder / "source", ignore_errors=True)
    return result
