"""Run CMIM-GIEF on steps and the results that go with it."""

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.options.settings import Settings
from lablag.selection.gief import Selection
from lablag.selection.samples import SHARE_FOR_LAGS, SelectionData
from lablag.timeline.clock import SECOND
from lablag.timeline.steps import Sampling
from lablag.training.knowledge import ProcessKnowledge

_LONGEST_STEPS, _LONGEST_TIME = 60, 4 * 3600 * SECOND  # a dead time may be as long as either


def longest_lag(sampling: Sampling, settings: Settings) -> int:
    """Give the longest dead time that selection searches, in steps."""
    longest = settings.max_dead_time
    return (
        max(_LONGEST_STEPS, _LONGEST_TIME // sampling.period) if longest is None else longest.value // sampling.period
    )


def select_channels(
    times: Times,
    channels: Floats,
    sampling: Sampling,
    knowledge: ProcessKnowledge,
    sampled: Times,
    values: Floats,
    settings: Settings,
) -> Selection:
    """Select the channels that matter to a target. A value of NaN is a result not to be learned from."""
    # A step fills every period since the one before it, as in a window. No lag needs the whole of a long gap.
    widths = np.rint(np.diff(times, prepend=times[0]) / sampling.period).astype(np.int64)
    bounded = knowledge.longest[knowledge.is_bounded]
    steps = min(
        longest_lag(sampling, settings), int(widths.clip(1, sampling.gap // sampling.period).sum()) // SHARE_FOR_LAGS
    )
    widths = widths.clip(1, max(steps, bounded.max(initial=0)) + 1)
    series = channels if widths.max() == 1 else channels.repeat(widths, axis=0)
    latest = np.where(knowledge.is_bounded, knowledge.longest, steps)
    known = ~np.isnan(values)
    slots = widths.cumsum()[np.searchsorted(times, sampled[known], "right") - 1] - 1
    samples = SelectionData.of(series, slots, values[known], knowledge.earliest, latest)
    return Selection.of(
        samples, np.flatnonzero(knowledge.included).tolist(), settings.false_discovery_rate, settings.max_tags
    )
