"""A workbench in a process of its own, as a user starts it, and a client of it."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from lablag.plants import simulate_column

QUICK = 'method = "pls"\nselect = false\nfolds = 1\n'


def write_plant(folder, days=14, **renamed):
    plant = simulate_column(days=days, faults=False)
    folder.mkdir(parents=True, exist_ok=True)
    plant.process.rename(columns=renamed).to_csv(folder / "process.csv", float_format="%.6g")
    plant.lab.to_csv(folder / "lab.csv", float_format="%.4g")


def until(probe, seconds=120):
    """Give the first answer of `probe` that is true."""
    deadline = time.monotonic() + seconds
    while not (answer := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


class Bench(httpx.Client):
    def __init__(self, address, process=None):
        super().__init__(base_url=address, timeout=120, trust_env=False)
        self.address, self.process = address, process

    def settings(self, name="sensor"):
        return self.get(f"api/settings/{name}").raise_for_status().json()

    def read(self, name="sensor"):
        """The settings' state, once the reading of their files has ended."""
        return until(lambda: (state := self.settings(name))["reading"]["state"] in ("done", "failed") and state)

    def edit(self, *changes, name="sensor"):
        keys = ("action", "option", "value", "entry")
        body = {"label": "An edit", "changes": [dict(zip(keys, change, strict=False)) for change in changes]}
        return self.post(f"api/settings/{name}/edits", json=body)

    def job(self, route, *states):
        states = states or ("done", "failed", "cancelled")
        return until(lambda: (job := self.get(route).raise_for_status().json())["state"] in states and job)


@contextmanager
def workbench(folder, port=0):
    command = [sys.executable, "-m", "lablag", "workbench", str(folder), "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Bench(process.stdout.readline().split()[1], process) as bench:
                yield bench
        finally:
            process.send_signal(signal.SIGTERM)
