"""What `select` finds with 100 noisy results, on plants whose causes are known, and on targets that have none."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lablag
from lablag.plants import simulate_column
from lablag.selection.gief import Selection

RESULTS, EVERY, TAGS = 100, 24, 20
Plant = tuple[pd.DataFrame, pd.Series, list[str]]  # the readings, the results and the two main causes


def autoregressive(random: np.random.Generator, rows: int, coefficients: np.ndarray) -> np.ndarray:
    series = [lfilter([np.sqrt(1 - one**2)], [1, -one], random.normal(size=rows + 2000)) for one in coefficients]
    return np.column_stack(series)[2000:]


def planted(seed: int, shares: tuple[float, ...], correlation: float = 0, memory: float = 0) -> Plant:
    """Tags t0, t1 and t2 have these shares of the variance. With a correlation, t0 and t1 pull against each other.

    `memory` is the autocorrelation of the rest, from one result to the next.
    """
    random, rows = np.random.default_rng(seed), (RESULTS + 3) * EVERY
    tags = autoregressive(random, rows, random.choice([0.9, 0.97, 0.99, 0.997], TAGS))
    tags[:, 1] = correlation * tags[:, 0] + np.sqrt(1 - correlation**2) * tags[:, 1]
    y = np.sqrt(1 - sum(shares)) * autoregressive(random, RESULTS, np.array([memory]))[:, 0]
    sampled = np.arange(3 * EVERY, rows, EVERY)
    for tag, share in enumerate(shares):
        pole, dead_time = random.choice([0, 0.8, 0.9]), random.integers(25)
        effect = lfilter([1 - pole], [1, -pole], tags[:, tag])[sampled - dead_time]
        y += (-1) ** tag * np.sqrt(share) * effect / effect.std()
    times = pd.date_range("2026", periods=rows, freq="5min")
    process = pd.DataFrame(tags + 0.1 * random.normal(size=tags.shape), times).add_prefix("t")
    return process, pd.Series(y, times[sampled], name="y"), ["t0", "t1"][: len(shares)]


def column(seed: int, *, related: bool = True) -> Plant:
    """The column with 15% lab error, less the two temperatures that follow the butane and so can replace its causes."""
    process = simulate_column(17, seed).process.drop(columns=["tray_temp", "bottom_temp"])
    lab = simulate_column(17, seed if related else seed + 100_000).lab["C4"].rename("y")
    noise = np.random.default_rng(seed).normal(size=len(lab))
    return process, lab * np.exp(0.15 * noise), ["steam_flow", "feed_flow"] * related


PLANTS: dict[str, Callable[[int], Plant]] = {
    "Shares of 25%, 15% and 5%": partial(planted, shares=(0.25, 0.15, 0.05)),
    "The same, with drifting noise": partial(planted, shares=(0.25, 0.15, 0.05), memory=0.7),
    "Two causes that pull against each other": partial(planted, shares=(0.35, 0.3, 0.05), correlation=0.7),
    "The column": column,
}
NOISES: dict[str, Callable[[int], Plant]] = {
    "White noise": partial(planted, shares=()),
    "Autocorrelation 0.7": partial(planted, shares=(), memory=0.7),
    "Autocorrelation 0.98": partial(planted, shares=(), memory=0.98),
    "Another column's results": partial(column, related=False),
}


def trial(plant: Plant) -> dict[str, float]:
    """Count what `select` finds, beside the stepwise search alone, which `fit` uses, ranked by CMIM's score."""
    process, lab, causes = plant
    selection = lablag.select(process, lab, target="y")["y"]
    summary, stepwise = selection.summary(), Selection.of(selection.found.samples, [], 0.01, 30)
    scores = sorted(stepwise.scores, key=stepwise.scores.get, reverse=True)
    worths = {one["tag"]: one["worth"] for one in (*summary["selected"], *summary["candidates"])}
    lists = {
        "stepwise": [selection.channel_names[channel] for channel in scores],
        "selected": [one["tag"] for one in summary["selected"]],
        "listed": list(worths),
    }
    counts = {}
    for name, tags in lists.items():
        counts |= {f"any {name}": bool(tags), f"number {name}": len(tags)}
        if causes:
            # The column's level is its one tag that has no part in the butane.
            unrelated = set(process) - {"t0", "t1", "t2"} if "t0" in process else {"drum_level"}
            counts[f"causes {name}"] = len(set(tags) & set(causes)) / 2
            counts[f"both first {name}"] = set(tags[:2]) == set(causes)
            counts[f"unrelated {name}"] = len(set(tags) & unrelated)
    return counts


def worth_errors(seeds: range) -> None:
    """Print the mean and the spread of the worths of three causes that are forced in, beside their true shares."""
    print("\n| Plant | Worth of t0 | t1 | t2 |")
    for name in list(PLANTS)[:2]:
        tables = (
            lablag.select(*PLANTS[name](seed)[:2], target="y", include=["t0", "t1", "t2"], max_tags=3)["y"].table()
            for seed in seeds
        )
        worths = pd.DataFrame([table["worth"][["t0", "t1", "t2"]] for table in tables])
        print(f"| {name} | " + " | ".join(f"{one.mean():.1%} ± {one.std():.1%}" for _, one in worths.items()) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000, help="The method was developed on seeds below 100.")
    parser.add_argument("--plants", type=int, default=100, help="Of each kind with causes. Noise gets twice as many.")
    arguments = parser.parse_args()
    for kinds, count in ((PLANTS, arguments.plants), (NOISES, 2 * arguments.plants)):
        seeds = range(arguments.first_seed, arguments.first_seed + count)
        means = {name: pd.DataFrame([trial(plant(seed)) for seed in seeds]).mean() for name, plant in kinds.items()}
        print(pd.DataFrame(means).sort_index().round(3).to_string(), flush=True)
    worth_errors(range(arguments.first_seed, arguments.first_seed + arguments.plants // 2))


if __name__ == "__main__":
    main()
