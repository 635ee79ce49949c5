"""The joint posterior of every input's gain, dead time and time constant, under noise that drifts.

What no input explains is mostly slow, and least squares would take it for knowledge. So the noise is white plus two
exponential terms, fitted by restricted likelihood, and a Gibbs sampler draws each input's response given the others'.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from lablag._utils.arrays import Floats, Ints
from lablag.control.identification.responses import CandidateResponses

_GAIN_PRIOR = 3.0  # standard deviations of the target for one of an input
_LEVEL_PRIOR = 100.0
_SWEEPS = (10, 15, 270)  # in each round; the noise is fitted again between them
_BURN_IN = 20
_MOST_FOR_NOISE = 400  # consecutive results
_FIRST_NOISE = np.log([0.05, 0.1, 0.1, 3.0, 100.0])  # three variances, and two time scales in lab intervals
_NOISE_PRIOR = np.array([4.0, 4.0, 4.0, 1.2, 1.2])  # standard deviations of those logarithms


@dataclass(frozen=True)
class ResponsePosterior:
    """Draws of each input's response, with the whitened regression of the likeliest ones."""

    gains: Floats  # (draws, inputs)
    choices: Ints  # among each input's candidates
    factor: Floats  # the Cholesky factor of the noise's covariance
    design: Floats  # (samples, inputs + 1): the inputs' mean responses and a constant
    values: Floats

    def whitened(self, columns: Floats) -> Floats:
        """Take the noise's correlation out of series at the samples."""
        return solve_triangular(self.factor, columns, lower=True)

    @property
    def residuals(self) -> Floats:
        """What the mean responses leave of the values, whitened."""
        design, values = self.whitened(self.design), self.whitened(self.values)
        return values - design @ np.linalg.lstsq(design, values)[0]


def sample_posterior(
    candidates: Sequence[CandidateResponses], times: Floats, values: Floats, seed: int
) -> ResponsePosterior:
    """Draw from the posterior. `times` are in lab intervals, and inputs and values on a scale of about 1."""
    random, noise = np.random.default_rng(seed), _FIRST_NOISE
    choices = np.array([[int(one.log_prior.argmax()) for one in candidates]])
    for sweeps in _SWEEPS:
        if len(choices) > 1:
            noise = _fit_noise(noise, times, _design(candidates, choices[-1:]), values)
        factor = cholesky(_covariance(noise, times), lower=True)
        gains, choices = _gibbs(candidates, factor, values, choices[-1], sweeps, random)
    return ResponsePosterior(
        gains[_BURN_IN:], choices[_BURN_IN:], factor, _design(candidates, choices[_BURN_IN:]), values
    )


def _design(candidates: Sequence[CandidateResponses], choices: Ints) -> Floats:
    """Give each input's mean regressor over some draws, and a constant."""
    columns = [one.regressors[:, own].mean(axis=1) for one, own in zip(candidates, choices.T, strict=True)]
    return np.column_stack([*columns, np.ones(len(columns[0]))])


def _precision(inputs: int) -> Floats:
    """Give the prior precision of the gains and of the constant."""
    return np.append(np.full(inputs, _GAIN_PRIOR), _LEVEL_PRIOR) ** -2.0


def _covariance(noise: Floats, times: Floats) -> Floats:
    white, quick, slow, quick_life, slow_life = np.exp(noise)
    apart = np.abs(times[:, None] - times)
    drift = quick * np.exp(-np.minimum(apart / quick_life, 40)) + slow * np.exp(-np.minimum(apart / slow_life, 40))
    return drift + (white + 1e-8) * np.eye(len(times))


def _fit_noise(start: Floats, times: Floats, design: Floats, values: Floats) -> Floats:
    """Find the likeliest noise, with the gains integrated out. A long record is taken in blocks."""
    blocks = np.array_split(np.arange(len(times)), -(-len(times) // _MOST_FOR_NOISE))
    table, precision = np.column_stack([design, values]), np.diag(np.append(_precision(design.shape[1] - 1), 0))

    def loss(noise: Floats) -> float:
        gram, size = precision.copy(), 0.0
        for rows in blocks:
            factor = cholesky(_covariance(noise, times[rows]), lower=True, check_finite=False)
            white = solve_triangular(factor, table[rows], lower=True, check_finite=False)
            gram, size = gram + white.T @ white, size + np.log(factor.diagonal()).sum()
        *pivots, residual = np.linalg.cholesky(gram + 1e-9 * np.eye(len(gram))).diagonal()
        return size + np.log(pivots).sum() + residual**2 / 2 + (((noise - _FIRST_NOISE) / _NOISE_PRIOR) ** 2).sum() / 2

    return minimize(loss, start, method="L-BFGS-B", bounds=[(-14, 8)] * 5, options={"maxiter": 12, "eps": 1e-5}).x


def _gibbs(
    candidates: Sequence[CandidateResponses],
    factor: Floats,
    values: Floats,
    start: Ints,
    sweeps: int,
    random: np.random.Generator,
) -> tuple[Floats, Ints]:
    """Draw each input's response in turn, with all gains integrated out, and then the gains."""
    white = [solve_triangular(factor, one.regressors, lower=True) for one in candidates]
    constant, y = solve_triangular(factor, np.column_stack([np.ones(len(values)), values]), lower=True).T
    precision, choices = _precision(len(white)), start.copy()
    sizes, crosses = [(one**2).sum(axis=0) + precision[0] for one in white], [y @ one for one in white]
    design = np.column_stack([*(one[:, choice] for one, choice in zip(white, choices, strict=True)), constant])
    gains, draws = [], []
    for _ in range(sweeps):
        for place, own in enumerate(white):
            others = np.delete(design, place, axis=1)
            root = np.linalg.cholesky(others.T @ others + np.diag(np.delete(precision, place)))
            basis = solve_triangular(root, others.T, lower=True)
            shared = basis @ own
            size = np.maximum(sizes[place] - (shared**2).sum(axis=0), precision[0])
            evidence = ((crosses[place] - (basis @ y) @ shared) ** 2 / size - np.log(size)) / 2
            choices[place] = (evidence + candidates[place].log_prior + random.gumbel(size=len(size))).argmax()
            design[:, place] = own[:, choices[place]]
        root = np.linalg.cholesky(design.T @ design + np.diag(precision))
        mean = solve_triangular(root, design.T @ y, lower=True)
        gains.append(solve_triangular(root.T, mean + random.normal(size=len(mean)))[:-1])
        draws.append(choices.copy())
    return np.array(gains), np.array(draws)
