"""Sampling when the service asks, beside fixed schedules: the error against the simulated column's true value."""

import copy

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lablag
from benchmarks.arguments import command_line
from lablag.engine.risk.sampling import SampleAdvisor
from lablag.plants import simulate_column
from lablag.plants.column import LAB_EVERY_STEPS, LAB_NOISE
from lablag.timeline.clock import HOUR
from lablag.timeline.results import LabResults

DELAY, BLOCK = 2 * HOUR, 24  # a block of steps is no longer than the delay, so no result is needed within its own


def run(sensor: lablag.SoftSensor, process: pd.DataFrame, lab: pd.Series, every: int | None) -> tuple[np.ndarray, int]:
    """Give the estimates and the count of samples, which are taken every so many steps or else when asked for."""
    engine, advisor = copy.deepcopy(sensor.fitted.engine), SampleAdvisor()
    times, values = process.index.as_unit("ns").asi8, sensor.read(process, None).readings.as_tags(engine.tags)
    estimator, estimates, count = engine.estimators[0], [], 0
    for rows in np.split(np.arange(len(times)), np.arange(BLOCK, len(times), BLOCK)):
        newest = int(estimator.feedback.sampled.max())
        [shown] = engine.advance(times[rows], values[rows])
        estimates.append(shown.estimate)
        for row, width in zip(rows.tolist(), (shown.upper - shown.lower).tolist(), strict=True):
            advisor.advise(int(times[row]), width, None, newest, estimator.target.interval)
            if row % every == every // 2 if every else advisor.asked_at == times[row]:
                engine.accept("C4", LabResults(times[[row]], times[[row]] + DELAY, lab.to_numpy()[[row]]))
                count += 1
    return np.concatenate(estimates), count


def compared(seed: int) -> dict[str, float]:
    plant, cut = simulate_column(120, seed, faults=False), pd.Timestamp("2026-02-10")
    known = plant.lab[plant.lab.index + pd.Timedelta(DELAY) <= cut]
    sensor = lablag.SoftSensor("C4", "2h", folds=1).fit(plant.process[:cut], known)
    process, truth = plant.process[cut:].iloc[1:], plant.truth.C4[cut:].iloc[1:]
    lab = truth * np.exp(np.random.default_rng(seed).normal(0, LAB_NOISE, len(truth)))
    schedules = {"fixed": LAB_EVERY_STEPS, "fixed, fewer": LAB_EVERY_STEPS * 4 // 3, "when asked": None}
    runs = {name: run(sensor, process, lab, every) for name, every in schedules.items()}
    errors = {name: np.sqrt(np.mean((estimates - truth) ** 2)) for name, (estimates, _) in runs.items()}
    return {f"{name}: RMSE": errors[name] / errors["fixed"] for name in runs if name != "fixed"} | {
        "when asked: samples": runs["when asked"][1] / runs["fixed"][1]
    }


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(100, 108))
    seeds = parser.parse_args().seeds
    table = pd.DataFrame(Parallel(n_jobs=-1)(map(delayed(compared), seeds)), seeds)
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())
