"""The GIEF paper's Tables 1 and 2 and Figures A1, S1 and S2, and false positives on slow series."""

from functools import partial
from timeit import repeat

import dcor
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.stats import pearsonr, spearmanr

from benchmarks.arguments import command_line
from benchmarks.gief.peers import binned_information, darbellay_information
from lablag.information import independence_test, mutual_information

TRIALS = 100


def paper_data(name: str, rows: int, random: np.random.Generator) -> tuple:
    uniform, noise, other_noise = random.random((3, rows)) * [[1], [0.01], [0.01]]
    level, (x, y, z) = random.integers(4, size=rows), random.normal(size=(3, rows))
    return {
        "random": (uniform, 100 * noise, None),
        "linear": (uniform, uniform + noise, None),
        "parabola": (uniform, 4 * (uniform - 0.5) ** 2 + noise, None),
        "categorical": (level, np.array([0.287, 0.796, 0.290, 0.924])[level] + noise, None),
        "M1": (x + z + noise, y + z + other_noise, z),
        "M2": (x + z + noise, z**2 + other_noise, z),
        "M3": (x + z + noise, 0.5 * np.sin(np.pi * x) + other_noise, z),
        "M4": (x + z + noise, x + y + z + other_noise, z),
    }[name]


def slow_data(name: str, coefficient: float, random: np.random.Generator) -> tuple:
    x, y, z = lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], random.normal(size=(3, 1500)))[:, 500:]

    def rounded(values: np.ndarray) -> np.ndarray:
        return (2 * values).round() / 2

    return {
        "Plain": (x, y, None),
        "Plain, rounded": (rounded(x), rounded(y), None),
        "Common cause": (x + z, y + z, z),
        "Common cause, rounded": (rounded(x + z), rounded(y + z), z),
        "Close common cause": (x / 10 + z, y / 10 + z, z),
        "Close common cause, rounded": (rounded(x / 10 + z), rounded(y / 10 + z), z),
        "Common cause, clipped": ((x / 3 + z).clip(-1), (y / 3 + z).clip(-1), z),
        "Common factor": (x * z, y * z, z),
        "Dependent: x squared and noise": (x, x**2 + y, None),
    }[name]


def share_dependent(data, *arguments, **options) -> float:
    def trial(seed: int) -> bool:
        return independence_test(*data(*arguments, np.random.default_rng(seed)), seed=seed, **options).dependent

    return float(np.mean(Parallel(-1)(delayed(trial)(seed) for seed in range(TRIALS))))


RELATIONS = [
    lambda x: x,
    lambda x: 4 * (x - 0.5) ** 2,
    lambda x: 4 * (2.4 * x - 1.3) ** 3 + (2.4 * x - 1.3) ** 2 - 4 * (2.4 * x - 1.3),
    lambda x: 2 ** (10 * x),
    lambda x: 10 ** (10 * x),
    *(lambda x, waves=waves: np.sin(waves * np.pi * x) for waves in (8, 9, 16)),
    *(lambda x, waves=waves: np.cos(waves * np.pi * x) for waves in (7, 14)),
    lambda x: np.sin(6 * np.pi * x * (1 + x)),
    lambda x: np.cos(5 * np.pi * x * (1 + x)),
    lambda x: np.sin(10 * np.pi * x) + x,
    lambda x: 0.2 * np.sin(10.6 * (2 * x - 1)) + 1.1 * (2 * x - 1),
    lambda x: np.interp(x, [0.49, 0.51], [0, 1]),
    lambda x: np.interp(x, [0, 0.05, 0.1, 1], [0, 1, 0.1, 0]),
]


def as_r2(information: float) -> float:
    """The squared correlation of a normal pair with this much information."""
    return 1 - np.exp(-2 * information)


MEASURES = {
    "Pearson": lambda x, y: pearsonr(x, y).statistic ** 2,
    "Spearman": lambda x, y: spearmanr(x, y).statistic ** 2,
    "Distance correlation": lambda x, y: dcor.distance_correlation(x, y) ** 2,
    "MI-cut": lambda x, y: as_r2(binned_information(*(pd.cut(one, 16, labels=False) for one in (x, y)))),
    "MI-qcut": lambda x, y: as_r2(binned_information(*(pd.qcut(one, 16, labels=False) for one in (x, y)))),
    "MI-Darbellay": lambda x, y: as_r2(darbellay_information(x, y)),
    "MI-GIEF": lambda x, y: as_r2(mutual_information(x, y)),
}


def consistency(rows: int, repeats: int = 5) -> None:
    """A consistent measure gives every relation the same value at the same noise."""
    random, grid, shares = np.random.default_rng(0), np.linspace(0, 1, 10_001), (0.9, 0.5, 0.2, 0.0)
    values = np.zeros((len(MEASURES), len(shares), len(RELATIONS)))
    for place, relation in enumerate(RELATIONS):
        steepness = np.abs(np.diff(relation(grid)))
        for _ in range(repeats):
            x = random.choice(grid[:-1], rows, p=steepness / steepness.sum()) + random.random(rows) * grid[1]
            clean, noise = relation(x) / relation(x).std(), random.uniform(-1, 1, rows) * np.sqrt(3)
            for column, share in enumerate(shares):
                y = np.sqrt(share) * clean + np.sqrt(1 - share) * noise
                values[:, column, place] += [measure(x, y) / repeats for measure in MEASURES.values()]
    print(f"\n| Measure, {rows:,} rows | " + " | ".join(f"R² {share}" for share in shares) + " |")
    for name, row in zip(MEASURES, values, strict=True):
        print(f"| {name} | " + " | ".join(f"{one.min():.2f} to {one.max():.2f}" for one in row) + " |")


def time_costs() -> None:
    """Figure S2: the time of one estimate, as the best of five."""
    sizes = (200, 500, 1000, 2000, 3000)
    print("\n| Milliseconds | " + " | ".join(f"{rows:,} rows" for rows in sizes) + " |")
    pairs = [paper_data("parabola", rows, np.random.default_rng(0))[:2] for rows in sizes]
    for name, measure in MEASURES.items():
        times = (min(repeat(partial(measure, *pair), number=1, repeat=5)) for pair in pairs)
        print(f"| {name} | " + " | ".join(f"{1000 * one:.2f}" for one in times) + " |")


def spread() -> None:
    """Figure A1: the mean and standard deviation of the estimate, by the number of rows."""
    sizes = (100, 300, 1000, 3000)
    print("\n| Nats | " + " | ".join(f"{rows:,} rows" for rows in sizes) + " |")
    for name in ("random", "linear", "parabola", "categorical"):
        estimates = [
            [mutual_information(*paper_data(name, rows, np.random.default_rng(seed))) for seed in range(TRIALS)]
            for rows in sizes
        ]
        print(f"| {name} | " + " | ".join(f"{np.mean(one):.3f} ± {np.std(one):.3f}" for one in estimates) + " |")


def detection_rates() -> None:
    """Tables 1 and 2."""
    print("\n| Data | Called independent, 100 rows | 1,000 rows |")
    for name in ("random", "linear", "parabola", "categorical", "M1", "M2", "M3", "M4"):
        print(
            f"| {name} | "
            + " | ".join(f"{1 - share_dependent(paper_data, name, rows):.2f}" for rows in (100, 1000))
            + " |"
        )


def false_positives() -> None:
    print("\n| Series | Called dependent, coefficient 0 | 0.9 | 0.98 |")
    for name in (
        *("Plain", "Plain, rounded", "Common cause", "Common cause, rounded", "Close common cause"),
        *("Close common cause, rounded", "Common cause, clipped", "Common factor", "Dependent: x squared and noise"),
    ):
        print(
            f"| {name} | "
            + " | ".join(f"{share_dependent(slow_data, name, one):.0%}" for one in (0, 0.9, 0.98))
            + " |",
            flush=True,
        )
    shuffled = (share_dependent(slow_data, "Plain", one, ordered=False) for one in (0, 0.9, 0.98))
    print("| Plain, with the paper's shuffle | " + " | ".join(f"{share:.0%}" for share in shuffled) + " |")


def main() -> None:
    parts = {"consistency": lambda: [consistency(rows) for rows in (200, 2000)], "times": time_costs, "spread": spread}
    parts |= {"detection": detection_rates, "slow": false_positives}
    parser = command_line(__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="Run only this. It may repeat.")
    for name in parser.parse_args().part or parts:
        parts[name]()


if __name__ == "__main__":
    main()
