"""Forward selection of a compact sensor's terms, each with the dead time and filter that most reduce the error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from lablag._utils.arrays import Floats, Ints, robust_std
from lablag.control.compact import Samples, smoothing

_TIME_CONSTANTS = (0.0, 1.5, 3.0, 6.0, 12.0, 25.0, 50.0, 100.0)  # steps
_BIAS_SHARES = (0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
_COARSE_LAGS = 24
_CLIP_STDS = 4.0  # residuals are clipped at this many robust standard deviations


class TermChoice(NamedTuple):
    """A candidate term: an input column, with a dead time and a filter's time constant in steps."""

    column: int
    dead_time: int
    time_constant: float


@dataclass(frozen=True)
class TermFit:
    """The terms that a search chose, with their gains, the bias update's share and the quality of the fit."""

    choices: tuple[TermChoice, ...]
    gains: Floats
    bias_share: float
    error: float  # the robust standard deviation of the residuals after the bias update
    loss: float  # twice the negative log likelihood, less a constant
    intercept: float


@dataclass
class TermSearch:
    """A forward selection of delayed and filtered inputs, scored by the error that remains after a bias update."""

    series: Floats  # (steps, columns), centred and with nothing missing
    samples: Samples
    lags: Sequence[tuple[int, int]]  # each column's least and greatest dead time
    signs: Floats  # of each column's gain: 1, -1, or 0 if it is free

    def __post_init__(self) -> None:
        self._filtered: dict[tuple[int, float], Floats] = {}
        self._corrections: dict[tuple[TermChoice | None, float], Floats] = {}
        self._solved: dict[tuple[tuple[TermChoice, ...], float], tuple[float, Floats, Floats]] = {}
        taken, known, _ = self.samples
        self._arrived: Ints = np.minimum(np.searchsorted(known, taken, "right"), np.arange(len(taken)))

    def values(self, choice: TermChoice) -> Floats:
        """Give a candidate's delayed and filtered input at each sample time."""
        if (key := (choice.column, choice.time_constant)) not in self._filtered:
            column, share = self.series[:, choice.column], smoothing(choice.time_constant)
            self._filtered[key] = (column[0] + lfilter([share], [1, share - 1], column - column[0])).astype(np.float32)
        return self._filtered[key][np.maximum(self.samples.taken - choice.dead_time, 0)]

    def _bias_corrected(self, values: Floats, share: float) -> Floats:
        """Subtract from each series (..., samples) the bias that an update with this `share` would have tracked."""
        start = values[..., :8].mean(axis=-1, keepdims=True)
        bias = np.concatenate([0 * start, lfilter([share], [1, share - 1], values - start)], axis=-1)
        return values - start - bias[..., self._arrived]

    def _corrected(self, choice: TermChoice | None, share: float) -> Floats:
        """Give a candidate's values after the bias update or, for None, the lab's results after it."""
        if (choice, share) not in self._corrections:
            values = self.values(choice).astype(float) if choice else self.samples.values
            self._corrections[choice, share] = self._bias_corrected(values, share)
        return self._corrections[choice, share]

    def _solve(self, choices: tuple[TermChoice, ...], share: float) -> tuple[float, Floats, Floats]:
        """Give the least-squares fit of these terms, from a cache where possible."""
        if (choices, share) not in self._solved:
            self._solved[choices, share] = self._least_squares(choices, share)
        return self._solved[choices, share]

    def _least_squares(self, choices: tuple[TermChoice, ...], share: float) -> tuple[float, Floats, Floats]:
        """Fit the gains with outliers clipped, and give the loss, gains and residuals. A wrong sign costs infinity."""
        y = self._corrected(None, share)
        x = np.array([self._corrected(one, share) for one in choices]).reshape(-1, len(y)).T
        errors = y - x @ np.linalg.lstsq(x, y)[0]
        limit = _CLIP_STDS * robust_std(errors)
        gains = np.linalg.lstsq(x, y - errors + errors.clip(-limit, limit))[0]
        errors = (y - x @ gains).clip(-limit, limit)
        if (gains * self.signs[[one.column for one in choices]] < 0).any():
            return np.inf, gains, errors
        return len(y) * float(np.log(np.mean(errors**2) + 1e-300)), gains, errors

    def _prior_weight(self, choice: TermChoice) -> float:
        """Give a candidate's unnormalised prior probability, which favours short dead times and fast filters."""
        return (1 + choice.dead_time - self.lags[choice.column][0] + choice.time_constant) ** -0.5

    def best(self, most: int) -> TermFit:
        """Select up to `most` terms, adding each only if it gains more than the best candidate would by chance."""
        coarse = [
            TermChoice(column, lag, time_constant)
            for column, (low, high) in enumerate(self.lags)
            for lag in np.unique(low + np.geomspace(1, high - low + 1, _COARSE_LAGS).round().astype(int) - 1).tolist()
            for time_constant in _TIME_CONSTANTS
        ]
        table, choices = np.array([self.values(one) for one in coarse]), tuple[TermChoice, ...]()
        columns, priors = np.array([one.column for one in coarse]), np.array(list(map(self._prior_weight, coarse)))
        tables = lru_cache(1)(lambda share: self._bias_corrected(table, share))
        least_sizes = 1e-6 * (table**2).sum(axis=1)

        def cost(chosen: tuple[TermChoice, ...], share: float) -> float:
            """Give the loss of a set of terms, plus a penalty for having picked each among so many candidates."""
            penalty = sum(2 * np.log(priors.sum() / self._prior_weight(one)) for one in chosen)
            return self._solve(chosen, share)[0] + penalty

        share = min(_BIAS_SHARES, key=lambda one: self._solve((), one)[0])
        while len(choices) < min(most, len(self.lags), len(self.samples.values) // 8):
            errors, x = self._solve(choices, share)[2], tables(share)
            if choices:
                basis = np.linalg.qr(np.array([self._corrected(one, share) for one in choices]).T)[0]
                x = x - (x @ basis) @ basis.T
            products, sizes = x @ errors, (x * x).sum(axis=1) + least_sizes
            unexplained = np.maximum(1 - products**2 / (sizes * (errors @ errors) + 1e-300), 1e-12)
            scores = 2 * np.log(priors) - len(errors) * np.log(unexplained)
            scores[np.isin(columns, [one.column for one in choices]) | (products * self.signs[columns] < 0)] = -np.inf
            grown = (*choices, coarse[int(scores.argmax())])
            grown_share = min(_BIAS_SHARES, key=lambda one: self._solve(grown, one)[0])
            grown = self._refined(grown, grown_share)
            if scores.max() == -np.inf or not cost(grown, grown_share) < cost(choices, share):
                break
            choices, share = grown, grown_share
        loss, gains, errors = self._solve(choices, share)
        effects = sum(gain * self.values(choice) for choice, gain in zip(choices, gains, strict=True))
        return TermFit(choices, gains, share, robust_std(errors), loss, float(np.median(self.samples.values - effects)))

    def _refined(self, choices: tuple[TermChoice, ...], share: float) -> tuple[TermChoice, ...]:
        """Refine each term's dead time and filter by a joint local search, since one can mimic the other."""
        for place in [*reversed(range(len(choices)))] * 2:
            (column, lag, time_constant), (low, high) = choices[place], self.lags[choices[place].column]
            at, reach = _TIME_CONSTANTS.index(time_constant), 2 + lag // 6
            near = [
                TermChoice(
                    column, int(np.clip(lag + move + round((time_constant - other) / 2) * shifts, low, high)), other
                )
                for other in _TIME_CONSTANTS[max(at - 1, 0) : at + 2]
                for shifts in (0, 1)
                for move in {0, -1, 1, -reach // 2, reach // 2, -reach, reach}
            ]
            trials = ((*choices[:place], one, *choices[place + 1 :]) for one in dict.fromkeys([choices[place], *near]))
            choices = min(trials, key=lambda trial: self._solve(trial, share)[0])
        return choices
