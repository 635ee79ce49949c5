"""How often the ranges of `lablag.gains` hold the truth, and how often its warnings are right, on simulated plants."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lablag
from benchmarks.arguments import command_line
from lablag.plants import simulate_column
from lablag.plants.simulation import SignalGenerator

PERIOD = 5  # minutes
STRONG = 0.4  # of the target's standard deviation


def column(seed: int) -> list[dict]:
    """The true gain is the mean slope of the simulator's equations over the record."""
    run = simulate_column(60, seed, faults=False, drift=0)
    names = {"manipulated": ["steam_flow", "reflux_flow", "top_pressure"], "disturbance": ["feed_flow", "feed_temp"]}
    found = lablag.gains(run.process, run.lab, target="C4", **names)["gains"]
    tags, butane = run.process, run.truth["C4"]
    stripping = (tags.steam_flow / 9.5 - tags.feed_flow / 120 + 0.004 * (tags.feed_temp - 96)).ewm(span=15).mean()
    slope = (butane * (24 * stripping.shift(7).clip(0) - 4.5)).mean()
    truth = [
        (slope / 9.5, 30),
        (1.6 * butane.mean() / 42, 60),
        (2.5 * butane.mean() / 9.8, 15),
        (-slope / 120, 45),
        (0.004 * slope, 45),
    ]
    return [
        judged("column", one, *own, tags[one["tag"]].std() / butane.std())
        for one, own in zip(found, truth, strict=True)
    ]


def linear_plant(seed: int) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, tuple], float]:
    """Six inputs with random responses, some of them correlated, and a slow disturbance that is not measured.

    Gives the readings, the results, each input's gain, dead time and time constant, and the target's deviation.
    """
    signals = SignalGenerator.lasting(40, PERIOD, seed)
    random, shared = signals.random, signals.wander(0.5, 600)
    tags = {f"u{place}": signals.moves(1, 500) + signals.wander(0.3, 100) + place % 2 * shared for place in range(6)}
    truth = [(random.normal(), PERIOD * random.integers(25), random.uniform(5, 90)) for _ in tags]
    quality = sum(gain * signals.respond(tag, *times) for tag, (gain, *times) in zip(tags.values(), truth, strict=True))
    quality = quality + signals.wander(0.4, 2000)
    lab = pd.DataFrame({"y": quality + signals.noise(0.15)}, signals.times).iloc[::24]
    return pd.DataFrame(tags, signals.times), lab, dict(zip(tags, truth, strict=True)), quality.std()


def linear(seed: int) -> list[dict]:
    process, lab, truth, deviation = linear_plant(seed)
    found = lablag.gains(process, lab, target="y", manipulated=list(process))["gains"]
    return [judged("linear", one, *truth[one["tag"]][:2], process[one["tag"]].std(ddof=0) / deviation) for one in found]


def judged(plant: str, found: dict, gain: float, dead_time: float, spread: float) -> dict:
    low, high = found["dead_time_range_s"]
    return {
        "plant": plant,
        "gain in its range": found["gain_range"][0] <= gain <= found["gain_range"][1],
        "dead time in its range": low <= 60 * dead_time <= high,
        "strong causes within two steps": abs(found["dead_time_s"] / 60 - dead_time) <= 2 * PERIOD
        if abs(gain) * spread > STRONG
        else np.nan,
        "wrongly under feedback": any("feedback" in doubt for doubt in found["doubts"]),
        "held": found["held_across_folds"],
    }


def measure(seeds: range) -> pd.DataFrame:
    rows = Parallel(n_jobs=-1)(delayed(plant)(seed) for plant in (column, linear) for seed in seeds)
    return pd.DataFrame([one for own in rows for one in own]).set_index("plant").astype(float).groupby("plant").mean()


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 119), metavar=("FIRST", "LAST"))
    first, last = parser.parse_args().seeds
    print(measure(range(first, last + 1)).T.to_string(float_format="%.3f"))
