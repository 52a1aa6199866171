"""Methods side by side on the same rows: our recipes and their rivals, or the paper's readings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.settings import PEERS, Settings
from efl_fairseq.benchmarks.summary import Group, markdown, signed, title
from efl_fairseq.corpus.paper_variants import BINARY_HEADS

OURS = ("default", "instant", "fast", "blend")


def compared(groups: Sequence[Group]) -> list[Group]:
    """The recipes' runs on evaluation splits, and those of its rivals on the same rows."""

    def rows_of(group: Group) -> tuple[object, ...]:
        return group.settings.benchmark, group.settings.k, group.settings.max_eval

    scored = [group for group in groups if not group.settings.spare]
    ours = [group for group in scored if group.settings.method in OURS]
    rivals = [g for g in scored if g.settings.method in PEERS or title(g.settings) == "EFL"]
    return ours + [group for group in rivals if rows_of(group) in map(rows_of, ours)]


def tables(groups: Sequence[Group]) -> list[str]:
    """`groups` come from `compared`."""
    names = list(dict.fromkeys(group.settings.benchmark for group in groups))

    def having(metric: str) -> list[tuple[Group, str]]:
        found = (g for g in groups if all(metric in result.metrics for result in g.results))
        return [(group, group.cell(metric)) for group in found]

    cells = {
        "Score": [(group, group.cell()) for group in groups],
        "Entailment alone": having("entailment_accuracy"),
        "The embedder alone": having("embedder_accuracy"),
        "Calibration error": having("calibration_error"),
    }
    return [_table(heading, names, found) for heading, found in cells.items() if found]


def readings(groups: Sequence[Group]) -> list[Group]:
    """The runs that a reading of the paper's method is chosen by."""
    found = (g for g in groups if g.settings.spare and g.settings.method == "efl")
    return sorted(found, key=_title)


def readings_table(groups: Sequence[Group]) -> str:
    """Another reading is shown as its gain over the usual one, on the splits that both have."""
    scores = {r.settings: 100 * r.metrics[g.metric] for g in groups for r in g.results}

    def cell(group: Group) -> str:
        pairs = [(r.settings, _usual_reading(r.settings)) for r in group.results]
        gains = [scores[own] - scores[x] for own, x in pairs if x != own and x in scores]
        return f"{signed(gains)} [{len(gains)} × {group.rows}]" if gains else group.cell()

    names = sorted({group.settings.benchmark for group in groups}, key=catalogue.names().index)
    return _table("On spare training rows", names, ((group, cell(group)) for group in groups))


def _usual_reading(run: Settings) -> Settings:
    return replace(run, negatives=run.usual_negatives, binary_head=BINARY_HEADS[0], epochs=None)


def _title(group: Group) -> str:
    return title(replace(group.settings, spare=False))


def _table(heading: str, names: Sequence[str], cells: Iterable[tuple[Group, str]]) -> str:
    methods: dict[str, dict[str, str]] = {}
    for group, text in cells:
        methods.setdefault(_title(group), {})[group.settings.benchmark] = text
    rows = [[row, *(found.get(name, "") for name in names)] for row, found in methods.items()]
    return markdown([heading, *(catalogue.get(name).title for name in names)], rows)
