"""Make the columns of batches and phases ready for a fit, and refuse a record with too few batches."""

from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Flags
from lablag._utils.errors import InputError, suggest
from lablag.options.settings import Settings
from lablag.timeline.batches import (
    BATCH_LEVELS,
    IDLE,
    BatchClock,
    BatchSteps,
    batch_starts,
    start_of,
    with_coded_batches,
)
from lablag.timeline.conditions import RunConditions
from lablag.timeline.readings import MOST_LEVELS, Readings, Tag, label
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling

FEWEST_BATCHES = 2
_FIRST_COUNTED = -9_000_000  # beyond the code of any name
_FEWEST_STEPS = 3  # in the usual batch


def with_batch_columns(readings: Readings, settings: Settings) -> Readings:
    """Code the names of the batches, and make the phase a category even if it is written in numbers."""
    if not settings.batch:
        return readings
    if settings.batch_column:
        readings = with_coded_batches(readings, settings.batch)
    elif settings.batch in readings.names:
        raise InputError(
            f"{readings.source}: there is a column {settings.batch!r} already. If it names the batches, give only "
            "--batch. Otherwise give --batch a name that no column has."
        )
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


def batches_in(readings: Readings, settings: Settings) -> BatchSteps:
    """Place the rows of a record in their batches, by their names or by the conditions of `batch_when`."""
    period = Sampling.of(readings.times).period
    if settings.batch_column:
        own = with_coded_batches(readings.only([settings.batch_column]), settings.batch_column)
        return BatchClock.of(own, settings.batch_column, period).push(own.times, own.values)[0]
    clock = BatchClock(None, period, False, conditions=RunConditions.of(settings.batch_when, readings.tags))
    return clock.push(readings.times, readings.values)[0]


def with_counted_batches(steps: Readings, settings: Settings) -> Readings:
    """Add a column of batches if they come from conditions, so that a fit finds them as it does named ones."""
    if not (settings.batch and settings.batch_when):
        return steps
    batches = batches_in(steps, settings)
    if not batches.is_first.any():
        raise InputError(f"{steps.source}: --batch-when never holds, so there is no batch. Check the condition.")
    codes = np.where(batches.is_running, _FIRST_COUNTED - batches.is_first.cumsum(), IDLE).astype(steps.values.dtype)
    tags = (*steps.tags, Tag(settings.batch, BATCH_LEVELS))
    return replace(steps, values=np.column_stack([steps.values, codes]), tags=tags)


def in_beheaded_batches(steps: Readings, kept: Flags, column: str) -> Flags:
    """Flag the `kept` steps of batches whose first step is not kept. Their age and totals would start too late."""
    batches = BatchClock.of(own := steps.only([column]), column, 0).push(own.times, own.values)[0]
    is_headless = np.append(False, ~kept[batches.is_first])[batches.is_first.cumsum()]
    return kept & is_headless & batches.is_running


def check_batches(steps: Readings, results: dict[str, LabResults], settings: Settings) -> list[str]:
    """Refuse batches that are too few or too short to learn from, and give a note that counts them."""
    if not settings.batch:
        return []
    starts = batch_starts(steps, settings.batch, Sampling.of(steps.times).period)
    if len(starts) and np.median(np.diff(steps.times.searchsorted(starts), append=len(steps))) < _FEWEST_STEPS:
        raise InputError(
            f"{steps.source}: {settings.batch!r} changes at nearly every row. Check that it names the batches or, "
            "with --batch-when, that the condition does not flicker."
        )
    for name, own in results.items():
        if len(own) and (count := len(np.unique(start_of(starts, own.sampled)))) < FEWEST_BATCHES:
            raise InputError(
                f"{steps.source}: only {count} batch has results of {name!r}, and a backtest needs {FEWEST_BATCHES}. "
                f"Export more, and check that {settings.batch!r} names the batches."
            )
    return [f"There are {len(starts):,} batches."]
