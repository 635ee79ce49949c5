"""Polars and Arrow tables give what the same data give in pandas."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant

KINDS = {
    "polars": lambda table: table,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "batch": lambda table: table.rechunk().to_arrow().to_batches()[0],
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_every_type_of_column_reads_as_in_pandas(kind, zone):
    times = pd.date_range("2025-10-26 01:00", periods=4, freq="h", tz=zone, name="time")  # summer time ends
    grades, decimals = ["B", None, "A", "B"], [Decimal("1.234"), None, Decimal("-2.500"), Decimal("3.125")]
    table = pl.DataFrame(
        {
            "flow": [1.5, None, np.nan, 4.0],
            "time": pl.Series(times.as_unit("ms")),
            "count": [1, 2, None, 4],
            "running": [True, None, False, True],
            "text": grades,
            "category": pl.Series(grades, dtype=pl.Categorical),
            "enum": pl.Series(grades, dtype=pl.Enum(["A", "B", "C"])),
            "line": pl.Series(["1", "2", "1", "2"], dtype=pl.Enum(["1", "2"])),
            "price": pl.Series(decimals, dtype=pl.Decimal(10, 3)),
            "spare": [None] * 4,
        }
    )
    same = pd.DataFrame(
        {
            "flow": [1.5, np.nan, np.nan, 4.0],
            "count": [1, 2, np.nan, 4],
            "running": [1, np.nan, 0, 1],
            "text": grades,
            "category": pd.Categorical(grades),
            "enum": pd.Categorical(grades, ["A", "B", "C"]),
            "line": pd.Categorical(["1", "2", "1", "2"]),
            "price": [1.234, np.nan, -2.5, 3.125],
            "spare": np.nan,
        },
        times,
    )
    found = lablag.read(kind(table))
    pd.testing.assert_frame_equal(found, lablag.read(same), check_exact=True)
    assert list(found.index) == list(times) and str(found.index.tz) == str(zone)
    assert found.price.tolist()[::2] == [1.234, -2.5] and list(found.line.cat.categories) == ["1", "2"]


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, pd.DataFrame])
def test_decimals_and_dates_beside_a_file_with_decimal_commas(frame, write):
    table = frame({"day": [date(2025, 2, 1), date(2025, 2, 2)], "price": [Decimal("1.234"), Decimal("2.500")]})
    found = lablag.read([table, write("time;flow\n2025-02-01 00:00;1,5\n2025-02-02 00:00;2,25\n")])
    assert found.to_dict("list") == {"price": [1.234, 2.5], "flow": [1.5, 2.25]}
    assert found.index[0] == pd.Timestamp("2025-02-01")


@each_kind
def test_a_fit_and_its_estimates_are_those_of_pandas(kind):
    process, lab, _ = linear_plant(steps=500)
    process["grade"] = pd.Categorical(np.where(np.arange(500) // 40 % 2, "A", "B"))
    process.iloc[[403, 407], [0, 4]] = np.nan

    def converted(table):
        return kind(pl.from_pandas(table.reset_index()))

    expected = fit_until(400, process, lab).predict(process[400:430], lab[65:])
    sensor = lablag.SoftSensor("y", "1h", "lasso", folds=1)
    sensor.fit([converted(process[:200]), process[200:300], converted(process[300:400])], converted(lab[:66]))
    assert_same_estimates(sensor.predict(converted(process[400:430]), [converted(lab[65:])]), expected)
    sensor.update(lab=converted(lab[65:]))
    one_by_one = [sensor.update(converted(process[row : row + 1])) for row in range(400, 430)]
    assert_same_estimates(pd.concat(one_by_one), expected)


def test_an_arrow_table_keeps_the_index_that_pandas_gave_it():
    process = linear_plant(steps=20)[0]
    pd.testing.assert_frame_equal(lablag.read(pa.table(process)), lablag.read(process))


@pytest.mark.parametrize("column", [pl.Series("flow", [1.0]), pa.chunked_array([[1.0]])])
def test_a_lone_column_is_refused_with_the_remedy(column):
    with pytest.raises(lablag.InputError, match="a column for each tag"):
        lablag.read(column)
