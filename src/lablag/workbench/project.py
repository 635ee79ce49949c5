"""An open project: its folder, its settings files with their runs, and the queues that do the long work."""

import shutil
import threading
from contextlib import suppress
from pathlib import Path

from lablag._utils.errors import InputError
from lablag._utils.files import read_toml
from lablag.workbench.draft import Draft
from lablag.workbench.editing import SettingsHistory
from lablag.workbench.folder import ProjectFolder, check_name
from lablag.workbench.jobs import JobQueue, WorkerPool
from lablag.workbench.runs import Run

_KEYS_OF_A_FLOWSHEET, _KEYS_OF_A_SERVICE = {"blocks", "streams"}, {"sensors"}
_KEYS_OF_SETTINGS = {"files", "lab", "target", "flowsheet", "source", "lab_source"}


class Project:
    """A folder that the workbench has open. All that it knows is on disk, so that a restart loses nothing."""

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder, self._pool = folder, WorkerPool()
        # Only one long job holds a large table at a time, and it keeps no reading, pull or replay waiting.
        self.quick_jobs, self.long_jobs, self.pulls, self.replays = (JobQueue(self._pool) for _ in range(4))
        self.editing, self.using_sensors = threading.RLock(), threading.Lock()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        for path in folder.own.glob("*.part"):
            path.unlink()
        for name in self.toml_files()["settings"]:
            with suppress(InputError):
                for run in self.runs(name):
                    if not run.fit.outcome.exists():  # the last server stopped before it had ended
                        run.chosen()
                        self.long_jobs.start(run.fit)

    @property
    def scratch(self) -> Path:
        """The folder for what need not outlast the server."""
        return self.folder.own / "scratch"

    def close(self) -> None:
        """Stop all work."""
        for queue in (self.quick_jobs, self.long_jobs, self.pulls, self.replays):
            queue.close()
        self._pool.close()

    def toml_files(self) -> dict[str, list[str]]:
        """Name the "settings" files at the top of the folder, without their ending, and the "flowsheets"."""
        found: dict[str, list[str]] = {"settings": [], "flowsheets": []}
        for path in sorted(self.folder.root.glob("*.toml")):
            if path.name.startswith((".", "~")):  # what an editor or a Mac leaves beside a file
                continue
            try:
                keys = set(read_toml(self.folder.inside(path)))
            except InputError:  # opening it will say what is wrong
                keys = _KEYS_OF_SETTINGS
            if keys & _KEYS_OF_A_FLOWSHEET:
                found["flowsheets"].append(path.name)
            elif keys & _KEYS_OF_SETTINGS or (self.draft_record(path.stem).exists() and not keys & _KEYS_OF_A_SERVICE):
                found["settings"].append(path.stem)
        return found

    def draft_record(self, name: str) -> Path:
        """Give the file that holds the history of a settings file's edits."""
        return self.folder.inside(self.folder.own / "history" / f"{name}.json")

    def draft(self, name: str) -> Draft:
        """Give the settings file of this name."""
        history = SettingsHistory(self.folder.inside(f"{check_name(name)}.toml"), self.draft_record(name))
        return Draft(self.folder, history, self.quick_jobs)

    def _runs_folder(self, name: str) -> Path:
        """Give the folder of a settings file's runs."""
        return self.folder.inside(Path("runs", check_name(name)))

    def runs(self, name: str) -> list[Run]:
        """List a settings file's runs, oldest first."""
        return Run.all_in(self.folder, self._runs_folder(name))

    def run(self, name: str, number: int) -> Run:
        """Find one run of a settings file."""
        for run in self.runs(name):
            if run.number == number:
                return run
        raise InputError(f"There is no run {number}. Choose another on the Fit page.")

    def start_run(self, name: str, like: int | None = None) -> Run:
        """Fit the settings as they stand or, on all of the data, those of the run that it is to be `like`."""
        draft = self.draft(name)
        chosen = draft.chosen() if like is None else self.run(name, like).with_newest_files(draft)
        if like is not None:
            chosen.options.pop("train_until", None)
        with self.editing:
            run = Run.create(self.folder, self._runs_folder(name), chosen)
            self.long_jobs.start(run.fit)
        return run
