"""`lablag compare`: several methods through the same forward folds, and how sure each difference is."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from lablag.errors import InputError
from lablag.evaluation.backtest import Backtest, Progress
from lablag.evaluation.metrics import scores
from lablag.evaluation.verdict import ROW_TITLES, compare_errors, trusted_rows
from lablag.methods import find_method
from lablag.readers import Source
from lablag.sensor.fitted import Fitted
from lablag.sensor.preparation import prepare
from lablag.sensor.sources import read_sources
from lablag.settings import Settings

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
        backtests[name] = Fitted.train(data, settings.model_copy(update={"method": name}), lambda *_: None).backtests
        seconds[name] = time.perf_counter() - start
    targets = {
        name: _table({method: own[place] for method, own in backtests.items()}, seconds)
        for place, name in enumerate(settings.target)
    }
    return {"targets": targets, "dropped": data.dropped, "notes": data.notes}


def _table(backtests: dict[str, Backtest], seconds: dict[str, float]) -> dict[str, Any]:
    """Best first. A distrusted result would swamp every difference, so those are left out."""
    first = next(iter(backtests.values()))
    scored, rows = trusted_rows(first)
    rows = rows if rows.sum() > 2 else scored
    measured, graded = first.measured[rows], first.graded is not None
    runs = {name: one.at_samples["estimate"][rows] for name, one in backtests.items()}
    runs |= {ROW_TITLES[name]: first.at_samples[name][rows] for name in ("last_result", "pls")}
    order = sorted(runs, key=lambda name: np.mean(runs[name] != measured if graded else (runs[name] - measured) ** 2))
    table = []
    for name in order:
        at = backtests[name].at_samples if name in backtests else None
        table.append(
            {"method": name, "baseline": at is None, "seconds": seconds.get(name)}
            | scores(measured, runs[name])
            | {"accuracy": float(np.mean(runs[name] == measured)) if graded else None}
            | {"coverage": at and float(((at["lower"][rows] <= measured) & (measured <= at["upper"][rows])).mean())}
            | {
                "against": {
                    other: compare_errors(measured, runs[name], runs[other], graded=graded)
                    for other in order
                    if other != name
                }
            }
        )
    return {
        "results_scored": int(rows.sum()),
        "left_out": int(scored.sum() - rows.sum()),
        "folds": len(first.cuts),
        "graded": graded,
        "methods": table,
    }
