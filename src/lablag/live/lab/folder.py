"""Take lab results from a folder into which a lab's system drops its exports."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from lablag._utils.errors import InputError, some
from lablag.journal.store import JournalError
from lablag.live.lab.batches import batch_log
from lablag.live.lab.desk import LabDesk
from lablag.live.lab.reading import is_rejected, readable_results, rejected_values
from lablag.live.lab.results import NewResult, as_new_results
from lablag.live.links import ConnectionMonitor
from lablag.options.settings import nanoseconds
from lablag.readers.lab.results import LabTable
from lablag.timeline.clock import DAY

_MOST_TOLD = 10


class LabFolder:
    """Watches one sensor's folder of lab exports. Files stay there, and repeated results are ignored."""

    def __init__(self, folder: Path, sensor: str, desk: LabDesk, links: ConnectionMonitor) -> None:
        self.folder, self.sensor, self._desk, self._links = folder, sensor, desk, links
        self._seen: dict[Path, tuple[int, int]] = {}
        self._done: dict[Path, tuple[int, int]] = {}
        self._waiting: dict[Path, float] = {}  # the code of the batch whose end a file's result waits for

    def look(self) -> None:
        """Read each file that is new or changed, once it has stayed the same between two looks."""
        folder, name = self.folder, f"lab folder of {self.sensor}"
        if self.sensor not in self._desk.sensors.runners:
            return
        try:
            paths, seen = [path for path in folder.iterdir() if not path.name.startswith((".", "~"))], {}
        except OSError as error:
            self._links.report(name, f"{folder} cannot be read ({error.strerror})")
            return
        self._links.report(name, None)
        for path in paths:
            with suppress(OSError):
                if path.is_file():
                    seen[path] = (status := path.stat()).st_mtime_ns, status.st_size
        self._wake_waiting()
        # A file that has changed since the last look may still be being written.
        ready = [path for path in seen if seen[path] == self._seen.get(path) != self._done.get(path)]
        self._seen, self._done = seen, {path: mark for path, mark in self._done.items() if path in seen}
        for path in sorted(ready, key=seen.__getitem__):
            try:
                self._read(path)
            except InputError as error:
                self._desk.recorder.notice(self.sensor, "lab file", str(error))
            except JournalError:
                return
            self._done[path] = seen[path]

    def _wake_waiting(self) -> None:
        """Have each file read again whose batch has ended since."""
        if self._waiting:
            with self._desk.recorder.lock, suppress(JournalError):
                log = batch_log(self._desk.sensors.runner(self.sensor), self._desk.recorder.journal)
                for path in [path for path, code in self._waiting.items() if not log or log.codes[-1] != code]:
                    del self._waiting[path]
                    self._done.pop(path, None)

    def _read(self, path: Path) -> None:
        """Post one file's results and withdrawals, and then raise an error if any of its rows were left out."""
        desk, runner = self._desk, self._desk.sensors.runner(self.sensor)
        settings = runner.sensor.settings.model_copy(update={"timezone": desk.clock.zone})
        with desk.recorder.lock:
            batches = batch_log(runner, desk.recorder.journal)
        table, faults, _ = readable_results(runner.sensor.fitted, settings, path, batches)
        if table.waits and batches:
            self._waiting[path] = float(batches.codes[-1])
        found = [new for name, one in table.results.items() for new in as_new_results(one, runner.targets[name])]
        delay, source = nanoseconds(runner.sensor.settings.lab_delay), f"file {path.name}"
        with desk.recorder.lock:
            taken = [one for one in found if not desk.clock.is_in_the_future(one.sampled)]
            results = [one._replace(reported=self._report_time(one, delay)) for one in taken if one.value is not None]
            desk.post(self.sensor, results, source)
            marks = (self._withdrawal(one, table, delay) for one in taken if one.value is None)
            if withdrawals := list(filter(None, marks)):
                desk.post(self.sensor, withdrawals, source)
        if future := len(found) - len(taken):
            faults.append(f"{path}: {future} result(s) lie in the future, and were left. Correct their times.")
        if faults:
            raise InputError(some(faults, _MOST_TOLD, " ") + " The other rows were used.")

    def _withdrawal(self, new: NewResult, table: LabTable, delay: int) -> NewResult | None:
        """Give a file's withdrawal its report time, or give None if it is not about the value that stands.

        An old export must not undo a retest.
        """
        assert new.target
        target, reported = self._desk.sensors.runner(self.sensor).targets[new.target], self._report_time(new, delay)
        if not (earlier := self._desk.recorder.journal.sample_history(self.sensor, new.target, new.sampled)):
            return new._replace(reported=reported)
        standing, values = earlier[-1], rejected_values(table, new.target, new.sampled, target)
        if not is_rejected(standing.value, values):
            return None
        if reported is not None and reported > standing.reported:
            return new._replace(reported=reported)
        known = any(
            after.value is None and (before.value == standing.value or not values)
            for before, after in pairwise([earlier[0], *earlier])
        )
        return None if known else new._replace(reported=standing.reported + 1)

    def _report_time(self, new: NewResult, delay: int) -> int | None:
        """Give a result's report time, no later than the file's arrival.

        It is None where it is too rough to be ranked against the sample's earlier entries.
        """
        assert new.target and new.reported is not None
        clock, reported = self._desk.clock, new.reported
        if not clock.follows_data:
            reported = min(reported, max(clock.now(), new.sampled))
        if not (earlier := self._desk.recorder.journal.sample_history(self.sensor, new.target, new.sampled)):
            return reported
        # A report that has only a date is read as that day's last second.
        same_day = 0 <= reported - earlier[-1].reported < DAY and "T23:59:59" in clock.format(reported)
        retest = earlier[-1].value is None and reported == earlier[-1].reported - 1  # see `_withdrawal`
        return None if reported < new.reported or reported == new.sampled + delay or same_day or retest else reported
