"""How a plant's other tags follow its handles and disturbances: a dynamic quadratic model, read at the steady state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, robust_std
from lablag._utils.threads import thread_map
from lablag.models.predictors import flat
from lablag.storage.stored import Stored

DRAWS = 100
_FILTERS = slice(-2, None), slice(-5, -2), slice(-8, -5)  # the bands whose means the quadratic terms see
_WIDE = 1.5  # a positive tag whose ends differ by this factor is modelled by its logarithm, as impurities need
_MOVE_ROWS, _LEVEL_ROWS = 24, 48
_WILD = 5.0  # deviations
_MOST_CURVED = 16  # drivers; handles come first


def _transform(dependents: Floats, logged: Flags) -> Floats:
    return np.where(logged, np.log(np.maximum(dependents, 1e-300)), dependents)


def _pairs(values: Floats) -> Floats:
    first, second = np.triu_indices(min(values.shape[1], _MOST_CURVED))
    return values[:, first] * values[:, second]


def _features(windows: Floats) -> Floats:
    return np.hstack([flat(windows), *(_pairs(windows[:, bands].mean(axis=1)) for bands in _FILTERS)])


def _misfits(misses: Floats, drivers: Floats) -> Floats:
    """Draws of how the errors change, lastingly, with a move. Two rows apart, noise cancels from a product."""
    apart = min(_MOVE_ROWS, len(misses) // 4)
    changes, moves = np.nan_to_num(misses[apart:] - misses[:-apart]), drivers[apart:] - drivers[:-apart]
    sizes = np.sqrt((changes**2).mean(axis=0)) + 1e-300
    products = (changes[2:] / sizes).T @ (changes[:-2] / sizes) / len(changes)
    variances, axes = np.linalg.eigh((products + products.T) / 2)
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(sizes))) * np.sqrt(variances.clip(0)) @ axes.T
    return draws * sizes / np.sqrt((moves**2).sum(axis=1).mean() + 1e-12)


@dataclass(frozen=True)
class Responses(Stored, type_id="plant-responses"):
    """Windows are (rows, bands, drivers), standardised. A follower's inward value is its logarithm if `logged`."""

    logged: Flags  # (followers,)
    coefficients: Floats  # (features, followers)
    intercepts: Floats
    errors: Floats  # (DRAWS, drivers + pairs, followers): how far the steady coefficients may be off
    misfits: Floats  # (DRAWS, followers): what the model's form may miss, for a move of one deviation
    drift: Floats  # (4, followers): ar, ma and innovation_std, as in EvidenceFit; and the deviation of an error
    bands: int

    @classmethod
    def learn(cls, windows: Floats, dependents: Floats) -> Self:
        """`followers` is (rows, followers), with NaN where there is no good reading."""
        from lablag.models.evidence import EvidenceFit

        low, high = np.nanquantile(dependents, [0.01, 0.99], axis=0)
        logged = (np.nanmin(dependents, axis=0) > 0) & (high > _WIDE * low)
        x, (_, bands, drivers) = _features(windows.astype(float)), windows.shape
        first, second = np.triu_indices(min(drivers, _MOST_CURVED))
        lag, driver = np.indices((bands, drivers)).reshape(2, -1)
        pair, curved = (
            np.tile(np.arange(len(first)), len(_FILTERS)),
            bands + np.arange(len(_FILTERS)).repeat(len(first)),
        )
        # A product's prior is that of its two drivers, so a few strong ones lend theirs to the rest.
        groupings = [np.concatenate([driver, drivers + ends[pair]]) for ends in (first, second)]
        groupings = [np.concatenate([lag, curved]), groupings[0], np.concatenate([lag, curved]), groupings[1]]
        settled = np.eye(drivers + len(first))[np.concatenate([driver, drivers + pair])]

        def fit(place: int) -> tuple[Floats, float, Floats, list[float]]:
            y = np.log(dependents[:, place]) if logged[place] else dependents[:, place]
            found = EvidenceFit.of(x, y, groupings, drifting=True)
            deviation = robust_std((y - x @ found.coefficients)[found.rows])
            errors = found.draw_errors(DRAWS, len(y), np.random.default_rng(place)) @ settled
            return found.coefficients, found.intercept, errors, [found.ar, found.ma, found.innovation_std, deviation]

        coefficients, intercepts, errors, drift = (
            np.stack(part, axis=-1) for part in zip(*thread_map(fit, range(len(logged))), strict=True)
        )
        misses = _transform(dependents, logged) - x @ coefficients - intercepts
        misfits = _misfits(misses.clip(-_WILD * drift[3], _WILD * drift[3]), windows[:, -1])
        return cls(logged, coefficients, intercepts, errors.astype(np.float32), misfits, drift, bands)

    def inverse_transform(self, values: Floats) -> Floats:
        return np.where(self.logged, np.exp(np.minimum(values, 300)), values)

    def dynamic(self, windows: Floats) -> Floats:
        """(rows, followers), inward."""
        return _features(windows) @ self.coefficients + self.intercepts

    def steady(self, drivers: Floats) -> Floats:
        """(rows, drivers) -> (rows, followers), inward."""
        return self.dynamic(np.repeat(drivers[:, None], self.bands, axis=1))

    def change_errors(self, drivers: Floats, present: Floats) -> Floats:
        """(DRAWS, rows, followers), inward: how far the change from `present` to each row of drivers may be off."""
        terms = np.hstack([drivers - present, _pairs(drivers) - _pairs(present[None])])
        return terms @ self.errors + self.misfits[:, None] * np.linalg.norm(drivers - present, axis=1, keepdims=True)

    def offsets(self, windows: Floats, dependents: Floats) -> tuple[Floats, Floats]:
        """What the model misses of each follower just after these rows, inward; and the deviation of that."""
        found = []
        for misses, (kept, noise, surprise, deviation) in zip(
            (_transform(dependents, self.logged) - self.dynamic(windows)).T, self.drift.T, strict=True
        ):
            if not len(rows := np.flatnonzero(~np.isnan(misses))):
                found.append((0.0, deviation))
                continue
            # Errors that once faded can last, as a meter's drift does, so the recent middle is taken as it is.
            level = float(np.median(misses[rows[-_LEVEL_ROWS:]]))
            ahead = (kept - noise) * noise ** np.arange(len(rows))[::-1] @ (misses[rows] - level)
            unsure = surprise**2 * (1 - (noise / kept if kept else 1) + 1.6 / min(len(rows), _LEVEL_ROWS))
            fading = kept ** ((len(misses) - 1 - rows[-1]) * len(rows) / len(misses))
            found.append((level + fading * ahead, np.sqrt(unsure + (1 - fading**2) * deviation**2)))
        offsets, deviations = np.array(found).T
        # They were seen at other settings than the present ones.
        recent = windows[-_LEVEL_ROWS:, -1]
        moved = ((recent - recent[-1:]) ** 2).sum() / max(len(recent), 1)
        return offsets, np.sqrt(deviations**2 + moved * (self.misfits**2).mean(axis=0))
