"""The probability of being off specification on the suite: its calibration, and its Brier score beside the lab's."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lablag
from benchmarks.arguments import command_line
from benchmarks.cases import Case, suite
from lablag.engine.risk.specification import off_specification

SHARES_OFF = (0.1, 0.25)  # of the training results; each gives an upper limit and a lower one
BINS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1]


def risks(case: Case) -> pd.DataFrame:
    lab = case.lab.dropna()
    known = lab[lab.index + case.delay <= case.cut]
    sensor = lablag.SoftSensor("y", case.delay).fit(case.process[: case.cut], known.to_frame("y"))
    shown = sensor.predict(case.process, lab.to_frame("y")).reindex(case.truth.index, method="ffill")
    last = lab.to_numpy()[(lab.index + case.delay).searchsorted(case.truth.index, "right") - 1]
    earlier = known.to_numpy()[((known.index + case.delay).searchsorted(known.index, "right") - 1).clip(0)]
    changes, tables = np.sort(known - earlier), []
    for low, high in (
        one for share in SHARES_OFF for one in ((known.quantile(share), np.inf), (-np.inf, known.quantile(1 - share)))
    ):
        inside = (changes.searchsorted(high - last, "right") - changes.searchsorted(low - last)) / len(changes)
        columns = {
            "was": ~case.truth.between(low, high),
            "sensor": off_specification(*shown[["estimate", "lower", "upper"]].to_numpy().T, (low, high), 0.9),
            "last result": (last < low) | (last > high),
            "last result with its usual error": 1 - inside,
        }
        tables.append(pd.DataFrame(columns).astype(float))
    return pd.concat(tables, ignore_index=True)


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    cases = suite()
    table = pd.concat(Parallel(n_jobs=-1)(map(delayed(risks), cases.values())), keys=cases).dropna()
    brier = (table.drop(columns="was").sub(table.was, axis=0) ** 2).groupby(level=0).mean()
    ratios = brier.drop(columns="sensor").rdiv(brier.sensor, axis=0)
    print(ratios.round(2).to_string(), np.exp(np.log(ratios).mean()).round(2).to_string(), sep="\n")
    # Each case counts alike, however many results it has.
    weights = 1 / table.groupby(level=0).was.transform("size")
    sums = table[["sensor", "was"]].mul(weights, axis=0).assign(weight=weights)
    sums = sums.groupby(pd.cut(table.sensor, BINS, include_lowest=True)).sum()
    print(sums[["sensor", "was"]].div(sums.weight, axis=0).assign(share=sums.weight / len(cases)).round(3).to_string())
