"""The coefficient sheet: a compact sensor as a sum of first-order terms, for systems that are configured by hand."""

from typing import Any

import numpy as np

from lablag.control.exported import Exported
from lablag.control.identification.sheets import as_csv
from lablag.engine.compact.admission import longest_age
from lablag.engine.compact.model import SURPRISING
from lablag.engine.core import Engine
from lablag.training.lab.transform import LOG

_NOTE = "These are the nearest first-order terms and bias update. Only the code is the sensor that was validated."


def sheet_settings(compact: Exported) -> dict[str, Any]:
    """Give the numbers of a plain bias update that comes nearest to the sensor. Times are in steps."""
    engine = compact.sensor.fitted.engine
    estimator, target, period = engine.estimators[0], engine.estimators[0].target, compact.step
    feedback, last = estimator.feedback, np.array([len(estimator.feedback) - 1])
    centred = [np.zeros_like(column[:1]) for column in feedback.windows]
    intercept = estimator.unclipped(centred, feedback.reported[last], last)[0]
    lowest, highest = target.inverse_transform(
        np.r_[feedback.lowest[-1], feedback.highest[-1]] + feedback.level_shift[-1]
    )
    ends = lowest / 2 if compact.logged else 1.5 * lowest - highest / 2, 1.5 * highest - lowest / 2
    low, high = np.clip(ends, *target.limits).tolist()
    return {
        "intercept": float(np.log(max(intercept, low)) if compact.logged else intercept),
        "bias": 0.0,
        "bias_share": _share_taken(engine),
        "most_error": float(SURPRISING * feedback.usual_deviation[-1] * sheet_unit(engine)),
        "low": low,
        "high": high,
        "longest_hold": round(engine.inputs.longest_hold / period),
        "memory": longest_age(target, engine.history.sampling) // period,
    }


def is_logged(engine: Engine) -> bool:
    """Tell whether a sensor models the logarithm of its target."""
    return bool((link := engine.estimators[0].target.link) and link.text == LOG)


def sheet_unit(engine: Engine) -> float:
    """Give one internal unit on the sheet's scale: the logarithm, or else the target's units at its usual level."""
    target = engine.estimators[0].target
    return target.scale if is_logged(engine) else target.unit


def _share_taken(engine: Engine) -> float:
    """Find the share of a result's error that still shows in the estimate as the next sample is taken."""
    estimator = engine.estimators[0]
    model, interval, feedback = estimator.members[0], estimator.target.interval, estimator.feedback.newest_rows(1)
    row, answers = feedback.grow(1), []
    feedback.sampled[row] = feedback.newest[row] = feedback.newest[0] + interval
    windows = feedback.windows[0][row]  # every tag at its centre
    usual, variance = model.estimate(feedback, windows, feedback.sampled[row], np.array([0]))
    for error in (0.0, np.sqrt(variance)):
        feedback.value[row] = usual + error
        model.absorb(feedback, row)
        answers.append(model.estimate(feedback, windows, feedback.sampled[row] + interval, np.array([1]))[0])
    return float(((answers[1] - answers[0]) / error).clip(0, 1)[0])


def coefficient_sheet(compact: Exported) -> str:
    """Write the sheet as CSV, with times in seconds."""
    settings = sheet_settings(compact)
    response_header = ["input", "unit", "gain", "centre", "dead_time_s", "time_constant_s"]
    rows: list[list[Any]] = [[*response_header, "low", "high", "largest_jump", "frozen_after_s"]]
    for term in (*compact.terms, *compact.derived):
        seconds = (compact.period_s * steps for steps in (term.dead_time, term.time_constant))
        checks = term.low, term.high, term.jump, compact.period_s * term.frozen_after or ""
        rows.append([term.label, term.unit, term.gain, term.centre, *seconds, *checks])
    rows += [[], ["setting", "value"], ["target", compact.target], ["period_s", compact.period_s]]
    rows.append(["logged", compact.logged])
    for name, value in settings.items():
        rows.append([f"{name}_s", value * compact.period_s] if isinstance(value, int) else [name, value])
    formulas = compact.sensor.fitted.engine.inputs.formulas
    rows += [["formula", f"{one.name} = {one.text}"] for one in formulas]
    rows += [["condition", text] for text in compact.found["conditions"]]
    return as_csv([*rows, ["note", _NOTE]])
