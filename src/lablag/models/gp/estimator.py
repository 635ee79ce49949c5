"""The Gaussian process as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lablag._utils.arrays import Floats
from lablag.models.base import WindowRegressor
from lablag.models.gp.learning import Hyperparameters, learn_process
from lablag.models.gp.posterior import ProcessPredictor


@dataclass(eq=False, repr=False)
class GaussianProcess(WindowRegressor):
    """A Gaussian process with a learned relevance for each tag and lag, and with terms that drift in time.

    Alone it predicts the steady part. In a sensor it also follows each new result.

    Parameters
    ----------
    curved : bool, default=True
        Whether the kernel has nonlinear terms.
    warped : bool, default=True
        Whether a logarithmic transform of the target is learned.
    smooth_lags : bool, default=True
        Whether the gains of neighbouring lags are expected to be alike.
    baseline : bool, default=True
        Whether a learned share of each tag's slow average is taken off it, which cancels an instrument's drift.
    steps : int, default=80
        The number of Adam steps that learn the hyperparameters. Up to twice as many are taken if the rows fill several
        blocks.
    block : int, default=400
        The number of consecutive labelled rows in each such step, from 2 to 4096.
    memory : int, default=768
        The number of latest labelled rows that predictions rest on, from 16 to 4096.

    Attributes
    ----------
    kernel_ : Kernel
        The learned covariance function. Its `relevances`, of shape (steps, tags), weigh the features.
    hyperparameters_ : dict of ndarray
        What describes the kernel and the warp, for a later fit to `start` from.
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import GaussianProcess
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
    >>> model = GaussianProcess(curved=False, steps=20).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
    """

    curved: bool = True
    warped: bool = True
    smooth_lags: bool = True
    baseline: bool = True
    steps: int = 80
    block: int = 400
    memory: int = 768

    def fit(
        self, X: ArrayLike, y: ArrayLike, times: ArrayLike | None = None, start: Hyperparameters | None = None
    ) -> Self:
        """Learn the hyperparameters, and condition on the latest labelled rows.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : array-like of shape (samples,)
            The target. NaN marks an unlabelled row.
        times : array-like of shape (samples,) or (samples, 2), optional
            Each row's time, in units of the usual interval between labelled rows. By default those rows are evenly
            spaced. A second column holds the start of each row's batch, and gives each batch terms of its own.
        start : dict of ndarray, optional
            The `hyperparameters_` of a fit with the same settings, lags and tags, to some of the same rows. Learning
            goes on from them, and takes half the steps.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import GaussianProcess
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
        >>> model = GaussianProcess(steps=2).fit(X, y, times=np.arange(200))
        >>> model.kernel_.relevances.shape
        (4, 3)
        """
        self._times = None if times is None else np.asarray(times, float)
        self._start = start
        return super().fit(X, y)

    @property
    def learning_settings(self) -> dict[str, Any]:
        """The settings that say how the hyperparameters are learned."""
        return {name: value for name, value in self.get_params().items() if name != "memory"}

    def _train(self, windows: Floats, y: Floats) -> ProcessPredictor:
        """Learn the kernel and warp from the labelled rows, and keep the latest rows to condition on."""
        if not (self.steps >= 0 and 2 <= self.block <= 4096 and 16 <= self.memory <= 4096):
            raise ValueError("steps must be 0 or more, block from 2 to 4096, and memory from 16 to 4096")
        labelled = ~np.isnan(y)
        windows, y = windows[labelled], y[labelled]
        times = np.arange(float(len(y))) if self._times is None else self._times[labelled]
        self.kernel_, warp, self.hyperparameters_ = learn_process(
            windows, times, y, self._start, **self.learning_settings
        )
        latest = slice(-self.memory, None)
        return ProcessPredictor(self.kernel_, warp, self.memory, windows[latest], times[latest], y[latest])
