"""Which batch each step belongs to, and the tags that count from a batch's start."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError, suggest
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.conditions import RunConditions
from lablag.timeline.formulas import Expression, Formula, Operation
from lablag.timeline.readings import PRESENT_BATCH, UNKNOWN_LEVEL, Readings, Tag, label, new_level

AGE = "batch age"
# The one level of a batch's tag. Each name is then a new level, whose code is the same in a file and in service.
BATCH_LEVELS = (PRESENT_BATCH,)
_NAMED_THROUGHOUT = 0.9  # of the rows after one with a name
IDLE_WORD = "idle"
IDLE = new_level(IDLE_WORD)
_NO_BATCH = (IDLE_WORD, "none", "no batch", "off", "empty", "inactive", "standby", "stopped", "0", "-1")
_IDLE_CODES = np.array(
    [new_level(case(word)) for word in _NO_BATCH for case in (str, str.upper, str.capitalize, str.title)]
)


def is_named(codes: Floats) -> Flags:
    """Flag the codes that name a batch, unlike an empty cell or a word such as "idle"."""
    return (codes <= UNKNOWN_LEVEL) & (codes[:, None] != _IDLE_CODES).all(axis=1)


def no_batch_column(source: str, column: str, names: list[str]) -> InputError:
    """Make the error for readings that do not name their batches."""
    return InputError(f"{source}: there is no column {column!r} of batches. {suggest(column, names)}")


def with_coded_batches(readings: Readings, column: str) -> Readings:
    """Give the readings with a code for each batch's name in its column."""
    if column not in readings.names:
        raise no_batch_column(readings.source, column, readings.names)
    tags = tuple(
        Tag(column, BATCH_LEVELS, description=tag.description) if tag.name == column else tag for tag in readings.tags
    )
    return replace(readings, values=readings.as_tags(tags), tags=tags)


class BatchSteps(NamedTuple):
    """Where some steps stand in their batches."""

    is_first: Flags
    is_running: Flags
    elapsed: Ints  # the time that each step stands for, or 0 while no batch runs


@dataclass
class BatchClock(Stored, type_id="batch-clock"):
    """Follows a column of batch names. A batch begins where the name changes, or where conditions begin to hold."""

    column: int | None  # None with conditions
    period: int
    holds: bool  # the name is stored only when it changes, so a row without one is no pause
    name: float = field(default=0.0, metadata=STATE)  # the code of the latest, or 0 before any
    last_step: int = field(default=LONG_AGO, metadata=STATE)
    is_running: bool = field(default=False, metadata=STATE)  # at the last step
    conditions: RunConditions | None = None

    @classmethod
    def of(cls, steps: Readings, column: str, period: int) -> BatchClock:
        """Make a clock that has seen no step, for a record like this one."""
        named = ~np.isnan(steps.values[:, place := steps.names.index(column)])
        return cls(place, period, bool((named[1:] & named[:-1]).sum() < _NAMED_THROUGHOUT / 2 * named.sum()))

    def read_from(self, steps: Readings, column: str | None, conditions: list[str]) -> None:
        """Go on from these steps, with readings of their tags: by their `column` of names, or else by conditions."""
        self.column = None if column is None else steps.names.index(column)
        if conditions:
            self.conditions = RunConditions.of(conditions, steps.tags)
            self.conditions.push(steps.values)

    def restarted(self) -> BatchClock:
        """Give a copy that has seen no step."""
        fresh = replace(copy.deepcopy(self), name=0.0, is_running=False)
        if fresh.conditions:
            fresh.conditions.holds = np.zeros_like(fresh.conditions.holds)
        return fresh

    def push(self, times: Times, readings: Floats) -> tuple[BatchSteps, Floats]:
        """Place the next steps in their batches. Also give their readings with the names at the tag's one level."""
        if self.conditions:
            is_running = self.conditions.push(readings).all(axis=1)
            is_first = is_running & ~np.append(self.is_running, is_running[:-1])
        else:
            is_first, is_running = self._follow_names(readings[:, self.column])
            readings = readings.copy()
            readings[:, self.column] = 0
        elapsed = np.where(is_first, self.period, np.diff(times, prepend=self.last_step)) * is_running
        self.is_running, self.last_step = bool(is_running[-1]), int(times[-1])
        return BatchSteps(is_first, is_running, elapsed), readings

    def _follow_names(self, codes: Floats) -> tuple[Flags, Flags]:
        """Flag the steps at which a batch begins, and those at which one runs."""
        named, rows = is_named(codes), np.arange(1, len(codes) + 1)
        names = np.append(self.name, codes)[np.append(0, np.maximum.accumulate(named * rows))]
        self.name = float(names[-1])
        if self.holds:
            named = np.append(self.is_running, named)[np.maximum.accumulate(~np.isnan(codes) * rows)]
        return names[1:] != names[:-1], named


def constant_in_batches(steps: Readings, batches: BatchSteps) -> Flags:
    """Flag the tags that never change within a batch. They are its initial conditions."""
    numbers, found = batches.is_first.cumsum(), []
    for column in steps.values.T:
        rows = batches.is_running & ~np.isnan(column)
        found.append(not ((np.diff(column[rows]) != 0) & (np.diff(numbers[rows]) == 0)).any())
    return np.array(found, bool)


def batch_starts(steps: Readings, column: str, period: int) -> Times:
    """Give the time of the first step of each batch in a record."""
    own = steps.only([column])
    return steps.times[BatchClock.of(own, column, period).push(own.times, own.values)[0].is_first]


def names_batches(tag: Tag) -> bool:
    """Tell whether a sensor's tag is its column of batches."""
    return tag.levels == BATCH_LEVELS


def names_by_code(readings: Readings, column: str) -> dict[float, str]:
    """Give the name behind each code that `with_coded_batches` gives these readings."""
    own = readings.only([column])
    names = own.tags[0].levels or map(label, np.unique(own.values[~np.isnan(own.values)]).tolist())
    return {new_level(name): name for name in names}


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
