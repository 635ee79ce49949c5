"""Where a plant's record can speak: which handles moved on their own, and which joint settings were seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag.storage.stored import Stored

_MOST_POINTS = 1000
_RARE = 0.01  # the share of the record that lies beyond the edge
_NEAR_IN_TIME = 0.03  # of the record; such rows are nearly copies, and would vouch for each other
_STRETCHES, _FEWEST_STRETCHES = 12, 3
_LEAST_OWN, _LEAST_OF_SPAN = 0.15, 0.01  # of a handle's deviation, and of the span of its limits


def moved_alone(windows: Floats, handle: int, span: float) -> bool:
    """Whether a handle made lasting moves that the other drivers do not explain, at several times.

    Windows are (rows, bands, drivers), standardised, and `span` is that of its limits on the same scale.
    """
    own, others = windows[:, -1, handle], np.delete(windows, handle, axis=2)[:, -3:].reshape(len(windows), -1)
    others = np.column_stack([others, np.ones(len(own))])
    left = own - others @ np.linalg.lstsq(others, own)[0]
    # Noise does not last two steps, so it drops out of this covariance.
    parts = [part - part.mean() for part in np.array_split(left, min(_STRETCHES, len(left) // 4))]
    lasting = np.sort([np.mean(part[2:] * part[:-2]) for part in parts])[-min(_FEWEST_STRETCHES, len(parts))]
    noise = np.median(np.abs(np.diff(own))) ** 2
    return bool(lasting > max((_LEAST_OWN * own.std()) ** 2, (_LEAST_OF_SPAN * span) ** 2, noise))


@dataclass(frozen=True)
class Support(Stored, type_id="plant-support"):
    """A kernel density of the drivers, taken along their principal axes so that it follows their correlations."""

    whitening: Floats
    points: Floats
    edge: float  # the log density of the rarest settings that the plant has run at

    @classmethod
    def learn(cls, drivers: Floats) -> Self:
        count = drivers.shape[1]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(drivers.T)))
        width = 100 ** (-1 / (count + 4))  # Scott's rule; a record holds far fewer distinct settings than rows
        whitening = axes / (width * np.sqrt(variances.clip(1e-4)))
        points = drivers[evenly(len(drivers), _MOST_POINTS)] @ whitening
        order = np.arange(len(points))
        apart = np.abs(order[:, None] - order) > _NEAR_IN_TIME * len(points)
        return cls(whitening, points, float(np.quantile(_log_density(points, points, apart), _RARE)))

    def depth(self, drivers: Floats) -> Floats:
        """How far inside the edge each row lies, in log density."""
        return _log_density(drivers @ self.whitening, self.points, True) - self.edge


def _log_density(at: Floats, points: Floats, counted: np.ndarray | bool) -> Floats:
    squares = (at**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * at @ points.T
    return np.logaddexp.reduce(np.where(counted, -squares / 2, -np.inf), axis=1)
