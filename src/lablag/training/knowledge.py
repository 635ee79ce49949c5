"""The engineer's gains, signs and dead times, as limits on what models see and as a term that they cannot undo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.predictors import LinearPredictor, flat
from lablag.options.settings import Settings
from lablag.timeline.readings import Tag
from lablag.timeline.windows import LagSpec

_ANY_LAG = 2**31
_STIFF = 1e5  # the weight of a gain that is held at its bound
_LATEST = 1000  # results that the signed gains are fitted to


@dataclass(frozen=True)
class ProcessKnowledge:
    """What the user's options say of each channel: its dead time, its sign, and whether it must be kept."""

    names: list[str]  # of its tag
    labels: list[str]  # the same, with the level if it is a category
    earliest: np.ndarray  # the least and greatest dead time, in steps; the latter is -1 for a channel not to be used
    longest: np.ndarray
    latest: np.ndarray  # the last lag at which it may act: past its dead time, a response gets as long again to settle
    signs: Floats  # 1, -1, or 0 where the gain is free
    gains: Floats  # (2, channels): bounds on the steady gain, in the target's units for one of the channel's
    named: np.ndarray  # the user said something about it, so no screen may drop it
    included: np.ndarray  # and no selection either
    selected: list[int] | None = None  # the channels that a shortlist picked, if there was one
    distant: tuple[tuple[int, int], ...] = ()  # for each long dead time, a channel and where a further window starts

    @classmethod
    def of(cls, tags: Sequence[Tag], period: int, settings: Settings, scales: Floats | float = 1.0) -> Self:
        """Spread the options that name tags over their channels, which are the tags divided by `scales`."""
        names = [tag.name for tag in tags for _ in tag.levels or [""]]
        earliest, longest = np.zeros(len(names), int), np.full(len(names), _ANY_LAG)
        latest = longest.copy()
        for channel, name in enumerate(names):
            if name in settings.dead_times:
                low, high = settings.dead_times[name]
                earliest[channel] = -(-low.value // period)
                longest[channel] = max(earliest[channel], high.value // period)
                latest[channel] = max(earliest[channel], 2 * high.value // period)
            if name not in settings.derived and settings.leaves_out(name):
                latest[channel] = longest[channel] = -1  # it is read only to derive another
        signs = np.array([{"+": 1.0, "-": -1.0}.get(settings.signs.get(name, ""), 0.0) for name in names])
        gains = np.array([settings.gains.get(name, (-np.inf, np.inf)) for name in names]).T * scales
        signs = np.select([gains[0] >= 0, gains[1] <= 0], [1.0, -1.0], signs)
        levels = (level for tag in tags for level in tag.levels or [""])
        labels = [f"{name}={level}" if level else name for name, level in zip(names, levels, strict=True)]
        named = np.isin(
            names, [*settings.signs, *settings.gains, *settings.dead_times, *settings.derived, *settings.include]
        )
        return cls(
            names,
            labels,
            earliest,
            longest,
            latest,
            signs,
            gains,
            named & (latest >= 0),
            np.isin(names, settings.include),
        )

    def with_selection(self, dead_times: dict[str, int]) -> Self:
        """Start each selected tag's window at its dead time, in steps, so that its sharpest bands lie where it acts."""
        selected = [channel for name in dead_times for channel, own in enumerate(self.names) if own == name]
        found = np.array([dead_times.get(name, 0) for name in self.names])
        return replace(self, earliest=np.maximum(self.earliest, found), selected=selected)

    @property
    def is_linear(self) -> np.ndarray:
        """Which channels have a sign or a bounded gain, and so act only through a linear term."""
        return (self.signs != 0) | np.isfinite(self.gains).any(axis=0)

    @property
    def is_bounded(self) -> np.ndarray:
        """Which channels have a dead time that the user bounded."""
        return self.longest < _ANY_LAG

    def lag_spec(self, edges: tuple[int, ...], channels: tuple[int, ...], *, signed_too: bool = False) -> LagSpec:
        """Make a lag specification within the dead times. Signed channels are blank in it, unless `signed_too`."""
        at = [*channels, *(channel for channel, _ in self.distant)]
        delays = np.array([*self.earliest[list(channels)], *(delay for _, delay in self.distant)], int)
        bands = np.searchsorted(edges[:-1], self.latest[at] - delays, "right") * (signed_too | ~self.is_linear[at])
        if not delays.any() and (bands == len(edges) - 1).all():
            return LagSpec(edges, channels)
        return LagSpec(edges, tuple(at), tuple(delays.tolist()), tuple(bands.tolist()))

    def column_labels(self, lag_spec: LagSpec) -> list[str]:
        """Name each column of a lag specification's windows."""
        usual = lag_spec.channels[: len(lag_spec.channels) - len(self.distant)]
        distant = (f"{self.labels[channel]}, {delay:,} steps back" for channel, delay in self.distant)
        return [*(self.labels[channel] for channel in usual), *distant]


def signed_gains(windows: Floats, times: Floats, y: Floats, signs: Floats, bounds: Floats) -> LinearPredictor:
    """Fit the linear effect of the tags that have a sign, held at every lag, or `bounds` (2, tags) on their gain.

    It is the most probable one under a linear Gaussian process, in which the other tags and drift explain the rest.
    """
    from scipy.linalg import solve_triangular

    from lablag.models.gp.estimator import GaussianProcess

    kernel = GaussianProcess(curved=False, warped=False, smooth_lags=False).fit(windows, y, times).kernel_
    latest = np.flatnonzero(~np.isnan(y))[-_LATEST:]
    is_linear = (signs != 0) | np.isfinite(bounds).any(axis=0)
    others = replace(kernel, relevances=kernel.relevances * ~is_linear)
    points = others.points(windows[latest], times[latest])
    covariance = others.between(points, points)
    np.fill_diagonal(covariance, others.variance(points))
    factor = np.linalg.cholesky(covariance + 1)

    prior = (
        np.sqrt(kernel.variances["gains"]) * kernel.relevances / kernel.scale * is_linear * windows.any(axis=0)
    ).ravel()
    free = np.flatnonzero(prior)
    features = flat(windows[latest] - kernel.centre)[:, free] * prior[free]
    system = np.vstack([solve_triangular(factor, features, lower=True), np.eye(len(free))])
    wanted = np.concatenate([solve_triangular(factor, y[latest], lower=True), np.zeros(len(free))])
    coefficients = np.zeros(len(prior))
    if len(free):
        owners = free % len(signs)
        steady = (owners == np.arange(len(signs))[:, None]) * prior[free]
        coefficients[free] = _bounded_fit(system, wanted, signs[owners], steady, bounds) * prior[free]
    return LinearPredictor(coefficients, -float(kernel.centre.ravel() @ coefficients))


def _bounded_fit(system: Floats, wanted: Floats, signs: Floats, steady: Floats, bounds: Floats) -> Floats:
    """Solve least squares with each unknown held to its sign, and each row of `steady` times them within its bounds."""
    from scipy.optimize import lsq_linear

    # Each bounded gain is an unknown of its own, tied stiffly to the sum of its lags.
    tied = np.isfinite(bounds).any(axis=0) & steady.any(axis=1)
    sizes = np.linalg.norm(steady[tied], axis=1)
    (low, high), count = bounds[:, tied] / sizes, int(tied.sum())
    ties = _STIFF * np.hstack([steady[tied] / sizes[:, None], -np.eye(count)])
    lowest, highest = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    limits = np.append(lowest, low), np.append(highest, np.maximum(high, np.nextafter(low, np.inf)))
    whole = np.vstack([np.pad(system, ((0, 0), (0, count))), ties])
    return lsq_linear(whole, np.pad(wanted, (0, count)), limits, "bvls", max_iter=20 * len(signs)).x[: len(signs)]
