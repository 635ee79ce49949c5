"""A quick linear screen, for models whose cost grows steeply with the number of tags."""

import numpy as np

from lablag._utils.arrays import Floats


def strongest_channels(windows: Floats, y: Floats, most: int) -> tuple[int, ...]:
    """Pick up to `most` channels of windows (samples, bands, channels) by matching pursuit, strongest first.

    Each pick is the channel whose best band explains most of what the earlier picks left, so copies of one signal
    do not fill every place. Changes from one result to the next count beside levels, since drift fakes the latter.
    """
    _, bands, channels = windows.shape
    if channels <= most:
        return tuple(range(channels))
    x = _levels_and_changes(windows.reshape(len(windows), -1).astype(np.float64))
    residuals = _levels_and_changes(y)
    sizes = (x**2).sum(axis=0)
    floor = 1e-3 * sizes + 1e-12  # keeps what little remains of a copy from looking strong
    free = np.ones(channels, bool)
    picks: list[int] = []
    basis = np.zeros((most, len(x)))
    for pick in range(most):
        gains = (residuals @ x) ** 2 / (sizes.clip(0) + floor)
        best = int(np.where(np.tile(free, bands), gains, -1.0).argmax())
        free[best % channels] = False
        picks.append(best % channels)
        direction = x[:, best] - (basis @ x[:, best]) @ basis
        basis[pick] = direction / (np.linalg.norm(direction) + 1e-12)
        residuals = residuals - (residuals @ basis[pick]) * basis[pick]
        sizes = sizes - (basis[pick] @ x) ** 2
    return tuple(picks)


def _levels_and_changes(series: Floats) -> Floats:
    """Stack a series' centred levels, at half weight, on its changes from one row to the next."""
    return np.concatenate([0.5 * (series - series.mean(axis=0)), np.diff(series, axis=0)])
