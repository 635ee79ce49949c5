"""Run CMIM-GIEF on a history of steps and the results that go with it."""

import numpy as np

from lablag.arrays import Floats, Times
from lablag.engine.knowledge import Knowledge
from lablag.selection.gief import Selection
from lablag.selection.samples import SHARE_FOR_LAGS, Samples
from lablag.settings import Settings
from lablag.timeline.clock import SECOND
from lablag.timeline.windows import History

_LONGEST_STEPS, _LONGEST_TIME = 60, 4 * 3600 * SECOND  # a dead time may be as long as either


def select_channels(
    history: History, knowledge: Knowledge, sampled: Times, values: Floats, settings: Settings
) -> Selection:
    """A value of NaN is a result not to be learned from."""
    period, longest = history.pace.period, settings.max_dead_time
    steps = max(_LONGEST_STEPS, _LONGEST_TIME // period) if longest is None else longest.value // period
    # A step fills every period since the one before it, as in a window. No lag needs the whole of a long gap.
    widths = np.rint(np.diff(history.times, prepend=history.times[0]) / period).astype(np.int64)
    bounded = knowledge.longest[knowledge.is_bounded]
    steps = min(steps, int(widths.clip(1, history.pace.gap // period).sum()) // SHARE_FOR_LAGS)
    widths = widths.clip(1, max(steps, bounded.max(initial=0)) + 1)
    series = history.steps["values"] if widths.max() == 1 else history.steps["values"].repeat(widths, axis=0)
    latest = np.where(knowledge.is_bounded, knowledge.longest, steps)
    known = ~np.isnan(values)
    slots = widths.cumsum()[history.step_at(sampled[known])] - 1
    samples = Samples.of(series, slots, values[known], knowledge.earliest, latest)
    return Selection.of(
        samples, np.flatnonzero(knowledge.included).tolist(), settings.false_discovery_rate, settings.max_tags
    )
