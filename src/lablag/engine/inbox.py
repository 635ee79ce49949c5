"""Lab events on their way to an estimator."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags
from lablag.storage.stored import Stored
from lablag.timeline.results import LabResults


@dataclass
class Inbox(Stored, type_id="inbox"):
    """Holds lab events until their report time. Files repeat and overlap, so it remembers what it has been told."""

    heard: LabResults  # every event within the horizon, with the report time that it came with
    pending: LabResults  # not yet handed on

    @classmethod
    def after(cls, events: LabResults, clock: int) -> Self:
        """Make the inbox of an estimator that has already absorbed what was reported by `clock`."""
        return cls(events, events[events.count_by(clock) :])

    def accept(self, events: LabResults, clock: int) -> None:
        """Take events. One reported before the engine's `clock` counts only if it revises its sample's value."""
        withdrawn = set(_each(self.heard[_is_withdrawn(self.heard)]))
        events = events[np.array([one not in withdrawn for one in _each(events)], bool)] if withdrawn else events
        earlier, self.heard = self.heard, _merged(self.heard, events, keep_withdrawn=True)
        past = events.reported <= clock
        if past.any():
            before, after = (told[: told.count_by(clock)].collapsed() for told in (earlier, self.heard))
            _, now, then = np.intersect1d(after.sampled, before.sampled, return_indices=True)
            same = np.isclose(after.values[now], before.values[then], rtol=1e-12, atol=0, equal_nan=True)
            news = after[np.delete(np.arange(len(after)), now[same])]
            self.pending = _merged(self.pending, replace(news, reported=np.full(len(news), clock + 1)))
        self.pending = _merged(self.pending, events[~past])

    def ignore(self, events: LabResults) -> None:
        """Count these past events as heard, so that a file that holds them again does not bring them in."""
        self.heard = _merged(self.heard, events)

    def take(self, now: int) -> LabResults:
        """Hand on the events that were reported by `now`."""
        if not len(self.pending):
            return self.pending
        count = self.pending.count_by(now)
        due, self.pending = self.pending[:count], self.pending[count:]
        return due

    def forget_before(self, sampled: int) -> None:
        """Forget what was heard of earlier samples than this."""
        self.heard = self.heard[self.heard.sampled >= sampled]


def _merged(events: LabResults, newer: LabResults, *, keep_withdrawn: bool = False) -> LabResults:
    """Merge two runs of events. Of two for one sample at one moment, the last stands.

    A value that was withdrawn at once may be kept, so that a resend of it can be told from a retest.
    """
    both = events.followed_by(newer).in_report_order()
    return both[~_is_superseded(both) | (_is_withdrawn(both) & keep_withdrawn)]


def _is_superseded(events: LabResults) -> Flags:
    """Flag the events that another for the same sample and moment follows."""
    return np.append((np.diff(events.sampled) == 0) & (np.diff(events.reported) == 0), False)[: len(events)]


def _is_withdrawn(events: LabResults) -> Flags:
    """Flag the values that a withdrawal of the same moment follows."""
    return _is_superseded(events) & np.isnan(np.roll(events.values, -1)) & ~np.isnan(events.values)


def _each(events: LabResults) -> list[tuple[int, int, float]]:
    """List events as plain tuples."""
    return list(zip(events.sampled.tolist(), events.reported.tolist(), events.values.tolist(), strict=True))
