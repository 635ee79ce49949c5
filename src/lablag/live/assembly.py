"""Turn readings that arrive tag by tag into the rows that one sensor's engine takes."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.journal.entries import Reading, Value
from lablag.readers.text.values import ValueReader
from lablag.timeline.clock import LONG_AGO

_MOST_STEPS = 20_000  # made at once; after a longer silence, the earliest are left as a gap


Row = tuple[int, Mapping[str, Value]]
"""A time, and the values of several tags at that time."""


@dataclass
class StepAssembler:
    """Builds a sensor's steps from single readings: a row each period, of each tag's last reading in it.

    A value that a healthy connection holds counts again in later periods.
    """

    tags: Mapping[str, ValueReader]  # in the order of the engine's columns
    period: int
    phase: int  # the time of any one step
    every_reading: bool  # the engine takes the mean of each period itself
    _waiting: deque[Reading] = field(default_factory=deque)
    _last: dict[str, Reading] = field(default_factory=dict)
    _closed: int = LONG_AGO
    _made: int = LONG_AGO  # the last step that was not a gap

    def __post_init__(self) -> None:
        self.columns = {tag: place for place, tag in enumerate(self.tags)}

    @property
    def is_empty(self) -> bool:
        """Whether it has had no single reading, as when its sensor is sent whole rows."""
        return not (self._waiting or self._last)

    def add(self, reading: Reading) -> None:
        """Queue a reading until its step is made."""
        self._waiting.append(reading)
        if reading.held_by:  # a server's history reopens the gap that its outage left
            self._closed = min(self._closed, max(self._made, reading.time - 1))

    def is_late(self, reading: Reading, after: int) -> bool:
        """Tell whether a reading's step has been made or passed over. A held value still counts for later steps."""
        return not reading.held_by and reading.time <= max(after, self._closed)

    def continue_from(self, other: StepAssembler) -> None:
        """Take over the latest and the waiting readings from the assembler of the sensor's earlier version."""
        self._waiting = deque(one for one in (*other._last.values(), *other._waiting) if one.tag in self.columns)

    def row(self, time: int, values: Mapping[str, Value], confirmed: Mapping[str, int]) -> list[float]:
        """Read a posted row into the engine's columns. A tag that it lacks may have come as a single reading."""
        if len(values.keys() & self.columns.keys()) < len(self.tags):
            self._sort()
            self._take(time)
        return [
            reader.read(values[tag]) if tag in values else self._standing(tag, time, confirmed)[0]
            for tag, reader in self.tags.items()
        ]

    def close(self, after: int, until: int, confirmed: Mapping[str, int]) -> tuple[Times, Floats]:
        """Make the rows later than `after`, up to the last step by `until`. A period with nothing in it is a gap."""
        last = until - (until - self.phase) % self.period
        rows: dict[int, list[float]] = {}
        if last > max(after, self._closed) and not self.is_empty:
            self._sort()
            first = max(after, self._closed, last - _MOST_STEPS * self.period)
            if not self._last:
                first = max(first, self._waiting[0].time - 1)
            for step in range(first - (first - self.phase) % self.period + self.period, last + 1, self.period):
                taken = self._take(step)
                values, known = zip(*(self._standing(tag, step, confirmed) for tag in self.tags), strict=True)
                if any(known):
                    rows[step], self._made = list(values), step
                if self.every_reading and any(known):
                    self._spread_out([one for one in taken if one.time > max(after, step - self.period)], step, rows)
            self._closed = last
        times = sorted(rows)
        return np.array(times, np.int64), np.array([rows[time] for time in times]).reshape(-1, len(self.tags))

    def _sort(self) -> None:
        """Sort the waiting readings by time. Those of one stamp stay in the order in which they came."""
        self._waiting = deque(sorted(self._waiting, key=lambda one: one.time))

    def _take(self, time: int) -> list[Reading]:
        """Take the waiting readings up to a time off the queue, and keep each tag's latest."""
        taken = []
        while self._waiting and self._waiting[0].time <= time:
            reading = self._waiting.popleft()
            last = self._last[reading.tag].time if reading.tag in self._last else LONG_AGO
            # After a loss, a server's changes may all be moved to one stamp, and then the newest holds.
            if reading.time != last or reading.held_by:
                taken.append(reading)
                if reading.time >= last:
                    self._last[reading.tag] = reading
        return taken

    def _standing(self, tag: str, time: int, confirmed: Mapping[str, int]) -> tuple[float, bool]:
        """Give a tag's value at a step, and whether anything is known of it then."""
        if (last := self._last.get(tag)) is None:
            return math.nan, False
        fresh = last.time > time - self.period
        if fresh or (last.held_by is not None and confirmed.get(last.held_by, LONG_AGO) >= time):
            return self.tags[tag].read(last.value), last.value is not None or (fresh and last.held_by is None)
        return math.nan, False

    def _spread_out(self, readings: list[Reading], step: int, rows: dict[int, list[float]]) -> None:
        """Put each of a period's readings in a row at its own time, for an engine that averages them itself."""
        for column in {self.columns[one.tag] for one in readings}:
            rows[step][column] = math.nan
        for one in readings:
            row = rows.setdefault(one.time, [math.nan] * len(self.tags))
            row[self.columns[one.tag]] = self.tags[one.tag].read(one.value)
