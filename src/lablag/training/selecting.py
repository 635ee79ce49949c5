"""Run CMIM-GIEF on steps and the results that go with it."""

from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.options.settings import Settings
from lablag.selection.gief import Selection
from lablag.selection.samples import SHARE_FOR_LAGS, SelectionData
from lablag.timeline.clock import HOUR
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History
from lablag.training.features.lag_screen import LagScreen, longest_dead_time
from lablag.training.knowledge import ProcessKnowledge

_LONGEST_STEPS, _LONGEST_TIME = 60, 4 * HOUR  # a dead time may be as long as either


def longest_lag(sampling: Sampling, settings: Settings) -> int:
    """Give the longest dead time that selection searches, in steps."""
    longest = settings.max_dead_time
    return (
        max(_LONGEST_STEPS, _LONGEST_TIME // sampling.period) if longest is None else longest.value // sampling.period
    )


def on_even_steps(
    times: Times, channels: Floats, sampling: Sampling, sampled: Times, reach: int
) -> tuple[Floats, Ints]:
    """Give the channels at one row a period, and each sample's row.

    A step fills every period since the one before it, as in a window. No lag within `reach` needs more of a long gap.
    """
    widths = np.rint(np.diff(times, prepend=times[0]) / sampling.period).astype(np.int64).clip(1, reach + 1)
    series = channels if widths.max() == 1 else channels.repeat(widths, axis=0)
    return series, widths.cumsum()[(np.searchsorted(times, sampled, "right") - 1).clip(0)] - 1


def selection_data(
    times: Times,
    channels: Floats,
    sampling: Sampling,
    knowledge: ProcessKnowledge,
    sampled: Times,
    values: Floats,
    settings: Settings,
) -> SelectionData:
    """Set the channels beside the values that are not NaN, with the range of lags that each may have."""
    widths = np.rint(np.diff(times, prepend=times[0]) / sampling.period).astype(np.int64)
    on_record = int(widths.clip(1, sampling.gap // sampling.period).sum())
    steps = min(longest_lag(sampling, settings), on_record // SHARE_FOR_LAGS)
    latest = np.where(knowledge.is_bounded, knowledge.longest, steps)
    known = ~np.isnan(values)
    series, slots = on_even_steps(times, channels, sampling, sampled[known], max(steps, latest.max()))
    return SelectionData.of(series, slots, values[known], knowledge.earliest, latest)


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
    samples = selection_data(times, channels, sampling, knowledge, sampled, values, settings)
    return Selection.of(
        samples, np.flatnonzero(knowledge.included).tolist(), settings.false_discovery_rate, settings.most_tags
    )


def select_far_back(
    history: History, knowledge: ProcessKnowledge, results: LabResults, settings: Settings
) -> Selection:
    """Select channels, and again with the search moved to any strong dead time that lies beyond its usual reach."""
    process, period = (history.times, history.steps.values, history.sampling), history.sampling.period
    reach, longest = longest_lag(history.sampling, settings), longest_dead_time(period, settings)
    while True:
        found = select_channels(*process, knowledge, results.sampled, results.values, settings)
        series, free = found.samples.series, np.flatnonzero(~knowledge.is_bounded).tolist()
        if not free or not (
            screen := LagScreen.of(np.arange(len(series)), 1, found.samples.steps.astype(np.int64), found.unexplained)
        ):
            return found
        peak, channel = max((screen.peak(series[:, at], reach + 1, longest), at) for at in free)
        if not screen.is_significant(peak.share, history.channels):
            return found
        start = screen.window_start(series[:, channel], peak, 0)
        own = np.arange(history.channels) == channel
        ends = (
            np.where(own, max(start - reach // 4, 0), knowledge.earliest),
            np.where(own, start + reach, knowledge.longest),
        )
        knowledge = replace(knowledge, earliest=ends[0], longest=ends[1])
