"""Let other targets' results inform this one. What surprised their estimators is likely to be missing here too.

A sister's news at a moment is a few fading sums of its errors that had been reported by then. This target's own errors
are regressed on that news, and each sister counts by the probability that it tells anything.
"""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import SISTER_TERMS, FeedbackState, SisterState
from lablag.engine.target import Target

_LATEST = 256  # results of a sister
_CAP = 4.0  # deviations
_FADING = 0.5 ** (1 / 300)  # for each result
_FEWEST = 10  # results
_PRIOR_ODDS = 0.1  # that any sister tells something
_NEGLIGIBLE = 0.1  # a chance at which a sister is ignored
_SHRINKAGE = 3.0  # results that a gain of zero counts for
_UNPROVEN = 10.0  # results' worth of errors that the interval assumes were not reduced


def news(target: Target, sisters: Sequence[TargetEstimator], times: Times, newest: Times) -> Floats:
    """Give the sisters' news (times, sisters, terms), where the target's newest known sample is from `newest`."""
    found = np.zeros((len(times), len(sisters), SISTER_TERMS))
    for place, sister in enumerate(sisters):
        feedback, states = sister.feedback, sister.feedback.state_at(times)
        first = max(int(states.min()) - _LATEST, 0)
        errors = np.append(0, _errors(feedback, slice(first + 1, int(states.max()) + 1)))
        rows = (states[:, None] - np.arange(_LATEST)).clip(first)
        errors, sampled = errors[rows - first], feedback.sampled[rows]
        ages = np.maximum(times[:, None] - sampled, 0)
        quick = 2 * min(sister.target.interval, target.interval) + sister.target.delay
        slow = errors * np.exp(-np.minimum(ages / max(target.interval + target.delay, 3 * quick), 40))
        # The target's own results have already told part of what is older than its newest sample.
        is_news = sampled > newest[:, None]
        terms = errors * np.exp(-np.minimum(ages / quick, 40)) * is_news, slow * is_news, slow * ~is_news
        found[:, place] = np.sum(terms, axis=2).T
    return found


def _errors(feedback: FeedbackState, rows: slice) -> Floats:
    """Give the errors that an estimator made on these results, cut down. One that is distrusted or unknown is 0."""
    cap = _CAP * feedback.deviations(rows)
    return np.nan_to_num((feedback.value[rows] - feedback.estimate[rows]).clip(-cap, cap)) * ~feedback.outlier[rows]


def correction(state: SisterState, states: Ints, told: Floats) -> tuple[Floats, Floats]:
    """Give what the news `told` adds to the estimate, and the share of its error variance that is then left."""
    before, after = state.squares[states].T
    unproven = _UNPROVEN * before / np.maximum(state.count[states], 1) + 1e-12
    return (told * state.gains[states]).sum(axis=(1, 2)), np.minimum((after + unproven) / (before + unproven), 1)


def absorb(estimator: TargetEstimator, sisters: Sequence[TargetEstimator], rows: slice) -> None:
    """Work out, for these results, what the sisters had told, and the gains that follow from each result."""
    feedback, state = estimator.feedback, estimator.feedback.sisters
    assert state is not None
    before, errors = feedback.state_before(rows), _errors(feedback, rows)
    told = news(estimator.target, sisters, feedback.sampled[rows], feedback.newest[before])
    columns = state.products, state.count, state.squares, state.gains
    for at, row in enumerate(range(rows.start, rows.stop)):
        state.correction[row] = (told[at] * state.gains[before[at]]).sum()
        for column in columns:
            column[row] = column[row - 1]
        if errors[at]:
            both = np.column_stack([told[at], np.full(len(sisters), errors[at])])
            state.products[row] = _FADING * state.products[row] + both[:, :, None] * both[:, None]
            state.count[row] = _FADING * state.count[row] + 1
            state.squares[row] = _FADING * state.squares[row] + np.square(
                [errors[at], errors[at] - state.correction[row]]
            )
            state.gains[row] = _gains(state.products[row], float(state.count[row]))


def _gains(products: Floats, count: float) -> Floats:
    """Average each sister's Bayesian regression with none at all, by their evidence."""
    if count < _FEWEST:
        return np.zeros((len(products), SISTER_TERMS))
    gram, cross, total = products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1]
    prior = _SHRINKAGE / count * gram.diagonal(axis1=1, axis2=2) + 1e-12
    shrunk = gram + prior[:, None] * np.eye(SISTER_TERMS)
    gains = np.linalg.solve(shrunk, cross[..., None])[..., 0]
    fit = -count * np.log((1 - np.vecdot(gains, cross) / total).clip(1e-9))
    evidence = (fit - np.linalg.slogdet(shrunk)[1] + np.log(prior).sum(axis=1)) / 2
    odds = np.append(evidence + np.log(_PRIOR_ODDS / len(products)), 0)
    odds = np.exp(odds - odds.max())
    chances = odds[:-1, None] / odds.sum()
    return gains * chances * (chances > _NEGLIGIBLE)
