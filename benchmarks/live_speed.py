"""The live service with the default sensor: a step, 200 sensors at 1 Hz, memory over a simulated year, and restarts.

Usage: python benchmarks/live_speed.py [step] [fleet] [year]
"""

import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
import tomlkit

from lablag import SoftSensor
from lablag.live.config import PlantConfig
from lablag.live.lab.results import NewResult
from lablag.live.upkeep import running
from lablag.plants import simulate_column

FITTED_DAYS, DAY, HOURS_2 = 200, 288, 7200 * 10**9
RUN = simulate_column(FITTED_DAYS + 365, seed=5, faults=False)
LATER = RUN.process.iloc[FITTED_DAYS * DAY :]


def site(folder: Path, sensors: int) -> PlantConfig:
    settings = {
        "timezone": "UTC",
        "clock": "data",
        "journal": f"{sensors}-{time.time_ns()}.sqlite",
        "http": {"port": 0},
    }
    settings["sensors"] = {f"s{number}": {"file": "c4.lablag"} for number in range(sensors)}
    (folder / "plant.toml").write_text(tomlkit.dumps(settings))
    return PlantConfig.read(folder / "plant.toml")


def rows(start: int, stop: int) -> list:
    return [(stamp.value, values) for stamp, values in LATER.iloc[start:stop].to_dict("index").items()]


def results(start: int, stop: int) -> list[NewResult]:
    lab = RUN.lab.C4[LATER.index[start] : LATER.index[stop - 1]]
    return [NewResult(stamp.value, value, reported=stamp.value + HOURS_2) for stamp, value in lab.items()]


def milliseconds(times: list[float]) -> str:
    return "median {:.2f} ms, 99% {:.2f} ms, worst {:.1f} ms".format(*1e3 * np.quantile(times, [0.5, 0.99, 1]))


def gigabytes() -> str:
    gc.collect()
    return f"{psutil.Process().memory_info().rss / 1e9:.2f} GB"


def restart(config: PlantConfig) -> str:
    """From starting the command until it answers. Each sensor has first caught up."""
    start, command = time.perf_counter(), [sys.executable, "-m", "lablag", "serve", str(config.source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        urlopen(f"{child.stdout.readline().split()[-1]}metrics").read()
        taken = time.perf_counter() - start
        child.kill()
    return f"restart {taken:.1f} s, with a journal of {config.journal.stat().st_size / 1e6:.0f} MB"


def step(folder: Path) -> None:
    with running(site(folder, 1)) as service:
        runner, steps, calls = service.runners["s0"], [], []
        advance = runner.advance

        def timed(*arguments):
            start, estimates = time.perf_counter(), advance(*arguments)
            steps.append(time.perf_counter() - start)
            return estimates

        runner.advance = timed
        for row in rows(0, 5000):
            start = time.perf_counter()
            service.post_rows([row])
            calls.append(time.perf_counter() - start)
    print(f"A step: {milliseconds(steps[50:])}. With the journal's two commits: {milliseconds(calls[50:])}", flush=True)


def fleet(folder: Path, sensors: int = 200, seconds: int = 120) -> None:
    """A row a second, and a result for each sensor every 48 seconds."""
    with running(config := site(folder, sensors)) as service:
        service.post_rows(rows(0, 440))  # so that every sensor's checkpoint falls due in mid-run
        lags, busy, start = [], 0.0, time.perf_counter()
        for second, row in enumerate(rows(440, 440 + seconds)):
            time.sleep(max(start + second - time.perf_counter(), 0))
            begun = time.perf_counter()
            for number in range(second % 48, sensors, 48):
                service.lab.post(
                    f"s{number}",
                    [NewResult(row[0] - HOURS_2, RUN.truth.C4.iloc[FITTED_DAYS * DAY + 416 + second])],
                    "benchmark",
                )
            service.post_rows([row])
            busy += time.perf_counter() - begun
            lags.append(time.perf_counter() - start - second)
        print(
            f"{sensors} sensors: busy {busy / seconds:.0%}; from row to estimates {milliseconds(lags)}; {gigabytes()}"
        )
    print(restart(config), flush=True)


def year(folder: Path) -> None:
    with running(config := site(folder, 1)) as service:
        for day in range(365):
            span = day * DAY, (day + 1) * DAY
            service.lab.post("s0", results(*span), "benchmark")
            service.post_rows(rows(*span))
            if day % 73 == 72:
                print(f"Day {day + 1}: {gigabytes()}", flush=True)
    print(restart(config), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        SoftSensor("C4", "2h", folds=1).fit(RUN.process.iloc[: FITTED_DAYS * DAY], RUN.lab).save(
            Path(name, "c4.lablag")
        )
        for part in sys.argv[1:] or ("step", "year", "fleet"):
            globals()[part](Path(name))
