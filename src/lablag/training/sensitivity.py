"""How far an estimator's members move when one channel is stepped, with the others held."""

from collections.abc import Iterator

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag.engine.estimator import TargetEstimator
from lablag.engine.members import Member
from lablag.timeline.windows import LagSpec

_OPERATING_POINTS, _LATEST = 8, 200  # so many of the latest results
_FEW_AGES, _WINDOWS_CUT_SHORT = 5, 32
_STEP = 0.5  # of a channel's scale


def sensitivity(estimator: TargetEstimator, channels: int) -> Floats:
    """Give how far (members, channels) each member's estimate swings after a lasting unit step, in root mean square.

    A response may fade again, so the steady gain alone would miss a tag whose changes the estimate follows.
    """
    sizes = np.zeros((len(estimator.members) + 1, channels))
    for row, (spec, moves) in zip(sizes, step_moves(estimator, few_ages=True), strict=False):
        row[list(spec.channels)] = np.sqrt(
            ((moves.max(axis=1).clip(0) - moves.min(axis=1).clip(max=0)) ** 2).mean(axis=1)
        )
    return sizes[:-1] + sizes[-1]


def gap_error(estimator: TargetEstimator) -> float:
    """Give how far the estimate is typically out when a gap has left it only the present readings."""
    feedback, last = estimator.feedback, len(estimator.feedback) - 1
    rows = last - evenly(min(last, _LATEST), _WINDOWS_CUT_SHORT)
    whole = [column[rows] for column in feedback.windows]
    cut_short = [one[:, -1:] * spec.visible for one, spec in zip(whole, estimator.lag_specs, strict=True)]
    times, states = np.full(len(rows), feedback.reported[last]), np.full(len(rows), last)
    errors = estimator.unclipped(whole, times, states) - estimator.unclipped(cut_short, times, states)
    return float(np.sqrt(np.mean(errors**2))) / estimator.target.scale


def step_moves(estimator: TargetEstimator, *, few_ages: bool) -> Iterator[tuple[LagSpec, Floats]]:
    """Give, for each member and then for the signed effect, its move for each unit of a step in each channel.

    The moves are (channels, ages, operating points). An age is how many bands of lag the step has reached.
    """
    feedback, last = estimator.feedback, len(estimator.feedback) - 1
    parts: list[Member | None] = [*estimator.members, *[None] * (estimator.signed is not None)]
    for member in parts:
        place = member.lag_spec if member else -1
        spec = estimator.lag_specs[place]
        points = feedback.windows[place][last - evenly(min(last, _LATEST), _OPERATING_POINTS)]
        bands, channels = points.shape[1:]
        ages = np.unique(np.linspace(0, bands, _FEW_AGES).round()) if few_ages else np.arange(bands + 1)
        reached = (np.arange(bands)[::-1] < ages[:, None])[:, :, None] * spec.visible
        moves = []
        for channel in np.eye(channels, dtype=np.float32):
            windows = (points + _STEP * (reached * channel)[:, None]).reshape(-1, bands, channels)
            times, states = np.full(len(windows), feedback.reported[last]), np.full(len(windows), last)
            means = member.estimate(feedback, windows, times, states)[0] if member else estimator.signed_effect(windows)
            means = np.reshape(means, (len(ages), -1))
            moves.append((means[1:] - means[0]) / _STEP)
        yield spec, np.array(moves)
