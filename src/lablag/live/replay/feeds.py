"""Hand recorded readings and lab results to a service, in the order in which they arrived."""

import math
from bisect import bisect
from collections.abc import Iterable

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag.journal.entries import Value
from lablag.live.lab.results import NewResult, as_new_results
from lablag.live.service import Service
from lablag.preprocessing.sources import Sources
from lablag.readers.lab.analyzers import column_results
from lablag.sensor import SoftSensor
from lablag.sensor.replay import estimates_through, zone_of
from lablag.timeline.clock import format_time
from lablag.timeline.results import LabResults
from lablag.timeline.valid_times import LATEST

_MOST_ROWS = 500  # posted at once, since the dashboard waits meanwhile


class LabFeed:
    """Posts recorded results to a sensor as their report times come."""

    def __init__(self, results: Iterable[NewResult], source: str) -> None:
        self._waiting, self._source = sorted(results, key=_arrival), source

    def post_until(self, service: Service, sensor: str, time: int) -> None:
        """Post the results that were reported by a time, and have not been posted yet."""
        if due := self._waiting[: bisect(self._waiting, time, key=_arrival)]:
            del self._waiting[: len(due)]
            service.lab.post(sensor, due, self._source)


def _arrival(result: NewResult) -> int:
    """Give the time at which a recorded result became known."""
    return result.sampled if result.reported is None else result.reported


class RecordFeed:
    """Posts the readings and results in a sensor's files that are later than its clock, some steps at a time."""

    def __init__(self, sensor: SoftSensor, sources: Sources) -> None:
        fitted, engine = sensor.fitted, sensor.fitted.engine
        self.zone = zone_of(fitted, sources)
        # This refuses the files that `predict` would, before any service starts.
        estimates_through(fitted.moving_copy(), sources.known_by(engine.clock), sensor.settings)
        if sources.readings is None or not len(later := sources.readings.between(engine.clock, None)):
            raise InputError(
                f"The files hold no readings later than the sensor's clock, {format_time(engine.clock, self.zone)}, so "
                "there is nothing to replay. Give later files, or fit the sensor on an earlier part of these."
            )
        self._readings = later.only([tag.name for tag in engine.tags])
        self._posted = 0  # rows
        period = engine.resampler.period if engine.resampler else 1
        self._ends = np.unique(-(-later.times // period) * period)  # of each step

        results: list[NewResult] = []
        for name, target in engine.targets.items():
            own = sources.results.get(name, LabResults.none())
            if name not in sources.results and name in fitted.held and sources.has_column(name):
                own = column_results(later, name, fitted.held[name], sensor.settings)
            results += as_new_results(own[(own.reported > engine.clock) & (own.sampled <= later.times[-1])], target)
        self._lab = LabFeed(results, "replay")

    def __len__(self) -> int:
        """Count the steps."""
        return len(self._ends)

    def post_steps(self, service: Service, sensor: str, count: int) -> bool:
        """Post more of the first `count` steps, each after the results reported by then. Tell whether any are left."""
        readings = self._readings
        wanted = int(readings.times.searchsorted(self._ends[count - 1], "right"))
        rows = slice(self._posted, min(wanted, self._posted + _MOST_ROWS))
        if times := readings.times[rows].tolist():
            columns = [
                _cells(column, tag.levels) for column, tag in zip(readings.values[rows].T, readings.tags, strict=True)
            ]
            values = (dict(zip(readings.names, row, strict=True)) for row in zip(*columns, strict=True))
            self._lab.post_until(service, sensor, times[-1] if rows.stop < len(readings) else LATEST.value)
            service.post_rows(list(zip(times, values, strict=True)))
            self._posted = rows.stop
        return self._posted < wanted


def _cells(column: Floats, levels: tuple[str, ...]) -> list[Value]:
    """Give a tag's readings as a sender would: as numbers or a category's words, and None where there is none."""
    return [None if math.isnan(one) else levels[int(one)] if levels else one for one in column.tolist()]
