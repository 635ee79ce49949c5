"""Where the training data supports advice: which variables moved independently, and at which operating points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag.storage.stored import Stored

_MOST_POINTS = 1000
_RARE = 0.01  # the share of the record that lies beyond the edge
_NEAR_IN_TIME = 0.03  # of the record; such rows are nearly copies, and would vouch for each other
_SEGMENTS, _FEWEST_SEGMENTS = 12, 3
_LEAST_OF_STD, _LEAST_OF_SPAN = 0.15, 0.01  # of a variable's standard deviation, and of the span of its limits


def moved_independently(windows: Floats, column: int, span: float) -> bool:
    """Tell whether the driver in `column` made, at several times, lasting moves that the others do not explain.

    Windows are (rows, bands, drivers), standardised, and `span` is that of its limits on the same scale.
    """
    own, others = windows[:, -1, column], np.delete(windows, column, axis=2)[:, -3:].reshape(len(windows), -1)
    others = np.column_stack([others, np.ones(len(own))])
    residuals = own - others @ np.linalg.lstsq(others, own)[0]
    # Noise does not last two steps, so it drops out of this covariance.
    parts = [part - part.mean() for part in np.array_split(residuals, min(_SEGMENTS, len(residuals) // 4))]
    lasting = np.sort([np.mean(part[2:] * part[:-2]) for part in parts])[-min(_FEWEST_SEGMENTS, len(parts))]
    noise = np.median(np.abs(np.diff(own))) ** 2
    return bool(lasting > max((_LEAST_OF_STD * own.std()) ** 2, (_LEAST_OF_SPAN * span) ** 2, noise))


@dataclass(frozen=True)
class Support(Stored, type_id="plant-support"):
    """The operating region that the training data covers, as a kernel density estimate of the drivers.

    The kernel lies along their principal axes, so that it follows their correlations.
    """

    whitening: Floats
    points: Floats
    least_log_density: float  # the log density of the rarest operating points that the plant has run at

    @classmethod
    def learn(cls, drivers: Floats) -> Self:
        """Fit the density to standardised (rows, drivers), and put the edge of the region at its rarest points."""
        count = drivers.shape[1]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(drivers.T)))
        width = 100 ** (-1 / (count + 4))  # Scott's rule; a record holds far fewer distinct operating points than rows
        whitening = axes / (width * np.sqrt(variances.clip(1e-4)))
        points = drivers[evenly(len(drivers), _MOST_POINTS)] @ whitening
        order = np.arange(len(points))
        apart = np.abs(order[:, None] - order) > _NEAR_IN_TIME * len(points)
        return cls(whitening, points, float(np.quantile(_log_density(points, points, apart), _RARE)))

    def margin(self, drivers: Floats) -> Floats:
        """Give how far each row lies inside the region's edge, in log density. It is negative outside."""
        return _log_density(drivers @ self.whitening, self.points, True) - self.least_log_density


def _log_density(at: Floats, points: Floats, counted: np.ndarray | bool) -> Floats:
    """Evaluate the unnormalised log density at each row of `at`, from Gaussian kernels on the `counted` points."""
    squares = (at**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * at @ points.T
    return np.logaddexp.reduce(np.where(counted, -squares / 2, -np.inf), axis=1)
