"""How far an estimator's members move when one channel is stepped, with the others held."""

from collections.abc import Iterator, Sequence

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly
from lablag.engine.estimator import TargetEstimator
from lablag.engine.members import Member
from lablag.engine.new_levels import Campaigns
from lablag.engine.trust.earlier_faults import SHARP_STEPS, EarlierFaults
from lablag.preprocessing.faults import Fault, has_failed
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.windows import History, LagSpec

_OPERATING_POINTS, _LATEST = 8, 200  # so many of the latest results
_FEW_AGES, _WINDOWS_CUT_SHORT = 5, 32
_STEP = 0.5  # of a channel's scale


def sensitivity(estimator: TargetEstimator, channels: int, distant: int) -> tuple[Floats, Floats]:
    """Give how far (members, channels) each member's estimate swings after a lasting unit step, in root mean square.

    A response may fade again, so the steady gain alone would miss a tag whose changes the estimate follows. The swings
    through the `distant` windows of long dead times are given apart, since they come much later.
    """
    sizes = np.zeros((len(estimator.members) + 1, channels + distant))
    for row, (spec, moves) in zip(sizes, step_moves(estimator, few_ages=True), strict=False):
        columns = [*spec.channels[: len(spec.channels) - distant], *range(channels, channels + distant)]
        row[columns] = np.sqrt(((moves.max(axis=1).clip(0) - moves.min(axis=1).clip(max=0)) ** 2).mean(axis=1))
    sizes = sizes[:-1] + sizes[-1]
    return sizes[:, :channels], sizes[:, channels:]


def earlier_faults(
    history: History, distant: Sequence[tuple[int, int]], sensitivity: Floats, faults: Ints
) -> EarlierFaults:
    """Start the record of doubts about channels with long dead times, from training's `faults` (steps, channels)."""
    (channels, delays), no_doubt = zip(*distant, strict=True), np.zeros((1, 2 * len(distant)))
    first = max(len(history) - max(delays) - SHARP_STEPS - 1, 0)
    found = EarlierFaults(
        channels, delays, sensitivity, History.of(history.sampling, history.times[first:][:1], no_doubt)
    )
    lost = 1.0 * (has_failed(faults[first + 1 :]) & (faults[first + 1 :] != Fault.SPIKING))
    found.record(history.times[first + 1 :], lost, 0 * lost)
    return found


def step_curves(estimator: TargetEstimator, channels: int, only: Ints | None = None) -> Floats:
    """Give the blend's response (channels, lags) to a unit step in each channel, or `only` in some."""
    lags = np.arange(estimator.reach + 1)
    curves, weights = np.zeros((channels, len(lags))), [*estimator.feedback.weights[-1], 1.0]
    for weight, (spec, moves) in zip(weights, step_moves(estimator, few_ages=False, only=only), strict=False):
        for channel, delay, move in zip(
            spec.channels, spec.delays or [0] * len(moves), moves.mean(axis=2), strict=True
        ):
            curves[channel] += weight * np.interp(lags + 1, np.add(spec.edges, delay), [0, *move])
    return curves


def level_curves(curves: Floats, inputs: InputPipeline, tag: int) -> Floats:
    """Give the response (levels, lags) to each level of a category, from the usual mix of its levels."""
    channels, own = inputs.channels, inputs.channels.tag == tag
    settings = channels.scaled(np.where(np.arange(len(inputs.tags)) == tag, channels.level[own, None], 0))[:, own]
    return (settings - channels.mean[own]) @ curves[own]


def response_lags(curve: Floats) -> tuple[int, int]:
    """Give the lags at which a step response first reaches 10% and 63% of its end."""
    return int((curve * curve[-1] >= 0.1 * curve[-1] ** 2).argmax()), int(
        (curve * curve[-1] >= 0.63 * curve[-1] ** 2).argmax()
    )


def campaigns_of(estimator: TargetEstimator, inputs: InputPipeline) -> list[Campaigns]:
    """Expect a new level of each category to act as quickly as the known ones do, and perhaps twice as strongly."""
    curves = step_curves(estimator, len(inputs.channels), np.flatnonzero(~np.isnan(inputs.channels.level)))
    found, period = [], inputs.sampling.period
    for tag in (place for place, one in enumerate(inputs.measured) if one.levels):
        own = level_curves(curves, inputs, tag)
        start, rise = response_lags(own[np.abs(own[:, -1]).argmax()])
        lags = int((start - 0.5) * period), int(max(rise - start, 0.1) * period)
        found.append(Campaigns(tag, *lags, float(np.ptp(own[:, -1]) ** 2 + 1e-4)))
    return found


def gap_error(estimator: TargetEstimator) -> float:
    """Give how far the estimate is typically out when a gap has left it only the present readings."""
    feedback, last = estimator.feedback, len(estimator.feedback) - 1
    rows = last - evenly(min(last, _LATEST), _WINDOWS_CUT_SHORT)
    whole = [column[rows] for column in feedback.windows]
    cut_short = [one[:, -1:] * spec.visible for one, spec in zip(whole, estimator.lag_specs, strict=True)]
    times, states = np.full(len(rows), feedback.reported[last]), np.full(len(rows), last)
    errors = estimator.internal_estimate(whole, times, states) - estimator.internal_estimate(cut_short, times, states)
    return float(np.sqrt(np.mean(errors**2)))


def step_moves(
    estimator: TargetEstimator, *, few_ages: bool, only: Ints | None = None
) -> Iterator[tuple[LagSpec, Floats]]:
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
        # Compressed tags act only through a few components, so it is enough to step those.
        compression, moves = member.compression if member else None, []
        directions = np.eye(channels, dtype=np.float32) if compression is None else np.linalg.pinv(compression)
        for channel in directions:
            if only is not None and not np.isin(np.array(spec.channels)[channel != 0], only).any():
                moves.append(np.zeros((len(ages) - 1, len(points))))
                continue
            windows = (points + _STEP * (reached * channel)[:, None]).reshape(-1, bands, channels)
            times, states = np.full(len(windows), feedback.reported[last]), np.full(len(windows), last)
            means = member.estimate(feedback, windows, times, states)[0] if member else estimator.signed_effect(windows)
            means = np.reshape(means, (len(ages), -1))
            moves.append((means[1:] - means[0]) / _STEP)
        yield spec, np.array(moves) if compression is None else np.tensordot(compression, moves, 1)
