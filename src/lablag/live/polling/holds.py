"""Keep track of the values that stand in a source that stores only changes, and end them where it fell silent."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from lablag.journal.entries import Reading
from lablag.timeline.clock import LONG_AGO


@dataclass(frozen=True)
class StandingValues:
    """Each tag's latest reading, with its own stamp. They stand until the whole source has been silent for too long."""

    latest: dict[str, Reading] = field(default_factory=dict)
    are_posted: bool = False  # the sensors take them to stand

    @property
    def newest(self) -> int:
        """The stamp of the source's newest reading."""
        return max((one.time for one in self.latest.values()), default=LONG_AGO)

    def stamped(self, time: int) -> list[Reading]:
        """Give the held values again, as of a later time."""
        return [one._replace(time=time) for one in self.latest.values() if one.held_by]

    def ended(self, time: int) -> list[Reading]:
        """Give the readings that tell the sensors that these values stand no longer."""
        return [one._replace(value=None) for one in self.stamped(time) if self.are_posted]

    def followed_by(self, readings: Iterable[Reading], silence: int) -> tuple[StandingValues, list[Reading]]:
        """Take later readings, and give what then stands and what to post, in which no value spans a `silence`."""
        state, newest, due = replace(self, latest=dict(self.latest)), self.newest, []
        for time, group in groupby(sorted(readings, key=lambda one: one.time), lambda one: one.time):
            own = {one.tag: one for one in group}
            is_after_a_gap = time > newest + silence + 1
            due += state.ended(newest + silence + 1) if is_after_a_gap else []
            if is_after_a_gap or not state.are_posted:
                due += [one for one in state.stamped(time) if one.tag not in own]
                state = replace(state, are_posted=True)
            due += own.values()
            state.latest.update({tag: one for tag, one in own.items() if time >= state.latest.get(tag, one).time})
            newest = max(newest, time)
        return state, due
