"""Compress many correlated tags to a few components, where keeping only the strongest would lose the signal."""

import numpy as np

from lablag._utils.arrays import evenly
from lablag._utils.components import principal_components
from lablag.models.registry import MOST_TAGS
from lablag.selection.screening import strongest_channels
from lablag.timeline.windows import LagSpec
from lablag.training.examples import Examples

# Every tag's window is kept for every result, so these have fewer bands than the usual ones.
_EDGES = ((0, 1), (0, 1, 2, 4, 8), (0, 1, 2, 4, 8, 16, 32, 64, 128))
_LONGER_MUST_REACH = 0.9  # of the mean square error with the shorter window
_MOST_STEPS, _MOST_COMPONENTS = 4000, 100
_FEWEST_SPREAD = 20  # tags


def compressed_lag_spec(examples: Examples) -> LagSpec | None:
    """Give the window of all tags that fits best once compressed, or None if they have nothing in common.

    Its compression is kept in `examples`. Tags that the user named, and those with a long dead time, pass unchanged.
    """
    history, knowledge = examples.history, examples.knowledge
    is_spread = ~knowledge.named & (knowledge.latest >= 0)
    if is_spread.sum() < _FEWEST_SPREAD:
        return None
    steps = np.flatnonzero(history.steps.working)
    values = history.steps.values[steps[evenly(len(steps), _MOST_STEPS)]]
    weights = principal_components(values[:, is_spread], _MOST_COMPONENTS)[0]
    if not weights.shape[1]:
        return None
    passed = np.append(knowledge.named, np.ones(len(knowledge.distant), bool))
    components = np.zeros((len(passed), weights.shape[1]))
    components[np.flatnonzero(is_spread)] = weights
    best, lowest, known = None, np.inf, ~np.isnan(examples.labels)
    for edges in _EDGES:
        lag_spec = knowledge.lag_spec(edges, tuple(range(history.channels)))
        sampled = examples.results.sampled[examples.rows][known]
        scores = history.sample_windows(sampled, examples.target.sample_span, lag_spec) @ components
        chosen = sorted(strongest_channels(scores, examples.labels[known].clip(-5, 5), MOST_TAGS))
        units = np.arange(len(passed))[:, None] == np.flatnonzero(passed)
        examples.compressions[lag_spec] = np.hstack([components[:, chosen], units])
        if (error := examples.quick_error(lag_spec)) < _LONGER_MUST_REACH * lowest:
            best, lowest = lag_spec, error
    return best
