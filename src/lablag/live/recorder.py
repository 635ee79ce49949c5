"""Write to the service's journal, and keep track of whether that works."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock

from lablag.journal.entries import Notice
from lablag.journal.store import Journal, JournalError
from lablag.live.commissioning.disk import URGENT_DAYS, DiskOutlook
from lablag.live.registry import SensorRegistry

log = logging.getLogger("lablag")


class Recorder:
    """Writes to the service's journal: it opens transactions, adds notices, and remembers a failed write."""

    def __init__(self, journal: Journal, sensors: SensorRegistry, lock: RLock) -> None:
        self.journal, self._sensors, self.lock = journal, sensors, lock
        self.error: str | None = None  # why the last write failed
        self.disk: DiskOutlook | None = None  # once it has been looked at
        self.counts: Counter[str] = Counter()

    @property
    def disk_alarm(self) -> str | None:
        """The warning that the disk will fill, once that is near."""
        return self.disk.warning if self.disk and self.disk.days_left < URGENT_DAYS else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open a transaction of the journal. From one that fails until one that succeeds, every status is bad."""
        try:
            with self.journal.writing():
                yield
        except JournalError as error:
            if not self.error:
                log.error("%s", error)
            self.error = str(error)
            raise
        self.error = None

    def notice(self, sensor: str, kind: str, text: str) -> None:
        """Log something that the service has noticed about a sensor, and journal it if the disk allows."""
        log.warning("%s, %s: %r", sensor, kind, text)
        with self.lock, suppress(JournalError), self.writing():
            self.journal.add([Notice(sensor, self._sensors.now(), kind, text)])

    def fail(self, sensor: str, why: str) -> None:
        """Mark a sensor as failed, with a notice unless it has already failed for that reason."""
        with self.lock:
            if self._sensors.failures.get(sensor) != why:
                self.notice(sensor, "failure", why)
            self._sensors.failures[sensor] = why
