"""The GIEF paper's case study: its blankets, its choice of a model, and its forest on each method's features."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from benchmarks.arguments import command_line
from benchmarks.cases import other_plants, suite
from benchmarks.gief.peers import EXTRACTORS, MODELS, RANKINGS, cmim_as_published, forest, print_table
from lablag.information import mutual_information_scores
from lablag.selection import GIEFSelector
from lablag.selection.classes import CLASSES

SPLITS = ((0.6, 0.8), (0.8, 1.0))
ROUNDS = 10
COUNTS = (2, 4, 8, 16, 32)
OWN = ("CMIM-GIEF", "CMIM-GIEF, with dead times")
PUBLISHED = "CMIM-GIEF, with the paper's stopping rule"


def fitted_peer(name: str, x: np.ndarray, y: np.ndarray) -> Callable[[int], np.ndarray]:
    """From a number of features to those of every row of x, having seen only the rows that y has."""
    seen = x[: len(y)]
    if name in RANKINGS:
        order = RANKINGS[name](seen, y)
        return lambda count: x[:, order[:count]]
    return lambda count: EXTRACTORS[name](count).fit(seen, y).transform(x)


def fitted_selector(table: np.ndarray, steps: np.ndarray, y: np.ndarray, max_lag: int) -> GIEFSelector:
    labels = np.full(steps[len(y) - 1] + 1, np.nan)
    labels[steps[: len(y)]] = y
    return GIEFSelector(max_lag).fit(table[: len(labels)], labels)


def features(name: str, table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For every sample, knowing only the first ones' results."""
    seen = table[: steps[len(y) - 1] + 1]
    table = ((table - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-9)).clip(-10, 10)
    x = table[steps]
    if name in OWN:
        selector = fitted_selector(seen, steps, y, 60 if "dead times" in name else 0)
        tags = selector.get_support(indices=True)
        return table[(steps[:, None] - selector.dead_times_[tags]).clip(0), tags]
    if name == PUBLISHED:
        return x[:, cmim_as_published(x[: len(y)], y)]
    if name == "All tags":
        return x
    # The paper takes the number of features that tests best. Here the training rows choose it.
    cut = 3 * len(y) // 4
    trial = fitted_peer(name, x[: len(y)], y[:cut])

    def error(count: int) -> float:
        rows = trial(count)
        return float(np.mean((forest(40).fit(rows[:cut], y[:cut]).predict(rows[cut:]) - y[cut:]) ** 2))

    return fitted_peer(name, x, y)(min((count for count in COUNTS if count < x.shape[1]), key=error))


def score(name: str, table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> dict[str, str]:
    """Figures 6 to 10 and Table S5: the number of features, and each metric over the rounds of a bootstrap."""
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
    errors, tested = np.hstack(errors), y[int(SPLITS[0][0] * len(y)) :]
    mse = (errors**2).mean(axis=1)
    metrics = {"R²": 1 - mse / tested.var(), "MAE": np.abs(errors).mean(axis=1), "MSE": mse}
    metrics["MAPE, %"] = 100 * np.abs(errors / tested).mean(axis=1)
    rmse = f"{np.sqrt(mse).mean():#.3g} ± {np.sqrt(mse).std():.2g} ({np.mean(counts):g})"
    return {"RMSE (features)": rmse} | {metric: quartiles(values) for metric, values in metrics.items()}


def quartiles(values: np.ndarray) -> str:
    return "{:#.3g} ({:#.3g}, {:#.3g})".format(*np.quantile(values, [0.5, 0.25, 0.75]))


def blanket(table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> dict[str, object]:
    """Tables 3 and 5: the tags in and out of the blanket with their mutual information, and the size of each class."""
    selector, information = fitted_selector(table, steps, y, 0), mutual_information_scores(table[steps], y)
    sides = {"Selected": information[selector.support_], "Not selected": information[~selector.support_]}
    row = {side: f"{len(values)}: {quartiles(values)}" if len(values) else 0 for side, values in sides.items()}
    return row | {kind.capitalize(): (selector.classes_ == kind).sum() for kind in CLASSES}


def model_errors(table: np.ndarray, steps: np.ndarray, y: np.ndarray) -> dict[str, str]:
    """Table S4: the RMSE of each kind of model on CMIM-GIEF's features."""
    errors = {name: [] for name in MODELS}
    for first, stop in (np.array(SPLITS) * len(y)).astype(int):
        x = features(OWN[1], table, steps, y[:first])
        for name, model in MODELS.items():
            errors[name].extend(clone(model).fit(x[:first], y[:first]).predict(x[first:stop]) - y[first:stop])
    return {name: f"{np.sqrt(np.mean(np.square(own))):#.3g}" for name, own in errors.items()}


def main() -> None:
    nine, names, data = suite(), [*OWN, PUBLISHED, "All tags", *RANKINGS, *EXTRACTORS], {}
    parser = command_line(__doc__)
    parser.add_argument("--features", action="append", choices=names, help="Fit the forest to these. It may repeat.")
    names = parser.parse_args().features or names
    cases = {name: nine[name] for name in ("column-impurity", "eastman-purge")} | {"octane": other_plants()["octane"]}
    for title, case in cases.items():
        steps = case.process.index.searchsorted(case.lab.index, "right") - 1
        data[title] = case.process.ffill().fillna(0).to_numpy(), steps, case.lab.to_numpy()
    print_table("Tags", pd.DataFrame({title: blanket(*one) for title, one in data.items()}))
    print_table("Model", pd.DataFrame({title: model_errors(*one) for title, one in data.items()}))
    for title, one in data.items():
        print_table(title, pd.DataFrame(Parallel(-1)(delayed(score)(name, *one) for name in names), names))


if __name__ == "__main__":
    main()
