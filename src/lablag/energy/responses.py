"""How a plant's dependent variables respond to its drivers: a dynamic quadratic model, read at the steady state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, robust_std
from lablag._utils.threads import thread_map
from lablag.models.predictors import flat
from lablag.storage.stored import Stored

DRAWS = 100
_FILTERS = slice(-2, None), slice(-5, -2), slice(-8, -5)  # the bands whose means the quadratic terms see
_LOG_RANGE = 1.5  # a positive tag whose ends differ by this factor is modelled by its logarithm, as impurities need
_MOVE_ROWS, _LEVEL_ROWS = 24, 48
_OUTLIER_STDS, _WINSOR_STDS = 5.0, 2.0
_MOST_QUADRATIC = 16  # the drivers that get quadratic terms; manipulated variables come first


def _transform(dependents: Floats, logged: Flags) -> Floats:
    """Convert dependent variables to the model's scale, by taking the logarithm of those that are `logged`."""
    return np.where(logged, np.log(np.maximum(dependents, 1e-300)), dependents)


def _pair_products(values: Floats) -> Floats:
    """Multiply every pair of columns, squares included, to give the quadratic terms."""
    first, second = np.triu_indices(min(values.shape[1], _MOST_QUADRATIC))
    return values[:, first] * values[:, second]


def _features(windows: Floats) -> Floats:
    """Build the regressors: every lag band of every driver, and quadratic terms of three moving averages."""
    return np.hstack([flat(windows), *(_pair_products(windows[:, bands].mean(axis=1)) for bands in _FILTERS)])


def _draw_misfits(residuals: Floats, drivers: Floats) -> Floats:
    """Draw lasting changes of the residuals for a unit move of the drivers, as a measure of structural error.

    The covariance is taken between changes two rows apart, so that white noise cancels from it.
    """
    horizon = min(_MOVE_ROWS, len(residuals) // 4)
    changes, moves = np.nan_to_num(residuals[horizon:] - residuals[:-horizon]), drivers[horizon:] - drivers[:-horizon]
    sizes = np.sqrt((changes**2).mean(axis=0)) + 1e-300
    products = (changes[2:] / sizes).T @ (changes[:-2] / sizes) / len(changes)
    variances, axes = np.linalg.eigh((products + products.T) / 2)
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(sizes))) * np.sqrt(variances.clip(0)) @ axes.T
    return draws * sizes / np.sqrt((moves**2).sum(axis=1).mean() + 1e-12)


@dataclass(frozen=True)
class ResponseModel(Stored, type_id="plant-responses"):
    """A dynamic quadratic regression of each dependent variable on the manipulated variables and disturbances.

    Windows are (rows, bands, drivers), standardised. The model's scale is a variable's logarithm if it is `logged`, and
    otherwise its own unit.
    """

    logged: Flags  # (dependents,): modelled by its logarithm
    coefficients: Floats  # (features, dependents)
    intercepts: Floats
    coefficient_error_draws: Floats  # (DRAWS, drivers + pairs, dependents): how far the steady coefficients may be off
    structural_error_draws: (
        Floats  # (DRAWS, dependents): the error of the model's form, for a move of one standard deviation
    )
    residual_model: (
        Floats  # (4, dependents): the residuals' AR and MA coefficients, innovation deviation and own deviation
    )
    bands: int

    @classmethod
    def learn(cls, windows: Floats, dependents: Floats) -> Self:
        """Fit the model to windows of the drivers. `dependents` is (rows, dependents), NaN where a reading is bad."""
        from lablag.models.evidence import EvidenceFit

        low, high = np.nanquantile(dependents, [0.01, 0.99], axis=0)
        logged = (np.nanmin(dependents, axis=0) > 0) & (high > _LOG_RANGE * low)
        x, (_, bands, drivers) = _features(windows.astype(float)), windows.shape
        first, second = np.triu_indices(min(drivers, _MOST_QUADRATIC))
        lag, driver = np.indices((bands, drivers)).reshape(2, -1)
        pair = np.tile(np.arange(len(first)), len(_FILTERS))
        by_lag = np.concatenate([lag, bands + np.arange(len(_FILTERS)).repeat(len(first))])
        # A product's prior is that of its two drivers, so a few strong ones lend theirs to the rest.
        by_first, by_second = (np.concatenate([driver, drivers + ends[pair]]) for ends in (first, second))
        to_steady = np.eye(drivers + len(first))[np.concatenate([driver, drivers + pair])]

        def fit(place: int) -> tuple[Floats, float, Floats, list[float]]:
            """Fit one dependent variable, and give its coefficients, intercept, error draws and residual model."""
            y = np.log(dependents[:, place]) if logged[place] else dependents[:, place]
            found = EvidenceFit.of(x, y, [by_lag, by_first, by_lag, by_second], drifting=True)
            deviation = robust_std((y - x @ found.coefficients)[found.rows])
            errors = found.draw_errors(DRAWS, len(y), np.random.default_rng(place)) @ to_steady
            return found.coefficients, found.intercept, errors, [found.ar, found.ma, found.innovation_std, deviation]

        fits = thread_map(fit, range(len(logged)))
        coefficients, intercepts, errors, drift = (np.stack(part, axis=-1) for part in zip(*fits, strict=True))
        residuals = _transform(dependents, logged) - x @ coefficients - intercepts
        misfits = _draw_misfits(residuals.clip(-_OUTLIER_STDS * drift[3], _OUTLIER_STDS * drift[3]), windows[:, -1])
        return cls(logged, coefficients, intercepts, errors.astype(np.float32), misfits, drift, bands)

    def inverse_transform(self, values: Floats) -> Floats:
        """Convert dependent variables from the model's scale to their own units."""
        return np.where(self.logged, np.exp(np.minimum(values, 300)), values)

    def dynamic(self, windows: Floats) -> Floats:
        """Predict (rows, dependents) on the model's scale, from windows of the drivers."""
        return _features(windows) @ self.coefficients + self.intercepts

    def steady(self, drivers: Floats) -> Floats:
        """Predict the steady (rows, dependents) on the model's scale, for constant (rows, drivers)."""
        return self.dynamic(np.repeat(drivers[:, None], self.bands, axis=1))

    def step_responses(self, drivers: Floats, present: Floats, past: Floats | float = 0.0) -> Floats:
        """Predict (rows, bands + 1, dependents) as a step from `present` to each row reaches each band of lag.

        `past` (bands + 1, bands, drivers) is how far the bands that it has not yet reached stand from `present`.
        """
        reached = np.tri(self.bands + 1, self.bands, -1)[:, ::-1, None]  # row i: it has reached the newest i bands
        windows = present + past + reached * (drivers - present)[:, None, None]
        return self.dynamic(windows.reshape(-1, self.bands, len(present))).reshape(len(drivers), self.bands + 1, -1)

    def change_errors(self, drivers: Floats, present: Floats) -> Floats:
        """Draw errors (DRAWS, rows, dependents) of the predicted change from `present` to each row of drivers."""
        terms = np.hstack([drivers - present, _pair_products(drivers) - _pair_products(present[None])])
        return terms @ self.coefficient_error_draws + self.structural_error_draws[:, None] * np.linalg.norm(
            drivers - present, axis=1, keepdims=True
        )

    def drift_variances(self, steps: float) -> Floats:
        """Give the variance that each dependent variable's bias gains in so many steps, on the model's scale."""
        ar, ma, innovation_std, _ = self.residual_model
        return (innovation_std * (ar - ma)) ** 2 * (1 - ar ** (2 * steps)) / (1 - ar**2)

    def offsets(self, windows: Floats, dependents: Floats, present: Floats) -> tuple[Floats, Floats]:
        """Estimate each dependent variable's bias just after these rows, and its standard deviation.

        Both are on the model's scale, and are for the `present` drivers.
        """
        table, found = _transform(dependents, self.logged) - self.dynamic(windows), []
        for residuals, (ar, ma, innovation_std, deviation) in zip(table.T, self.residual_model.T, strict=True):
            if not len(rows := np.flatnonzero(~np.isnan(residuals))):
                found.append((0.0, deviation))
                continue
            # Errors that once faded can last, as a meter's drift does, so the recent level is taken as it is.
            latest, reach = residuals[rows[-_LEVEL_ROWS:]], _WINSOR_STDS * deviation
            level = float(latest.clip(np.median(latest) - reach, np.median(latest) + reach).mean())
            forecast = (ar - ma) * ma ** np.arange(len(rows))[::-1] @ (residuals[rows] - level)
            variance = innovation_std**2 * (1 - (ma / ar if ar else 1) + 1.1 / min(len(rows), _LEVEL_ROWS))
            fading = ar ** ((len(residuals) - 1 - rows[-1]) * len(rows) / len(residuals))
            found.append((level + fading * forecast, np.sqrt(variance + (1 - fading**2) * deviation**2)))
        offsets, deviations = np.array(found).T
        # The residuals were seen at other drivers than the present ones, and the model errs on the way between.
        recent = windows[-_LEVEL_ROWS:, -1]
        errors = self.change_errors(recent, present).sum(axis=1) / max(len(recent), 1)
        return offsets, np.sqrt(deviations**2 + (errors**2).mean(axis=0))
