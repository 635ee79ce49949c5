import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lablag import InputError
from lablag.timeline.clock import format_index, parse_duration
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Resampler

TAGS = (Tag("flow"), Tag("pump", ("off", "on")))


@given(st.lists(st.integers(1, 25), min_size=5, max_size=60), st.integers(1, 9))
def test_gathering_matches_pandas_in_any_blocks(pauses, block):
    random, times = np.random.default_rng(0), np.cumsum(pauses)
    values = np.c_[random.normal(size=len(times)), random.integers(2, size=len(times))]
    values[random.random(values.shape) < 0.3] = np.nan
    resampler = Resampler.start(10, Readings(times, values, TAGS))
    parts = [
        resampler.push(times[at : at + block], values[at : at + block], times[at : at + block][-1])
        for at in range(0, len(times), block)
    ]
    steps, gathered = (np.concatenate(part) for part in zip(*parts, strict=True))
    expected = pd.DataFrame(values).groupby(-(-times // 10) * 10).agg({0: "mean", 1: "last"}).reindex(steps)
    assert steps.tolist() == list(range(-(-times[0] // 10) * 10, times[-1] + 1, 10))
    np.testing.assert_allclose(gathered, expected, atol=1e-12)


def test_a_stray_stamp_does_not_allocate_a_century():
    times = pd.to_datetime(["1900-01-02", "2024-01-01"]).as_unit("ns").asi8
    readings = Readings(times, np.zeros((2, 2)), TAGS)
    with pytest.raises(InputError, match="mistyped stamp"):
        Resampler.start(60 * 10**9, readings).push(times, readings.values, times[-1])


def test_the_book_shows_corrections_and_withdrawals_only_once_reported():
    events = LabResults(np.array([1, 2, 1, 2]), np.array([3, 4, 5, 6]), np.array([10, 20, 11, np.nan]))
    assert [events.standing_at(time).values.tolist() for time in (2, 4, 5, 6)] == [[], [10, 20], [11, 20], [11]]


def test_the_held_result_is_never_the_samples_own():
    events = LabResults(np.array([1, 2, 3]), np.array([1, 2, 9]), np.array([10.0, 20, 30]))
    np.testing.assert_array_equal(events.held_before(np.array([1, 2, 3, 8, 9])), [np.nan, 10, 20, 20, 30])


@pytest.mark.parametrize(
    ("text", "minutes"), [("2h", 120), ("2H", 120), ("1.5 h", 90), ("1d", 1440), ("0", 0), ("30m", 30)]
)
def test_durations(text, minutes):
    assert parse_duration(text) == pd.Timedelta(minutes=minutes)


@pytest.mark.parametrize("text", ["2", "-1h", "1,5h", "soon", "", "nan", "99999d"])
def test_doubtful_durations_are_refused(text):
    with pytest.raises(ValueError, match=r"unit|duration|between"):
        parse_duration(text)


def test_times_are_written_as_pandas_would():
    index = pd.date_range("2024-10-27", periods=6, freq="1h", tz="Europe/Berlin")
    assert format_index(index) == [time.isoformat() for time in index]
    assert format_index(pd.DatetimeIndex(["2024-01-01 00:00:00.5"])) == ["2024-01-01T00:00:00.500"]
