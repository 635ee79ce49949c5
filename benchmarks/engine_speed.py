"""The engine's cost for a step in blocks, a step alone, and a lab result, with its memory of results full.

Usage: python benchmarks/engine_speed.py [METHOD]
"""

import copy
import sys
from time import perf_counter

import numpy as np
import pandas as pd

from lablag import SoftSensor
from lablag._utils.threads import one_blas_thread
from lablag.plants import simulate_column
from lablag.readers import read_lab, read_process
from lablag.timeline.results import LabResults

SINGLE_STEPS = 8000


def measure(method: str, extra_tags: int) -> dict[str, float]:
    run = simulate_column(300, seed=5)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(run.process), extra_tags)), run.process.index)
    process, cut = run.process.join(noise.ewm(span=20).mean().add_prefix("other ")), len(run.process) * 2 // 3
    sensor = SoftSensor(run.target, run.lab_delay, method).fit(process.iloc[:cut], run.lab)
    later = read_process(process.iloc[cut:])
    times, values = later.times, later.as_tags(sensor.fitted.engine.inputs.measured)
    results = read_lab(run.lab, {run.target: ()}, pd.Timedelta(run.lab_delay).value).results[run.target]
    results = results[results.reported >= times[0]]

    engine = copy.deepcopy(sensor).fitted.engine
    with one_blas_thread():
        start = perf_counter()
        engine.advance(times, values, [results])
        replay = (perf_counter() - start) / len(times)

        engine, start = copy.deepcopy(sensor).fitted.engine, perf_counter()
        engine.advance(times, values, [LabResults.none()])
        in_blocks = (perf_counter() - start) / len(times)

        engine, alone, with_result = sensor.fitted.engine, [], []
        for row in range(SINGLE_STEPS):
            arrived = results[results.count_by(engine.clock) : results.count_by(times[row])]
            start = perf_counter()
            engine.advance(
                times[row : row + 1], values[row : row + 1], [arrived if len(arrived) else LabResults.none()]
            )
            (with_result if len(arrived) else alone).append(perf_counter() - start)
    return {
        "tags": process.shape[1],
        "in blocks, µs": 1e6 * in_blocks,
        "with results, µs": 1e6 * replay,
        "alone, median ms": 1e3 * np.median(alone),
        "alone, 99% ms": 1e3 * np.quantile(alone, 0.99),
        "result, median ms": 1e3 * np.median(with_result),
        "result, worst ms": 1e3 * np.max(with_result),
    }


if __name__ == "__main__":
    rows = [measure(sys.argv[1] if len(sys.argv) > 1 else "auto", extra_tags) for extra_tags in (0, 27)]
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.3g"))
