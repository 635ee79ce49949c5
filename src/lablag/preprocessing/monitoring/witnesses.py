"""For each tag, the few other tags that imply its value best."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.storage.stored import Stored

_MOST_WITNESSES = 6
_ROWS_PER_WITNESS = 25
_LEAST_GAIN = 0.05  # of the variance that is left
_RIDGE = 0.003


@dataclass(frozen=True)
class Witnesses(Stored, type_id="witnesses"):
    """A small regression of each tag on others. A tag with few witnesses fills its row with itself, at a gain of 0."""

    tags: Ints  # (tags, witnesses)
    gains: Floats
    intercepts: Floats  # (tags,)

    @classmethod
    def learn(cls, values: Floats) -> Self:
        """Choose each tag's witnesses by forward selection, from scaled values (steps, tags)."""
        count, mean = values.shape[1], values.mean(axis=0)
        covariance = (values - mean).T @ (values - mean) / len(values) + _RIDGE * np.eye(count)
        least_gain = max(_LEAST_GAIN, 4 * np.log(count + 1) / len(values))
        shape = count, _MOST_WITNESSES
        tags, gains = np.arange(count).repeat(_MOST_WITNESSES).reshape(shape), np.zeros(shape)
        for tag in range(count):
            chosen = _forward_selection(covariance, tag, len(values) // _ROWS_PER_WITNESS, least_gain)
            tags[tag, : len(chosen)] = chosen
            gains[tag, : len(chosen)] = np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, tag])
        return cls(tags, gains, mean - np.vecdot(gains, mean[tags]))

    def residuals(self, values: Floats) -> Floats:
        """Give each value (steps, tags) less what its witnesses imply."""
        residuals = values - self.intercepts
        for tags, gains in zip(self.tags.T, self.gains.T, strict=True):
            residuals -= values[:, tags] * gains
        return residuals


def _forward_selection(covariance: Floats, tag: int, most: int, least_gain: float) -> list[int]:
    """Add the tag that explains most of what is left of `tag`, until none explains enough."""
    chosen: list[int] = []
    factors, variances, shared = np.empty((0, len(covariance))), covariance.diagonal().copy(), covariance[tag].copy()
    for _ in range(min(most, _MOST_WITNESSES)):
        explained = shared**2 / variances.clip(_RIDGE / 2)
        explained[[tag, *chosen]] = 0
        if explained[best := int(explained.argmax())] < least_gain * variances[tag]:
            break
        factor = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best])
        factors, variances, shared = np.vstack([factors, factor]), variances - factor**2, shared - factor * factor[tag]
        chosen.append(best)
    return chosen
