"""The quick reading of a single row must give what the full reader gives."""

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates
from lablag.plants import simulate_column

PLANT = simulate_column(days=12, faults=False)
CUT = 10 * 288
WORDS = PLANT.process.select_dtypes(exclude="number").columns[0]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_odd_rows_read_alone_as_they_do_together(zone):
    process, lab = (one.tz_localize(zone) for one in (PLANT.process.astype({WORDS: "str"}), PLANT.lab))
    sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1, missing="-5").fit(process[:CUT], lab)
    new, numbers = process[CUT : CUT + 16].copy(), process.columns.drop(WORDS)
    for row, value in enumerate([np.nan, -9999.0, -5.0, np.inf, 1e300]):
        new.loc[new.index[2 * row], numbers[row]] = value
    new.loc[new.index[[3, 5, 7]], WORDS] = ["never seen", "Bad", None]
    together = sensor.predict(new)
    rows = [new[at : at + 1] for at in range(len(new))]
    rows[12], rows[14] = rows[12].iloc[:, ::-1], rows[14].assign(unused=1.0)
    assert_same_estimates(pd.concat(map(sensor.update, rows)), together, 1e-9)
    assert together.reason.str.contains("missing").any()


def test_an_estimate_may_be_changed_without_changing_the_next():
    sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(PLANT.process[:CUT], PLANT.lab)
    first = sensor.predict(row := PLANT.process[CUT : CUT + 1])
    expected = first.copy()
    first.loc[:, ["estimate", "status"]], first.columns.name = [0.0, "changed"], "changed"
    pd.testing.assert_frame_equal(sensor.predict(row), expected.rename_axis(columns=None))
