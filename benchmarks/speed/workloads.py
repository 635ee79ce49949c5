"""The work that is timed inside a process of each version. It makes only calls that version 0.3.0 has too.

Each function runs in a folder that `write_column` has filled.
"""

import json
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import lablag
from benchmarks.speed import peers
from benchmarks.timing import Figures, seconds
from lablag.readers import read_lab, read_process
from lablag.timeline.results import LabResults

DAY, LATER_DAYS, DELAY = 288, 20, pd.Timedelta("2h")
SETTLING, SINGLE_ROWS, SINGLE_STEPS, BLOCK = 50, 300, 1500, 4000
UPDATE = "One row through `SoftSensor.update`"
ONE_ROW, MANY_ROWS, EXPLANATION = "Python, one row", "Python, 4,000 rows", "Python, an explanation"


def write_column(days: int) -> None:
    """Write a record to fit on, and the days that follow it, both as a table and as the service takes them."""
    from lablag.plants import simulate_column

    run = simulate_column(days + LATER_DAYS, seed=5, faults=False)
    later = run.process[days * DAY :]
    for name, table in {"process": run.process[: days * DAY], "later": later, "lab": run.lab}.items():
        table.to_csv(f"{name}.csv", index_label="time")
    cells, truth = later.astype(object).where(later.notna(), None).to_dict("index"), run.truth.C4.shift(freq=DELAY)
    rows = [{"time": at.isoformat(), "values": values} for at, values in cells.items()]
    results = [{"sampled": (at - DELAY).isoformat(), "value": float(truth[at])} for at in later.index]
    Path("messages.json").write_text(json.dumps({"rows": rows, "results": results}), encoding="utf-8")


def table(name: str) -> pd.DataFrame:
    return pd.read_csv(f"{name}.csv", index_col="time", parse_dates=True)


def fit(file: str) -> None:
    """Save the default sensor. One fold spares most of the backtest, which a step does not use."""
    process = table("process")
    lablag.SoftSensor("C4", DELAY, folds=1).fit(process, table("lab")[: process.index[-1] - DELAY]).save(file)


def one_row(sensor: lablag.SoftSensor, rows: pd.DataFrame) -> float:
    times = [seconds(sensor.update, rows[row : row + 1]) for row in range(SETTLING + SINGLE_ROWS)]
    return median(times[SETTLING:])


def steps(file: str) -> Figures:
    later, engine = table("later"), lablag.load(file).fitted.engine
    figures, readings, no_result = {UPDATE: one_row(lablag.load(file), later)}, read_process(later), LabResults.none()
    times, values = readings.times, readings.as_tags(engine.inputs.measured)
    results = read_lab(table("lab"), {"C4": ()}, DELAY.value).results["C4"]
    alone, with_result = [], []
    with threadpool_limits(1):
        for row in range(SINGLE_STEPS):
            arrived = results[results.count_by(engine.clock) : results.count_by(times[row])]
            step = times[row : row + 1], values[row : row + 1], [arrived if len(arrived) else no_result]
            (with_result if len(arrived) else alone).append(seconds(engine.advance, *step))
        blocks = np.array_split(np.arange(SINGLE_STEPS, len(times)), 3)
        in_blocks = [seconds(engine.advance, times[rows], values[rows], [no_result]) / len(rows) for rows in blocks]
    return figures | {
        "An engine step": median(alone[SETTLING:]),
        "The same, 99th percentile": np.quantile(alone[SETTLING:], 0.99),
        "A step in a block": median(in_blocks),
        "A step with a result": median(with_result),
    }


def calls(file: str) -> Figures:
    sensor, later = lablag.load(file), table("later")
    many_rows = median(seconds(sensor.predict, later[:BLOCK]) for _ in range(3))
    figures = {ONE_ROW: one_row(sensor, later), MANY_ROWS: many_rows}
    return figures | {EXPLANATION: median(seconds(sensor.explain) for _ in range(3))}


def peer_model():
    """PLS on the lagged numeric tags, and a function that gives its inputs at the last rows of a table."""
    from sklearn.cross_decomposition import PLSRegression

    process, later, lags = table("process").select_dtypes("number"), table("later"), np.array(peers.LAGS)

    def inputs(rows: pd.DataFrame, count: int) -> np.ndarray:
        places = np.arange(len(rows) - count, len(rows))[:, None] - lags
        return rows.ffill().to_numpy()[places.clip(0)].reshape(count, -1)

    lab = table("lab").C4[: process.index[-1]].dropna()
    x = inputs(process.bfill(), len(process))[process.index.searchsorted(lab.index)]
    return PLSRegression(5).fit(x, lab), inputs, later[process.columns].bfill()


def peer_row(model, inputs, later: pd.DataFrame) -> float:
    windows = (later[row : row + max(peers.LAGS) + 1] for row in range(SINGLE_ROWS))
    return median(seconds(lambda rows: model.predict(inputs(rows, 1)), window) for window in windows)


def peer_steps() -> Figures:
    model, inputs, later = peer_model()
    in_block = median(seconds(lambda: model.predict(inputs(later[:BLOCK], BLOCK))) for _ in range(3)) / BLOCK
    return {UPDATE: peer_row(model, inputs, later), "A step in a block": in_block}


def peer_calls() -> Figures:
    import shap

    model, inputs, later = peer_model()
    x = inputs(later[:BLOCK], BLOCK)
    explainer = shap.KernelExplainer(model.predict, x.mean(axis=0, keepdims=True))
    return {
        ONE_ROW: peer_row(model, inputs, later),
        MANY_ROWS: median(seconds(lambda: model.predict(inputs(later[:BLOCK], BLOCK))) for _ in range(3)),
        EXPLANATION: median(seconds(lambda: explainer.shap_values(x[-1], nsamples=1024)) for _ in range(3)),
    }


def read(file: str) -> float:
    return seconds(read_process, file)


def peer_read(file: str) -> float:
    from pyarrow import csv

    return seconds(csv.read_csv, file)
