"""The figures of the paper's Tables 1 and 3 to 9, kept in each benchmark's entry."""

from efl_fairseq.benchmarks import catalogue

Figure = tuple[float, float | None]


def figure(
    benchmark: str,
    method: str,
    *,
    k: int | None = 8,
    uca: bool = False,
    metric: str | None = None,
    multilingual: str | None = None,
    description: str | None = None,
) -> Figure | None:
    """The paper's mean and standard deviation in percent, or None where it has no such figure.

    `method` is majority, finetune, stilts-nli, stilts-close, lm-bff, efl-no-pt or efl. `k=None` is
    the full training set. `multilingual` is "zero-shot" or "translate-train". `description` is
    that of the last label.
    """
    entry = catalogue.get(benchmark)
    figures = entry.figures
    if metric not in (None, entry.metric):
        figures = figures.get("other_metrics", {}).get(metric, {})

    if description is not None and (description,) != entry.spec.descriptions[-1:]:
        measured = (method, k, uca, multilingual) == ("efl", 8, False, None)
        return _parsed(figures.get("descriptions", {}).get(description)) if measured else None
    if method == "majority":
        # It does not train, so one figure serves every K.
        measured = not uca and (multilingual is None or multilingual in figures)
        return _parsed(figures.get("majority")) if measured else None
    if multilingual is not None:
        return _parsed(figures.get(multilingual, {}).get(method)) if k == 8 and not uca else None

    plain = _parsed(figures.get("full" if k is None else f"k{k}", {}).get(method))
    if not uca:
        return plain
    if k != 8 or plain is None:
        return None
    if method in figures.get("uca", {}):
        return _parsed(figures["uca"][method])
    change = figures.get("uca_change", {}).get(method)
    return None if change is None else (round(plain[0] + change, 2), None)


def _parsed(stored: float | list[float] | None) -> Figure | None:
    if isinstance(stored, list):
        return stored[0], stored[1]
    return None if stored is None else (stored, None)
