"""Fit a compact sensor: add one tag at a time, at the dead time and filter that best cut the error that is left."""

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
_TAMED = 4.0  # spreads of the error


class Choice(NamedTuple):
    column: int
    dead_time: int
    time_constant: float


@dataclass(frozen=True)
class Found:
    choices: tuple[Choice, ...]
    gains: Floats
    bias_share: float
    error: float  # the spread of what is left after the bias update
    loss: float  # twice the negative log likelihood, less a constant
    intercept: float


@dataclass
class TermSearch:
    series: Floats  # (steps, columns), centred and with nothing missing
    samples: Samples
    lags: Sequence[tuple[int, int]]  # each column's least and greatest dead time
    signs: Floats  # of each column's gain: 1, -1, or 0 if it is free

    def __post_init__(self) -> None:
        self._filtered: dict[tuple[int, float], Floats] = {}
        self._lefts: dict[tuple[Choice | None, float], Floats] = {}
        self._solved: dict[tuple[tuple[Choice, ...], float], tuple[float, Floats, Floats]] = {}
        taken, known, _ = self.samples
        self._arrived: Ints = np.minimum(np.searchsorted(known, taken, "right"), np.arange(len(taken)))

    def values(self, choice: Choice) -> Floats:
        """At each sample."""
        if (key := (choice.column, choice.time_constant)) not in self._filtered:
            column, share = self.series[:, choice.column], smoothing(choice.time_constant)
            self._filtered[key] = (column[0] + lfilter([share], [1, share - 1], column - column[0])).astype(np.float32)
        return self._filtered[key][np.maximum(self.samples.taken - choice.dead_time, 0)]

    def _unforeseen(self, values: Floats, share: float) -> Floats:
        """(..., samples): what a bias update would have left of each."""
        start = values[..., :8].mean(axis=-1, keepdims=True)
        bias = np.concatenate([0 * start, lfilter([share], [1, share - 1], values - start)], axis=-1)
        return values - start - bias[..., self._arrived]

    def _left(self, choice: Choice | None, share: float) -> Floats:
        """What the bias update leaves of a choice's values, or of the results."""
        if (choice, share) not in self._lefts:
            values = self.values(choice).astype(float) if choice else self.samples.values
            self._lefts[choice, share] = self._unforeseen(values, share)
        return self._lefts[choice, share]

    def _solve(self, choices: tuple[Choice, ...], share: float) -> tuple[float, Floats, Floats]:
        if (choices, share) not in self._solved:
            self._solved[choices, share] = self._least_squares(choices, share)
        return self._solved[choices, share]

    def _least_squares(self, choices: tuple[Choice, ...], share: float) -> tuple[float, Floats, Floats]:
        """The loss, the gains and the errors. Upsets are cut down, and a gain of the wrong sign costs everything."""
        y = self._left(None, share)
        x = np.array([self._left(one, share) for one in choices]).reshape(-1, len(y)).T
        errors = y - x @ np.linalg.lstsq(x, y)[0]
        limit = _TAMED * robust_std(errors)
        gains = np.linalg.lstsq(x, y - errors + errors.clip(-limit, limit))[0]
        errors = (y - x @ gains).clip(-limit, limit)
        if (gains * self.signs[[one.column for one in choices]] < 0).any():
            return np.inf, gains, errors
        return len(y) * float(np.log(np.mean(errors**2) + 1e-300)), gains, errors

    def _odds(self, choice: Choice) -> float:
        """Beforehand. Of two responses that fit alike, the quicker is the likelier."""
        return (1 + choice.dead_time - self.lags[choice.column][0] + choice.time_constant) ** -0.5

    def best(self, most: int) -> Found:
        """A tag is added only if it gains more than the best of so many tries would by chance."""
        coarse = [
            Choice(column, lag, span)
            for column, (low, high) in enumerate(self.lags)
            for lag in np.unique(low + np.geomspace(1, high - low + 1, _COARSE_LAGS).round().astype(int) - 1).tolist()
            for span in _TIME_CONSTANTS
        ]
        table, choices = np.array([self.values(one) for one in coarse]), tuple[Choice, ...]()
        owners, odds = np.array([one.column for one in coarse]), np.array(list(map(self._odds, coarse)))
        tables, least_sizes = lru_cache(1)(lambda share: self._unforeseen(table, share)), 1e-6 * (table**2).sum(axis=1)

        def cost(some: tuple[Choice, ...], share: float) -> float:
            return self._solve(some, share)[0] + sum(2 * np.log(odds.sum() / self._odds(one)) for one in some)

        share = min(_BIAS_SHARES, key=lambda one: self._solve((), one)[0])
        while len(choices) < min(most, len(self.lags), len(self.samples.values) // 8):
            errors, x = self._solve(choices, share)[2], tables(share)
            if choices:
                basis = np.linalg.qr(np.array([self._left(one, share) for one in choices]).T)[0]
                x = x - (x @ basis) @ basis.T
            pulls, sizes = x @ errors, (x * x).sum(axis=1) + least_sizes
            left = np.maximum(1 - pulls**2 / (sizes * (errors @ errors) + 1e-300), 1e-12)
            merits = 2 * np.log(odds) - len(errors) * np.log(left)
            merits[np.isin(owners, [one.column for one in choices]) | (pulls * self.signs[owners] < 0)] = -np.inf
            grown = (*choices, coarse[int(merits.argmax())])
            grown_share = min(_BIAS_SHARES, key=lambda one: self._solve(grown, one)[0])
            grown = self._refined(grown, grown_share)
            if merits.max() == -np.inf or not cost(grown, grown_share) < cost(choices, share):
                break
            choices, share = grown, grown_share
        loss, gains, errors = self._solve(choices, share)
        effects = sum(gain * self.values(choice) for choice, gain in zip(choices, gains, strict=True))
        return Found(choices, gains, share, robust_std(errors), loss, float(np.median(self.samples.values - effects)))

    def _refined(self, choices: tuple[Choice, ...], share: float) -> tuple[Choice, ...]:
        """A slower filter and a shorter dead time look alike, so each tag's pair is moved together."""
        for place in [*reversed(range(len(choices)))] * 2:
            (column, lag, span), (low, high) = choices[place], self.lags[choices[place].column]
            at, reach = _TIME_CONSTANTS.index(span), 2 + lag // 6
            near = [
                Choice(column, int(np.clip(lag + move + round((span - other) / 2) * shifts, low, high)), other)
                for other in _TIME_CONSTANTS[max(at - 1, 0) : at + 2]
                for shifts in (0, 1)
                for move in {0, -1, 1, -reach // 2, reach // 2, -reach, reach}
            ]
            trials = ((*choices[:place], one, *choices[place + 1 :]) for one in dict.fromkeys([choices[place], *near]))
            choices = min(trials, key=lambda trial: self._solve(trial, share)[0])
        return choices
