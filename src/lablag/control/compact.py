"""A compact sensor as `export` gives it: its inputs, its code, and the estimates that the code must give."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Ints
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.control.block.function_block import FunctionBlock, memory_steps
from lablag.control.block.pins import input_levels
from lablag.control.block.steps import cold_start
from lablag.control.code.writing import block_code, find_dialect
from lablag.control.sheet import coefficient_sheet
from lablag.control.terms import Term
from lablag.control.vectors import acceptance_vectors
from lablag.engine.compact.model import CompactModel
from lablag.engine.core import Engine
from lablag.engine.estimator import NO_HORIZON
from lablag.engine.status import Status
from lablag.results import ExportResult
from lablag.sensor import SoftSensor
from lablag.timeline.clock import SECOND
from lablag.timeline.readings import UNKNOWN_LEVEL
from lablag.timeline.results import LabResults

BESIDE_THE_CODE = {"sheet": "coefficients.csv", "vectors": "vectors.csv"}  # how each file's name ends


class Samples(NamedTuple):
    """Lab results in report order, with the steps at which each was sampled (`taken`) and reported (`known`)."""

    taken: Ints
    known: Ints
    values: Floats


@dataclass(frozen=True)
class Compact:
    """A compact sensor, ready for a control system. `lablag.export` gives one.

    Attributes
    ----------
    sensor : SoftSensor
        The sensor that the code runs, as it stood at the export.
    found : ExportResult
        Its scores, and what it costs a controller.
    target : str
        The name of the quality that it estimates.
    period_s : float
        The time from one of the block's steps to the next, in seconds.
    terms : tuple of Term
        One for each input pin: its tag, gain, dead time, time constant and checks.
    derived : tuple of Term
        The same for each derived tag.
    logged : bool
        Whether the gains are of the target's logarithm.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "compact", tags=["steam_flow", "feed_flow"], folds=1)
    >>> compact, found = lablag.export(sensor.fit(plant.process, plant.lab))
    >>> sorted(term.label for term in compact.terms), compact.period_s
    (['feed_flow', 'steam_flow'], 300.0)
    """

    sensor: SoftSensor = field(repr=False)
    found: ExportResult = field(repr=False)
    target: str
    period_s: float
    terms: tuple[Term, ...]
    derived: tuple[Term, ...]
    logged: bool

    @property
    def step(self) -> int:
        """The time from one step to the next, in nanoseconds."""
        return round(self.period_s * SECOND)

    @cached_property
    def block(self) -> FunctionBlock:
        """The description from which the code is written."""
        return FunctionBlock(self.sensor, self.step)

    def code(self, dialect: str = "iec") -> str:
        """Write the function block.

        Parameters
        ----------
        dialect : {"iec", "siemens", "rockwell", "c"}, default "iec"
            Structured Text for CODESYS and TwinCAT, SCL for TIA Portal, an Add-On Instruction for Logix, or C99.

        Returns
        -------
        str
            The content of one file, in ASCII.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "compact", tags=["steam_flow"], folds=1)
        >>> compact, found = lablag.export(sensor.fit(plant.process, plant.lab))
        >>> "FUNCTION_BLOCK SoftSensor_C4" in compact.code()
        True
        """
        return block_code(self.block, self.found, find_dialect(dialect))

    def files(self, stem: str, dialect: str = "iec") -> dict[str, bytes]:
        """Write the code, the coefficient sheet and the test vectors, as `lablag export` does.

        Parameters
        ----------
        stem : str
            What the name of each file starts with.
        dialect : {"iec", "siemens", "rockwell", "c"}, default "iec"
            The language of the code, as for `code`.

        Returns
        -------
        dict of str to bytes
            The name and the content of each of the three files, in that order.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "compact", tags=["steam_flow"], folds=1)
        >>> compact, found = lablag.export(sensor.fit(plant.process, plant.lab))
        >>> list(compact.files("c4"))
        ['c4.st', 'c4.coefficients.csv', 'c4.vectors.csv']
        """
        return {
            f"{stem}{find_dialect(dialect).suffix}": self.code(dialect).encode("ascii"),
            f"{stem}.{BESIDE_THE_CODE['sheet']}": coefficient_sheet(self).encode("utf-8-sig"),
            f"{stem}.{BESIDE_THE_CODE['vectors']}": acceptance_vectors(self).to_csv(index=False).encode("ascii"),
        }

    def run(self, inputs: Floats, samples: Samples) -> tuple[Floats, Ints, float]:
        """Give what the block must give from a cold start, if it is called once each step with `Clock` unwired.

        Parameters
        ----------
        inputs : ndarray of shape (steps, terms)
            Each term's readings in its tag's unit, or 1 and 0 for a level of a category. NaN is a bad reading.
        samples : Samples
            The lab's results: the step at which each was sampled, the step at which it was reported, and its value.

        Returns
        -------
        estimates : ndarray of shape (steps,)
            The estimates, in the target's unit. While the status is bad, the one before is held.
        statuses : ndarray of shape (steps,)
            The status of each estimate: 0 for good, 1 for uncertain and 2 for bad.
        bias : float
            What lab feedback adds to the last estimate.

        Examples
        --------
        >>> import numpy as np
        >>> import lablag
        >>> from lablag.control.compact import Samples
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "compact", tags=["steam_flow"], folds=1)
        >>> compact, found = lablag.export(sensor.fit(plant.process, plant.lab))
        >>> result = Samples(taken=np.array([10]), known=np.array([34]), values=plant.lab["C4"].to_numpy()[-1:])
        >>> estimates, statuses, bias = compact.run(plant.process[["steam_flow"]].to_numpy()[-50:], result)
        >>> estimates.shape
        (50,)
        """
        if np.ndim(inputs) != 2 or np.shape(inputs)[1] != len(self.terms) or not len(inputs):
            raise InputError(f"Give the inputs as a table with {len(self.terms)} column(s), one for each term.")
        start = self.cold_start
        taken, known = (start + self.step * np.asarray(steps, np.int64) for steps in samples[:2])
        results = LabResults(taken, known, np.asarray(samples.values, float))
        shown = self.outputs(start + self.step * np.arange(len(inputs)), np.asarray(inputs, float), results)
        return shown["Estimate"].to_numpy(), shown["Status"].to_numpy(), float(shown["Bias"].iloc[-1])

    @property
    def cold_start(self) -> int:
        """The time that the block gives its first call if `Clock` cannot, in nanoseconds."""
        engine = self.sensor.fitted.engine
        return cold_start(engine, memory_steps(engine, self.step) * self.step)

    def outputs(self, times: Ints, inputs: Floats, results: LabResults) -> pd.DataFrame:
        """Run the sensor's own engine, and give the output pins of a call at each time. `run` calls this."""
        engine = copy.deepcopy(self.sensor.fitted.engine)
        estimator, pins = engine.estimators[0], self.block.pins
        readings, codes = _as_readings(engine, inputs), self.block.steps.codes.codes
        readings[(readings.astype(np.float32)[..., None] == codes[:-1]).any(axis=2)] = np.nan
        results = results[~np.isin(results.values.astype(np.float32), codes[-1])]
        estimator.inbox.pending, estimator.horizon_steps = LabResults.none(), NO_HORIZON
        with one_blas_thread():
            run = engine.advance(times.astype(np.int64), readings, [results.in_report_order()])[0]
        unaided = np.full(len(run.times), np.nan)
        is_held = run.status == Status.BAD
        unaided[~is_held] = _without_feedback(engine, self.sensor.fitted.engine, run.times[~is_held])
        columns = {"Estimate": run.estimate, "Lower": run.lower, "Upper": run.upper, "Bias": run.estimate - unaided}
        shown = pd.DataFrame(columns, run.times).mask(pd.Series(is_held, run.times), axis=0).ffill()
        shown = shown.fillna({pin.name: pin.value for pin in pins.declared if pin.name in columns})
        return shown.assign(Status=run.status).loc[times]


def _as_readings(engine: Engine, inputs: Floats) -> Floats:
    """Turn the values of the input pins into readings, with a category's as the place of its level."""
    readings = np.full((len(inputs), len(engine.tags)), UNKNOWN_LEVEL)
    for column, (place, level) in zip(inputs.T, input_levels(engine.tags), strict=True):
        known = column if level is None else np.where(column > 0.5, level, readings[:, place])
        readings[:, place] = np.where(np.isnan(column + readings[:, place]), np.nan, known)
    return readings


def _without_feedback(engine: Engine, exported: Engine, times: Ints) -> Floats:
    """Estimate some steps as the exported sensor would long after its last result."""
    estimator, history = exported.estimators[0], engine.history
    model = cast(CompactModel, estimator.members[0])
    windows = [history.windows(history.step_at(times.astype(np.int64)), spec) for spec in estimator.lag_specs]
    lasting = model.lasting_estimate(windows[0], estimator.feedback.members[0].means[-1])
    return estimator.target.shown(lasting + estimator.signed_effect(windows[-1]) + estimator.feedback.level_shift[-1])
