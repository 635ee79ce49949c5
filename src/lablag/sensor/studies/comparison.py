"""Several methods, or several fitted sensors, on the same results, and how sure each difference is."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, listed
from lablag._utils.threads import one_blas_thread
from lablag._utils.workers import on_cluster
from lablag.evaluation.backtest import Backtest, collect_backtests, run_at_samples
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.strategies import strategy_for
from lablag.evaluation.verdict import row_titles
from lablag.models.registry import find_method, method_name
from lablag.options.settings import Settings
from lablag.options.values import name_or_regressor
from lablag.preprocessing.preparation import TrainingData, prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.readers.timestamps.stamps import check_same_clock
from lablag.results import ComparisonResult
from lablag.results.display import displayed
from lablag.sensor.soft_sensor import SoftSensor
from lablag.timeline.clock import format_time
from lablag.training.engine_strategy import Fold
from lablag.training.lab_strategy import Groundwork, LabStrategy
from lablag.training.members import expected_warnings
from lablag.training.walk_forward import Progress, Task, WalkForward

QUICK_METHODS = ("auto", "gp", "pls", "lasso", "xgboost")
_FEWEST_COMMON = 5  # results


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
    with one_blas_thread(with_scipy=True), expected_warnings():
        backtests, at_samples, seconds = _backtest_methods(data, settings, methods, progress)
    targets = {
        name: _rank_methods(backtests[place], {method: own[place] for method, own in at_samples.items()}, seconds)
        for place, name in enumerate(settings.target)
    }
    return displayed("comparison", {"targets": targets, "dropped": data.dropped, "notes": data.notes})


def _backtest_methods(
    data: TrainingData, settings: Settings, methods: dict[str, Any], progress: Progress | None
) -> tuple[list[Backtest], dict[str, list[dict[str, Floats]]], dict[str, float]]:
    """Give the first method's backtests, and each method's estimates at their samples and seconds in its folds.

    Only the first needs the baselines, and a final fit to say which results are distrusted.
    """
    backtests: list[Backtest] = []
    groundwork: dict[Task, Groundwork] = {}
    at_samples, seconds = {}, {}
    for done, (name, method) in enumerate(methods.items()):
        if progress:
            progress(done, len(methods), name)
        start, own = time.perf_counter(), settings.model_copy(update={"method": method})
        strategy = strategy_for(data, own, with_baseline=not done)
        # A method that reads no tags looks for no dead times, and a compact one checks its inputs in its own way.
        if type(strategy) is LabStrategy and find_method(method).feedback != "lab only" and not on_cluster():
            strategy.shared_groundwork = groundwork
        walk = WalkForward(strategy, strategy.cuts(data.now), data.now, with_final_fit=not done, eager=True)
        folds = [fold for fold in walk.folds() if fold.scored]
        seconds[name] = time.perf_counter() - start
        backtests = backtests or collect_backtests(strategy, folds, walk.final_fit())
        runs = zip(own.target, backtests, Fold.joined(folds).estimates, strict=True)
        at_samples[name] = [run_at_samples(target, own, one.results.sampled, run) for target, one, run in runs]
    return backtests, at_samples, seconds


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


def _rank_methods(
    first: Backtest, at_samples: dict[str, dict[str, Floats]], seconds: dict[str, float]
) -> dict[str, Any]:
    """Score every method and baseline on one target's results, and list them best first."""
    runs = {name: at["estimate"] for name, at in at_samples.items()}
    runs |= {row_titles(first.baselines)[name]: run for name, run in first.baselines.items()}
    sheet = Scoresheet(first.results.values, first.outlier, runs, first.graded is not None, first.batches)
    return _ranked(sheet, at_samples, seconds, len(first.cuts))


def _ranked(
    sheet: Scoresheet, at_samples: dict[str, dict[str, Floats]], seconds: dict[str, float], folds: int
) -> dict[str, Any]:
    """List a sheet's runs best first. One that has no interval in `at_samples` is a baseline."""
    order = sorted(sheet.runs, key=sheet.error)
    judged, table = {name: sheet.judge(name) for name in order}, []
    for name in order:
        at = at_samples.get(name)
        table.append(
            {"method": name, "baseline": at is None, "seconds": seconds.get(name)}
            | sheet.scores(name)
            | {"accuracy": sheet.accuracy(name), "coverage": at and sheet.coverage(at["lower"], at["upper"])}
            | {"against": {other: judged[name]["against"][other] for other in order if other != name}}
        )
    return {
        "results_scored": judged[order[0]]["results_scored"],
        "left_out": judged[order[0]]["distrusted"],
        "folds": folds,
        "graded": sheet.graded,
        "methods": table,
    }


def compare_sensors(sensors: Mapping[str, SoftSensor]) -> ComparisonResult:
    """Set fitted sensors' backtests side by side on the same results, and say how sure each difference is.

    Only the results that every sensor scored, and that none distrusts, count. So the sensors may differ in their tags,
    folds, period and what they leave out. Each baseline is the strongest of the sensors' own on those results.

    Parameters
    ----------
    sensors : dict of SoftSensor
        One or more fitted sensors, by the names that their rows get.

    Returns
    -------
    ComparisonResult
        As from `compare`, for each target that all the sensors have. `seconds` is None, and `folds` is the fewest that
        a sensor has. A note says if the lab's delays differ, which makes the comparison unfair.

    Raises
    ------
    InputError
        If the sensors share no target or too few scored results, or have different values for the same sample.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> options = {"target": "C4", "lab_delay": "2h", "method": "pls", "select": False, "folds": 1}
    >>> whole = lablag.fit(plant.process, plant.lab, **options)
    >>> lean = lablag.fit(plant.process, plant.lab, exclude="steam_flow", **options)
    >>> found = lablag.compare_sensors({"whole": whole, "lean": lean})
    >>> sorted(one["method"] for one in found["targets"]["C4"]["methods"] if not one["baseline"])
    ['lean', 'whole']
    """
    if not sensors:
        raise InputError("There is nothing to compare. Give at least one fitted sensor.")
    first, *others = sensors.values()
    check_same_clock({f"the sensor {name!r}": one.fitted.zone for name, one in sensors.items()})
    if not (shared := [name for name in first.settings.target if all(name in one.settings.target for one in others)]):
        raise InputError(f"The sensors {listed(sensors)} have no target in common. Compare sensors of one quality.")
    targets, notes = {}, []
    for target in shared:
        if any(one.settings.grades.get(target) != first.settings.grades.get(target) for one in others):
            raise InputError(f"The sensors have different grades for {target!r}. Fit them with the same ones.")
        backtests = {name: one.fitted.backtests[one.settings.target.index(target)] for name, one in sensors.items()}
        targets[target], own = _rank_on_common_results(target, backtests, first.fitted.zone)
        notes += own
    dropped = {
        tag: why for tag, why in first.fitted.dropped.items() if all(tag in one.fitted.dropped for one in others)
    }
    return displayed("comparison", {"targets": targets, "dropped": dropped, "notes": notes})


def _rank_on_common_results(
    target: str, backtests: dict[str, Backtest], zone: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Rank one target's backtests on the results that all of them scored, and note what makes them differ."""
    scored = [one.results.sampled[~np.isnan(one.at_samples["estimate"])] for one in backtests.values()]
    sampled = reduce(np.intersect1d, scored)
    rows = {name: one.results.sampled.searchsorted(sampled) for name, one in backtests.items()}
    results, *others = (one.results[rows[name]] for name, one in backtests.items())
    for other in others:
        if len(differs := sampled[~np.isclose(other.values, results.values, rtol=1e-6, atol=0)]):
            raise InputError(
                f"The sensors have different results of {target!r}, first at {format_time(differs[0], zone)}. "
                "Fit them on the same lab files, read in the same way."
            )
    distrusted = np.any([one.outlier[rows[name]] for name, one in backtests.items()], axis=0)
    if (count := int((~distrusted).sum())) < _FEWEST_COMMON:
        raise InputError(
            f"Only {count} trusted result(s) of {target!r} were scored by every sensor, and a comparison needs "
            f"{_FEWEST_COMMON}. Compare sensors whose backtests cover the same period."
        )
    at_samples = {
        name: {part: one.at_samples[part][rows[name]] for part in ("estimate", "lower", "upper")}
        for name, one in backtests.items()
    }
    graded = next(iter(backtests.values())).graded is not None
    batches = next((one.batches[rows[name]] for name, one in backtests.items() if one.batches is not None), None)
    estimates = {name: at["estimate"] for name, at in at_samples.items()}
    sheet = Scoresheet(results.values, distrusted, estimates, graded, batches)
    baselines: dict[str, Floats] = {}
    for kind in (kinds := dict.fromkeys(kind for one in backtests.values() for kind in one.baselines)):
        if (title := row_titles(kinds)[kind]) in backtests:
            raise InputError(f"{title!r} is the name of a baseline. Give that sensor another.")
        runs = {name: one.baselines[kind][rows[name]] for name, one in backtests.items() if kind in one.baselines}
        baselines[title] = runs[min(runs, key=replace(sheet, runs=runs).error)]
    notes = []
    if (most := max(map(len, scored))) > len(sampled):
        notes.append(
            f"Every sensor scored {len(sampled):,} result(s) of {target}, and one scored {most:,}. So a sensor's "
            "figures here may differ from those of its own summary."
        )
    if any((other.reported != results.reported).any() for other in others):
        notes.append(
            f"The sensors have different lab delays for {target}, so this is not a fair comparison: the one that "
            "learns each result sooner has an advantage."
        )
    folds = min(len(one.cuts) for one in backtests.values())
    return _ranked(replace(sheet, runs=sheet.runs | baselines), at_samples, {}, folds), notes
