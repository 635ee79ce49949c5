"""The LOCGNN paper's comparison and ablations on both simulated plants; then less data, and a wider range."""

import re
import time
import tomllib
from functools import cache, partial

import numpy as np
import pandas as pd
import plotly.express as px

from benchmarks.arguments import command_line
from benchmarks.figures import add_figures_option, save_figures
from benchmarks.locgnn.curved import simulate_curved
from benchmarks.locgnn.peers import PEERS, fit_peer
from lablag._utils.threads import one_blas_thread
from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.wiring import CONNECTIONS
from lablag.models import LOCGNN, Ridge
from lablag.models.registry import METHODS
from lablag.models.training import Schedule
from lablag.plants import PLANTS
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec

SEEDS = range(10, 15)
EPOCHS, RATE, PENALTY = 100, 0.01, 1e-4  # of every network that starts from nothing
PAPER = {"linear_start": False, "epochs": EPOCHS, "learning_rate": RATE, "penalty": PENALTY}
TESTED = 0.2
SHARES = (0.125, 0.25, 0.5)  # of the training rows
FEW = ("LOCGNN", "LOCGNN, paper's", "LSTM", "Ridge")


@cache
def record(plant: str, seed: int, **options):
    """The flowsheet, the windows, the measured duties and the true ones."""
    run = simulate_curved(seed, **options) if plant == "curved" else PLANTS[plant](seed=seed, faults=False, **options)
    sheet, times = Flowsheet.of(tomllib.loads(run.flowsheet)), run.process.index.as_unit("ns").asi8
    history = History.of(Sampling.of(times), times, run.process[sheet.inputs].to_numpy())
    windows = history.windows(np.arange(len(times)), LagSpec(METHODS["locgnn"].edges, tuple(range(history.channels))))
    return sheet, windows.astype(float), *(table[list(sheet.duties)].to_numpy() for table in (run.process, run.truth))


def models(plant: str, seed: int) -> dict:
    """Each takes windows and duties, and gives a function from windows to duties."""
    sheet = record(plant, seed)[0]

    def own(x, y, **settings):
        return LOCGNN(sheet, random_state=seed, **settings).fit(x, y).predict

    def ridge(x, y):
        fits = [Ridge().fit(x, column) for column in y.T]
        return lambda new: np.column_stack([fit.predict(new) for fit in fits])

    peer = partial(fit_peer, seed=seed, epochs=EPOCHS, rate=RATE, penalty=PENALTY)
    table = {"LOCGNN": own, "LOCGNN, paper's": partial(own, **PAPER), "Ridge": ridge}
    table |= {"Its linear start alone": partial(own, epochs=0), "Its LSTMs always on": partial(own, lstms="always")}
    table |= {kind: partial(peer, kind) for kind in PEERS}
    if plant == "dryer":
        table["TL-LSTM"] = partial(peer, "LSTM", pretraining=record(plant, seed + 100, days=170, mismatch=0.15)[1:3])
    for cut in CONNECTIONS:
        if cut != "recycles" or any(stream.recycle for stream in sheet.streams.values()):
            table[f"LOCGNN without {cut}"] = partial(own, without=cut)
            table[f"LOCGNN, paper's, without {cut}"] = partial(own, without=cut, **PAPER)
    return table


def scored(measured, estimate, size) -> pd.DataFrame:
    """A row for each duty. RMSE is in percent of the duty's deviation in training."""
    squares = ((estimate - measured) ** 2).mean(axis=0)
    return pd.DataFrame(
        {
            "R2": 1 - squares / measured.var(axis=0),
            "RMSE": 100 * np.sqrt(squares) / size,
            "MAPE": 100 * np.abs(estimate / measured - 1).mean(axis=0),
        }
    )


def trial(plant: str, seed: int, pattern: str) -> pd.DataFrame:
    """A row for each model and duty. A score is the test's, unless its name says otherwise."""
    sheet, windows, duties, truth = record(plant, seed)
    cut, (_, wide, wide_duties, _) = round((1 - TESTED) * len(duties)), record(plant, seed, spread=1.8)
    low, high = windows[:cut, -1].min(axis=0), windows[:cut, -1].max(axis=0)
    beyond, size = ((wide[:, -1] < low) | (wide[:, -1] > high)).any(axis=1), duties[:cut].std(axis=0)
    held_out = cut - int(cut * Schedule().validation_share)
    tables = [scored(duties[cut:], truth[cut:], size).assign(model="Noise ceiling")]
    for name, fit in models(plant, seed).items():
        if name != "LOCGNN" and not re.search(pattern, name):
            continue
        start = time.perf_counter()
        predict = fit(windows[:cut], duties[:cut])
        seconds, estimate = time.perf_counter() - start, predict(windows)
        table = scored(duties[cut:], estimate[cut:], size).assign(model=name, seconds=seconds)
        for part, rows in (("training", slice(held_out)), ("validation", slice(held_out, cut))):
            table = table.join(scored(duties[rows], estimate[rows], size).add_suffix(f", {part}"))
        table["RMSE beyond"] = scored(wide_duties[beyond], predict(wide[beyond]), size)["RMSE"]
        for share in SHARES if name in FEW else ():
            newest = slice(round((1 - share) * cut), cut)
            estimate = fit(windows[newest], duties[newest])(windows[cut:])
            table[f"RMSE, {round(share * cut)} rows"] = scored(duties[cut:], estimate, size)["RMSE"]
        tables.append(table)
    return pd.concat(table.assign(seed=seed, duty=list(sheet.duties)) for table in tables)


def figures(plant: str, scores: pd.DataFrame) -> dict:
    """Figures 10 and 13 from the means over the seeds, and Figure 17 from the first seed."""
    means = scores.groupby(["model", "duty"], sort=False).mean().reset_index()
    own = means[means["model"].isin(FEW[:2])].rename(columns={one: f"{one}, test" for one in ("R2", "RMSE", "MAPE")})
    parts = [f"{one}, {part}" for one in ("R2", "RMSE", "MAPE") for part in ("training", "validation", "test")]
    own = own.melt(["model", "duty"], parts)
    own[["measure", "rows"]] = own["variable"].str.split(", ", expand=True)
    by_duty = px.scatter(own, "duty", "value", color="rows", facet_row="measure", facet_col="model", height=800)
    by_duty.update_xaxes(tickangle=45)
    for row in (1, 2, 3):  # each measure has its own scale
        by_duty.update_yaxes(matches="y" if row == 1 else f"y{2 * row - 1}", row=row)
    ablations = means[means["model"].str.startswith("LOCGNN")]

    seed = int(scores["seed"].iloc[0])
    sheet, windows, duties, _ = record(plant, seed)
    cut = round((1 - TESTED) * len(duties))
    estimate = models(plant, seed)["LOCGNN"](windows[:cut], duties[:cut])(windows)
    series = {("Duty", "measured"): duties, ("Duty", "estimate"): estimate, ("Residual", "residual"): duties - estimate}
    lines = pd.concat({name: pd.DataFrame(one, columns=list(sheet.duties)) for name, one in series.items()})
    lines = lines.rename_axis(["panel", "line", "hour"]).reset_index().melt(["panel", "line", "hour"], var_name="duty")
    look = {"facet_row": "duty", "facet_col": "panel", "facet_col_spacing": 0.06, "render_mode": "svg"}
    trends = px.line(lines, "hour", "value", color="line", height=250 * len(sheet.duties), **look)
    return {
        "figure-10": by_duty,
        "figure-13": px.box(ablations, "R2", "model", points="all", hover_name="duty", height=600),
        "figure-17": trends.update_yaxes(matches=None, showticklabels=True).add_vline(cut, line_dash="dot"),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("plants", nargs="*", default=["vcm", "dryer"])
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--models", default="", metavar="REGEX", help="run only LOCGNN and those whose names match")
    add_figures_option(parser)
    options = parser.parse_args()
    for plant in options.plants:
        with one_blas_thread():
            scores = pd.concat(trial(plant, seed, options.models) for seed in options.seeds)
        by_seed = scores.drop(columns="duty").groupby(["model", "seed"], sort=False).mean().groupby("model", sort=False)
        means = by_seed.mean()
        means.insert(2, "its deviation", by_seed["RMSE"].std())
        means["seconds"] = by_seed["seconds"].median()  # the first seed's include compilation
        by_duty = scores[scores["model"].str.startswith("LOCGNN")].pivot_table("R2", "model", "duty", sort=False)
        print(plant, means.round(4).to_string(), "Test R2 by duty", by_duty.round(4).to_string(), sep="\n", flush=True)
        if options.figures:
            save_figures(options.figures, f"locgnn-{plant}", figures(plant, scores))


if __name__ == "__main__":
    main()
