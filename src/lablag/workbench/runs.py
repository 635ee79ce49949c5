"""The runs of a settings file. Each is a numbered folder with the settings as they were, a sensor and its report."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import InputError
from lablag._utils.files import read_toml, write_bytes
from lablag.options.files import PATH_OPTIONS, SettingsFile
from lablag.workbench import tasks
from lablag.workbench.draft import Draft, confined, fingerprint
from lablag.workbench.editing import SettingsChange
from lablag.workbench.folder import ProjectFolder
from lablag.workbench.jobs import JobQueue
from lablag.workbench.worker import Job

_PATHS = ("files", "lab", *PATH_OPTIONS)
_OF_SOURCES = {"source": "files", "lab_source": "lab"}
_STAMP_OF_FILES = ".files"


@lru_cache(2)
def _loaded(path: Path, changed: int) -> lablag.SoftSensor:
    """Open a sensor. The time at which its file `changed` keeps an old copy from being used."""
    return lablag.load(path)


def _targets(chosen: SettingsFile) -> set[str]:
    """Name the targets of some settings, which may give one or a list."""
    given = chosen.options.get("target", [])
    return set(map(str, given if isinstance(given, list) else [given]))


@dataclass(frozen=True)
class Run:
    """One fit, in its own folder."""

    project: ProjectFolder
    path: Path

    @classmethod
    def all_in(cls, project: ProjectFolder, folder: Path) -> list[Run]:
        """List the runs in a folder, oldest first."""
        found = (one.parent for one in folder.glob(f"*/{tasks.SETTINGS}") if one.parent.name.isdecimal())
        return sorted((cls(project, project.inside(path)) for path in found), key=lambda run: run.number)

    @classmethod
    def create(cls, project: ProjectFolder, folder: Path, chosen: SettingsFile) -> Run:
        """Check some settings, and keep them as the next run in a folder."""
        lablag.SoftSensor(**chosen.options)
        stamps = confined(chosen, project)
        if not chosen.files:
            raise InputError("There are no process files to fit to. Choose them on the Data page.")
        numbers = (int(one.name) for one in folder.glob("*") if one.name.isdecimal())
        run = cls(project, folder / f"{max(numbers, default=0) + 1:03}")
        run.path.mkdir(parents=True)
        write_bytes(run.path / _STAMP_OF_FILES, fingerprint(stamps).encode())
        chosen.model_copy(update={"output": run.path / tasks.SENSOR}).write(run.path / tasks.SETTINGS)
        return run

    @property
    def number(self) -> int:
        """The run's number, from 1."""
        return int(self.path.name)

    @property
    def fit(self) -> Job:
        """The job that makes the run's sensor."""
        return Job(tasks.fit, self.path / "fit.json")

    def study(self, name: str, task: Any = None, *arguments: Any) -> Job:
        """Make a job that works on the run's sensor. To ask how it stands, its name is enough."""
        return Job(task, self.path / f"{name}.json", arguments)

    def file(self, name: str) -> Path:
        """Give the path of one of the run's files, which must be there."""
        if not (path := self.project.inside(self.path / name)).is_file():
            raise InputError(f"Run {self.number} has no {name}. Fit it, or make that file, first.")
        return path

    def chosen(self) -> SettingsFile:
        """Give the run's files and options."""
        chosen = lablag.read_settings(self.file(tasks.SETTINGS))
        confined(chosen, self.project)
        return chosen

    def with_newest_files(self, draft: Draft) -> SettingsFile:
        """Give the run's options with the draft's files, which may be newer, if it still has the run's target."""
        own = self.chosen()
        with suppress(InputError):  # a draft that is spoilt has no files to offer
            present = draft.chosen()
            confined(present, self.project)
            if present.files and _targets(own) <= _targets(present):
                return own.model_copy(update={"files": present.files, "lab": present.lab})
        return own

    def sensor(self) -> lablag.SoftSensor:
        """Open the run's sensor."""
        path = self.file(tasks.SENSOR)
        return _loaded(path, path.stat().st_mtime_ns)

    def values(self) -> dict[str, Any]:
        """Give the run's settings as they would stand at the top of the project."""

        def from_top(name: str) -> str:
            """Make a path start from the project's folder."""
            return Path(os.path.relpath(self.path / name, self.project.root)).as_posix()

        values = read_toml(self.file(tasks.SETTINGS))
        values.pop("output", None)
        for key, value in [(key, values.get(key)) for key in _PATHS]:
            if isinstance(value, str | list):
                values[key] = from_top(value) if isinstance(value, str) else list(map(from_top, value))
        return values

    def changes_from(self, present: dict[str, Any]) -> Iterator[SettingsChange]:
        """Yield the changes that turn some `present` settings into this run's."""
        values = self.values()
        # A source stays, and so the folder that it is pulled into must not be named again.
        kept = {"output", *(key for role, own in _OF_SOURCES.items() if role in present for key in (role, own))}
        for option in dict.fromkeys([*present, *values]):
            if option not in kept and present.get(option) != values.get(option):
                yield SettingsChange.model_construct(action="set", option=option, value=values.get(option))

    def describe(self, queue: JobQueue) -> dict[str, Any]:
        """Give the run's line in the list of runs."""
        state = queue.state(self.fit)
        summary = state.pop("result", None)
        started = datetime.fromtimestamp(self.file(tasks.SETTINGS).stat().st_mtime).isoformat(timespec="seconds")
        line = {"number": self.number, "started": started, "values": self.values(), "job": state}
        with suppress(InputError):  # a run that was copied may have lost its hidden files
            line["files"] = self.file(_STAMP_OF_FILES).read_text("ascii")
        if summary:
            line |= {key: summary[key] for key in ("method", "trained_until", "seconds")}
            line["outcomes"] = {name: one["outcome"] for name, one in summary["targets"].items()}
            tested = queue.state(self.study("final")).get("result", {})
            line["final_outcomes"] = [one["outcome"] for one in tested.values()]
        return line
