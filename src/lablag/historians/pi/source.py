"""A PI server as a source of history."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow as pa

from lablag.historians.pi.client import PiClient, RefusedRequestError
from lablag.historians.pi.paging import RecordedReader
from lablag.historians.pi.points import PiPoint, PointDirectory, refuse_unknown
from lablag.historians.pi.settings import PiSettings
from lablag.historians.pi.values import PiEvent, PiReading, reading_of, recorded_table
from lablag.historians.source import DataSource, PresentValue, SourceTag, is_match

_AHEAD = pd.Timedelta(minutes=10).value  # PI takes stamps up to this far ahead of its clock


class PiSource(DataSource):
    """Reads the recorded values of PI points, through the PI Web API. A tag is a point's name or its full path."""

    settings_type = PiSettings

    def __init__(self, settings: PiSettings) -> None:
        self.settings = settings
        self._client = PiClient(settings)
        self._directory = PointDirectory(self._client)
        self._reader = RecordedReader(self._client)

    def search(self, words: str = "", most: int = 1000) -> list[SourceTag]:
        found = (point for point in self._directory.every_point() if is_match(words, point.name, point.description))
        return [self._tag(point.name, point) for point in islice(found, most)]

    def describe(self, tags: Sequence[str]) -> list[SourceTag]:
        points, faults = self._directory.find(tags)
        refuse_unknown(faults)
        return [self._tag(tag, points[tag]) for tag in tags]

    def read(self, tags: Sequence[str], since: pd.Timestamp, until: pd.Timestamp) -> Iterator[pa.Table]:
        points, faults = self._directory.find(tags)
        refuse_unknown(faults)
        try:
            for pages in self._reader.between(_streams(points), since.value, until.value):
                events = ((tag, event) for tag, point in points.items() for event in pages.get(point.web_id, ()))
                if table := recorded_table((one.time, tag, self._reading(one, points[tag])) for tag, one in events):
                    yield table
        except RefusedRequestError:
            if self._directory.have_changed(points):
                raise self._client.unavailable("has had a point deleted or made anew") from None
            raise

    def standing(self, tags: Sequence[str], at: pd.Timestamp) -> pa.Table:
        rows, faults = self._last_before(tags, at.value)
        refuse_unknown(faults)
        return recorded_table(rows)

    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        rows, faults = self._last_before(tags, time.time_ns() + _AHEAD)
        values = {tag: PresentValue(fault=faults.get(tag, "the point has no value")) for tag in tags}
        for stamp, tag, (number, state, fault) in rows:
            values[tag] = PresentValue(None if fault else state if number is None else number, stamp, fault)
        return values

    def close(self) -> None:
        self._client.close()

    def _last_before(self, tags: Sequence[str], at: int) -> tuple[list[tuple[int, str, PiReading]], dict[str, str]]:
        """Give the last reading of each point that has one, and the faults of the tags that are not points."""
        points, faults = self._directory.find(tags)
        try:
            last = self._reader.last_before(_streams(points), at)
        except RefusedRequestError:
            if self._directory.have_changed(points):
                return self._last_before(tags, at)
            raise
        events = {tag: last[point.web_id] for tag, point in points.items() if point.web_id in last}
        return [(event.time, tag, self._reading(event, points[tag])) for tag, event in events.items()], faults

    def _reading(self, event: PiEvent, point: PiPoint) -> PiReading:
        return reading_of(event.item, point, questionable_is_good=self.settings.questionable_is_good)

    def _tag(self, name: str, point: PiPoint) -> SourceTag:
        return SourceTag(name, point.unit, point.description, self._directory.states(point))


def _streams(points: dict[str, PiPoint]) -> list[str]:
    """List each point once, though it may be asked for under several names."""
    return list(dict.fromkeys(point.web_id for point in points.values()))
