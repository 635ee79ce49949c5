"""`lablag fleet`: fit every settings file in a folder, each in a process of its own."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from lablag._utils.errors import InputError, listed
from lablag._utils.workers import cluster_map, on_cluster
from lablag.evaluation.verdict import summarise_duties
from lablag.options.files import SettingsFile, read_settings, report_beside
from lablag.results import FleetResult
from lablag.results.display import displayed
from lablag.training.walk_forward import Progress

_FLOWSHEET_KEYS = {"blocks", "streams", "production"}


@dataclass(frozen=True)
class FleetSensor:
    """One settings file of a fleet: where its sensor and report go, and how its fit ended."""

    name: str
    settings: Path
    sensor: Path
    report: Path
    outcome: str = "waiting"
    verdict: str | None = None
    error: str | None = None

    def failed(self, error: str) -> Self:
        """Give a copy that has failed with this error, on one line."""
        return replace(self, outcome="failed", error=" ".join(error.splitlines()))


def fleet(folder: str | os.PathLike[str], *, jobs: int | None = None, progress: Progress | None = None) -> FleetResult:
    """Fit every settings file in a folder, and write each sensor with its report.

    A failure or crash ends that sensor alone. Inside `cluster`, the workers do the fits, and must see the files at the
    same paths.

    Parameters
    ----------
    folder : str or path-like
        The folder of `*.toml` files. A sensor goes to its file's `output`, or else beside that file.
    jobs : int, optional
        The number of fits at a time on this machine. The default is half the cores, plus one.
    progress : callable, optional
        It is called as each fit ends, with the number that ended before it, their total, and its name and outcome.

    Returns
    -------
    FleetResult
        The dictionary that `lablag fleet --json` prints: each sensor's outcome, and its verdict or error.

    Examples
    --------
    >>> import pathlib, tempfile, lablag
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "c4.toml").write_text("target = ")
    ...     found = lablag.fleet(folder)
    >>> [(one["name"], one["outcome"]) for one in found["sensors"]]
    [('c4', 'failed')]
    """
    if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
        raise InputError("Option 'jobs': give a whole number of 1 or more.")
    sensors = {one.name: one for one in find_sensors(Path(folder))}
    ready = [one for one in sensors.values() if not one.error]
    for done, one in enumerate(_fit_on_cluster(ready) if on_cluster() else _fit_here(ready, jobs)):
        sensors[one.name] = one
        if progress:
            progress(done, len(ready), f"{one.name}: {one.outcome}")
    paths = ("settings", "sensor", "report")
    rows = [asdict(one) | {key: str(getattr(one, key)) for key in paths} for one in sensors.values()]
    return displayed("fleet", {"sensors": rows})


def _fit_here(sensors: list[FleetSensor], jobs: int | None) -> Iterator[FleetSensor]:
    """Fit the sensors on this machine, `jobs` at a time."""
    # A fit keeps about two cores busy, and each takes its own memory.
    with ThreadPoolExecutor(jobs or (os.cpu_count() or 1) // 2 + 1) as pool:
        yield from pool.map(fit_in_subprocess, sensors)


def _fit_on_cluster(sensors: list[FleetSensor]) -> Iterator[FleetSensor]:
    """Fit the sensors on the cluster. One that keeps killing its worker fails alone."""
    lost: list[FleetSensor] = []
    yield from filter(None, cluster_map(fit_in_subprocess, sensors, if_lost=lost.append))
    for one in lost:
        failed = one.failed("One worker after another died on it. See their logs, and give each more memory.")
        # Of several, some may only have shared a worker with the culprit, so each runs again alone.
        again = next(cluster_map(fit_in_subprocess, [one], if_lost=lambda _: None)) if len(lost) > 1 else None
        yield again or failed


def find_sensors(folder: Path) -> list[FleetSensor]:
    """List a folder's settings files. One has failed already if it is unreadable, or if its outputs are taken."""
    if not folder.is_dir():
        raise InputError(f"{folder}: this is not a folder. Give the folder that holds the settings files.")
    sensors: list[FleetSensor] = []
    users: dict[str, set[str]] = defaultdict(set)  # the settings files that read or write each path
    for path in sorted(folder.absolute().glob("[!.]*.toml")):
        try:
            filed, error = read_settings(path), None
        except InputError as fault:
            filed, error = SettingsFile(), str(fault)
        if filed.options.keys() & _FLOWSHEET_KEYS:
            continue
        output = filed.output or path.with_suffix(".lablag")
        one = FleetSensor(path.stem, path, output, report_beside(output))
        sensors.append(one.failed(error) if error else one)
        for used in (path, one.sensor, one.report, *filed.files, *(filed.lab or ())):
            users[_path_key(used)].add(path.name)
    if not sensors:
        raise InputError(f"{folder}: there is no settings file here. Write one *.toml for each sensor.")
    return [one if one.error else _fail_if_outputs_clash(one, users) for one in sensors]


def _path_key(path: Path) -> str:
    """Give a key that is equal for paths of the same file, even on Windows and macOS, which ignore case."""
    return ("" if "\0" in str(path) else os.path.realpath(path)).casefold()


def _fail_if_outputs_clash(one: FleetSensor, users: dict[str, set[str]]) -> FleetSensor:
    """Mark a sensor as failed if another settings file reads or writes its sensor or report."""
    for path in (one.sensor, one.report):
        if others := sorted(users[_path_key(path)] - {one.settings.name}):
            return one.failed(f"{path} is also a file of {listed(others)}. Give each its own 'output'.")
    return one


def fit_in_subprocess(one: FleetSensor) -> FleetSensor:
    """Run `lablag fit` in a process of its own, so that even a crash takes nothing else with it."""
    if not one.settings.exists():
        return one.failed(f"{one.settings} cannot be found. Every worker must see the files at the same paths.")
    words = ["fit", "--settings", str(one.settings), "-o", str(one.sensor), "--json"]
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "lablag", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
        if not done.returncode:
            return replace(one, outcome="fitted", verdict=_read_verdict(done.stdout))
    except (OSError, ValueError) as error:
        return one.failed(f"The fit could not be run: {error}.")
    if done.returncode == 2 and "Error: " in done.stderr:
        return one.failed(done.stderr.partition("Error: ")[2])
    if done.returncode < 0:
        return one.failed(f"The fit was killed by signal {-done.returncode}. Check that there is enough memory.")
    last = done.stderr.strip().rpartition("\n")[2]
    return one.failed(f"The fit crashed ({last}). For the details, run: lablag fit --settings {one.settings}")


def _read_verdict(printed: str) -> str:
    """Read the verdict on all targets from what `lablag fit --json` printed."""
    targets = json.loads(printed)["targets"]
    if all("ridge" in one["against"] for one in targets.values()):
        return summarise_duties(targets)["verdict"]
    return " ".join(f"{name}: " * (len(targets) > 1) + one["verdict"] for name, one in targets.items())
