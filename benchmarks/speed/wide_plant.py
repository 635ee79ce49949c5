"""A year of one-minute data for 500 tags, with planted causes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.signal import lfilter

TAGS, FACTORS, LATER_DAYS, LAB_NOISE = 500, 25, 30, 0.2
CAUSES = ((3, 0, 1.0), (17, 5, -0.8), (32, 0, 0.7), (45, 10, 0.6), (60, 0, -0.5))  # dead time, lag in minutes; gain


def write(place: str, days: float, seed: int = 0) -> None:
    """Each tag is partly a factor that 19 others share, and partly its own. One cause acts through a curve."""
    random, count = np.random.default_rng(seed), round((days + LATER_DAYS) * 1440)
    times = pd.date_range("2025-01-01", periods=count, freq="min", unit="s")

    def wander(minutes: float) -> np.ndarray:
        kept = np.exp(-1 / minutes)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.standard_normal(count))

    factors = [wander(random.uniform(200, 3000)) for _ in range(FACTORS)]
    causes, truth, columns = random.choice(TAGS, len(CAUSES), replace=False).tolist(), np.full(count, 10.0), {}
    for tag in range(TAGS):
        signal = 0.7 * factors[tag % FACTORS] + 0.7 * wander(np.exp(random.uniform(np.log(10), np.log(300))))
        if tag in causes:
            dead_time, lag, gain = CAUSES[causes.index(tag)]
            felt, kept = signal[(np.arange(count) - dead_time).clip(0)], np.exp(-1 / lag) if lag else 0
            truth += gain * lfilter([1 - kept], [1, -kept], felt + 0.2 * felt**2 * (tag == causes[0]))
        readings = random.uniform(100, 900) + random.uniform(2, 20) * (signal + 0.03 * random.standard_normal(count))
        columns[f"T{tag:03}"] = readings.round(3).astype(np.float32)
    table, cut = pa.table({"time": times, **columns}), round(days * 1440)
    folder = Path(place)
    folder.mkdir(parents=True, exist_ok=True)
    csv.write_csv(table[:cut], folder / "process.csv")
    csv.write_csv(table[cut:], folder / "later.csv")
    lab = pd.DataFrame({"quality": truth + LAB_NOISE * random.standard_normal(count)}, times)[360::480]
    lab.round(3).to_csv(folder / "lab.csv", index_label="time")
    (folder / "causes.txt").write_text(" ".join(f"T{tag:03}" for tag in causes))


def later_error(estimates: str, lab: str) -> float:
    """The RMSE of the estimates in a file, over the lab's own noise."""
    given, results = (pd.read_csv(name, index_col=0, parse_dates=True) for name in (estimates, lab))
    return np.sqrt(((given.estimate - results.quality) ** 2).mean()) / LAB_NOISE
