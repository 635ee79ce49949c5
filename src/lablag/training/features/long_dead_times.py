"""Search far back for dead times, as of a pipeline, a kiln or a tank farm, that the usual bands of lag blur or miss."""

from dataclasses import replace

import numpy as np

from lablag.models.registry import BANDS, MOST_TAGS
from lablag.options.settings import Settings
from lablag.training.examples import Examples
from lablag.training.features.lag_screen import SHORTEST, LagScreen, longest_dead_time

_MOST_FOUND = 6
_MUST_REACH = 0.9  # of the mean square error without the new window


def with_long_dead_times(examples: Examples, settings: Settings) -> Examples:
    """Give each tag that acts long after it is read a further window, whose sharp bands lie at that dead time."""
    period = examples.history.sampling.period
    longest = longest_dead_time(period, settings)
    while (
        longest >= SHORTEST
        and len(examples.knowledge.distant) < _MOST_FOUND
        and (found := _strongest(examples, longest))
    ):
        knowledge = replace(examples.knowledge, distant=(*examples.knowledge.distant, found))
        # What caused the first samples was before the record began.
        results = examples.results[examples.results.sampled - found[1] * period >= examples.history.times[0]]
        if 2 * len(results) < len(examples.results):
            break
        without, with_it = (
            Examples.gather(examples.history, examples.target, one, results) for one in (examples.knowledge, knowledge)
        )
        if with_it.quick_error() > _MUST_REACH * without.quick_error():
            break
        examples = with_it
    return examples


def _strongest(examples: Examples, longest: int) -> tuple[int, int] | None:
    """Find the channel and lag that explain most of what a ridge fit leaves, if that is more than chance."""
    history, knowledge = examples.history, examples.knowledge
    if not (screen := _screen(examples)):
        return None
    # A bound on a gain holds for one window, so such a tag gets no second. `--dead-time` can move its first.
    limits = (
        np.where(knowledge.is_bounded, knowledge.longest, longest) * np.isinf(knowledge.gains).all(axis=0)
    ).tolist()
    columns, earliest = history.steps.values.T, knowledge.earliest.tolist()
    bounds = zip(columns, earliest, limits, strict=True)
    peaks = [screen.peak(column, low + SHORTEST, high) for column, low, high in bounds]
    channel = peaks.index(max(peaks))
    if not screen.is_significant(peaks[channel].share, history.channels):
        return None
    # The channel's usual bands may hold a blurred copy of the effect, which would misplace its start.
    screen = _screen(examples, blank=channel) or screen
    return channel, screen.window_start(columns[channel], peaks[channel], earliest[channel] + SHORTEST // 2)


def _screen(examples: Examples, blank: int = -1) -> LagScreen | None:
    """Set up a screen for the residuals of a ridge fit, which does not see the wide bands of the channel `blank`."""
    from lablag.models import Ridge

    history, lag_spec = examples.history, examples.lag_spec(BANDS, MOST_TAGS)
    windows, labels = examples.labelled(lag_spec, lab_inputs=False)
    is_wide = np.array(lag_spec.edges[:0:-1])[:, None] > SHORTEST // 2
    is_usual = np.arange(len(lag_spec.channels)) < len(lag_spec.channels) - len(examples.knowledge.distant)
    windows, known = windows * ~(is_wide & is_usual & np.equal(lag_spec.channels, blank)), ~np.isnan(labels)
    residuals = labels - Ridge().fit(windows, labels).predict(windows)
    sampled = examples.results.sampled[examples.rows]
    return LagScreen.of(history.times, history.sampling.period, sampled[known], residuals[known])
