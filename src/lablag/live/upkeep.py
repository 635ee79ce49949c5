"""Do the service's background work: start and restart sensors, take over new versions, checkpoint and prune."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import batched
from threading import Event, Thread

from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.journal.entries import Checkpoint
from lablag.journal.store import Journal, JournalError
from lablag.live.automation.refits import ScheduledRefits
from lablag.live.commissioning.disk import DiskWatch
from lablag.live.config import PlantConfig
from lablag.live.lab.folder import LabFolder
from lablag.live.runner import Runner, SavedState
from lablag.live.service import Service
from lablag.timeline.clock import DAY, SECOND

log = logging.getLogger("lablag")

_CHECKPOINT_ROWS = 500  # about so many are replayed at a restart, at most
_CHECKPOINT_S = 0.1  # in one round: a fleet's checkpoints fall due together, and each holds up every sensor
_RETRY_S = 30
_MANY_SENSORS = 100  # with more, memory counts for more than the time that a result takes
_OPENED_AT_ONCE = min(os.cpu_count() or 1, 4)  # sensors; more would only wait for the interpreter lock
_PRUNED_TOGETHER = 20  # sensors, since each commit waits for the disk
_PRUNE_S, _REMIND_S = 60, 86_400
_RAW_READINGS_KEPT = 7 * 86_400 * SECOND  # the steps made of them are kept as long as the settings say


class Upkeep:
    """The service's background work, of which a thread does one `round` every second."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._files: dict[str, tuple[int, ...] | None] = {}
        self._held: dict[tuple[str, str], bool] = {}
        self._tried: dict[str, float] = {}
        self._held_up: set[str] = set()  # new versions that the journal had no room for
        folders = {name: one.lab_folder for name, one in service.config.sensors.items() if one.lab_folder}
        self._folders = [LabFolder(path, name, service.lab, service.links) for name, path in folders.items()]
        self._disk, self._warned_of_disk = DiskWatch(service.config), -math.inf
        self._pruned, self.refits = time.monotonic(), ScheduledRefits(service)

    def start_sensors(self) -> None:
        """Start the sensors that have not yet started, that failed a while ago, or whose files have been replaced."""
        service, due = self.service, []
        for name, config in service.config.sensors.items():
            seen = None
            with suppress(OSError):
                seen = (status := config.file.stat()).st_mtime_ns, status.st_size, status.st_ino
            waits = name in service.failures or name in self._held_up
            retry = waits and time.monotonic() - self._tried.get(name, 0) > _RETRY_S
            if retry or name not in self._files or self._files[name] != seen:
                self._files[name], self._tried[name] = seen, time.monotonic()
                self._held_up.discard(name)
                due.append(name)
        # Several are opened at once, and they start in the order of the settings.
        with ThreadPoolExecutor(_OPENED_AT_ONCE) as pool:
            for names in batched(due, 8 * _OPENED_AT_ONCE, strict=False):
                for name, opening in [(name, pool.submit(self._open, name)) for name in names]:
                    try:
                        self._start(name, *opening.result())
                    except Exception as error:  # one failing sensor must not stop the others
                        self._note_failed_start(name, error)

    def _note_failed_start(self, name: str, error: Exception) -> None:
        """Mark a sensor as failed or, if an earlier version of it runs, say why that stays."""
        service = self.service
        if not isinstance(error, InputError | JournalError):
            log.error("The sensor %s cannot start", name, exc_info=error)
        if name not in service.runners or name in service.failures:
            service.recorder.fail(name, str(error)[:300])
        elif isinstance(error, JournalError):
            self._held_up.add(name)
            service.recorder.notice(name, "refused", f"Its new file waits, and will be tried again. {error}")
        else:
            service.recorder.notice(name, "refused", f"Its new file cannot be used, so the old version stays. {error}")

    def _open(self, name: str) -> tuple[Runner, SavedState | None]:
        """Load a sensor's file and, unless a version of it is running, its checkpoint."""
        service, journal = self.service, self.service.journal

        def checkpoint() -> Checkpoint | None:
            with service.lock:
                return journal.checkpoint(name)

        with service.lock:
            known, first_step = journal.sensors(name).get(name), journal.first_step(name)
            is_running = name in service.runners and name not in service.failures
        runner = Runner.opened(name, service.config.sensors[name], service.config.timezone, known, first_step)
        runner.saves_memory = len(service.config.sensors) > _MANY_SENSORS
        return runner, None if is_running else runner.restored(checkpoint)

    def _start(self, name: str, runner: Runner, saved: SavedState | None) -> None:
        """Resume a sensor from the journal, or let it take over from the version that is running."""
        service, journal = self.service, self.service.journal
        if saved:
            with service.lock:
                runner, estimates = runner.resumed(journal, saved)
                service.install(runner, estimates)
                if saved.is_damaged:
                    why = "Its checkpoint could not be read, so its state was rebuilt from the journal."
                    service.recorder.notice(name, "checkpoint", why)
                    runner.unsaved = max(runner.unsaved, _CHECKPOINT_ROWS)  # so that it is replaced at once
        elif runner.version != (running := service.runners[name]).version:
            with service.lock:
                runner.last_result = reset_after = running.state.reset_after
                missed = runner.backlog(journal)
            runner.replay(*missed)  # the long part, while the old version goes on
            with service.lock:
                if running.state.reset_after != reset_after:  # it has taken in what a reset has since forgotten
                    del self._files[name]
                    return
                runner.catch_up(journal)
                runner.follow(running.state, journal)
                runner.latest = {target: one for target, one in running.latest.items() if target in runner.targets}
                self._save(runner)
                service.install(runner, [])
                service.recorder.notice(name, "version", f"Version {runner.version} took over from {running.version}.")

    def _save(self, runner: Runner) -> None:
        """Write a sensor's checkpoint to the journal."""
        with self.service.journal.writing():
            self.service.journal.add([runner.checkpoint()])
        runner.unsaved = 0

    def checkpoint(self, rows: int = _CHECKPOINT_ROWS, seconds: float = math.inf) -> None:
        """Save the sensors that have had `rows` since their checkpoint, the most overdue first, for up to `seconds`."""
        service, spent = self.service, 0.0
        for name in sorted(service.runners, key=lambda name: -service.runners[name].unsaved):
            with service.lock, suppress(JournalError):
                if service.runners[name].unsaved >= rows and name not in service.failures and spent < seconds:
                    start = time.monotonic()
                    self._save(service.runners[name])
                    spent += time.monotonic() - start

    def prune(self) -> None:
        """Delete old rows from the journal, counting from each sensor's last step so that an outage costs none."""
        service, keep = self.service, self.service.config.keep.value
        with service.lock:
            now = service.sensors.now()
        for names in batched(list(service.runners), _PRUNED_TOGETHER, strict=False):
            with service.lock, suppress(JournalError), service.journal.writing():
                for runner in map(service.runners.__getitem__, names):
                    before = runner.clock - max(keep, (runner.unsaved + 1) * runner.engine.gap)
                    service.journal.prune(runner.name, runner.targets, before, now - keep)
        with service.lock, suppress(JournalError), service.journal.writing():
            service.journal.prune_readings((service.journal.newest_reading() or 0) - min(keep, _RAW_READINGS_KEPT))

    def watch_disk(self) -> None:
        """Foresee whether the journal will fill its disk. Log that once a day, and raise an alarm when it is near."""
        service = self.service
        with service.lock:
            runners = list(service.runners.values())
            held = min(one.clock - (service.journal.first_step(one.name) or one.clock) for one in runners)
        service.recorder.disk = outlook = self._disk.look(runners, held / DAY)
        if outlook.warning and time.monotonic() - self._warned_of_disk > _REMIND_S:
            self._warned_of_disk = time.monotonic()
            log.warning("%s", outlook.warning)

    def note_held_values(self) -> None:
        """Journal a notice when a status turns bad between steps, since no estimate records that."""
        service = self.service
        with service.lock:
            for one in service.current():
                held = one.published > 0 and one != service.runners[one.sensor].latest[one.target]
                if held and not self._held.get(one[:2]) and one.sensor not in service.failures:
                    service.recorder.notice(one.sensor, "bad", f"{one.target} is held: {one.reason}")
                self._held[one[:2]] = held

    def round(self) -> None:
        """Do each of the background tasks that is due, once."""
        self.start_sensors()
        self.note_held_values()
        for folder in self._folders:
            folder.look()
        self.checkpoint(seconds=_CHECKPOINT_S)
        self.refits.look()
        if time.monotonic() - self._pruned > _PRUNE_S:
            self._pruned = time.monotonic()
            self.prune()
            self.watch_disk()
            with self.service.lock:
                self.service.journal.flush()


@contextmanager
def running(config: PlantConfig) -> Iterator[Service]:
    """Open a service with its sensors started and its clock ticking, but with no connections."""
    from filelock import FileLock, Timeout

    try:
        claim = FileLock(f"{config.journal}.lock").acquire(timeout=0)
    except Timeout:
        why = "another service is using this journal. Stop it, or name another."
        raise InputError(f"{config.journal}: {why}") from None
    except OSError as error:
        raise InputError(f"{config.journal}: cannot be written ({error.strerror}). Choose another place.") from error
    stopping = Event()

    def repeat(work: Callable[[], None], every: float) -> None:
        """Call `work` every so many seconds until the service stops, and log its errors."""
        while not stopping.wait(every):
            try:
                work()
            except Exception:
                log.exception("The service's upkeep failed, and goes on")

    with claim, closing(Journal(config.journal)) as journal, one_blas_thread(with_scipy=True):
        upkeep = Upkeep(service := Service(config, journal))
        upkeep.start_sensors()
        if not service.runners:
            raise InputError(f"{config.source}: no sensor can start. {next(iter(service.failures.values()))}")
        upkeep.watch_disk()
        tick = min(0.1, config.lateness.total_seconds() / 4)
        tasks = (service.tick, tick), (upkeep.round, 1.0)
        threads = [Thread(target=repeat, args=task, daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        try:
            yield service
        finally:
            stopping.set()
            for thread in threads:
                thread.join()
            upkeep.refits.stop()
            upkeep.checkpoint(rows=1)
