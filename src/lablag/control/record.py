"""A sensor's history as a control system would have seen it, on a regular grid of steps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.control.compact import Samples
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.preparation import prepare
from lablag.readers import Source
from lablag.sensor import SoftSensor
from lablag.timeline.results import LabResults


@dataclass(frozen=True)
class ControllerRecord:
    """The data that a compact sensor is fitted to: inputs at one row a period, and the trusted lab results."""

    times: Times
    inputs: Floats  # (rows, channels) in their own units, NaN where the sensor's checks failed them
    samples: Samples

    @classmethod
    def of(cls, times: Times, inputs: Floats, results: LabResults, period: int, gap: int) -> Self:
        """Put steps on a regular grid, with gaps cut short, and express the results' times as rows of it."""
        widths = np.rint(np.diff(times, append=times[-1] + period) / period).astype(int).clip(0, gap // period)
        rows = np.arange(len(times)).repeat(widths)
        grid = times[rows] + period * (np.arange(len(rows)) - (widths.cumsum() - widths)[rows])
        grid = np.maximum.accumulate(grid)
        taken = np.searchsorted(grid, results.sampled, "right") - 1
        kept = (taken >= 0) & (results.sampled - grid[taken] <= gap) & (results.reported <= grid[-1])
        known = np.maximum(np.searchsorted(grid, results.reported), taken + 1)
        return cls(grid, inputs[rows], Samples(taken[kept], known[kept], results.values[kept]))


def record_of(sensor: SoftSensor, place: int, process: Source | None, lab: Source | None) -> ControllerRecord:
    """Build the record for the target at index `place`, from the given tables or else the sensor's own steps."""
    engine, backtest, name = sensor.fitted.engine, sensor.fitted.backtests[place], sensor.settings.target[place]
    inputs, history = engine.inputs, engine.history
    count = int((inputs.channels.tag < len(inputs.measured)).sum())  # a controller gets no derived tags
    if process is None:
        times, results = history.times, engine.estimators[place].inbox.heard
        scaled = np.where(history.steps.working[:, None], history.steps.values[:, :count], np.nan)
        values = scaled * inputs.channels.scale[:count] + inputs.channels.centre[:count]
    else:
        # The fit has already settled which tags the sensor has.
        own = [tag.name for tag in inputs.measured if not sensor.settings.leaves_out(tag.name)]
        data = prepare(sensor.read(process, lab), sensor.settings.model_copy(update={"include": own}))
        times, results = data.steps.times, data.results[name]
        tag, level = inputs.channels.tag[:count], inputs.channels.level[:count]
        checks = InputChecks.start(inputs.checks[0].limits, inputs.sampling.gap, inputs.checks[0].valid)
        checked = checks.push(times, data.steps.as_tags(inputs.measured))
        values = np.where(np.isnan(level), checked.last_good[:, tag], checked.last_good[:, tag] == level)
        values[checked.faults[:, tag] > 0] = np.nan
    results = results.standing_at(int(times[-1]))
    in_fit = results.sampled <= backtest.results.sampled[-1]
    trusted = results[~in_fit | np.isin(results.sampled, backtest.results.sampled[~backtest.outlier])]
    return ControllerRecord.of(times, values, trusted, inputs.sampling.period, inputs.sampling.gap)
