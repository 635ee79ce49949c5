"""Take lab results from a folder into which a lab's system drops its exports."""

import math
from contextlib import suppress
from pathlib import Path

import pandas as pd

from lablag.errors import InputError
from lablag.journal.store import JournalError
from lablag.live.results import NewResult
from lablag.live.service import Service
from lablag.sensor.sources import read_sources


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
        runner = self.service.runner(self.sensor)
        # With no delay, a result that has no report time shows as reported when sampled, and counts from now.
        reading = {"lab_delay": pd.Timedelta(0), "timezone": self.service.config.timezone, "flowsheet": None}
        found = []
        for target, events in read_sources(
            None, path, runner.sensor.settings.model_copy(update=reading)
        ).results.items():
            grades = runner.targets[target].grades
            for sampled, reported, value in zip(
                *(one.tolist() for one in (events.sampled, events.reported, events.values)), strict=True
            ):
                shown = None if math.isnan(value) else grades[int(value) - 1] if grades else value
                found.append(NewResult(sampled, shown, target, None if reported == sampled else reported))
        future = [one for one in found if self.service.clock.is_in_the_future(one.reported or one.sampled)]
        self.service.lab.post(self.sensor, [one for one in found if one not in future], f"file {path.name}")
        if future:
            raise InputError(f"{path}: {len(future)} result(s) lie in the future, and were left. Correct their times.")
