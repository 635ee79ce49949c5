"""Variational Bayes for the mixture, in place of the paper's Eqs. 17-25. Every update raises the bound of Eq. 5.

The posterior is Dirichlet x Normal-Wishart x Normal x Gamma. Each row's two scale variables are integrated out given
its component. Degrees of freedom and the priors' scales are point estimates that raise the same bound.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, multigammaln

from lablag._utils.arrays import Floats, Ints
from lablag.models.mixture.components import VARIANCE_FLOOR, Components, design_matrix, log_student, noise_inflation

CONCENTRATION, MEAN_WEIGHT, NOISE_SHAPE = 1.0, 0.01, 1.0  # of the Dirichlet, Normal and Gamma priors
FREEDOM_CENTRE, FREEDOM_SPREAD = 2.3, 1.2  # log(nu - 1) has a normal prior
_LEAST_GAIN_VARIANCE, _LEAST_LEVEL_VARIANCE = 0.003, 0.3
_FREEDOM_STEPS = (0.7, 0.25, 0.06)  # of log(nu - 1), in turn


@dataclass(frozen=True)
class MixtureData:
    """The standardised rows that a mixture is fitted to, with the labelled ones first."""

    x: Floats  # (rows, features)
    y: Floats  # (labelled,)
    rounding: float  # a variance added to each squared error, so that a coarse target cannot be fitted exactly

    @cached_property
    def design(self) -> Floats:
        """Give the design matrix, of shape (features + 1, rows)."""
        return design_matrix(self.x)

    @cached_property
    def inverse_inflation(self) -> Floats:
        """Give 1 / c(x), which is below 1 for a row whose inputs are far from the rest."""
        return 1 / noise_inflation(self.x)

    def subset(self, labelled: Ints, unlabelled: Ints) -> MixtureData:
        """Give the data of some labelled and some unlabelled rows, each kind numbered from its own first row."""
        rows = np.concatenate([labelled, len(self.y) + unlabelled])
        return MixtureData(self.x[rows], self.y[labelled], self.rounding)


class MixturePrior(NamedTuple):
    """The hyperparameters of the priors that all components share."""

    scatter: Floats  # (features,): the diagonal of the Wishart's inverse scale; it has features + 2 degrees of freedom
    gains: Floats  # (features + 1,): the mean of w
    gain_variances: Floats
    noise_rate: float


@dataclass
class VariationalFit:
    """The variational posterior of a mixture, which `run` improves from the responsibilities it starts with.

    The responsibilities have the shape (components, rows).
    """

    data: MixtureData
    responsibilities: Floats
    shared_gains: Floats  # what each component's regression is drawn toward
    fixed_freedom: float | None = None
    bounds: list[float] = field(default_factory=list)
    forward_ratio: float = 1.0  # its mean square error on later rows, over that of one component, if that was tried

    def __post_init__(self) -> None:
        count, (_, features), labelled = len(self.responsibilities), self.data.x.shape, len(self.data.y)
        self.prior = MixturePrior(
            np.full(features, 0.3 * (features + 2)), self.shared_gains, np.full(features + 1, 9.0), 0.1
        )
        self.freedom, self.noise_freedom = np.full((2, count), self.fixed_freedom or 4.0)
        self.precision = np.full(count, 10.0)  # of the noise
        self._input_weights = self.responsibilities * self.data.inverse_inflation
        self._target_weights = self._input_weights[:, :labelled] / np.maximum(np.abs(self.data.y) / 3, 1) ** 2

    @property
    def bound(self) -> float:
        """Give the latest value of the evidence lower bound (Eq. 5)."""
        return self.bounds[-1]

    def run(self, iterations: int, tolerance: float) -> VariationalFit:
        """Iterate the updates until a round of them gains less than `tolerance` nats a row, or `iterations` end."""
        least_gain = tolerance * len(self.data.x)
        for _ in range(iterations):
            self._update_parameters()
            self._update_responsibilities()
            if len(self.bounds) > 6 and self.bound - self.bounds[-1 - len(_FREEDOM_STEPS)] < least_gain:
                break
        return self

    def _update_parameters(self) -> None:
        """Update the posteriors of the components' parameters, and the priors' scales (the M step)."""
        data, prior, features, labelled = self.data, self.prior, self.data.x.shape[1], len(self.data.y)
        self.counts = self.responsibilities.sum(axis=1)
        moments = np.array([(data.design * weights) @ data.design.T for weights in self._input_weights])
        self.mean_weights, self.wishart_freedom = MEAN_WEIGHT + moments[:, -1, -1], features + 2 + self.counts
        self.means = moments[:, :-1, -1] / self.mean_weights[:, None]
        scatter = moments[:, :-1, :-1] - moments[:, :-1, -1:] * self.means[:, None]
        scatter += np.eye(features) * (prior.scatter + VARIANCE_FLOOR * moments[:, -1:, -1:])
        self.roots = _inverse_roots(scatter / self.wishart_freedom[:, None, None]).mT

        design = data.design[:, :labelled]
        self.gain_moments = np.array([(design * weights) @ design.T for weights in self._target_weights])
        gain_precisions = self.precision[:, None, None] * self.gain_moments + np.diag(1 / prior.gain_variances)
        self.gain_roots = _inverse_roots(gain_precisions)
        cross_moments = (self._target_weights * data.y) @ design.T
        natural_means = self.precision[:, None] * cross_moments + prior.gains / prior.gain_variances
        self.gains = (self.gain_roots @ (self.gain_roots.mT @ natural_means[..., None]))[..., 0]
        self._squares = (data.y - self.gains @ design) ** 2 + _squared_norms(self.gain_roots.mT, design) + data.rounding
        self.noise_shapes = NOISE_SHAPE + self.responsibilities[:, :labelled].sum(axis=1) / 2
        self.precision = self.noise_shapes / (prior.noise_rate + (self._target_weights * self._squares).sum(axis=1) / 2)

        departures = (self.gains - prior.gains) ** 2 + (self.gain_roots**2).sum(axis=2)
        self.prior = MixturePrior(
            (features + 2) / (self.roots**2).sum(axis=1).mean(axis=0),
            prior.gains,
            np.maximum(departures.mean(axis=0), [*[_LEAST_GAIN_VARIANCE] * features, _LEAST_LEVEL_VARIANCE]),
            NOISE_SHAPE / float(self.precision.mean()),
        )

    def _update_responsibilities(self) -> None:
        """Update the degrees of freedom, the responsibilities and the rows' weights (the E step), and the bound."""
        data, features, labelled = self.data, self.data.x.shape[1], len(self.data.y)
        whitening = np.concatenate([self.roots, -self.roots @ self.means[..., None]], axis=2)
        distances = _squared_norms(whitening, data.design)
        distances += (features / self.mean_weights + VARIANCE_FLOOR * (self.roots**2).sum(axis=(1, 2)))[:, None]
        squares = self._squares * self.precision[:, None] * data.inverse_inflation[:labelled]
        self.freedom, logs = self._update_freedom(self.freedom, distances, features)
        self.noise_freedom, target_logs = self._update_freedom(self.noise_freedom, squares, 1)
        log_weights = digamma(CONCENTRATION + self.counts) - digamma((CONCENTRATION + self.counts).sum())
        log_precisions = np.log(self.precision / self.noise_shapes) + digamma(self.noise_shapes)
        logs += (log_weights + self._log_determinants() / 2)[:, None]
        logs[:, :labelled] += target_logs + log_precisions[:, None] / 2
        largest = logs.max(axis=0)
        shares = np.exp((logs - largest).clip(-60))
        totals = shares.sum(axis=0)
        self.responsibilities, self.row_bounds = shares / totals, largest + np.log(totals)
        self.bounds.append(float(self.row_bounds.sum() - self._kl_divergence()))
        nu, nu_y = self.freedom[:, None], self.noise_freedom[:, None]
        self._input_weights = self.responsibilities * (nu + features) / (nu + distances)
        self._target_weights = (
            self.responsibilities[:, :labelled] * (nu_y + 1) / (nu_y + squares) * data.inverse_inflation[:labelled]
        )

    def _update_freedom(self, freedom: Floats, squared: Floats, dimensions: int) -> tuple[Floats, Floats]:
        """Give the best of a few nearby degrees of freedom for each component, and the log densities there.

        The usual fixed-point update would only creep.
        """
        if self.fixed_freedom:
            return freedom, log_student(squared, freedom, dimensions)
        step = _FREEDOM_STEPS[len(self.bounds) % len(_FREEDOM_STEPS)]
        tried = 1 + (freedom - 1) * np.exp(step * np.array([[0], [-1], [1]]))
        logs = log_student(squared, tried, dimensions)
        likelihoods = np.einsum("tkn,kn->tk", logs, self.responsibilities[:, : squared.shape[1]])
        best = (likelihoods + log_freedom_prior(np.log(tried - 1))).argmax(axis=0), np.arange(len(freedom))
        return tried[best], logs[best]

    def _log_determinants(self) -> Floats:
        """Give E[log |Lambda|], the expected log determinant of each component's precision."""
        features, freedom = self.means.shape[1], self.wishart_freedom[:, None]
        return (digamma((freedom - np.arange(features)) / 2) + self._log_scales()).sum(axis=1)

    def _log_scales(self) -> Floats:
        """Give the terms, one for each feature, of log |2W|, where W is a component's Wishart scale matrix."""
        return np.log(2 * self.roots.diagonal(axis1=1, axis2=2) ** 2 / self.wishart_freedom[:, None])

    def _kl_divergence(self) -> float:
        """Give the Kullback-Leibler divergence of the parameters' posterior from their prior."""
        prior, (count, features) = self.prior, self.means.shape
        alphas, freedom, first = CONCENTRATION + self.counts, self.wishart_freedom, features + 2
        weights = (
            gammaln(alphas.sum()) - gammaln(count * CONCENTRATION) - (gammaln(alphas) - gammaln(CONCENTRATION)).sum()
        )
        weights += self.counts @ (digamma(alphas) - digamma(alphas.sum()))
        ratio = MEAN_WEIGHT / self.mean_weights
        squared_means = ((self.roots @ self.means[..., None]) ** 2).sum(axis=(1, 2))
        means = features * (ratio - 1 - np.log(ratio)) + MEAN_WEIGHT * squared_means
        wishart = self.counts * self._log_determinants() - freedom * (self._log_scales().sum(axis=1) + features)
        wishart += (self.roots**2).sum(axis=1) @ prior.scatter - first * np.log(prior.scatter / 2).sum()
        wishart += 2 * (multigammaln(first / 2, features) - multigammaln(freedom / 2, features))
        gains = ((self.gains - prior.gains) ** 2 + (self.gain_roots**2).sum(axis=2)) / prior.gain_variances - 1
        gains += np.log(prior.gain_variances / self.gain_roots.diagonal(axis1=1, axis2=2) ** 2)
        shapes, rates = self.noise_shapes, self.noise_shapes / self.precision
        noise = (shapes - NOISE_SHAPE) * digamma(shapes) - gammaln(shapes) + gammaln(NOISE_SHAPE)
        noise += NOISE_SHAPE * np.log(rates / prior.noise_rate) + shapes * (prior.noise_rate / rates - 1)
        learned = np.append(self.freedom, self.noise_freedom)
        tails = 0 if self.fixed_freedom else log_freedom_prior(np.log(learned - 1)).sum()
        return float(weights + (means.sum() + wishart.sum() + gains.sum()) / 2 + noise.sum() - tails)

    @property
    def components(self) -> Components:
        """Give the components' parameters at the posterior's means."""
        alphas = CONCENTRATION + self.counts
        return Components(
            np.log(alphas / alphas.sum()),
            self.means,
            self.roots,
            self.freedom,
            self.gains,
            self.precision**-0.5,
            self.noise_freedom,
        )


def log_freedom_prior(log_excess: Floats) -> Floats:
    """Give the log prior density of log(nu - 1), up to a constant."""
    return -(((log_excess - FREEDOM_CENTRE) / FREEDOM_SPREAD) ** 2) / 2


def _inverse_roots(matrices: Floats) -> Floats:
    """Give the Cholesky factor of each matrix's inverse.

    Inverting first would fail where a component holds one repeated row.
    """
    upper = np.linalg.cholesky(matrices[:, ::-1, ::-1])[:, ::-1, ::-1]
    return np.linalg.inv(upper).mT


def _squared_norms(matrices: Floats, columns: Floats) -> Floats:
    """Give the squared length of each matrix times each column, in the shape (components, rows)."""
    return np.array([np.einsum("dn,dn->n", product, product) for product in (one @ columns for one in matrices)])
