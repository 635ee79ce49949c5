"""A thinned series keeps its spikes, reaches the edges of its span, and breaks only where nothing is known."""

import numpy as np
import pandas as pd
import pytest

import lablag


def minutes(count=20_000, zone=None):
    index = pd.date_range("2025-03-25", periods=count, freq="min", tz=zone)
    return pd.Series(np.random.default_rng(0).normal(size=count), index, name="flow")


def test_spikes_stay_at_their_own_times():
    series = minutes(zone="Europe/Berlin")
    series.iloc[[777, 15_001]] = 50, -50
    few = lablag.thin(series, 100)
    assert 90 <= len(few) <= 102
    assert (few.idxmax(), few.idxmin()) == (series.index[777], series.index[15_001])
    assert few.tolist() == series[few.index].tolist()
    assert (few.name, str(few.index.tz)) == ("flow", "Europe/Berlin")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_span_has_one_reading_beyond_each_end_however_it_is_written(zone):
    series = minutes(zone=zone)
    ends = series.index[100], series.index[200]
    wall = [one.tz_localize(None).isoformat() for one in ends]
    for since, until in (ends, wall, [one.value // 10**6 for one in ends]):
        assert lablag.thin(series, 500, since, until).tolist() == series.iloc[99:202].tolist()
    assert lablag.thin(series, 10, *ends).index[[0, -1]].tolist() == series.index[[99, 201]].tolist()


@pytest.mark.parametrize("points", [200, 50_000])
def test_the_line_breaks_at_a_gap_and_a_long_run_of_missing_readings(points):
    series = minutes()
    series.iloc[[50, *range(3000, 4000)]] = np.nan
    few = lablag.thin(series.drop(series.index[9000:10_000]), points)
    breaks = np.flatnonzero(few.isna())
    assert few.index[breaks - 1].tolist() == series.index[[2999, 8999]].tolist()
    assert few.index[breaks + 1].tolist() == series.index[[4000, 10_000]].tolist()


def test_a_sparse_tag_is_joined_between_its_own_stamps_but_not_over_a_shutdown():
    series = minutes()
    series[np.arange(len(series)) % 60 != 0] = np.nan
    series.iloc[6000:6300] = np.nan
    assert not lablag.thin(series, 2000).isna().any()
    assert lablag.thin(series.drop(series.index[6000:6300]), 2000).isna().sum() == 1


def test_little_or_nothing_is_given_back_as_it_is():
    series = minutes(5)
    assert lablag.thin(series * np.nan, 10).empty
    assert lablag.thin(series[:0], 10).empty
    assert lablag.thin(series, 10, since="2030-01-01").tolist() == [series.iloc[-1]]


def test_bad_arguments_are_refused():
    series = minutes(5)
    for arguments, words in [
        ((series[::-1], 10), "oldest first"),
        ((series, 1), "at least 2"),
        ((series, 10, "soon"), "not a time"),
        ((series, 10, 5, 4), "ends before"),
    ]:
        with pytest.raises(lablag.InputError, match=words):
            lablag.thin(*arguments)
