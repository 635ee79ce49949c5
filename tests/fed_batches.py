"""A small batch process with a known answer: the quality is twice what has been fed, plus an offset of the batch."""

import numpy as np
import pandas as pd

from helpers import HOUR
from lablag import SoftSensor


def fed_batches(batches=14, offset=0.5, seed=0):
    """Ten-minute readings of batches that differ in length, with pauses between them, hourly results and the truth."""
    random, parts, start = np.random.default_rng(seed), [], pd.Timestamp("2025-01-01")
    for number in range(batches):
        times = pd.date_range(start, periods=random.integers(40, 56), freq="10min", name="time")
        feed = random.uniform(2, 4) + pd.Series(random.normal(size=len(times)), times).ewm(alpha=0.2).mean()
        truth = 2 * feed.cumsum() / 6 + offset * random.normal()
        stage = np.where(np.arange(len(times)) < 15, 1, 2)
        jacket = 80 + random.normal(size=len(times))
        parts.append(pd.DataFrame({"lot": f"L{number}", "stage": stage, "feed": feed, "jacket": jacket, "y": truth}))
        start = times[-1] + int(random.integers(1, 4)) * HOUR
    table = pd.concat(parts)
    lab = pd.concat([part.y.iloc[3::6] for part in parts])
    return table.drop(columns="y"), (lab + 0.05 * random.normal(size=len(lab))).to_frame(), table.y


def fit_batches(process, lab, cut, **options):
    """A sensor that knows only what was known at row `cut`, and the readings and results that come after."""
    end = process.index[cut - 1]
    is_known = lab.index + HOUR <= end
    options = {"batch": "lot", "lab_delay": "1h", "folds": 1} | options
    return SoftSensor("y", **options).fit(process[:end], lab[is_known]), process[cut:], lab[~is_known]
