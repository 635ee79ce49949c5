"""The Gaussian process as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lablag._utils.arrays import Floats
from lablag.models.base import WindowRegressor
from lablag.models.gp.kernel import TERMS
from lablag.models.gp.learning import Family, learn
from lablag.models.gp.posterior import ProcessPredictor
from lablag.models.gp.warp import Warp


@dataclass(eq=False, repr=False)
class GaussianProcess(WindowRegressor):
    """A Gaussian process with a learned relevance for each tag and lag, and with terms that drift in time.

    `curved` adds nonlinear terms. `warped` learns a transform of the target. `smooth_lags` expects neighbouring
    lags to act alike. `baseline` takes a learned share of each tag's slow average off it.

    Settings take `steps` Adam steps on blocks of `block` rows, and estimates rest on the latest
    `memory` rows. Alone it predicts the steady part; in a sensor it also follows each new result.
    """

    curved: bool = True
    warped: bool = True
    smooth_lags: bool = True
    baseline: bool = True
    steps: int = 80
    block: int = 400
    memory: int = 768

    def fit(self, X: ArrayLike, y: ArrayLike, times: ArrayLike | None = None) -> Self:
        """`times` are in usual intervals between labelled rows. By default those rows are evenly spaced."""
        self._times = None if times is None else np.asarray(times, float)
        return super().fit(X, y)

    def _train(self, windows: Floats, y: Floats) -> ProcessPredictor:
        if not (self.steps >= 0 and 2 <= self.block <= 4096 and 16 <= self.memory <= 4096):
            raise ValueError("steps must be 0 or more, block from 2 to 4096, and memory from 16 to 4096")
        labelled = ~np.isnan(y)
        windows, y = windows[labelled], y[labelled]
        times = np.arange(float(len(y))) if self._times is None else self._times[labelled]
        # The tenth keeps an average over long lags, which hardly varies, from being scaled up without limit.
        scale = windows.std(axis=0) + 0.1 * windows.std(axis=(0, 1))
        scale[scale <= 1e-12 * np.abs(windows).max(axis=0)] = 1.0
        terms = tuple(name for name, term in TERMS.items() if self.curved or term.features in ("none", "linear"))
        family = Family(
            windows.mean(axis=0), scale, Warp.straight(y), terms, self.warped, self.smooth_lags, self.baseline
        )
        self.kernel_, warp = learn(family, windows, times, y, self.steps, self.block)
        latest = slice(-self.memory, None)
        return ProcessPredictor(self.kernel_, warp, self.memory, windows[latest], times[latest], y[latest])
