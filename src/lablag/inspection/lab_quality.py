"""What a backtest shows of the lab: how much of the error is the lab's own, and whether sample times are uncertain."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.engine.target import Target
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.metrics import error_ratio_range, rmse
from lablag.evaluation.verdict import scoresheet
from lablag.timeline.clock import SECOND

_RANGE_DEVIATIONS = 3.29  # in a 90% range
_FEWEST = 40  # results
_SPANS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # in steps
_POINTS = 16  # at which the estimate is read within a span
_FREEDOM = 6.0  # of the Student-t likelihood
_EVIDENCE = 4.0  # twice the log of a likelihood ratio
_LEAST_SHARE = 0.3  # of the squared errors; a model's own errors also grow somewhat while the plant moves


def describe_lab(backtest: Backtest, target: Target, period: int) -> dict[str, Any]:
    """Part the backtest's error into the lab's and the sensor's own, and look for uncertain sample times."""
    sheet = scoresheet(backtest, {"sensor": backtest.at_samples["estimate"]})
    measured, estimate = sheet.measured[sheet.rows], sheet.runs["sensor"][sheet.rows]
    found: dict[str, Any] = dict.fromkeys(("error", "own_error", "own_error_range", "room"))
    if lab_error := target.lab_error:
        error = rmse(measured, estimate)
        low, high = lab_error * np.array(error_ratio_range(measured, estimate, measured + lab_error))
        ends = np.sqrt((np.square([low, high]) - lab_error**2).clip(0)).tolist()
        # A plain difference of squares may be 0 by luck. The mean of all that the results allow is never so kind.
        owns = np.linspace(0, 2 * high, 2001)
        chances = -(((np.hypot(owns, lab_error) - error) / max((high - low) / _RANGE_DEVIATIONS, 1e-3 * high)) ** 2) / 2
        own = float(np.average(owns, weights=np.exp(chances - chances.max())))
        found = {
            "error": lab_error,
            "own_error": own,
            "own_error_range": ends,
            "room": 1 - lab_error / float(np.hypot(own, lab_error)),
        }
    span, share = (0, None) if target.grades else _timing(backtest, sheet.rows, target, period)
    return found | {
        "sample_time_error_s": target.sample_time_error / SECOND or None,
        "suspected_sample_time_error_s": span / SECOND if span and not target.sample_time_error else None,
        "timing_share": share,
    }


def _timing(backtest: Backtest, rows: Flags, target: Target, period: int) -> tuple[int, float | None]:
    """Give the span over which samples seem to be drawn, and its share in the squared errors, or else 0 and None.

    If a sample's time is uncertain, its error is larger by as much as the quality varied over that span.
    """
    sampled, at = backtest.results.sampled[rows], backtest.at_samples
    squares = (backtest.results.values - at["estimate"])[rows] ** 2
    if len(sampled) < _FEWEST or not squares.any():
        return 0, None

    def variance_over(span: int, before: float) -> Floats:
        moments = sampled[:, None] + (span * (np.linspace(0, 1, _POINTS) - before)).astype(np.int64)
        return backtest.estimate[(backtest.times.searchsorted(moments, "right") - 1).clip(0)].var(axis=1)

    def loss(variances: Floats) -> float:
        """Give the least loss when the rest of each error's variance is constant, or follows its interval."""
        sizes = np.geomspace(1e-2, 2, 24)[:, None] * np.minimum(squares, 10 * squares.mean()).mean()
        widths = (at["upper"] - at["lower"])[rows] ** 2 + 1e-300
        scales = np.vstack([sizes + 0 * widths, sizes * widths / widths.mean()]) + variances * (1 - 2 / _FREEDOM)
        return float((np.log(scales) + (_FREEDOM + 1) * np.log1p(squares / scales / _FREEDOM)).sum(axis=1).min())

    if span := target.sample_time_error:
        return span, min(float(variance_over(span, 1).mean() / squares.mean()), 1)
    # The models have learned to run late by half the span, so it lies about the stamp in their estimates.
    spans = [steps * period for steps in _SPANS if 2 * steps * period <= target.interval]
    if not spans:
        return 0, None
    least, span = min((loss(variance_over(one, 0.5)), one) for one in spans)
    share = min(float(variance_over(span, 0.5).mean() / squares.mean()), 1)
    evidence = loss(np.zeros(1)) - least
    return (span, share) if evidence > _EVIDENCE and share > _LEAST_SHARE else (0, None)
