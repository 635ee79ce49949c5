"""The LOCGNN paper's comparison and ablations on both simulated plants; then less data, and a wider range."""

import sys
import tomllib
from functools import cache, partial

import numpy as np
import pandas as pd
from locgnn_peers import PEERS, fit_peer

from lablag._utils.threads import one_blas_thread
from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.wiring import CONNECTIONS
from lablag.models import LOCGNN, Ridge
from lablag.models.registry import METHODS
from lablag.plants import PLANTS
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec

SEEDS = range(10, 15)
EPOCHS, RATE, PENALTY = 100, 0.01, 1e-4  # of every network that starts from nothing
TESTED = 0.2
SHARES = (0.125, 0.25, 0.5)  # of the training rows
FEW = ("LOCGNN", "LOCGNN, paper's", "LSTM", "Ridge")


@cache
def record(plant: str, seed: int, **options):
    """The flowsheet, the windows, the measured duties and the true ones."""
    run = PLANTS[plant](seed=seed, faults=False, **options)
    sheet, times = Flowsheet.of(tomllib.loads(run.flowsheet)), run.process.index.as_unit("ns").asi8
    history = History.of(Sampling.of(times), times, run.process[sheet.inputs].to_numpy())
    windows = history.windows(np.arange(len(times)), LagSpec(METHODS["locgnn"].edges, tuple(range(history.channels))))
    return sheet, windows.astype(float), *(table[list(sheet.duties)].to_numpy() for table in (run.process, run.truth))


def models(plant: str, seed: int) -> dict:
    """Each takes windows and duties, and gives a function from windows to duties."""
    sheet = record(plant, seed)[0]
    paper = {"linear_start": False, "epochs": EPOCHS, "learning_rate": RATE, "penalty": PENALTY}

    def own(x, y, **settings):
        return LOCGNN(sheet, random_state=seed, **settings).fit(x, y).predict

    def ridge(x, y):
        fits = [Ridge().fit(x, column) for column in y.T]
        return lambda new: np.column_stack([fit.predict(new) for fit in fits])

    peer = partial(fit_peer, seed=seed, epochs=EPOCHS, rate=RATE, penalty=PENALTY)
    table = {"LOCGNN": own, "LOCGNN, paper's": partial(own, **paper), "Ridge": ridge}
    table |= {"Its linear start alone": partial(own, epochs=0)} | {kind: partial(peer, kind) for kind in PEERS}
    if plant == "dryer":
        table["TL-LSTM"] = partial(peer, "LSTM", pretraining=record(plant, seed + 100, days=170, mismatch=0.15)[1:3])
    for cut in CONNECTIONS:
        if cut != "recycles" or any(stream.recycle for stream in sheet.streams.values()):
            table[f"LOCGNN without {cut}"] = partial(own, without=cut)
            table[f"LOCGNN, paper's, without {cut}"] = partial(own, without=cut, **paper)
    return table


def scored(measured, estimate, size) -> dict[str, float]:
    """Means over the duties. RMSE is in percent of each duty's deviation in training."""
    squares = ((estimate - measured) ** 2).mean(axis=0)
    return {
        "R2": (1 - squares / measured.var(axis=0)).mean(),
        "RMSE": 100 * (np.sqrt(squares) / size).mean(),
        "MAPE": 100 * np.abs(estimate / measured - 1).mean(),
    }


def trial(plant: str, seed: int) -> list[dict]:
    _, windows, duties, truth = record(plant, seed)
    cut, (_, wide, wide_duties, _) = round((1 - TESTED) * len(duties)), record(plant, seed, spread=1.8)
    low, high = windows[:cut, -1].min(axis=0), windows[:cut, -1].max(axis=0)
    beyond, size = ((wide[:, -1] < low) | (wide[:, -1] > high)).any(axis=1), duties[:cut].std(axis=0)
    rows = [{"model": "Noise ceiling"} | scored(duties[cut:], truth[cut:], size)]
    for name, fit in models(plant, seed).items():
        predict = fit(windows[:cut], duties[:cut])
        row = {"model": name} | scored(duties[cut:], predict(windows[cut:]), size)
        row["RMSE beyond"] = scored(wide_duties[beyond], predict(wide[beyond]), size)["RMSE"]
        for share in SHARES if name in FEW else ():
            newest = slice(round((1 - share) * cut), cut)
            estimate = fit(windows[newest], duties[newest])(windows[cut:])
            row[f"RMSE, {round(share * cut)} rows"] = scored(duties[cut:], estimate, size)["RMSE"]
        rows.append(row)
    return rows


if __name__ == "__main__":
    for plant in sys.argv[1:] or ("vcm", "dryer"):
        with one_blas_thread():
            table = pd.DataFrame([row for seed in SEEDS for row in trial(plant, seed)]).groupby("model", sort=False)
        means = table.mean()
        means.insert(2, "its deviation", table["RMSE"].std())
        print(plant, means.round(4).to_string(), sep="\n", flush=True)
