"""Choose how often a tag is sampled, so that the control system and the journal work no harder than a sensor needs."""

from collections.abc import Iterable, Mapping

from lablag.journal.entries import Reading
from lablag.live.service import Service
from lablag.timeline.clock import SECOND

_SAMPLES_A_PERIOD = 10
_LONGEST = 60 * SECOND  # a sensor that averages over a long period gains from more samples


def sampling_intervals(service: Service, tags: Iterable[str]) -> dict[str, int]:
    """Give each tag that a sensor reads a tenth of the shortest period among its sensors, in nanoseconds."""
    with service.lock:
        intervals = {}
        for tag in tags:
            analyzed = (service.runners[name] for name in service.sensors.analyzers.get(tag, ()))
            if periods := [runner.assembly.period for runner in (*service.sensors.by_tag.get(tag, ()), *analyzed)]:
                intervals[tag] = min(min(periods) // _SAMPLES_A_PERIOD, _LONGEST)
        return intervals


class Decimator:
    """Keeps a tag's first and last change in each sampling interval, since a server may send every change anyway."""

    def __init__(self) -> None:
        self._ends: dict[str, int] = {}  # of each tag's current interval
        self._waiting: dict[str, Reading] = {}  # its latest change, which a later one may yet replace

    def push(self, readings: Iterable[Reading], intervals: Mapping[str, int], now: int) -> list[Reading]:
        """Take readings, and give those that are now due. A tag with no interval has all its readings passed on."""
        due = []
        for reading in readings:
            tag = reading.tag
            end = reading.time + -reading.time % intervals.get(tag, 1)
            if end == self._ends.get(tag):
                self._waiting[tag] = reading
            else:
                due += [self._waiting.pop(tag), reading] if tag in self._waiting else [reading]
                self._ends[tag] = end
        ended = [tag for tag, last in self._waiting.items() if self._ends[tag] <= max(now, last.time)]
        return due + [self._waiting.pop(tag) for tag in ended]
