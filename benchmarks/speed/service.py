"""One sensor in the service: a step with and without the journal, and memory and a restart after a year."""

import gc
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from benchmarks.arguments import command_line
from benchmarks.speed.serving import serving, write_settings
from benchmarks.speed.versions import PRESENT
from lablag import SoftSensor
from lablag.live.config import PlantConfig
from lablag.live.lab.results import NewResult
from lablag.live.upkeep import running
from lablag.plants import simulate_column

FITTED_DAYS, DAY, HOURS_2 = 200, 288, 7200 * 10**9


@cache
def column():
    return simulate_column(FITTED_DAYS + 365, seed=5, faults=False)


def later(start: int, stop: int):
    return column().process.iloc[FITTED_DAYS * DAY :].iloc[start:stop]


def site(folder: Path) -> PlantConfig:
    return PlantConfig.read(write_settings(folder / str(time.time_ns()), folder / "c4.lablag", 1))


def rows(start: int, stop: int) -> list:
    return [(stamp.value, values) for stamp, values in later(start, stop).to_dict("index").items()]


def results(start: int, stop: int) -> list[NewResult]:
    times = later(start, stop).index
    lab = column().lab.C4[times[0] : times[-1]]
    return [NewResult(stamp.value, value, reported=stamp.value + HOURS_2) for stamp, value in lab.items()]


def milliseconds(times: list[float]) -> str:
    return "median {:.2f} ms, 99% {:.2f} ms, worst {:.1f} ms".format(*1e3 * np.quantile(times, [0.5, 0.99, 1]))


def gigabytes() -> str:
    gc.collect()
    return f"{psutil.Process().memory_info().rss / 1e9:.2f} GB"


def step(folder: Path) -> None:
    with running(site(folder)) as service:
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


def year(folder: Path) -> None:
    with running(config := site(folder)) as service:
        for day in range(365):
            span = day * DAY, (day + 1) * DAY
            service.lab.post("s0", results(*span), "benchmark")
            service.post_rows(rows(*span))
            if day % 73 == 72:
                print(f"Day {day + 1}: {gigabytes()}", flush=True)
    start = time.perf_counter()
    with serving(PRESENT, config.source) as server:
        server.get("estimates")
        taken = time.perf_counter() - start
    print(f"Restart {taken:.1f} s, with a journal of {config.journal.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--parts", nargs="+", choices=("step", "year"), default=("step", "year"))
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as name:
        SoftSensor("C4", "2h", folds=1).fit(column().process.iloc[: FITTED_DAYS * DAY], column().lab).save(
            Path(name, "c4.lablag")
        )
        for part in parts:
            globals()[part](Path(name))
