"""Score a backtest's forecasts beside holding the present estimate and beside the lab alone, and say what it means."""

from dataclasses import replace
from typing import Any

import numpy as np

from lablag.evaluation.backtest import Backtest
from lablag.evaluation.baselines import Baselines
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.verdict import differences_in_words, unbeaten_in_words
from lablag.timeline.clock import SECOND, format_duration


def summarise_forecast(backtest: Backtest) -> dict[str, Any] | None:
    """Give the scores and the verdict of a backtest's forecasts, as JSON, or None if none is timed."""
    if not (forecasts := backtest.forecasts) or not forecasts.ahead:
        return None
    at, results = forecasts.at_samples, backtest.results.known_after_sampling()
    # To the lab's baselines, looking ahead is the same as hearing of every result that much later.
    later = replace(results, reported=results.reported + forecasts.ahead)
    from_lab = Baselines(later, backtest.outlier, ~np.isnan(at["forecast"])).from_lab()
    runs = {name: at[name] for name in ("forecast", "present_estimate")} | from_lab
    sheet = Scoresheet(results.values, backtest.outlier, runs)
    judged = sheet.judge("forecast")
    return {
        "ahead_s": forecasts.ahead / SECOND,
        "verdict": _verdict(f"The forecast {format_duration(forecasts.ahead)} ahead", judged["against"]),
        **judged,
        "coverage": sheet.coverage(at["lower"], at["upper"]),
        "interval_width": float((at["upper"] - at["lower"])[sheet.rows].mean()),
    }


def _verdict(subject: str, against: dict[str, dict[str, Any]]) -> str:
    """Say how the forecast stands against its baselines, with any bad news first."""
    opening = unbeaten_in_words(subject, against) or [f"{subject} beats every baseline."]
    return f"{opening[0]} Its error is {differences_in_words(against)}."
