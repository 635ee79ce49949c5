"""The mixture as a scikit-learn regressor."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_consistent_length, column_or_1d

from lablag._utils.arrays import Flags, Floats, Ints, evenly, robust_std
from lablag._utils.threads import one_blas_thread
from lablag.models.base import WindowRegressor
from lablag.models.mixture.components import Components
from lablag.models.mixture.coordinates import Frame, components_at
from lablag.models.mixture.features import learn_projection
from lablag.models.mixture.predictor import MixturePredictor, PredictiveDistribution
from lablag.models.mixture.structure import fit_variational
from lablag.models.mixture.variational import Data, Variational

_KEPT_DRAWS = 48
_UNKNOWN_NOISE = 5.0  # spreads of the target
_ROUNDING = 1 / 12  # the variance of rounding, in squared steps
_MOST_COMPONENTS = 64
_MOST_WORK = 4e6  # rows x components x (features + 4)^2, for which sampling takes about a minute
_FEWEST_TO_SAMPLE = 50  # labelled rows
_SMALL, _RECOGNISED = 0.25, 0.35  # a component's share, and the chance that the inputs alone give it on its own rows


@dataclass(eq=False, repr=False)
class StudentTMixtureRegressor(WindowRegressor):
    """A Student-t mixture over the inputs, with a linear regression and Student-t noise in each component.

    After `fit`, `n_components_` is the number of components and `bounds_` the variational bound by iteration.
    `chain_` has the sampler's acceptance, effective sample size, R-hat, divergences and whether it converged, or is
    None if it did not run. A poor chain gives a ConvergenceWarning, and the variational fit is kept in its place.

    Parameters
    ----------
    n_components : None chooses up to `max_components`, by the bound.
    forward : With time series, keep only as many components as lower the error on later rows.
    inference : "variational", "hmc" for the paper's alternation of both, or "auto", which is "hmc" unless the data
        are too few to sample well or too many to sample in about a minute.
    degrees_of_freedom : None learns them. A very large number gives a Gaussian mixture.
    max_features : What windows, and tables of more than 32 columns or of too few rows, are reduced to.
    chains, draws : Of the sampler; `draws` is for each chain.
    tolerance : Of Eq. 33, as a share of the divergence, or in nats once that is below 1.
    random_state : Seeds the starts and the sampler.
    """

    n_components: int | None = None
    max_components: int = 8
    forward: bool = False
    inference: str = "auto"
    degrees_of_freedom: float | None = None
    max_features: int = 8
    chains: int = 4
    draws: int = 500
    tolerance: float = 0.1
    random_state: int | None = 0

    def _train(self, windows: Floats, y: Floats) -> MixturePredictor:
        self._check_settings()
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        labelled = ~np.isnan(y)
        middle, unit, levels = float(np.median(y[labelled])), robust_std(y[labelled]), np.unique(y[labelled])
        resolution = np.diff(levels).min() / unit if 1 < len(levels) < labelled.sum() / 2 else 0.0
        y = ((y - middle) / unit).clip(-1e6, 1e6)
        with one_blas_thread():
            projection, x = learn_projection(windows, y, self.max_features, random)
            rounding = _ROUNDING * min(resolution, 1.5) ** 2 + 1e-9
            data = Data(np.concatenate([x[labelled], x[~labelled]]), y[labelled], rounding)
            fit = fit_variational(
                data, self.n_components, self.max_components, self.degrees_of_freedom, random, forward=self.forward
            )
            fit = self._mended(fit)
            frame, (centre, draws) = Frame.about(fit), self._posterior(fit, random)
        self.n_components_, self.bounds_ = len(fit.counts), fit.bounds
        self.diagnostics_ = {"chain": self.chain_, "features": x.shape[1], "forward_ratio": fit.forward_ratio}
        self.mixture_ = MixturePredictor(
            projection,
            middle,
            unit,
            data.rounding,
            _unsure_without_labels(components_at(frame, centre), fit),
            _unsure_without_labels(components_at(frame, draws), fit),
            fit.gain_moments,
            fit.prior.gain_variances,
            _are_modes(fit),
        )
        return self.mixture_

    def _mended(self, fit: Variational) -> Variational:
        return fit

    def _check_settings(self) -> None:
        for name, least, most in [
            ("max_components", 1, _MOST_COMPONENTS),
            ("max_features", 2, 32),
            ("chains", 2, 64),
            ("draws", 20, 100_000),
            *([("n_components", 1, _MOST_COMPONENTS)] if self.n_components is not None else []),
        ]:
            check_scalar(getattr(self, name), name, Integral, min_val=least, max_val=most)
        if self.degrees_of_freedom is not None:
            check_scalar(
                self.degrees_of_freedom, "degrees_of_freedom", Real, min_val=1, max_val=1e6, include_boundaries="right"
            )
        if self.inference not in ("auto", "hmc", "variational"):
            raise ValueError(f"inference must be 'auto', 'hmc' or 'variational', not {self.inference!r}")

    def _posterior(self, fit: Variational, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Its mean and a few draws, in the frame's coordinates."""
        shape, (rows, features) = Frame.about(fit).units.shape, fit.data.x.shape
        suits = len(fit.data.y) >= _FEWEST_TO_SAMPLE and rows * shape[0] * (features + 4) ** 2 <= _MOST_WORK
        self.chain_: dict[str, Any] | None = None
        if self.inference == "hmc" or (self.inference == "auto" and suits):
            from lablag.models.mixture.density import Posterior
            from lablag.models.mixture.sampling import Sampler

            sampler = Sampler(Posterior.of(fit), shape[0] * shape[1], random)
            draws, self.chain_ = sampler.sample(self.chains, self.draws, self.tolerance)
            if self.chain_["converged"]:
                draws = draws.reshape(-1, *shape)
                kept = draws[evenly(len(draws), _KEPT_DRAWS)]
                return draws.mean(axis=0), kept - kept.mean(axis=0) + draws.mean(axis=0)
            problems = "; ".join(self.chain_["problems"])
            warnings.warn(f"The chain is poor ({problems}), so the variational fit is used.", ConvergenceWarning, 4)
        half = random.normal(size=(_KEPT_DRAWS // 2, *shape))
        return np.zeros(shape), np.concatenate([half, -half])

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Take new results into each mode's regression, without a refit. The first call is a whole `fit`."""
        if not hasattr(self, "mixture_"):
            return self.fit(X, y)
        windows, target, old = self._windows(X), column_or_1d(y, dtype=np.float64), self.mixture_
        check_consistent_length(windows, target)
        gains, moments, _ = old.absorb(old.regressions, windows, np.where(np.isinf(target), np.nan, target))[-1]
        draws = replace(old.draws, gains=old.draws.gains + gains - old.centre.gains)
        centre = replace(old.centre, gains=gains)
        self.predictor_ = self.mixture_ = replace(old, centre=centre, draws=draws, moments=moments)
        return self

    def predict_distribution(self, X: ArrayLike) -> PredictiveDistribution:
        """Of a new result at each row. It has `cdf(y)`, `quantile(share)` and `interval(coverage)`."""
        windows = self._windows(X)
        return self.mixture_.distribution(windows)

    def mode_probabilities(self, X: ArrayLike) -> Floats:
        """(rows, modes), from the inputs alone."""
        windows = self._windows(X)
        return self.mixture_.mode_probabilities(windows)

    def predict_mode(self, X: ArrayLike) -> Ints:
        return self.mode_probabilities(X).argmax(axis=1)

    def unusualness(self, X: ArrayLike) -> Floats:
        """From 0 to 1: the share of the row's mode that is more usual than the row."""
        windows = self._windows(X)
        return self.mixture_.unusualness(windows)


def _unsure_without_labels(components: Components, fit: Variational) -> Components:
    """A mode seen only in unlabelled rows has its prior for a regression, which promises far too much."""
    unknown = fit.responsibilities[:, : len(fit.data.y)].sum(axis=1) < 1
    noise, freedom = np.where(unknown, _UNKNOWN_NOISE, components.noise), np.where(unknown, 1, components.noise_freedom)
    return replace(components, noise=noise, noise_freedom=freedom)


def _are_modes(fit: Variational) -> Flags:
    shares = fit.counts / fit.counts.sum()
    recognised = (fit.components.gates(fit.data.x) * fit.responsibilities).sum(axis=1) / (fit.counts + 1e-9)
    return (shares >= min(_SMALL, shares.max())) | (recognised >= _RECOGNISED)
