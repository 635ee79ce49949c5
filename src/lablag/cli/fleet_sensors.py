"""The sensors of a fleet: which a folder holds, and how one is fitted."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lablag._utils.errors import InputError, listed
from lablag.cli.arguments import read_settings_file
from lablag.cli.places import report_beside

_FLOWSHEET_KEYS = {"blocks", "streams", "production"}


@dataclass(frozen=True)
class FleetSensor:
    name: str
    settings: Path
    sensor: Path
    report: Path
    outcome: str = "waiting"
    verdict: str | None = None
    error: str | None = None

    def failed(self, error: str) -> Self:
        return replace(self, outcome="failed", error=" ".join(error.splitlines()))


def find_sensors(folder: Path) -> list[FleetSensor]:
    """One for each settings file. It has failed already if that is unreadable, or if its outputs are taken."""
    if not folder.is_dir():
        raise InputError(f"{folder}: this is not a folder. Give the folder that holds the settings files.")
    sensors: list[FleetSensor] = []
    users: dict[str, set[str]] = defaultdict(set)  # the settings files that read or write each path
    for path in sorted(folder.absolute().glob("[!.]*.toml")):
        try:
            table, error = read_settings_file(path), None
        except InputError as fault:
            table, error = {}, str(fault)
        if table.keys() & _FLOWSHEET_KEYS:
            continue
        output = (table.get("output") or [path.with_suffix(".lablag")])[0]
        one = FleetSensor(path.stem, path, output, report_beside(output))
        sensors.append(one.failed(error) if error else one)
        for used in (path, one.sensor, one.report, *table.get("files", ()), *table.get("lab", ())):
            users[_identity(used)].add(path.name)
    if not sensors:
        raise InputError(f"{folder}: there is no settings file here. Write one *.toml for each sensor.")
    return [one if one.error else _unless_taken(one, users) for one in sensors]


def _identity(path: Path) -> str:
    """Windows and macOS take names that differ only in case for the same."""
    return ("" if "\0" in str(path) else os.path.realpath(path)).casefold()


def _unless_taken(one: FleetSensor, users: dict[str, set[str]]) -> FleetSensor:
    for path in (one.sensor, one.report):
        if others := sorted(users[_identity(path)] - {one.settings.name}):
            return one.failed(f"{path} is also a file of {listed(others)}. Give each its own 'output'.")
    return one


def fit_apart(one: FleetSensor) -> FleetSensor:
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
            return replace(one, outcome="fitted", verdict=_verdict(done.stdout))
    except (OSError, ValueError) as error:
        return one.failed(f"The fit could not be run: {error}.")
    if done.returncode == 2 and "Error: " in done.stderr:
        return one.failed(done.stderr.partition("Error: ")[2])
    if done.returncode < 0:
        return one.failed(f"The fit was killed by signal {-done.returncode}. Check that there is enough memory.")
    last = done.stderr.strip().rpartition("\n")[2]
    return one.failed(f"The fit crashed ({last}). For the details, run: lablag fit --settings {one.settings}")


def _verdict(printed: str) -> str:
    from lablag.evaluation.verdict import summarise_duties

    targets = json.loads(printed)["targets"]
    if all("ridge" in one["against"] for one in targets.values()):
        return summarise_duties(targets)["verdict"]
    return " ".join(f"{name}: " * (len(targets) > 1) + one["verdict"] for name, one in targets.items())
