"""Make the columns of batches and phases ready for a fit, and refuse a record with too few batches."""

from dataclasses import replace

import numpy as np

from lablag._utils.errors import InputError, suggest
from lablag.options.settings import Settings
from lablag.timeline.batches import batch_starts, start_of, with_coded_batches
from lablag.timeline.readings import MOST_LEVELS, Readings, label
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling

FEWEST_BATCHES = 2
_FEWEST_STEPS = 3  # in the usual batch


def with_batch_columns(readings: Readings, settings: Settings) -> Readings:
    """Code the names of the batches, and make the phase a category even if it is written in numbers."""
    if not settings.batch:
        return readings
    readings = with_coded_batches(readings, settings.batch)
    if not (phase := settings.phase):
        return readings
    if phase not in readings.names:
        raise InputError(f"{readings.source}: there is no column {phase!r} of phases. {suggest(phase, readings.names)}")
    own = readings.only([phase])
    levels = own.tags[0].levels or tuple(map(label, np.unique(own.values[~np.isnan(own.values)]).tolist()))
    if not 0 < len(levels) <= MOST_LEVELS:
        raise InputError(f"{readings.source}: {phase!r} has {len(levels):,} phases, and may have up to {MOST_LEVELS}.")
    tags = tuple(replace(tag, levels=levels) if tag.name == phase else tag for tag in readings.tags)
    return replace(readings, values=readings.as_tags(tags), tags=tags)


def check_batches(steps: Readings, results: dict[str, LabResults], settings: Settings) -> list[str]:
    """Refuse batches that are too few or too short to learn from, and give a note that counts them."""
    if not settings.batch:
        return []
    starts = batch_starts(steps, settings.batch, Sampling.of(steps.times).period)
    if len(starts) and np.median(np.diff(steps.times.searchsorted(starts), append=len(steps))) < _FEWEST_STEPS:
        raise InputError(
            f"{steps.source}: {settings.batch!r} changes at nearly every row. If these are batches that run at the "
            "same time, fit a sensor to each unit. Otherwise check the column's name."
        )
    for name, own in results.items():
        if len(own) and (count := len(np.unique(start_of(starts, own.sampled)))) < FEWEST_BATCHES:
            raise InputError(
                f"{steps.source}: only {count} batch has results of {name!r}, and a backtest needs {FEWEST_BATCHES}. "
                f"Export more, and check that {settings.batch!r} names the batches."
            )
    return [f"There are {len(starts):,} batches."]
