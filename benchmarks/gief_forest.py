"""The GIEF paper's forest on each selector's or extractor's features, with forward splits and a bootstrap."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from cases import other_plants, suite
from gief_peers import EXTRACTORS, RANKINGS, forest
from joblib import Parallel, delayed

from lablag.selection import GIEFSelector

SPLITS = ((0.6, 0.8), (0.8, 1.0))
ROUNDS = 10
COUNTS = (2, 4, 8, 16, 32)
OWN = ("CMIM-GIEF", "CMIM-GIEF, with dead times")


def fitted_peer(name: str, x: np.ndarray, y: np.ndarray) -> Callable[[int], np.ndarray]:
    """From a number of features to those of every row of x, having seen only the rows that y has."""
    seen = x[: len(y)]
    if name in RANKINGS:
        order = RANKINGS[name](seen, y)
        return lambda count: x[:, order[:count]]
    return lambda count: EXTRACTORS[name](count).fit(seen, y).transform(x)


def features(name: str, table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For every sample, knowing only the first ones' results."""
    seen = table[: steps[len(y) - 1] + 1]
    table = ((table - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-9)).clip(-10, 10)
    x = table[steps]
    if name in OWN:
        labels = np.full(len(seen), np.nan)
        labels[steps[: len(y)]] = y
        selector = GIEFSelector(60 if "dead times" in name else 0).fit(seen, labels)
        tags = selector.get_support(indices=True)
        return table[(steps[:, None] - selector.dead_times_[tags]).clip(0), tags]
    if name == "All tags":
        return x
    # The paper takes the number of features that tests best. Here the training rows choose it.
    cut = 3 * len(y) // 4
    trial = fitted_peer(name, x[: len(y)], y[:cut])

    def error(count: int) -> float:
        rows = trial(count)
        return float(np.mean((forest(40).fit(rows[:cut], y[:cut]).predict(rows[cut:]) - y[cut:]) ** 2))

    return fitted_peer(name, x, y)(min((count for count in COUNTS if count < x.shape[1]), key=error))


def score(name: str, table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> str:
    warnings.simplefilter("ignore")
    random, errors, counts = np.random.default_rng(0), [], []
    for first, stop in (np.array(SPLITS) * len(y)).astype(int):
        x = features(name, table, steps, y[:first])
        counts.append(x.shape[1])
        x = x if x.shape[1] else np.zeros((len(y), 1))
        draws = random.integers(first, size=(ROUNDS, first))
        errors.append(
            [
                forest(seed=seed).fit(x[rows], y[rows]).predict(x[first:stop]) - y[first:stop]
                for seed, rows in enumerate(draws)
            ]
        )
    rmse = np.sqrt((np.hstack(errors) ** 2).mean(axis=1))
    return f"{rmse.mean():#.3g} ± {rmse.std():.2g} ({np.mean(counts):g})"


def main() -> None:
    nine, names, columns = suite(), [*OWN, "All tags", *RANKINGS, *EXTRACTORS], {}
    cases = {name: nine[name] for name in ("column-impurity", "eastman-purge")} | {"octane": other_plants()["octane"]}
    for title, case in cases.items():
        table, steps = (
            case.process.ffill().fillna(0).to_numpy(),
            case.process.index.searchsorted(case.lab.index, "right") - 1,
        )
        columns[title] = Parallel(-1)(delayed(score)(name, table, steps, case.lab.to_numpy()) for name in names)
    print("| Features | " + " | ".join(columns) + " |")
    for name, row in pd.DataFrame(columns, names).iterrows():
        print(f"| {name} | " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
