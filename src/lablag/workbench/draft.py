"""One settings file as it now stands: its checked edits, and the data, marks and ranking that follow from it."""

import hashlib
import shutil
import tomllib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json

import lablag
from lablag._utils.errors import InputError
from lablag.options.files import PATH_OPTIONS, SettingsFile
from lablag.workbench import tasks
from lablag.workbench.editing import SettingsChange, SettingsHistory, changed
from lablag.workbench.folder import ProjectFolder
from lablag.workbench.jobs import JobQueue
from lablag.workbench.worker import Job

OF_THE_TARGET = ("target", "lab_delay", "grades", "stamped_at", "flowsheet")
_OF_BATCHES = ("batch", "batch_table", "batch_when", "batch_per_file")
_NOT_FOR_RANKING = ("method", "model", "signs", "gains", "limits", "specification", "coverage", "folds", "ahead")
_CACHED_READINGS, _CACHED_OTHERS = 3, 30


@cache
def _reading_options() -> list[str]:
    """Name the options that say how files are read."""
    properties = lablag.options_schema()["properties"]
    return ["period", *(name for name, one in properties.items() if one["x-group"] == "Reading")]


def _only(chosen: SettingsFile, names: Collection[str], **more: Any) -> SettingsFile:
    """Keep some of a settings file's options."""
    options = {name: value for name, value in chosen.options.items() if name in names}
    return chosen.model_copy(update={"options": options, "output": None, "sources": {}, **more})


@lru_cache(_CACHED_READINGS)
def _opened(readings: Path) -> lablag.Exploration:
    """Open what a reading job has saved."""
    return lablag.Exploration.open(readings)


def fingerprint(*parts: Any) -> str:
    """Give a short text that changes whenever any of some values does."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:20]


def confined(chosen: SettingsFile, folder: ProjectFolder) -> list[Any]:
    """Give the stamps of all the files that some settings name, and refuse any outside the folder."""
    for path in (path for source in chosen.sources.values() for path in source.local_paths):
        folder.inside(path)
    paths = [*chosen.files, *(chosen.lab or ()), *map(chosen.options.get, PATH_OPTIONS)]
    return [folder.stamps(path) for path in paths if isinstance(path, Path)]


@dataclass
class Draft:
    """A settings file at the top of the project's folder. It need not exist until its first edit."""

    folder: ProjectFolder
    history: SettingsHistory
    quick_jobs: JobQueue

    def values(self, text: str | None = None) -> dict[str, Any]:
        """Give the entries of the settings as they are written, or those of another `text`."""
        try:
            table = tomllib.loads(self.history.text() if text is None else text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self.history.path.name} is not valid TOML ({error}). Mend that place.") from None
        return {key.replace("-", "_"): value for key, value in table.items()}

    def chosen(self, text: str | None = None) -> SettingsFile:
        """Give the files and options of the settings, or of another `text`."""
        return SettingsFile.of(self.values(text), self.history.path)

    def fault(self, text: str, *, with_data: bool = True) -> str | None:
        """Say what a fit would refuse in the settings, as far as that shows without one."""
        try:
            chosen = self.chosen(text)
            reading = self.reading_job(chosen)
            has_target = {"target", "flowsheet"} & chosen.options.keys()
            stand_in: dict[str, Any] = {} if has_target else {"target": "(not chosen)"}
            lablag.SoftSensor(**chosen.options | stand_in)
            if with_data and self.quick_jobs.state(reading)["state"] == "done":
                _opened(reading.outcome.parent / tasks.READINGS).left_out(**chosen.options)
        except InputError as error:
            return self.folder.shortened(str(error))
        return None

    def edit(self, label: str, changes: Sequence[SettingsChange]) -> None:
        """Make some changes as one edit. They are refused if they spoil settings that were sound."""

        def rewrite(before: str) -> str:
            """Give the new text, once it has been checked."""
            after = changed(before, changes)
            confined(self.chosen(after), self.folder)
            # What is wrong with a new target becomes a question on the page, which the next edit answers.
            with_data = not any(change.option in ("target", "lab") for change in changes)
            if (fault := self.fault(after, with_data=with_data)) and not self.fault(before, with_data=with_data):
                raise InputError(fault)
            return after

        self.history.edit(label, rewrite)

    def cached_job(self, task: Callable[..., Any], stamps: Any, *arguments: Any) -> Job:
        """Make a job whose outcome holds for as long as its arguments and the `stamps` of its files do."""
        key = fingerprint(lablag.__version__, stamps, arguments)
        return Job(task, self.folder.own / "cache" / task.__name__ / key / "outcome.json", arguments)

    def need(self, queue: JobQueue, job: Job, *, again: bool = False) -> dict[str, Any]:
        """Give the state of a cached job, and run it if it has not run. With `again`, a failure is forgotten."""
        if again and queue.state(job)["state"] == "failed":
            job.outcome.unlink(missing_ok=True)
        if not job.outcome.parent.exists():
            kept = _CACHED_READINGS if job.task is tasks.read else _CACHED_OTHERS
            older = sorted(job.outcome.parents[1].glob("*"), key=lambda path: -path.stat().st_mtime)
            for path in older[kept - 1 :]:
                shutil.rmtree(path, ignore_errors=True)
            job.outcome.parent.mkdir(parents=True, exist_ok=True)
        # Each tab chooses its own runs to compare, and two would stop each other's comparison for ever.
        return queue.need(job, job.outcome if job.task is tasks.compare else (self.history.path, job.task))

    def pulling_jobs(self, chosen: SettingsFile) -> dict[str, Job]:
        """Make the job that pulls each source, by its key in the settings."""
        confined(chosen, self.folder)
        return {role: self.cached_job(tasks.pull, None, source) for role, source in chosen.sources.items()}

    def reading_job(self, chosen: SettingsFile) -> Job:
        """Make the job that reads the files. Cleaning does not change it, and nor does a target in a lab's file."""
        needed = _only(chosen, (*_reading_options(), *_OF_BATCHES, *(() if chosen.lab else OF_THE_TARGET)))
        return self.cached_job(tasks.read, confined(chosen, self.folder), needed)

    def readings(self, chosen: SettingsFile) -> Path:
        """Give the folder that holds the files as they were read."""
        if self.quick_jobs.state(job := self.reading_job(chosen))["state"] != "done":
            raise InputError("The files have not been read yet. The Data page shows how that stands.")
        return job.outcome.parent / tasks.READINGS

    def exploration(self) -> tuple[lablag.Exploration, dict[str, Any]]:
        """Give the data, and the options with which to look at it."""
        chosen = self.chosen()
        return _opened(self.readings(chosen)), chosen.options

    def faults_job(self) -> Job:
        """Make the job that finds shutdowns, faults and duplicates."""
        chosen = self.chosen()
        has_column = chosen.options.keys() & _OF_BATCHES == {"batch"}  # the files alone must show the batches
        chosen = _only(chosen, (*_reading_options(), *["batch"] * has_column), lab=None)
        return self.cached_job(tasks.find_faults, confined(chosen, self.folder), chosen)

    def leaks_job(self) -> Job:
        """Make the job that finds leaks."""
        chosen = self.chosen()
        options = _only(chosen, (*OF_THE_TARGET, *_OF_BATCHES, "analyzer", "train_until")).options
        return self.cached_job(tasks.find_leaks, None, self.readings(chosen), options)

    def ranking_job(self) -> Job:
        """Make the job that ranks the tags."""
        chosen = self.chosen()
        chosen = _only(chosen, chosen.options.keys() - _NOT_FOR_RANKING)
        return self.cached_job(tasks.rank_tags, confined(chosen, self.folder), chosen)
