"""Rerun Tables 3 and 6 of the SSCI-XGBoost paper, and add the baselines that it leaves out.

Needs Fortuna's debutanizer_data.txt and SRU_data.txt. Prints Markdown: the mean ± standard deviation over the seeds,
on the files' own 0 to 1 scale. A seed sets the first weights, the order of the batches and which labels are erased.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.express as px
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.arguments import command_line
from benchmarks.cases import EXPORTS
from benchmarks.figures import add_figures_option, save_figures
from benchmarks.ssci_xgboost import peers
from benchmarks.ssci_xgboost.peers import DEBUTANIZER_DELAY, Task
from lablag._utils.arrays import Floats
from lablag.models.linear import Ridge
from lablag.models.ssci_xgboost import SSCIXGBoost

STEPS = 16
SULFUR_COLUMNS = {"H2S": 5, "SO2": 6}
SULFUR_DELAY = 30  # steps; assumed, since the paper gives none. Only "Last lab result" uses it

# MAE, RMSE and R² as the paper prints them, to stand beside the measured ones.
TABLE_3 = {
    "ANN": (0.0652, 0.0815, 0.8381),
    "SLSTM": (0.0891, 0.1179, 0.6619),
    "LSTM": (0.0409, 0.0474, 0.9451),
    "XGBoost": (0.0335, 0.0413, 0.9583),
    "SCINet": (0.0315, 0.0393, 0.9623),
    "SCI-XGBoost": (0.0295, 0.0367, 0.9672),
}
TABLE_6 = {
    33: {
        "XGBoost": (0.0142, 0.0306, 0.6983),
        "SCI-XGBoost": (0.0141, 0.0291, 0.7283),
        "SS-SAE": (0.0188, 0.0306, 0.6722),
        "SSCI-XGBoost": (0.0137, 0.0281, 0.7447),
    },
    50: {
        "XGBoost": (0.0135, 0.0290, 0.7287),
        "SCI-XGBoost": (0.0133, 0.0282, 0.7428),
        "SS-SAE": (0.0180, 0.0289, 0.7088),
        "SSCI-XGBoost": (0.0132, 0.0274, 0.7582),
    },
    67: {
        "XGBoost": (0.0124, 0.0231, 0.8271),
        "SCI-XGBoost": (0.0123, 0.0221, 0.8420),
        "SS-SAE": (0.0137, 0.0206, 0.8521),
        "SSCI-XGBoost": (0.0118, 0.0195, 0.8774),
    },
}


def ssci(task: Task, seed: int, *, labelled_only: bool = False, **settings: Any) -> Floats:
    windows, y = task.before_test()
    kept = ~np.isnan(task.y[: task.test_start]) if labelled_only else slice(None)
    model = SSCIXGBoost(task.preset, random_state=seed).set_params(**settings)
    return model.fit(windows[kept], y[kept]).predict(task.test)


MODELS: dict[str, Callable[[Task, int], Floats]] = {
    "ANN": peers.ann,
    "SLSTM": peers.slstm,
    "LSTM": peers.lstm,
    "XGBoost": peers.xgboost,
    "SCINet": peers.scinet,
    "SS-SAE": peers.ss_sae,
    "SCI-XGBoost": partial(ssci, labelled_only=True),
    "SSCI-XGBoost": ssci,
}
ADDED: dict[str, Callable[[Task, int], Floats]] = {
    "Untrained encoder": partial(ssci, epochs=0),
    "Last lab result": lambda task, seed: task.last_result[task.test_start :],
    "Ridge": lambda task, seed: Ridge().fit(*task.before_test()).predict(task.test),
    "lablag's defaults": partial(ssci, preset="default"),
}


def standardised(table: Floats, training_rows: int) -> tuple[Floats, Floats]:
    """The table, and the unit of each of its columns."""
    units = table[:training_rows].std(axis=0)
    return (table - table[:training_rows].mean(axis=0)) / units, units


def windows_of(table: Floats) -> Floats:
    return sliding_window_view(table, STEPS, axis=0).transpose(0, 2, 1)


def debutanizer(folder: Path) -> tuple[Task, float]:
    """Seven tags and the delayed quality, split 1662:238:475. Also returns the unit of the target."""
    table, units = standardised(np.loadtxt(folder / "debutanizer_data.txt", skiprows=2), 1662)
    windows = windows_of(np.column_stack([table[DEBUTANIZER_DELAY:, :-1], table[:-DEBUTANIZER_DELAY, -1]]))
    return Task(windows, table[-len(windows) :, -1], 1662, 1900, "paper-debutanizer", windows[:, -1, -1]), units[-1]


def sulfur(folder: Path, target: str) -> tuple[Task, float]:
    """Five tags, split 7046:1025:1994: the paper counts the file's header as a sample."""
    table, units = standardised(np.loadtxt(folder / "SRU_data.txt", skiprows=1), 7046)
    windows, y = windows_of(table[:, :5]), table[STEPS - 1 :, SULFUR_COLUMNS[target]]
    last_result = y[(np.arange(len(y)) - SULFUR_DELAY).clip(0)]
    return Task(windows, y, 7046, len(y) - 1994, "paper-sulfur", last_result), units[SULFUR_COLUMNS[target]]


def shuffled(task: Task) -> Task:
    """A leaky split, for comparison only: each test window then has near copies among the training windows."""
    order = np.random.default_rng(0).permutation(len(task.y))
    return replace(task, windows=task.windows[order], y=task.y[order], last_result=task.last_result[order])


def with_labels(task: Task, percent: int, seed: int) -> Task:
    """Erase training labels at random until `percent` are left."""
    y = task.y.copy()
    y[np.random.default_rng(seed).permutation(task.validation_start)[task.validation_start * percent // 100 :]] = np.nan
    return replace(task, y=y)


def scores(truth: Floats, estimates: Floats, unit: float) -> tuple[float, float, float]:
    errors = estimates - truth
    squared = float(np.mean(errors**2))
    return float(np.abs(errors).mean() * unit), squared**0.5 * unit, 1 - squared / float(truth.var())


def print_table(
    title: str, task: Task, unit: float, percent: int, paper: dict[str, Any], seeds: int, only: list[str] | None
) -> pd.DataFrame:
    """Also returns every test estimate and its error, on the file's scale less the training mean."""
    print(f"\n### {title}\n\n| Model | MAE | RMSE | R² | Paper's MAE | RMSE | R² |\n|---|{'---:|' * 6}")
    truth, tested = task.y[task.test_start :], {}
    for name, model in ({name: MODELS[name] for name in paper} | ADDED).items():
        if only and name not in only:
            continue
        estimates = [model(with_labels(task, percent, seed), seed) for seed in range(seeds)]
        for seed, estimate in enumerate(estimates):
            tested[name, seed] = unit * pd.DataFrame({"measured": truth, "estimate": estimate})
        runs = np.array([scores(truth, estimate, unit) for estimate in estimates])
        spreads = runs.std(axis=0, ddof=min(1, seeds - 1))
        ours = [f"{m:.{n}f} ± {s:.{n}f}" for m, s, n in zip(runs.mean(axis=0), spreads, (4, 4, 3), strict=True)]
        theirs = [f"{figure:.4f}" for figure in paper[name]] if name in paper else [""] * 3
        print(f"| {' | '.join([name, *ours, *theirs])} |", flush=True)
    if not tested:  # --models named none of this table's
        return pd.DataFrame()
    table = pd.concat(tested, names=["model", "seed", "row"]).reset_index()
    return table.assign(error=table["estimate"] - table["measured"], percent=percent)


def debutanizer_figures(task: Task, tested: pd.DataFrame) -> dict[str, Any]:
    """Figures 6 and 8 from the first seed, and Figure 7 from all."""
    look = {"facet_col": "model", "facet_col_wrap": 2, "height": 1100, "render_mode": "svg"}
    labels = {"value": "Butane, centred", "variable": ""}
    curves = px.line(tested[tested["seed"] == 0], "row", ["measured", "estimate"], labels=labels, **look)
    boxes = px.box(tested, "model", tested["error"].abs(), points=False).update_yaxes(title="Absolute error")

    windows, y = task.before_test()
    model = SSCIXGBoost(task.preset, random_state=0).fit(windows[: task.validation_start], y[: task.validation_start])
    counts = pd.Series(model.predictor_.trees.booster.get_score(importance_type="weight"))
    splits = pd.DataFrame({"feature": counts.index.str[1:].astype(int), "Share of splits": counts / counts.sum()})
    splits["kind"] = np.where(splits["feature"] < windows[0].size, "encoded", "raw")  # the code comes first
    print(f"\nShares of SCI-XGBoost's splits: {model.diagnostics_['split_shares']}")
    bars = px.bar(splits, "feature", "Share of splits", color="kind")
    return {"figure-6": curves, "figure-7": boxes, "figure-8": bars}


def sulfur_figures(tested: pd.DataFrame) -> dict[str, Any]:
    """Figure 11: each model's RMSE by the share of labels, with its standard deviation over the seeds."""
    errors = tested.groupby(["model", "percent", "seed"], sort=False)["error"].agg(lambda one: (one**2).mean() ** 0.5)
    errors = errors.groupby(["model", "percent"], sort=False).agg(RMSE="mean", spread="std").reset_index()
    labels = {"percent": "Labels kept, %"}
    return {"figure-11": px.line(errors, "percent", "RMSE", color="model", error_y="spread", labels=labels)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=Path, default=EXPORTS, help="the folder that holds the two files")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", type=int, nargs="+", choices=[3, 6], default=[3, 6])
    parser.add_argument("--sulfur-target", choices=SULFUR_COLUMNS, default="SO2", help="the paper does not say which")
    parser.add_argument("--shuffle-sulfur", action="store_true", help="split at random, to show what that leaks")
    parser.add_argument("--models", nargs="+", choices=[*MODELS, *ADDED], help="run only these")
    add_figures_option(parser)
    options = parser.parse_args()
    try:
        butane, butane_unit = debutanizer(options.data)
        gas, gas_unit = sulfur(options.data, options.sulfur_target)
    except FileNotFoundError as error:
        sys.exit(f"{error} Name its folder with --data.")

    if 3 in options.tables:
        tested = print_table("Debutanizer (Table 3)", butane, butane_unit, 100, TABLE_3, options.seeds, options.models)
        if options.figures and len(tested):
            save_figures(options.figures, "ssci", debutanizer_figures(butane, tested))
    if 6 in options.tables:
        gas, split = (shuffled(gas), ", shuffled") if options.shuffle_sulfur else (gas, "")
        tables = []
        for percent, paper in TABLE_6.items():
            title = f"Sulfur recovery, {options.sulfur_target}, {percent}% of labels{split} (Table 6)"
            tables.append(print_table(title, gas, gas_unit, percent, paper, options.seeds, options.models))
        if options.figures and len(tested := pd.concat(tables)):
            save_figures(options.figures, "ssci", sulfur_figures(tested))


if __name__ == "__main__":
    main()
