"""For each tag, two small sets of other tags that imply its value. The second serves while the first has a fault."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.storage.stored import Stored

_SETS, _MOST_WITNESSES = 2, 4
_ROWS_PER_WITNESS = 25
_LEAST_GAIN = 0.1  # of the variance that is left
_ENOUGH = 0.14  # a spread at which a set takes no more witnesses, so that some are left for the other
_RIDGE = 0.003


@dataclass(frozen=True)
class Witnesses(Stored, type_id="witnesses"):
    """Small regressions of each tag on others. A set with few witnesses is filled with the tag, at a gain of 0."""

    tags: Ints  # (sets, tags, witnesses)
    gains: Floats
    intercepts: Floats  # (sets, tags)

    @classmethod
    def learn(cls, values: Floats) -> Self:
        """Choose each tag's witnesses by forward selection, from scaled values (steps, tags). None is in both sets."""
        count, mean = values.shape[1], values.mean(axis=0)
        covariance = (values - mean).T @ (values - mean) / len(values) + _RIDGE * np.eye(count)
        most, least_gain = len(values) // _ROWS_PER_WITNESS, max(_LEAST_GAIN, 4 * np.log(count + 1) / len(values))
        gains = np.zeros((_SETS, count, _MOST_WITNESSES))
        tags = np.zeros(gains.shape, np.int64) + np.arange(count)[:, None]
        for place, tag in np.ndindex(_SETS, count):
            chosen = _forward_selection(covariance, tag, tags[:, tag].ravel().tolist(), most, least_gain)
            own = place, tag, slice(len(chosen))
            tags[own], gains[own] = chosen, np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, tag])
        return cls(tags, gains, mean - np.vecdot(gains, mean[tags]))

    def residuals(self, values: Floats, is_sound: Flags, place: int, tag: int) -> Floats:
        """Give a tag's values less what one set implies, at the steps where it and those witnesses are sound."""
        others = self.tags[place, tag]
        residuals = values[:, tag] - self.intercepts[place, tag] - values[:, others] @ self.gains[place, tag]
        return residuals[is_sound[:, tag] & is_sound[:, others].all(axis=1)]


def _forward_selection(covariance: Floats, tag: int, barred: list[int], most: int, least_gain: float) -> list[int]:
    """Add the tag that explains most of what is left of `tag`, until none explains enough."""
    chosen: list[int] = []
    factors, variances, shared = np.empty((0, len(covariance))), covariance.diagonal().copy(), covariance[tag].copy()
    for _ in range(min(most, _MOST_WITNESSES)):
        if variances[tag] < _ENOUGH**2 and chosen:
            break
        explained = shared**2 / variances.clip(_RIDGE / 2)
        explained[[tag, *barred, *chosen]] = 0
        if explained[best := int(explained.argmax())] < least_gain * variances[tag]:
            break
        factor = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best])
        factors, variances, shared = np.vstack([factors, factor]), variances - factor**2, shared - factor * factor[tag]
        chosen.append(best)
    return chosen
