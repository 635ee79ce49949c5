"""One target's recent results in report order, each with the state that absorbing it left.

Every stage of the feedback keeps its state in columns here, and row k of each depends only on rows up to k. So
the state at any moment is a row, and a correction is: change one value, then compute the later rows again.
Row 0 of a new ledger is no result; it holds the state before the first.

sampled, reported   times
signed              the effect of the tags whose gain has a given sign
value               on the target's internal scale, less `signed`
trained             the models were fitted to it, so its errors come from the backtest
wild                distrusted: no model learns from it
recent, newest      the latest trusted values, oldest first, and the last one's sample time
window <n>          the process at the sample time, through the tracker's view n
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.timeline.columns import Columns

RECENT = 16

FeedbackState = Columns


def state_at(feedback: FeedbackState, times: Times) -> Ints:
    """The row that holds the state at each time."""
    return np.maximum(feedback["reported"].searchsorted(times, "right") - 1, 0)


def state_before(feedback: FeedbackState, rows: slice) -> Ints:
    """The row that held the state as each of `rows` was sampled. Even with no lab delay it is an earlier one."""
    return np.minimum(state_at(feedback, feedback["sampled"][rows]), np.arange(rows.start, rows.stop) - 1)


def latest_results(sampled: Times, values: Floats, wild: Flags, recent: Floats, newest: int) -> tuple[Floats, Times]:
    """`recent` and `newest` after each result. One that is overtaken by a later sample is not among the latest."""
    newest_after = np.maximum.accumulate(np.concatenate([[newest], np.where(wild, newest, sampled)]))
    fresh = newest_after[1:] > newest_after[:-1]
    series = np.concatenate([recent, values[fresh]])
    return sliding_window_view(series, RECENT)[fresh.cumsum()], newest_after[1:]
