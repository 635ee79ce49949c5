"""Find wild lab results, such as a slipped decimal point or the wrong bottle, without mistaking a real shift."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag.arrays import Flags, Floats, spread
from lablag.engine.ledger import Ledger, state_before

_LIMIT = 6.0  # deviations
_NEIGHBOURS = 8


def first_wild(ledger: Ledger, rows: slice) -> int | None:
    """The first new result that is far from its estimate and from the latest results, and that none led up to."""
    earlier = slice(rows.start - 1, rows.stop - 1)
    values = ledger["value"][rows]
    errors = values - ledger["estimate"][rows]
    limit = _LIMIT * ledger["shape"][rows] * ledger["level"][state_before(ledger, rows)]
    nearest = np.abs(values[:, None] - ledger["recent"][earlier, -_NEIGHBOURS:]).min(axis=1)
    confirmed = 3 * (ledger["value"][earlier] - ledger["estimate"][earlier]) * errors > errors**2
    wild = (np.abs(errors) > limit) & (nearest > limit) & ~confirmed & ~ledger["wild"][rows] & ~ledger["trained"][rows]
    return rows.start + int(wild.argmax()) if wild.any() else None


def wild_in_hindsight(values: Floats, windows: Floats) -> Flags:
    """Training results that stand far from those on both sides, when the tags do not explain why."""
    from lablag.models import Ridge

    suspect = _stands_out(values)
    if not suspect.any():
        return suspect
    return suspect & _stands_out(values - Ridge().fit(windows, np.where(suspect, np.nan, values)).predict(windows))


def _stands_out(series: Floats) -> Flags:
    departures = series - np.median(sliding_window_view(np.pad(series, 1, mode="reflect"), 3), axis=1)
    changes = np.diff(series)
    usual = spread(changes) if np.ptp(np.quantile(changes, [0.1, 0.9])) else spread(series)
    far = np.abs(departures) > _LIMIT * usual
    # An end has one neighbour, which may be the wild one.
    far[[0, -1]] &= ~far[[1, -2]]
    return far
