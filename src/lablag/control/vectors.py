"""Test vectors: calls of the block with what the sensor's own engine gives for them, by which a site can accept it."""

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Ints
from lablag.control.block.pins import input_levels
from lablag.control.exported import Exported
from lablag.control.kept_steps import kept_readings
from lablag.timeline.clock import SECOND
from lablag.timeline.results import LabResults

_CALLS, _EVERY, _LATE = 600, 24, 2  # steps: in all, between samples, and from a sample to its result
_PAUSE_AT, _PAUSE = 400, 40
_TOLERANCE = 1e-3  # of the target's standard deviation


def acceptance_vectors(compact: Exported) -> pd.DataFrame:
    """Give a row for each call, with its inputs and then the outputs that it must give.

    They replay the sensor's latest readings, with failed meters, a pause, and results that are wrong or taken back.
    """
    pins, steps = compact.block.pins, np.arange(_CALLS)
    times = compact.cold_start + compact.step * (steps + _PAUSE * (steps >= _PAUSE_AT))
    inputs = _with_faults(compact, _latest_inputs(compact))
    samples = steps[_EVERY // 2 : -_EVERY : _EVERY]
    taken, known, values = _with_mistakes(samples, compact.outputs(times, inputs, LabResults.none()).iloc[samples])
    shown = compact.outputs(times, inputs, LabResults(times[taken], times[known], values))

    columns: dict[str, object] = {pins.clock.name: times / SECOND}
    for one, column in zip(pins.inputs, inputs.T, strict=True):
        columns |= {one.reading.name: np.nan_to_num(column).astype(np.float32), one.is_ok.name: 1 * ~np.isnan(column)}
    lab = {
        pins.lab_value.name: np.nan_to_num(values).astype(np.float32),
        pins.lab_age.name: (times[known] - times[taken]) / SECOND,
        pins.lab_new.name: 1,
        pins.lab_void.name: 1 * np.isnan(values),
    }
    table = pd.DataFrame(columns).join(pd.DataFrame(lab, known).reindex(steps, fill_value=0))
    tolerance = float(f"{_TOLERANCE * compact.sensor.fitted.backtests[0].results.values.std():.2g}")
    return table.join(shown.set_axis(steps)).assign(Tolerance=tolerance)


def _latest_inputs(compact: Exported) -> Floats:
    """Give the input pins at the latest steps that worked, forward and back again if those are too few."""
    engine = compact.sensor.fitted.engine
    readings = kept_readings(engine).values[engine.history.steps.working][-_CALLS:]
    readings = np.pad(readings, ((0, _CALLS - len(readings)), (0, 0)), "reflect")
    columns = [
        readings[:, at] if level is None else readings[:, at] == level for at, level in input_levels(engine.tags)
    ]
    return np.array(columns, np.float32).T.astype(float)


def _with_faults(compact: Exported, inputs: Floats) -> Floats:
    """Spike, freeze and fail the first inputs, lose them all for a while, and test each run condition both ways."""
    engine, numbers = compact.sensor.fitted.engine, [at for at, term in enumerate(compact.terms) if term.level is None]
    for turn, column in enumerate(numbers[:3]):
        term, start = compact.terms[column], 65 + 96 * turn
        inputs[start, column] += min(1.5 * term.jump, term.high - term.low)
        inputs[start + 3 : start + 6, column] = 2 * term.high - term.low
        inputs[start + 10 : start + 30, column] = np.nan
        inputs[start + 40 : start + 70, column] = inputs[start + 40, column]
    inputs[350:355] = np.nan
    if conditions := engine.conditions:
        for turn, (place, value) in enumerate(zip(conditions.columns, conditions.values, strict=True)):
            rows = slice(520 + 4 * (turn % 16), 523 + 4 * (turn % 16))
            for column, (at, level) in enumerate(input_levels(engine.tags)):
                if at == place:
                    around = np.array([-1, 0, 1]) * (1 if level is not None else abs(value) / 100 + 1) + value
                    inputs[rows, column] = around if level is None else around % len(engine.tags[at].levels) == level
    return inputs.astype(np.float32).astype(float)


def _with_mistakes(taken: Ints, shown: pd.DataFrame) -> tuple[Ints, Ints, Floats]:
    """Make a result near each of these estimates. One is wrong and then corrected, one repeated, and one withdrawn."""
    width = (shown["Upper"] - shown["Lower"]).to_numpy()
    values = shown["Estimate"].to_numpy() + width * np.random.default_rng(0).normal(0.05, 0.1, len(taken))
    again = np.array([1, 9, 19])
    later = np.r_[values[again[:2]], np.nan]
    values[again[0]] += 30 * width[again[0]]
    events = np.r_[taken, taken[again]], np.r_[taken + _LATE, taken[again] + _LATE + 5], np.r_[values, later]
    order = events[1].argsort()
    return events[0][order], events[1][order], events[2][order].astype(np.float32).astype(float)
