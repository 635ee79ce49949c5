"""Score the forecasts of how batches end, by how far each had come, beside the usual final value."""

from typing import Any

import numpy as np

from lablag.evaluation.backtest import PROGRESS, Backtest
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.verdict import ratio_in_words

_FEWEST_TO_JUDGE = 3  # batches
_HALFWAY = PROGRESS.index(0.5)


def summarise_end_forecast(backtest: Backtest) -> dict[str, Any] | None:
    """Give the scores and the verdict of a backtest's forecasts of the end, as JSON, or None without batches."""
    if not backtest.forecasts or backtest.forecasts.ahead:
        return None
    at = backtest.forecasts.at_samples
    count, rows, against = len(at["final"]), [], []
    for place, progress in enumerate(PROGRESS if count else ()):
        runs = {"forecast": at["forecast"][:, place], "usual": at["usual"]}
        sheet = Scoresheet(at["final"], np.zeros(count, bool), runs)
        lower, upper = at["lower"][:, place], at["upper"][:, place]
        errors = {"rmse": sheet.error("forecast"), "usual_rmse": sheet.error("usual")}
        interval = {"coverage": sheet.coverage(lower, upper), "interval_width": float((upper - lower).mean())}
        rows.append({"progress": progress, **errors, **interval})
        against += [sheet.compare("forecast", "usual")] if count >= _FEWEST_TO_JUDGE else []
    return {"batches_scored": count, "verdict": _verdict(count, against), "by_progress": rows}


def _verdict(count: int, against: list[dict[str, Any]]) -> str:
    """Say from how far into a batch the forecast beats the usual final value."""
    if not against:
        return (
            f"The forecast of the batch's end cannot be judged on {count} batch{'es' * (count != 1)}. Export more "
            "batches that have a result from near their end."
        )
    beaten = [share for share, one in zip(PROGRESS, against, strict=True) if one["outcome"] == "better"]
    opening = "does not clearly beat the usual final value"
    if len(beaten) > 1 and tuple(beaten) == PROGRESS[-len(beaten) :]:
        opening = f"beats the usual final value from {beaten[0]:.0%} of the way on"
    elif beaten:
        opening = (
            f"clearly beats the usual final value only at {' and '.join(f'{one:.0%}' for one in beaten)} of the way"
        )
    halfway = ratio_in_words(against[_HALFWAY]["ratio"])
    return f"The forecast of the batch's end {opening}. Halfway, its error is {halfway} that of the usual value."
