"""Which batch each step belongs to, and the tags that count from a batch's start."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError, suggest
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.formulas import Expression, Formula, Operation
from lablag.timeline.readings import Readings, Tag

AGE = "batch age"
# The one level of a batch's tag. Each name is then a new level, whose code is the same in a file and in service.
_LEVELS = ("(the present batch)",)
_NAMED_THROUGHOUT = 0.9  # of the rows after one with a name


def with_coded_batches(readings: Readings, column: str) -> Readings:
    """Give the readings with a code for each batch's name in its column."""
    if column not in readings.names:
        raise InputError(
            f"{readings.source}: there is no column {column!r} of batches. {suggest(column, readings.names)}"
        )
    tags = tuple(
        Tag(column, _LEVELS, description=tag.description) if tag.name == column else tag for tag in readings.tags
    )
    return replace(readings, values=readings.as_tags(tags), tags=tags)


class BatchSteps(NamedTuple):
    """Where some steps stand in their batches."""

    is_first: Flags
    is_running: Flags
    elapsed: Ints  # the time that each step stands for, or 0 while no batch runs


@dataclass
class BatchClock(Stored, type_id="batch-clock"):
    """Follows a column of batch names. A batch begins where the name changes."""

    column: int
    period: int
    holds: bool  # the name is stored only when it changes, so a row without one is no pause
    name: float = field(default=0.0, metadata=STATE)  # the code of the latest, or 0 before any
    last_step: int = field(default=LONG_AGO, metadata=STATE)

    @classmethod
    def of(cls, steps: Readings, column: str, period: int) -> BatchClock:
        """Make a clock that has seen no step, for a record like this one."""
        named = ~np.isnan(steps.values[:, place := steps.names.index(column)])
        return cls(place, period, bool((named[1:] & named[:-1]).sum() < _NAMED_THROUGHOUT / 2 * named.sum()))

    def push(self, times: Times, readings: Floats) -> tuple[BatchSteps, Floats]:
        """Place the next steps in their batches. Also give their readings with the names at the tag's one level."""
        codes = np.append(self.name, readings[:, self.column])
        names = codes[np.maximum.accumulate((codes < 0) * np.arange(len(codes)))]
        is_first = names[1:] != names[:-1]
        is_running = (names[1:] < 0) & (self.holds | ~np.isnan(codes[1:]))
        elapsed = np.where(is_first, self.period, np.diff(times, prepend=self.last_step)) * is_running
        self.name, self.last_step = float(names[-1]), int(times[-1])
        readings = readings.copy()
        readings[:, self.column] = 0
        return BatchSteps(is_first, is_running, elapsed), readings


def batch_starts(steps: Readings, column: str, period: int) -> Times:
    """Give the time of the first step of each batch in a record."""
    own = steps.only([column])
    return steps.times[BatchClock.of(own, column, period).push(own.times, own.values)[0].is_first]


def start_of(starts: Times, times: Times) -> Times:
    """Give the start of the batch that ran at each time, or had last run. Before the first it is long ago."""
    return np.append(LONG_AGO, starts)[starts.searchsorted(times, "right")]


@dataclass(frozen=True)
class RunningTotal(Formula, type_id="running-total"):
    """A tag's integral since its batch began, in its unit times hours. Without a tag it is the batch's age."""

    tag: str | None = None

    @classmethod
    def of(cls, tag: str | None) -> RunningTotal:
        """Make the total of a tag, or the age."""
        if tag is None:
            return cls(AGE, "hours since the batch began")
        return cls(f"total of {tag}", f"{tag} times hours, since the batch began", tag)

    @cached_property
    def expression(self) -> Expression:
        return Operation("total", (1.0 if self.tag is None else self.tag,), duration=1)
