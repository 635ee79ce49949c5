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
from lablag.models.mixture.coordinates import Reparameterisation, components_at
from lablag.models.mixture.features import learn_projection
from lablag.models.mixture.predictor import MixturePredictor, PredictiveDistribution
from lablag.models.mixture.structure import fit_variational
from lablag.models.mixture.variational import MixtureData, VariationalFit

_KEPT_DRAWS = 48
_UNKNOWN_NOISE = 5.0  # robust standard deviations of the target
_ROUNDING = 1 / 12  # the variance of rounding, in squared steps
_MOST_COMPONENTS = 64
_MOST_WORK = 4e6  # rows x components x (features + 4)^2, for which sampling takes about a minute
_FEWEST_TO_SAMPLE = 50  # labelled rows
_SMALL, _RECOGNISED = 0.25, 0.35  # a component's share, and the chance that the inputs alone give it on its own rows


@dataclass(eq=False, repr=False)
class StudentTMixtureRegressor(WindowRegressor):
    """A Student-t mixture over the inputs, with a linear regression and Student-t noise in each component.

    This is the VMSTMR model. If the sampler does not converge, `fit` gives a ConvergenceWarning and keeps the
    variational fit.

    Parameters
    ----------
    n_components : int, optional
        The number of components. By default the variational bound chooses it.
    max_components : int, default=8
        The most components to choose, up to 64.
    forward : bool, default=False
        Whether to keep only as many components as lower the error on later rows, as time series need.
    inference : {"auto", "hmc", "variational"}, default="auto"
        "hmc" is the paper's alternation of variational Bayes and Hamiltonian Monte Carlo. "auto" is that too, unless
        the data are too few to sample well or too many to sample in about a minute.
    degrees_of_freedom : float, optional
        The degrees of freedom of every Student-t distribution, above 1. By default they are learned. A very large
        number gives a Gaussian mixture.
    max_features : int, default=8
        The most features that windows are reduced to, and tables of more than 32 columns or of too few rows.
    chains : int, default=4
        The number of the sampler's chains.
    draws : int, default=500
        The number of draws kept from each chain.
    tolerance : float, default=0.1
        The change at which the alternation stops (Eq. 33), as a share of the divergence, or in nats once that is below
        1.
    random_state : int or None, default=0
        The seed of the starts and of the sampler.

    Attributes
    ----------
    n_components_ : int
        The number of components.
    chain_ : dict or None
        The sampler's acceptance, effective sample size, R-hat, divergences and whether it converged, or None if it did
        not run.
    bounds_ : list of float
        The variational bound by iteration, in nats.
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import StudentTMixtureRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[100:] += 8  # a second operating mode
    >>> y = np.repeat([-1, 2], 100) * X[:, 0]
    >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
    >>> model.score(X, y) > 0.99
    True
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
        """Reduce the windows to features, fit the mixture by variational Bayes, and draw from its posterior."""
        self._check_settings()
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        labelled = ~np.isnan(y)
        middle, unit, levels = float(np.median(y[labelled])), robust_std(y[labelled]), np.unique(y[labelled])
        resolution = np.diff(levels).min() / unit if 1 < len(levels) < labelled.sum() / 2 else 0.0
        y = ((y - middle) / unit).clip(-1e6, 1e6)
        with one_blas_thread():
            projection, x = learn_projection(windows, y, self.max_features, random)
            rounding = _ROUNDING * min(resolution, 1.5) ** 2 + 1e-9
            data = MixtureData(np.concatenate([x[labelled], x[~labelled]]), y[labelled], float(rounding))
            fit = fit_variational(
                data, self.n_components, self.max_components, self.degrees_of_freedom, random, forward=self.forward
            )
            fit = self._revise_fit(fit)
            frame, (centre, draws) = Reparameterisation.about(fit), self._posterior_draws(fit, random)
        self.n_components_, self.bounds_ = len(fit.counts), fit.bounds
        self.diagnostics_ = {"chain": self.chain_, "features": x.shape[1], "forward_ratio": fit.forward_ratio}
        self.mixture_ = MixturePredictor(
            projection,
            middle,
            unit,
            data.rounding,
            _widen_unlabelled_modes(components_at(frame, centre), fit),
            _widen_unlabelled_modes(components_at(frame, draws), fit),
            fit.gain_moments,
            fit.prior.gain_variances,
            _find_modes(fit),
        )
        return self.mixture_

    def _revise_fit(self, fit: VariationalFit) -> VariationalFit:
        """Let a subclass change the variational fit before sampling begins."""
        return fit

    def _check_settings(self) -> None:
        """Raise an error for a parameter of the wrong type or out of its range."""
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

    def _posterior_draws(self, fit: VariationalFit, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Give the posterior's mean and a few draws in the sampler's coordinates, and set `chain_`.

        They come from Hamiltonian Monte Carlo if that runs and converges, and otherwise from the variational fit.
        """
        shape, (rows, features) = Reparameterisation.about(fit).units.shape, fit.data.x.shape
        can_sample = len(fit.data.y) >= _FEWEST_TO_SAMPLE and rows * shape[0] * (features + 4) ** 2 <= _MOST_WORK
        self.chain_: dict[str, Any] | None = None
        if self.inference == "hmc" or (self.inference == "auto" and can_sample):
            from lablag.models.mixture.density import LogPosterior
            from lablag.models.mixture.sampling import HamiltonianSampler

            sampler = HamiltonianSampler(LogPosterior.of(fit), shape[0] * shape[1], random)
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
        """Update each mode's regression with new results, without a refit. The first call is a whole `fit`.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.
        y : array-like of shape (samples,)
            The target. NaN marks an unlabelled row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureRegressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> y = np.repeat([-1, 2], 100) * X[:, 0]
        >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
        >>> before = model.predict(X[:100]).mean()
        >>> bool(model.partial_fit(X[:100], y[:100] + 1).predict(X[:100]).mean() > before)
        True
        """
        if not hasattr(self, "mixture_"):
            return self.fit(X, y)
        windows, target, old = self._windows(X), column_or_1d(y, dtype=np.float64), self.mixture_
        check_consistent_length(windows, target)
        gains, moments, _ = old.absorb(old.regressions, windows, np.where(np.isinf(target), np.nan, target))[-1]
        draws = replace(old.draws, gains=old.draws.gains + gains - old.posterior_mean.gains)
        centre = replace(old.posterior_mean, gains=gains)
        self.predictor_ = self.mixture_ = replace(old, posterior_mean=centre, draws=draws, moments=moments)
        return self

    def predict_distribution(self, X: ArrayLike) -> PredictiveDistribution:
        """Give the distribution of a new result at each row.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        PredictiveDistribution
            An object with the methods `cdf(y)`, `quantile(share)` and `interval(coverage)`.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureRegressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> y = np.repeat([-1, 2], 100) * X[:, 0]
        >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
        >>> lower, upper = model.predict_distribution(X[:3]).interval(0.9)
        >>> (lower < upper).tolist()
        [True, True, True]
        """
        windows = self._windows(X)
        return self.mixture_.distribution(windows)

    def mode_probabilities(self, X: ArrayLike) -> Floats:
        """Give each operating mode's probability, from the inputs alone.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples, modes)
            The probabilities. A small component that only holds outliers is no mode.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureRegressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> y = np.repeat([-1, 2], 100) * X[:, 0]
        >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
        >>> model.mode_probabilities(X).shape
        (200, 2)
        """
        windows = self._windows(X)
        return self.mixture_.mode_probabilities(windows)

    def predict_mode(self, X: ArrayLike) -> Ints:
        """Give each row's likeliest operating mode, from the inputs alone.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of int of shape (samples,)
            The modes, numbered from 0.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureRegressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> y = np.repeat([-1, 2], 100) * X[:, 0]
        >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
        >>> sorted(model.predict_mode([[0, 0], [8, 8]]).tolist())
        [0, 1]
        """
        return self.mode_probabilities(X).argmax(axis=1)

    def unusualness(self, X: ArrayLike) -> Floats:
        """Measure how unusual each row's inputs are for its likeliest mode.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples,)
            The share of the mode, from 0 to 1, that lies nearer to the mode's centre than the row does.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureRegressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> y = np.repeat([-1, 2], 100) * X[:, 0]
        >>> model = StudentTMixtureRegressor(2, inference="variational").fit(X, y)
        >>> (model.unusualness([[0, 0], [-9, 9]]) > 0.99).tolist()
        [False, True]
        """
        windows = self._windows(X)
        return self.mixture_.unusualness(windows)


def _widen_unlabelled_modes(components: Components, fit: VariationalFit) -> Components:
    """Give very wide noise to each component with no labelled row, whose regression is only its prior."""
    unknown = fit.responsibilities[:, : len(fit.data.y)].sum(axis=1) < 1
    noise = np.where(unknown, _UNKNOWN_NOISE, components.noise_scale)
    freedom = np.where(unknown, 1, components.noise_freedom)
    return replace(components, noise_scale=noise, noise_freedom=freedom)


def _find_modes(fit: VariationalFit) -> Flags:
    """Mark the components that are operating modes: those that are large, or that the inputs alone identify."""
    shares = fit.counts / fit.counts.sum()
    recognised = (fit.components.gates(fit.data.x) * fit.responsibilities).sum(axis=1) / (fit.counts + 1e-9)
    return (shares >= min(_SMALL, shares.max())) | (recognised >= _RECOGNISED)
