"""A kettle that runs in batches, whose yield is the running total of its feed plus an offset of each batch."""

from functools import cache

import numpy as np
import pandas as pd

import lablag

OPTIONS = {"target": "yield", "lab_delay": "10min", "method": "pls", "batch": "lot", "folds": 2}
STEPS, FAULTY, FAULT = 48, 7, slice(20, 32)  # steps of 10 minutes; in that batch the jacket runs hot at those steps


def start_of_batch(number):
    return pd.Timestamp("2025-01-01") + number * pd.Timedelta("10h")


@cache
def kettle(batches=12):
    random, age, tables = np.random.default_rng(0), np.arange(STEPS) / STEPS, []
    for number in range(batches):
        feed = 1 + age + 0.15 * random.normal() + 0.05 * random.normal(size=STEPS)
        jacket = 60 + 20 * age + 0.5 * random.normal(size=STEPS)
        jacket[FAULT] += 6 * (number == FAULTY)
        made = feed.cumsum() / 6 + 0.1 * random.normal() + 0.03 * random.normal(size=STEPS)
        times = pd.date_range(start_of_batch(number), periods=STEPS, freq="10min", name="time")
        tables.append(pd.DataFrame({"lot": f"<L{number}>", "feed": feed, "jacket": jacket, "yield": made}, times))
    table = pd.concat(tables)
    return table.drop(columns="yield"), table[["yield"]].iloc[3::4]


@cache
def kettle_sensor(batches=12, **options):
    return lablag.fit(*kettle(batches), **OPTIONS | options)
