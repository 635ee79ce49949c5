"""Put a fault on each tag of the simulated plants in turn, and count which tag the input checks name first."""

import copy
from collections.abc import Iterator

import numpy as np
import pandas as pd

import lablag
from benchmarks.arguments import command_line
from lablag.plants import simulate_column, simulate_dryer, simulate_shift, simulate_vcm
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.inputs import InputPipeline

PLANTS = {
    "column": lambda seed: simulate_column(40, seed, faults=False).process,
    "shift": lambda seed: simulate_shift(30, seed, faults=False).process,
    "vcm": lambda seed: simulate_vcm(160, seed, faults=False).process,
    "dryer": lambda seed: simulate_dryer(160, seed, faults=False).process,
}
WATCHED = 600  # steps after the fit; a fault begins after a quarter of them


def faulty_series(sound: np.ndarray, past: np.ndarray, random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    size, usual_change = random.choice([-1, 1]) * past.std(), np.median(np.abs(np.diff(past)))
    yield "stuck", sound[0] + random.normal(0, 0.02 * usual_change, len(sound))
    yield "noisy", sound + random.normal(0, 1.5 * past.std(), len(sound))
    yield "offset", sound + 3 * size
    yield "drift", sound + np.linspace(0, 5 * size, len(sound))


def named(inputs: InputPipeline, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which tags are blamed at each step. A spike, a jump and an unfamiliar value blame no instrument."""
    faults = copy.deepcopy(inputs).push(times, values)[0].faults
    return (faults > 0) & ~np.isin(faults, [Fault.SPIKING, Fault.JUMPED, Fault.OUTSIDE_THE_TRAINING_REGION])


def trials(plant: str, seed: int) -> Iterator[dict]:
    process, random = PLANTS[plant](seed), np.random.default_rng(seed)
    process = process.select_dtypes("number").dropna(axis=1)
    past, later, start = process.iloc[:-WATCHED], process.iloc[-WATCHED:], WATCHED // 4
    lab = pd.Series(
        random.normal(size=40), past.index[:: len(past) // 40 + 1][:40].union(past.index[-1:])[-40:], name="y"
    )
    sensor = lablag.SoftSensor("y", "1h", "lasso", select=False, folds=1, include=list(past)).fit(past, lab)
    inputs = sensor.fitted.engine.inputs
    names, times = [tag.name for tag in inputs.measured], later.index.as_unit("ns").asi8
    sound = later[names].to_numpy(float)
    wrongly = named(inputs, times, sound)
    yield {"plant": plant, "fault": "none", "steps with a tag named": wrongly.any(axis=1).mean()}
    for place, name in enumerate(names):
        if (past[name].diff() != 0).mean() < 0.5:  # a set point, or a valve that is mostly shut
            continue
        for fault, series in faulty_series(sound[start:, place], past[name].to_numpy(), random):
            values = sound.copy()
            values[start:, place] = series
            found = np.argwhere((named(inputs, times, values) & ~wrongly)[start:])
            step, tag = found[0] if len(found) else (np.nan, np.nan)
            is_right = float(tag == place) if len(found) else np.nan
            yield {"plant": plant, "fault": fault, "found": len(found) > 0, "right tag": is_right, "steps": step}


def main(seeds: list[int]) -> pd.DataFrame:
    table = pd.DataFrame(row for plant in PLANTS for seed in seeds for row in trials(plant, seed))
    how = {"found": "mean", "right tag": "mean", "steps": "median", "steps with a tag named": "mean"}
    for by in ("fault", "plant"):
        print(table.astype({"found": float}).groupby(by, sort=False).agg(how).round(3).to_string())
    print(f"The right tag was named in {table['right tag'].mean():.1%} of {table['right tag'].count()} detections.")
    return table


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[0, 1, 2])
    main(parser.parse_args().seeds)
