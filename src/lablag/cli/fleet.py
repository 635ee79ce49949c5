"""lablag fleet"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lablag.cli import options
from lablag.cli.fleet_sensors import FleetSensor, find_sensors, fit_apart
from lablag.cli.output import print_json, print_table, progress


def fleet(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of settings files, one for each sensor.")],
    scheduler: options.Scheduler = None,
    jobs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Fits at a time, without a scheduler.  [default: half the cores, plus one]"),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit every settings file in a folder. A cluster's workers must see the files at the same paths."""
    from lablag._utils.workers import cluster

    sensors = {one.name: one for one in find_sensors(folder)}
    ready = [one for one in sensors.values() if not one.error]
    with cluster(scheduler), progress() as advance:
        for done, one in enumerate(_fit_here(ready, jobs) if scheduler is None else _fit_on_cluster(ready)):
            advance(done, len(ready), f"{one.name}: {one.outcome}")
            sensors[one.name] = one
    if as_json:
        paths = ("settings", "sensor", "report")
        rows = [asdict(one) | {key: str(getattr(one, key)) for key in paths} for one in sensors.values()]
        print_json({"sensors": rows})
    else:
        table = [[one.name, one.outcome, one.error or one.verdict or ""] for one in sensors.values()]
        print_table(["Sensor", "Outcome", "Verdict or error"], table)
    if any(one.error for one in sensors.values()):
        raise Exit(1)


def _fit_here(sensors: list[FleetSensor], jobs: int | None) -> Iterator[FleetSensor]:
    # A fit keeps about two cores busy, and each takes its own memory.
    with ThreadPoolExecutor(jobs or (os.cpu_count() or 1) // 2 + 1) as pool:
        yield from pool.map(fit_apart, sensors)


def _fit_on_cluster(sensors: list[FleetSensor]) -> Iterator[FleetSensor]:
    from lablag._utils.workers import cluster_map

    lost: list[FleetSensor] = []
    yield from filter(None, cluster_map(fit_apart, sensors, if_lost=lost.append))
    for one in lost:
        failed = one.failed("One worker after another died on it. See their logs, and give each more memory.")
        # Of several, some may only have shared a worker with the culprit, so each runs again alone.
        again = next(cluster_map(fit_apart, [one], if_lost=lambda _: None)) if len(lost) > 1 else None
        yield again or failed
