"""What `select` finds with 100 noisy results, on plants whose causes are known, and on targets that have none."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lablag
from benchmarks.arguments import command_line
from benchmarks.gief.peers import print_table
from lablag.plants import simulate_column
from lablag.selection.cmim import CMIM
from lablag.selection.gief import Selection
from lablag.sensor.studies.tag_selection import TagSelection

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


def by_cmim_score(selection: TagSelection) -> list[str]:
    """The selected tags and the candidates, by the paper's score."""
    found = selection.found
    inputs = [one.lagged for one in (found.evidence | found.candidates).values()]
    scores = CMIM(found.samples.values, found.samples.y).ranking(inputs, len(inputs))
    return [selection.channel_names[one.tag] for one in sorted(scores, key=scores.get, reverse=True)]


def trial(plant: Plant) -> dict[str, float]:
    """Count what `select` finds, beside the stepwise search alone, which `fit` uses."""
    process, lab, causes = plant
    selection = lablag.select(process, lab, target="y")["y"]
    summary, scores = selection.summary(), Selection.of(selection.found.samples, [], 0.01, 30).scores
    stepwise = [selection.channel_names[channel] for channel in sorted(scores, key=scores.get, reverse=True)]
    selected, candidates = ([one["tag"] for one in summary[kind]] for kind in ("selected", "candidates"))
    listed = selected + candidates
    if not causes:
        return {
            "Any tag from the stepwise search alone": bool(stepwise),
            "Any tag selected": bool(selected),
            "Any candidate": bool(candidates),
            "Candidates a target": len(candidates),
        }
    # The column's level is its one tag that has no part in the butane.
    unrelated = set(process) - {"t0", "t1", "t2"} if "t0" in process else {"drum_level"}
    return {
        "Nothing from the stepwise search alone": not stepwise,
        "Nothing selected or listed": not listed,
        "Main causes from the stepwise search alone": np.isin(causes, stepwise).mean(),
        "Main causes selected": np.isin(causes, selected).mean(),
        "Main causes selected or listed": np.isin(causes, listed).mean(),
        "Both first: the stepwise search, by CMIM's score": set(stepwise[:2]) == set(causes),
        "Both first: all listed, by CMIM's score": set(by_cmim_score(selection)[:2]) == set(causes),
        "Both first: all listed, by worth": set(listed[:2]) == set(causes),
        "Unrelated tags selected, a target": len(unrelated & set(selected)),
        "Unrelated candidates a target": len(unrelated & set(candidates)),
    }


def known_causes(plant: Callable[[int], Plant], seeds: range) -> dict[str, str]:
    """With the three causes forced in: their worths, and how often each score puts the weak one last."""
    causes = ["t0", "t1", "t2"]
    tables = [
        lablag.select(*plant(seed)[:2], target="y", include=causes, max_tags=3)["y"].table().loc[causes]
        for seed in seeds
    ]
    worths, scores = (np.array([table[column] for table in tables]) for column in ("worth", "score"))
    row = {f"Worth of {tag}": f"{own.mean():.1%} ± {own.std():.1%}" for tag, own in zip(causes, worths.T, strict=True)}
    return row | {
        f"t2 last by {name}": f"{np.mean(values[:, 2] < values[:, :2].min(axis=1)):.2f}"
        for name, values in (("CMIM's score", scores), ("worth", worths))
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--first-seed", type=int, default=7000, help="Keep these apart from seeds that you develop on.")
    parser.add_argument("--plants", type=int, default=30, help="Of each kind with causes. Noise gets twice as many.")
    arguments = parser.parse_args()
    for title, kinds, count in (("Causes", PLANTS, arguments.plants), ("Noise", NOISES, 2 * arguments.plants)):
        seeds = range(arguments.first_seed, arguments.first_seed + count)
        means = {name: pd.DataFrame([trial(plant(seed)) for seed in seeds]).mean() for name, plant in kinds.items()}
        print_table(title, pd.DataFrame(means).map("{:.2f}".format))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.plants)
    print_table("Forced in", pd.DataFrame({name: known_causes(PLANTS[name], seeds) for name in list(PLANTS)[:3]}))


if __name__ == "__main__":
    main()
