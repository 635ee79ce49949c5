"""Compare all that a LIMS now says of recent samples with what it said before, and post the differences."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lablag._utils.errors import some
from lablag.live.lab.desk import LabDesk
from lablag.live.lab.reading import is_rejected, name_rows_by_stamp, readable_results, rejected_values
from lablag.live.lab.results import NewResult, as_new_results, as_number
from lablag.live.lab.revisions import is_same
from lablag.live.runner import Runner
from lablag.options.settings import nanoseconds
from lablag.readers.lab.results import LabTable
from lablag.sensor import SoftSensor
from lablag.timeline.clock import LONG_AGO

_OF_FILES_ONLY: dict[str, Any] = {"lab_header": None, "lab_sheet": []}


@dataclass(frozen=True)
class LimsLayout:
    """How a LIMS's rows are read: the reading options that replace a sensor's own, and its names for the targets."""

    options: dict[str, Any]  # with `time_column` and `timezone`
    analyses: Mapping[str, str]  # by target

    def analysis(self, target: str) -> str:
        """Give the LIMS's name for a target."""
        return self.analyses.get(target, target)

    def read(self, sensor: SoftSensor, rows: pd.DataFrame) -> tuple[LabTable, list[str], list[int]]:
        """Give a sensor's results by analysis, what is wrong with the rows left out, and their positions."""
        if rows.empty:
            return LabTable({}, [], {}, "", {}, {}), [], []
        own = sensor.settings
        named = {
            "target": list(map(self.analysis, own.target)),
            "grades": {self.analysis(target): grades for target, grades in own.grades.items()},
            "lab_delay": own.lab_delay or pd.Timedelta(0),  # a result needs no report time, as it counts from now
        }
        settings = own.model_copy(update=_OF_FILES_ONLY | self.options | named)
        table, faults, places = readable_results(sensor.fitted, settings, rows)
        faults = name_rows_by_stamp(faults, rows[self.options["time_column"]])
        return table, faults, [int(place.rpartition(" ")[2]) - 1 for place in places]

    def sample_times(self, sensor: SoftSensor, stamps: pd.Series[Any]) -> set[int]:
        """Give every sample time that some cells of the time column may mean."""
        settings, zone, times = sensor.settings, self.options["timezone"], set()
        delay = nanoseconds(settings.lab_delay) * (settings.stamped_at == "report")
        for cell in stamps.dropna():
            with suppress(ValueError, TypeError):
                stamp = pd.Timestamp(cell)
                for is_first in (True, False):
                    times.add((stamp if stamp.tz else stamp.tz_localize(zone, is_first, "shift_forward")).value - delay)
        return times


@dataclass
class _Absences:
    """One target's samples whose results stand, but were not in the last answer."""

    seen_once: set[int] = field(default_factory=set)  # they are withdrawn if the next answer lacks them too
    doubted: set[int] = field(default_factory=set)  # they went in bulk, and are not withdrawn


class LimsLedger:
    """Keeps one sensor's results in step with one LIMS. The journal holds what that last said of each sample."""

    def __init__(self, desk: LabDesk, sensor: str, source: str, most_deleted: int) -> None:
        self._desk, self._journal, self.sensor, self._source = desk, desk.recorder.journal, sensor, source
        self._most_deleted = most_deleted
        self._absences: dict[str, _Absences] = {}

    def known_until(self) -> int:
        """Give a time up to which the LIMS was certainly read: its newest sample on record, or the end of the fit."""
        with self._desk.recorder.lock:
            runner = self._desk.sensors.runner(self.sensor)
            newest = self._journal.newest_file_row(self.sensor, self._source)
            return min(newest or runner.sensor.fitted.trained_until - runner.shift, self._desk.sensors.now())

    def reconcile(self, rows: pd.DataFrame, layout: LimsLayout, since: int) -> list[str]:
        """Take all of the LIMS's rows from a time on, post what has changed, and say what is amiss."""
        desk = self._desk
        table, troubles, unreadable = layout.read(desk.sensors.runner(self.sensor).sensor, rows)
        stamps = rows.get(layout.options["time_column"], pd.Series())
        with desk.recorder.lock:
            runner = desk.sensors.runner(self.sensor)
            for name, target in runner.targets.items():
                found = table.results.get(analysis := layout.analysis(name))
                results = as_new_results(found.in_report_order(), target) if found else []
                said = {one.sampled: one for one in results if one.sampled >= since}
                before = self._journal.file_rows(self.sensor, self._source, name, since)
                rejections = {at: rejected_values(table, analysis, at, target) for at in said if said[at].value is None}
                self._take_changes(runner, name, said, before, rejections)
                absent = {
                    sampled
                    for sampled, value in before.items()
                    if value is not None
                    and sampled not in said
                    and is_same(value, self._standing(runner, name, sampled))
                }
                absent -= layout.sample_times(runner.sensor, stamps.iloc[unreadable])
                # Rows that are older than any in the answer have only aged out of a view.
                oldest = (
                    min(layout.sample_times(runner.sensor, stamps.drop_duplicates()), default=None) if absent else None
                )
                troubles += self._take_absences(runner, name, absent, oldest)
        return troubles

    def _take_changes(
        self,
        runner: Runner,
        name: str,
        said: dict[int, NewResult],
        before: dict[int, float | None],
        rejections: dict[int, list[float]],
    ) -> None:
        """Post each result that differs from what the LIMS said before, unless it concerns none that stands."""
        target, changes, noted = runner.targets[name], [], {}
        for sampled, new in said.items():
            value = as_number(new.value, target)
            if sampled in before and is_same(value, before[sampled]):
                continue
            standing = self._standing(runner, name, sampled)
            if value is not None:
                is_news = not is_same(value, standing)
            elif sampled in before:  # a value that a person has entered since is not the LIMS's to cancel
                is_news = is_same(standing, before[sampled])
            else:
                is_news = is_rejected(standing, rejections[sampled])
            if is_news:
                changes.append(new)
            else:
                noted[sampled] = value
        self._post(name, changes)
        if noted:
            with self._desk.recorder.writing():
                for sampled, value in noted.items():
                    self._journal.record_file_row(self.sensor, self._source, name, sampled, value)

    def _take_absences(self, runner: Runner, name: str, absent: set[int], oldest: int | None) -> list[str]:
        """Withdraw the few results that two answers running have lacked, and tell of those that went in bulk."""
        state = self._absences.setdefault(name, _Absences())
        state.doubted &= absent
        gone = {sampled for sampled in absent - state.doubted if sampled >= (oldest or LONG_AGO)}
        if oldest is None or len(gone) > self._most_deleted:
            state.doubted, gone = state.doubted | gone, set()
        self._post(name, [NewResult(sampled, None, name) for sampled in sorted(gone & state.seen_once)])
        state.seen_once = gone - state.seen_once
        if not state.doubted:
            return []
        times = some(list(map(self._desk.clock.format, sorted(state.doubted))), 3)
        return [
            f"{len(state.doubted):,} result(s) of {name} went from the LIMS at once, and still stand: those sampled at "
            f"{times}. If they were deleted on purpose, reject them in the dashboard."
        ]

    def _post(self, name: str, changes: list[NewResult]) -> None:
        """Post changes as reported now, which is when the service learned of them. A replay may be ahead of now."""
        desk, timed = self._desk, []
        for new in changes:
            earlier = [one.reported + 1 for one in self._journal.sample_history(self.sensor, name, new.sampled)]
            due = new.reported if desk.clock.follows_data and new.reported else new.sampled
            timed.append(new._replace(reported=max(desk.sensors.now(), due, *earlier)))
        if timed:
            desk.post(self.sensor, timed, self._source)

    def _standing(self, runner: Runner, name: str, sampled: int) -> float | None:
        """Give the value that stands for a sample, from any sender or from the fit."""
        entries = self._journal.sample_history(self.sensor, name, sampled)
        return entries[-1].value if entries else runner.fit_results[name].value(sampled)
