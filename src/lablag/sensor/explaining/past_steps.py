"""Rebuild steps of the training period that a sensor no longer keeps, from the readings around them."""

from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Flags
from lablag._utils.errors import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.exclusions import without_skipped_readings
from lablag.preprocessing.monitoring.monitor import LONGEST_REPAIR
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.batches import start_of
from lablag.timeline.clock import format_time
from lablag.timeline.conditions import RunConditions, outside, skipped_periods, split_skip
from lablag.timeline.readings import Readings
from lablag.timeline.steps import Resampler
from lablag.timeline.windows import History

_WARM_UP_STEPS = 2000  # for the input checks and the monitor to settle


def history_around(fitted: FittedSensor, readings: Readings, settings: Settings, moment: int) -> History:
    """Put the readings around a moment through the sensor's input checks, as its training did."""
    engine = fitted.engine
    needed = max(moment - engine.reach * engine.period, fitted.trained_from)
    if (starts := engine.history.starts) is not None:  # the totals count from the batch's start, and windows stop there
        needed = max(int(start_of(starts, np.array([moment]))[0]), fitted.trained_from)
    if not len(readings) or readings.times[0] > needed or readings.times[-1] <= moment - engine.period:
        span = " to ".join(format_time(time, fitted.zone) for time in (needed, moment))
        raise InputError(f"{readings.source}: explaining that moment needs the readings from {span}. Give those too.")
    memory = max((formula.settling_time for formula in engine.inputs.formulas), default=0)
    start = max(int(readings.times[0]) - 1, needed - memory - _WARM_UP_STEPS * engine.period)
    start = start // engine.period * engine.period
    # A fault that is found later mends the steps since it began.
    end = min(moment + LONGEST_REPAIR * engine.period, fitted.trained_until, int(readings.times[-1]) + engine.period)
    readings = readings.between(None, end)
    readings = readings.rows((readings.times > start) | _last_readings(readings, start))

    names = [tag.name for tag in engine.tags]
    own = [entry for entry in settings.skip if split_skip(entry)[0] in set(names) & set(readings.names)]
    readings, _ = without_skipped_readings(readings, settings.model_copy(update={"skip": own}))
    readings = replace(readings, values=readings.as_tags(engine.tags), tags=engine.tags)
    earlier, steps = readings.between(None, start), readings.between(start, None)
    if engine.resampler and len(steps):
        steps = Resampler.gathered(engine.period, steps, end)
    kept = outside(skipped_periods(settings.skip, None), steps.times, fitted.zone)
    if settings.keep_when:
        conditions = RunConditions.of(settings.keep_when, engine.tags)
        conditions.push(earlier.values)
        kept &= conditions.push(steps.values).all(axis=1)
    if not len(steps := steps.rows(kept)):
        raise InputError(f"There is no step at {format_time(moment, fitted.zone)}: it lies in a gap. Choose another.")

    inputs = engine.inputs.restarted(int(steps.times[0]), settings, fitted.zone)
    if len(earlier):
        inputs.checks[0].push(earlier.times, inputs.preprocessed(earlier.values))
    prepared, repairs = inputs.push(steps.times, steps.values)
    channels = prepared.values.astype(np.float32)
    inputs.mend_all(channels, repairs)
    history = replace(History.of(inputs.sampling, steps.times, channels, prepared.working), starts=starts)
    if prepared.refused.size:
        history.keep_refused(prepared.times, prepared.refused)
    return history


def _last_readings(readings: Readings, time: int) -> Flags:
    """Flag the rows with each tag's last reading by `time`. A tag that is stored on change may have rested long."""
    flags, before = np.zeros(len(readings), bool), readings.between(None, time).values
    for column in before.T if len(before) else ():
        flags[np.flatnonzero(~np.isnan(column))[-1:] if np.isnan(column[-1]) else len(column) - 1] = True
    return flags
