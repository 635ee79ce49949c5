import numpy as np
import pytest

from lablag.timeline.batches import BatchClock, RunningTotal, start_of
from lablag.timeline.clock import LONG_AGO

HOUR = 3600 * 10**9
NAMES = np.array([np.nan, -5, -5, -5, np.nan, -9, -9, -5])
TIMES = np.array([0, 1, 2, 4, 5, 6, 7, 8]) * HOUR


def placed(holds, rows=8):
    clock = BatchClock(0, HOUR, holds)
    parts = [clock.push(TIMES[at : at + rows], NAMES[at : at + rows, None])[0] for at in range(0, 8, rows)]
    return [np.concatenate(part).tolist() for part in zip(*parts, strict=True)]


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_a_batch_begins_where_the_name_changes_and_a_row_without_one_is_a_pause(rows):
    is_first, is_running, elapsed = placed(holds=False, rows=rows)
    assert is_first == [0, 1, 0, 0, 0, 1, 0, 1]
    assert is_running == [0, 1, 1, 1, 0, 1, 1, 1]
    assert elapsed == [hours * HOUR for hours in (0, 1, 1, 2, 0, 1, 1, 1)]


def test_a_name_that_is_stored_only_when_it_changes_holds():
    assert placed(holds=True)[1] == [0, 1, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("rows", [1, 3, 8])
@pytest.mark.parametrize(("tag", "expected"), [(None, [1, 2, 4, 4, 1, 2, 1]), ("feed", [1, 3, 9, 9, 5, 11, 7])])
def test_a_total_is_the_integral_since_the_batch_began(rows, tag, expected):
    clock, total, memory, found = BatchClock(0, HOUR, holds=False), RunningTotal.of(tag), {}, []
    for part in (slice(at, at + rows) for at in range(0, 8, rows)):
        steps = clock.push(TIMES[part], NAMES[part, None])[0]
        columns = {"feed": np.arange(8.0)[part]}
        found += total.evaluate(columns, TIMES[part], memory, HOUR, (steps.is_first, steps.elapsed)).tolist()
    assert found[1:] == pytest.approx(expected)


def test_a_time_belongs_to_the_last_batch_that_had_begun():
    assert start_of(np.array([10, 20]), np.array([9, 10, 19, 20, 99])).tolist() == [LONG_AGO, 10, 10, 20, 20]
