"""In a training record, restore the readings that sensor validation overrode although the lab bears them out.

A step test moves one tag on its own, just as a failing instrument does, and it is what a model learns most from.
"""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Floats, evenly, robust_std
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec

_EDGES = (0, 1, 3, 8, 24, 72)
_MOST_RESULTS, _FEWEST_RESULTS = 1000, 12
_CHANGED = 0.1  # of a tag's standard deviation
_EVIDENCE, _EXPLAINED = 16.0, 0.4  # a fall in the squared residuals: in their variances, and as a share


def restore_true_moves(history: History, as_read: dict[int, Floats], targets: Sequence[LabResults]) -> list[int]:
    """Give a channel its readings back if what was taken off them explains the residuals of a ridge fit.

    `as_read` has the scaled readings of some channels, with NaN where there was no usable one. Give those restored.
    """
    channels = list(as_read)
    taken_off = np.nan_to_num(np.column_stack(list(as_read.values())) - history.steps.values[:, channels])
    changes = History.of(history.sampling, history.times, taken_off)
    is_true = np.zeros(len(channels), bool)
    for results in targets:
        results = results[history.covers(results.sampled)].in_sample_order()
        results = results[evenly(len(results), _MOST_RESULTS)]
        steps = history.step_at(results.sampled)
        windows = changes.windows(steps, LagSpec(_EDGES, tuple(range(len(channels)))))
        if len(results) >= _FEWEST_RESULTS and (is_affected := (np.abs(windows) > _CHANGED).any(axis=1)).any():
            residuals = _residuals(
                history.windows(steps, LagSpec(_EDGES, tuple(range(history.channels)))), results.values
            )
            affected = is_affected * residuals[:, None]
            explained = (np.einsum("rbc,rc->bc", windows, affected) ** 2 / ((windows**2).sum(axis=0) + 1e-9)).max(
                axis=0
            )
            noise = robust_std(residuals) ** 2
            is_true |= (explained > _EVIDENCE * noise) & (explained > _EXPLAINED * (affected**2).sum(axis=0))
    if is_true.any():
        restored = np.isin(np.arange(history.channels), np.compress(is_true, channels))
        history.rewrite(slice(0, None), restored, history.steps.values[:, restored] + taken_off[:, is_true])
    return np.compress(is_true, channels).tolist()


def _residuals(windows: Floats, values: Floats) -> Floats:
    """Give the residuals of a ridge fit, with mistyped results cut down first."""
    from lablag.models import Ridge

    limit = 6 * robust_std(values)
    values = (values - np.median(values)).clip(-limit, limit)
    return values - Ridge().fit(windows, values).predict(windows)
