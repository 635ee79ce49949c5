"""`lablag export`: a compact sensor for a control system, and what it gives up beside a sensor of another method."""

import copy
from itertools import compress
from typing import Any

import numpy as np

from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.control.block.function_block import FunctionBlock, memory_steps
from lablag.control.code.footprint import footprint
from lablag.control.compact import Compact
from lablag.control.compacting import fit_stand_in
from lablag.control.sheet import is_logged, sheet_unit
from lablag.control.terms import terms_of
from lablag.engine.core import Engine
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.scoresheet import worst_outcome
from lablag.evaluation.verdict import ratio_in_words, scoresheet, verdict_in_words
from lablag.readers import Source
from lablag.results import ExportResult
from lablag.results.display import displayed
from lablag.sensor import SoftSensor
from lablag.timeline.clock import SECOND, format_duration
from lablag.training.sensitivity import step_curves

MOST_INPUTS = 12
_MOST_KEPT = 400_000  # values of past steps, which with the rest fill the 2 MB that an instruction of Logix may have
_FEWEST_SCORED = 5
_ROUND_STEPS = SECOND * np.array(
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, *(3600 * np.array([1, 2, 3, 4, 6, 8, 12, 24]))]
)


def export(
    sensor: SoftSensor,
    process: Source | None = None,
    lab: Source | None = None,
    *,
    target: str | None = None,
    max_tags: int | None = None,
) -> tuple[Compact, ExportResult]:
    """Make a sensor ready for a control system. For any method but "compact", first fit the compact one.

    Parameters
    ----------
    sensor : SoftSensor
        A fitted sensor of a numeric lab result. A compact one is exported as it stands.
    process : DataFrame, path or list of these, optional
        The process readings of the fit. By default the steps that the sensor has kept are used, which may be fewer.
    lab : DataFrame, Series, path or list of these, optional
        The lab results that go with `process`.
    target : str, optional
        The target to export. It may be left out if the sensor has only one.
    max_tags : int, optional
        The most inputs that the compact sensor may have, from 1 to 12. The default is 8.

    Returns
    -------
    compact : Compact
        The compact sensor, whose `code` method writes the function block.
    found : ExportResult
        The scores, the verdict and the block's footprint, as `lablag export --json` prints them.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> compact, found = lablag.export(sensor, max_tags=3)
    >>> found["target"], compact.sensor.summary()["method"]
    ('C4', 'compact')
    """
    if sensor.settings.batch:
        raise InputError(
            "A batch sensor cannot be exported, since the function block does not follow batches. "
            "Run it with `lablag serve`."
        )
    name, full = sensor.settings.one_target(target, "export"), None
    if max_tags is not None and not 1 <= max_tags <= MOST_INPUTS:
        raise InputError(f"Option 'max_tags': give a number from 1 to {MOST_INPUTS}.")
    if not sensor.settings.is_compact:
        full = sensor.fitted.backtests[sensor.settings.target.index(name)]
        sensor = fit_stand_in(sensor, name, process, lab, max_tags)
    elif process is None and lab is None and max_tags is None:
        sensor = copy.deepcopy(sensor)
    else:
        raise InputError("A compact sensor is exported as it is, so give no files and no --max-tags. Or fit it again.")

    engine = sensor.fitted.engine
    for tag in compress(engine.tags, engine.inputs.checks[0].out_of_service):
        raise InputError(
            f"{tag.name!r} is out of service, and a block could never put it back. Do that, or fit without it."
        )
    period = _block_step(engine)
    if (kept := memory_steps(engine, period) * (engine.history.channels + 2)) > _MOST_KEPT:
        raise InputError(
            f"With a step every {format_duration(period)}, the block would have to keep {kept:,} past values, and the "
            f"limit is {_MOST_KEPT:,}. Fit with a longer --period."
        )
    with one_blas_thread():
        curves = step_curves(engine.estimators[0], engine.history.channels)
    terms = terms_of(engine, curves * sheet_unit(engine) / engine.inputs.channels.scale[:, None], period)
    found = _judged(sensor.fitted.backtests[0], full) | {
        "target": name,
        "conditions": list(sensor.settings.keep_when),
        "footprint": footprint(FunctionBlock(sensor, period)),
    }
    result, pins = displayed("export", found), len(terms) - len(engine.inputs.formulas)
    return Compact(
        sensor, result, name, period / SECOND, tuple(terms[:pins]), tuple(terms[pins:]), is_logged(engine)
    ), result


def _block_step(engine: Engine) -> int:
    """Give the time between the block's steps: the sensor's period or, for irregular rows, a round one below that."""
    short, long = np.quantile(np.diff(engine.history.times), [0.1, 0.75], method="lower")
    if engine.resampler or short == long:
        return engine.period
    return int(_ROUND_STEPS[engine.period >= _ROUND_STEPS].max(initial=0)) or engine.period


def _judged(own: Backtest, full: Backtest | None) -> dict[str, Any]:
    """Judge the compact sensor's backtest against the baselines and, on the same results, against any full sensor."""
    runs = {"compact": own.at_samples["estimate"]}
    if full:  # its baselines saw all of the record
        runs = {"compact": np.full(len(full.results), np.nan), "sensor": full.at_samples["estimate"]}
        _, mine, theirs = np.intersect1d(own.results.sampled, full.results.sampled, return_indices=True)
        runs["compact"][theirs] = own.at_samples["estimate"][mine]
    if (sheet := scoresheet(full or own, runs)).rows.sum() < _FEWEST_SCORED:
        raise InputError("Too few of the sensor's backtest results lie in these steps. Give the files of its fit.")
    judged = sheet.judge("compact")
    against = judged["against"]
    cost = f" Its error is {ratio_in_words(against['sensor']['ratio'])} that of the full one." if full else ""
    return judged | {
        "verdict": verdict_in_words("The compact sensor", sheet, "compact", against) + cost,
        "outcome": worst_outcome(one["outcome"] for rival, one in against.items() if rival != "sensor"),
    }
