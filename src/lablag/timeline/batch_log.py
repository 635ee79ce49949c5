"""When each named batch ran, by which a lab result that names its batch gets its sample time."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Floats, Times, held
from lablag._utils.errors import InputError
from lablag.timeline.batches import IDLE, is_named
from lablag.timeline.readings import new_level

_MOST_KEPT = 400  # rows, of which a batch and its pause take four


class BatchSpan(NamedTuple):
    """The first and the last row of a batch."""

    first: int
    last: int
    has_ended: bool


class UnknownBatchError(InputError):
    """A result names a batch that was not on record when it was sampled."""


class RunningBatchError(InputError):
    """A result describes the end of a batch that still runs."""


@dataclass(frozen=True)
class BatchLog:
    """The codes of the batches' names, at the rows just before and just after each change."""

    holds: bool = False  # the name is stored only when it changes
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))
    codes: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        """Make the log that `plain` wrote."""
        times, codes = np.array(plain.get("times", []), np.int64), np.array(plain.get("codes", []), float)
        return cls(plain.get("holds", False), times, codes)

    def plain(self) -> dict[str, Any]:
        """Give the latest batches as plain values, which a sensor keeps for the results that are still to come."""
        times, codes = self.times[-_MOST_KEPT:].tolist(), self.codes[-_MOST_KEPT:].tolist()
        return {"holds": self.holds, "times": times, "codes": codes}

    def extended(self, times: Times, codes: Floats) -> Self:
        """Add rows, which take the place of any of the same period."""
        if not len(times):
            return self
        before, after = self.times < times[0], self.times > times[-1]
        times = np.concatenate([self.times[before], times, self.times[after]])
        codes = np.concatenate([self.codes[before], codes, self.codes[after]])
        if self.holds:
            codes = held(codes)
        codes = np.where(is_named(codes), codes, IDLE)
        changes = np.diff(codes) != 0
        kept = np.append(True, changes) | np.append(changes, True)
        return type(self)(self.holds, times[kept], codes[kept])

    @cached_property
    def spans(self) -> dict[float, list[BatchSpan]]:
        """The batches of each code, in order. A plant may use a name again."""
        found: dict[float, list[BatchSpan]] = {}
        rows = np.flatnonzero(self.codes != IDLE)
        for run in np.split(rows, np.flatnonzero(np.diff(self.codes[rows])) + 1) if len(rows) else ():
            span = BatchSpan(int(self.times[run[0]]), int(self.times[run[-1]]), bool(run[-1] < len(self.times) - 1))
            found.setdefault(float(self.codes[run[0]]), []).append(span)
        return found

    def sample_time(self, name: str, sampled: int | None, reported: int | None) -> int:
        """Give the time that a result of the named batch describes: its own if in that batch, or else the end."""
        spans, moment = self.spans.get(new_level(name), []), reported if sampled is None else sampled
        if not spans:
            if sampled is not None and not (len(self.times) and self.times[0] <= sampled <= self.times[-1]):
                return sampled
            raise UnknownBatchError(f"There are no readings of the batch {name!r}. Check its name.")
        if moment is None and len(spans) > 1:
            raise InputError(f"{len(spans)} batches are called {name!r}. Give the result its sample or report time.")
        span = [spans[0], *(one for one in spans if moment is None or one.first <= moment)][-1]
        if sampled is None:
            if not span.has_ended:
                raise RunningBatchError(
                    f"The batch {name!r} has not ended. Give the result its sample time, or send it after the end."
                )
            return span.last
        if sampled < span.first and ((self.codes != IDLE) & (self.times >= sampled) & (self.times < span.first)).any():
            raise UnknownBatchError(f"A result of the batch {name!r} was sampled in an earlier batch. Check its time.")
        return max(span.first, min(sampled, span.last) if span.has_ended else sampled)
