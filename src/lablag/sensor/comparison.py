"""`lablag compare`: several methods through the same forward folds, and how sure each difference is."""

import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import count
from typing import Any

from lablag._utils.errors import InputError
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.verdict import ROW_TITLES
from lablag.models.registry import find_method, method_name
from lablag.options.settings import Settings
from lablag.options.values import name_or_regressor
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.results import ComparisonResult
from lablag.results.display import displayed
from lablag.sensor.fitting import fit_sensor
from lablag.training.walk_forward import Progress

QUICK_METHODS = ("auto", "gp", "pls", "lasso", "xgboost")


def compare(
    process: Source,
    lab: Source | None = None,
    *,
    target: str | Sequence[str],
    lab_delay: str | timedelta | None = None,
    method: Any = QUICK_METHODS,
    progress: Progress | None = None,
    **options: Any,
) -> ComparisonResult:
    """Backtest several methods on the same folds, and say how sure each difference is.

    Parameters
    ----------
    process : DataFrame, path or list of these
        The process readings: tables with times in the index or a column, exports, or folders of exports.
    lab : DataFrame, Series, path or list of these, optional
        The lab results, by sample time. Without them, the target is a column of `process`.
    target : str or list of str
        The qualities to estimate.
    lab_delay : str or timedelta, optional
        The time from sample to report, such as "2h". It is needed unless the lab's table has report times.
    method : str, regressor or list of these, default ("auto", "gp", "pls", "lasso", "xgboost")
        The methods to compare. A text may name several, with commas between them. A scikit-learn regressor or
        pipeline goes by the name of its class.
    progress : callable, optional
        It is called before each stage with the number of stages done, their total, and the stage's name.
    **options
        Any other options of `SoftSensor` but `model`. They serve every method.

    Returns
    -------
    ComparisonResult
        The dictionary that `lablag compare --json` prints: each target's methods and baselines, best first.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> options = {"target": "C4", "lab_delay": "2h", "select": False, "folds": 1}
    >>> found = lablag.compare(plant.process, plant.lab, method=["pls", "lasso"], **options)
    >>> sorted(one["method"] for one in found["targets"]["C4"]["methods"] if not one["baseline"])
    ['lasso', 'pls']
    """
    methods = _by_name(method)
    settings = Settings.checked({"target": target, "lab_delay": lab_delay, **options})
    if settings.model:
        raise InputError("Model settings belong to one method, so compare takes none. Remove 'model'.")
    data = prepare(read_sources(process, lab, settings), settings)
    backtests, seconds = {}, {}
    for done, name in enumerate(methods):
        if progress:
            progress(done, len(methods), name)
        start = time.perf_counter()
        backtests[name] = fit_sensor(data, settings.model_copy(update={"method": methods[name]})).backtests
        seconds[name] = time.perf_counter() - start
    targets = {
        name: _rank_methods({method: own[place] for method, own in backtests.items()}, seconds)
        for place, name in enumerate(settings.target)
    }
    return displayed("comparison", {"targets": targets, "dropped": data.dropped, "notes": data.notes})


def _by_name(given: Any) -> dict[str, Any]:
    """Check the methods to compare, and give each a name of its own."""
    methods: dict[str, Any] = {}
    are_several = isinstance(given, Iterable) and not (isinstance(given, str) or hasattr(given, "fit"))
    for one in given if are_several else [given]:
        for method in map(str.strip, one.split(",")) if isinstance(one, str) else [name_or_regressor(one)]:
            name = method_name(method)
            if find_method(method).feedback == "none":
                raise InputError(
                    f"{name!r} estimates a flowsheet's duties, and its own report compares it. Leave it out."
                )
            if name in methods and not isinstance(method, str):
                name = next(numbered for number in count(2) if (numbered := f"{name} {number}") not in methods)
            methods[name] = method
    return methods


def _rank_methods(backtests: dict[str, Backtest], seconds: dict[str, float]) -> dict[str, Any]:
    """Score every method and baseline on one target's results, and list them best first."""
    first = next(iter(backtests.values()))
    runs = {name: one.at_samples["estimate"] for name, one in backtests.items()}
    runs |= {ROW_TITLES[name]: run for name, run in first.baselines.items()}
    sheet = Scoresheet(first.results.values, first.outlier, runs, first.graded is not None)
    order = sorted(runs, key=sheet.error)
    judged, table = {name: sheet.judge(name) for name in order}, []
    for name in order:
        at = backtests[name].at_samples if name in backtests else None
        table.append(
            {"method": name, "baseline": at is None, "seconds": seconds.get(name)}
            | sheet.scores(name)
            | {"accuracy": sheet.accuracy(name), "coverage": at and sheet.coverage(at["lower"], at["upper"])}
            | {"against": {other: judged[name]["against"][other] for other in order if other != name}}
        )
    return {
        "results_scored": judged[order[0]]["results_scored"],
        "left_out": judged[order[0]]["distrusted"],
        "folds": len(first.cuts),
        "graded": sheet.graded,
        "methods": table,
    }
