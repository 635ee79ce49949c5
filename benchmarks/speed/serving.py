"""A fitted sensor of each version, and `lablag serve` in a process of its own, for the benchmarks of live work."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import tomlkit

from benchmarks.speed.versions import PRESENT, Version


def fit_sensors(versions: list[Version], folder: Path, days: int) -> dict[str, list]:
    """Simulate the column in a new folder, and fit each version's sensor. Give the rows and results that follow."""
    folder.mkdir()
    PRESENT.run("workloads.write_column", days, folder=folder)
    for version in versions:
        version.run("workloads.fit", sensor_file(version, folder), folder=folder)
    return json.loads((folder / "messages.json").read_text(encoding="utf-8"))


def sensor_file(version: Version, folder: Path) -> Path:
    return folder / f"{version.name}.lablag"


def write_settings(site: Path, sensor: Path, count: int) -> Path:
    """Make a folder for a service of `count` sensors, `s0` and onwards. Each has a file of its own, as on a site."""
    site.mkdir(exist_ok=True)
    sensors = {f"s{number}": {"file": f"s{number}.lablag"} for number in range(count)}
    for one in sensors.values():
        shutil.copyfile(sensor, site / one["file"])
    http = {"port": 0, "max_requests_per_second": 100_000}
    settings = {"timezone": "UTC", "clock": "data", "journal": "journal.sqlite", "http": http, "sensors": sensors}
    (site / "plant.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")
    return site / "plant.toml"


@dataclass(frozen=True)
class Server:
    pid: int
    client: httpx.Client

    def get(self, path: str) -> Any:
        return self.client.get(f"/api/{path}").raise_for_status().json()

    def post(self, path: str, body: object) -> None:
        self.client.post(f"/api/{path}", json=body).raise_for_status()

    def post_rows(self, rows: list) -> None:
        self.post("readings", {"rows": rows})


@contextmanager
def serving(version: Version, settings: Path) -> Iterator[Server]:
    """Run the service on a free port of this machine, and stop it in good order afterwards."""
    command, variables = [sys.executable, "-m", "lablag", "serve", settings], os.environ | version.variables
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as child:
        try:
            if not (words := child.stdout.readline().split()):
                sys.exit(f"The service did not start with the code in {version.source}. Its message is above.")
            with httpx.Client(base_url=words[-1], trust_env=False, timeout=600) as client:
                yield Server(child.pid, client)
        finally:
            child.terminate()
