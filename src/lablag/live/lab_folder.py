"""Take lab results from a folder into which a lab's system drops its exports."""

import copy
from contextlib import suppress
from pathlib import Path

import pandas as pd

from lablag.errors import InputError
from lablag.journal.store import JournalError
from lablag.live.results import NewResult
from lablag.live.service import Service
from lablag.timeline.clock import DAY
from lablag.timeline.readings import grade_word


class LabFolder:
    """Files are left where they are. Reading one again does no harm, since repeats are ignored."""

    def __init__(self, service: Service, sensor: str) -> None:
        self.service, self.sensor = service, sensor
        self._seen: dict[Path, tuple[int, int]] = {}
        self._done: dict[Path, tuple[int, int]] = {}

    def look(self) -> None:
        folder, name = self.service.config.sensors[self.sensor].lab_folder, f"lab folder of {self.sensor}"
        if folder is None or self.sensor not in self.service.runners:
            return
        try:
            paths, seen = [path for path in folder.iterdir() if not path.name.startswith((".", "~"))], {}
        except OSError as error:
            self.service.links.report(name, f"{folder} cannot be read ({error.strerror})")
            return
        self.service.links.report(name, None)
        for path in paths:
            with suppress(OSError):
                if path.is_file():
                    seen[path] = (status := path.stat()).st_mtime_ns, status.st_size
        # A file that has changed since the last look may still be being written.
        ready = [path for path in seen if seen[path] == self._seen.get(path) != self._done.get(path)]
        self._seen, self._done = seen, {path: mark for path, mark in self._done.items() if path in seen}
        for path in sorted(ready, key=seen.__getitem__):
            try:
                self._read(path)
            except InputError as error:
                self.service.notice(self.sensor, "lab file", str(error))
            except JournalError:
                return
            self._done[path] = seen[path]

    def _read(self, path: Path) -> None:
        service, runner = self.service, self.service.runner(self.sensor)
        sensor, delay = copy.copy(runner.sensor), runner.sensor.settings.lab_delay or pd.Timedelta(0)
        reading = {"lab_delay": delay, "timezone": service.config.timezone, "flowsheet": None}
        sensor.settings = sensor.settings.model_copy(update=reading)
        found = [
            NewResult(sampled, grade_word(value, runner.targets[target].grades) or value, target, reported)
            for target, events in sensor.read(None, path).results.items()
            for sampled, reported, value in zip(
                *(one.tolist() for one in (events.sampled, events.reported, events.values)), strict=True
            )
        ]
        with service.lock:
            taken = [
                one._replace(reported=self._report_time(one, delay.value))
                for one in found
                if not service.clock.is_in_the_future(one.sampled)
            ]
            service.lab.post(self.sensor, taken, f"file {path.name}")
        if future := len(found) - len(taken):
            raise InputError(f"{path}: {future} result(s) lie in the future, and were left. Correct their times.")

    def _report_time(self, new: NewResult, delay: int) -> int | None:
        """No later than the file's arrival. None where it is too rough to be ranked against an earlier word."""
        assert new.target and new.reported is not None
        clock, reported = self.service.clock, new.reported
        if self.service.config.clock == "wall":
            reported = min(reported, max(clock.now(), new.sampled))
        if not (earlier := self.service.lab.words(self.sensor, new.target, new.sampled)):
            return reported
        # A report that has only a date is read as that day's last second.
        same_day = 0 <= reported - earlier[-1].reported < DAY and "T23:59:59" in clock.format(reported)
        return None if reported < new.reported or reported == new.sampled + delay or same_day else reported
