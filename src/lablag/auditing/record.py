"""What a sensor did in a period, in one form whether it comes from a journal or from a replay of files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.risk.specification import Specification
from lablag.journal.entries import InstalledVersion, Notice
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

type Words = NDArray[Any]


@dataclass(frozen=True)
class PublishedRun:
    """One target's estimates as they were shown. The three numbers are NaN while the status was bad."""

    times: Times
    estimate: Floats
    lower: Floats
    upper: Floats
    status: Ints
    reasons: Words
    versions: Words


@dataclass(frozen=True)
class TargetRecord:
    """One target's estimates and results. Both may begin before the period, so that its start can be judged."""

    name: str
    grades: tuple[str, ...]
    since: int
    until: int  # the first time that is no longer in the period
    published: PublishedRun
    results: LabResults  # those that stand, as last corrected, at their first report and in order of sampling
    told: Times  # for each of them, the first time when the sensor can have known it
    revised: dict[str, int]  # how many samples of the period were "corrected" and "withdrawn"
    described: InstalledVersion  # the version that ran at the period's end
    versions: dict[str, InstalledVersion]  # all that are known
    specification: Specification | None

    @cached_property
    def ends(self) -> Times:
        """When each estimate ceased to stand: at the next one, or as it turned stale."""
        times = self.published.times
        return np.minimum(np.append(times[1:], self.until), times + self.described.stale_after)

    @cached_property
    def durations(self) -> Times:
        """How long each estimate stood within the period."""
        return self.ends.clip(self.since, self.until) - self.published.times.clip(self.since, self.until)


@dataclass(frozen=True)
class SensorRecord:
    """One sensor's targets, the readings that it had, and what people did to it."""

    name: str
    zone: str | None  # in which times are shown
    targets: list[TargetRecord]
    steps: list[Readings]  # a table for each run of steps with the same tags
    inputs: frozenset[str]  # the tags that it read
    # This yields its saved versions, newest first, each with how far its engine's clock is ahead of these times.
    saved: Callable[[], Iterator[tuple[FittedSensor, int]]]
    notices: list[Notice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    starts: Times | None = None  # of its batches, if the process runs in batches
