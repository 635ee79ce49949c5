"""`lablag compare`: several methods through the same forward folds, and how sure each difference is."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from lablag._utils.errors import InputError
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.verdict import ROW_TITLES
from lablag.models.registry import find_method
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.sensor.fitting import fit_sensor
from lablag.training.walk_forward import Progress

QUICK_METHODS = ("auto", "gp", "pls", "lasso", "xgboost")


def compare(
    process: Source,
    lab: "Source | None" = None,
    *,
    target: str | Sequence[str],
    lab_delay: str | timedelta | None = None,
    method: str | Sequence[str] = QUICK_METHODS,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """What `lablag compare --json` prints. Tables and `options` are as for `SoftSensor`, and serve every method."""
    names = list(
        dict.fromkeys(name.strip() for name in (method if isinstance(method, str) else ",".join(method)).split(","))
    )
    for name in names:
        if find_method(name).feedback == "none":
            raise InputError(f"{name!r} estimates a flowsheet's duties, and its own report compares it. Leave it out.")
    settings = Settings.checked({"target": target, "lab_delay": lab_delay, **options})
    if settings.model:
        raise InputError("Model settings belong to one method, so compare takes none. Remove 'model'.")
    data = prepare(read_sources(process, lab, settings), settings)
    backtests, seconds = {}, {}
    for done, name in enumerate(names):
        if progress:
            progress(done, len(names), name)
        start = time.perf_counter()
        backtests[name] = fit_sensor(data, settings.model_copy(update={"method": name})).backtests
        seconds[name] = time.perf_counter() - start
    targets = {
        name: _table({method: own[place] for method, own in backtests.items()}, seconds)
        for place, name in enumerate(settings.target)
    }
    return {"targets": targets, "dropped": data.dropped, "notes": data.notes}


def _table(backtests: dict[str, Backtest], seconds: dict[str, float]) -> dict[str, Any]:
    """Every method and baseline, best first."""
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
