"""A small batch plant, whose titre is its charge plus what it has been fed."""

import numpy as np
import pandas as pd

import lablag

STEP, HOUR = pd.Timedelta("10min"), pd.Timedelta("1h")


def kettle(batches=14, pause=4, seed=0):
    """Gives the readings, four results of each batch with its name, and the table of batches."""
    random, start, parts, results, listed = np.random.default_rng(seed), pd.Timestamp("2026-03-01"), [], [], []
    for number in range(1, batches + 1):
        steps, charge, name = int(random.integers(28, 36)), round(random.uniform(1, 3), 2), f"B{number}"
        feed = np.append(random.uniform(1, 3) + random.normal(0, 0.3, steps), np.zeros(pause))
        times = start + STEP * np.arange(steps + pause)
        level = np.append(10 + random.normal(0, 0.5, steps), random.normal(0, 0.1, pause))
        parts.append(pd.DataFrame({"batch": [name] * steps + [None] * pause, "feed": feed, "level": level}, times))
        titre = charge + feed.cumsum() / 6 + random.normal(0, 0.05, len(feed))
        results += [(times[row], name, titre[row]) for row in (5, 13, 21, steps - 1)]
        listed.append((name, times[0], times[steps - 1], charge))
        start = times[-1] + STEP
    lab = pd.DataFrame(results, columns=["time", "batch", "titre"])
    return pd.concat(parts).rename_axis("time"), lab, pd.DataFrame(listed, columns=["batch", "start", "end", "charge"])


PROCESS, LAB, TABLE = kettle()
CUT = TABLE.start[10] + 7 * STEP  # in the middle of a batch
TIMED = LAB.drop(columns="batch")
ENDS_BY_NAME = LAB.assign(time=LAB.time.mask(LAB.time.isin(TABLE.end)))


def sensor(**options):
    return lablag.SoftSensor("titre", "1h", "pls", **{"folds": 1, "select": False} | options)


def two_units(offset):
    """Gives the same for this kettle and a second one, which runs `offset` later."""
    other, lab, table = (one.replace(r"^B", "C", regex=True) for one in kettle(seed=1))
    process = pd.concat([PROCESS.assign(reactor="R1"), other.assign(reactor="R2").shift(freq=offset)])
    table = table.assign(start=table.start + offset, end=table.end + offset, reactor="R2")
    lab = pd.concat([LAB, lab.assign(time=lab.time + offset)], ignore_index=True)
    return process.sort_index(), lab, pd.concat([TABLE.assign(reactor="R1"), table])
