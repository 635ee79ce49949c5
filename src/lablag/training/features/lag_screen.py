"""Correlate a tag with residuals at every lag, however far back, by Fourier transform."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import fft

from lablag._utils.arrays import Floats, Ints, Times, evenly, held, quantiles, robust_std
from lablag.models.registry import BANDS
from lablag.options.settings import Settings
lazy from lablag.selection.whitening import Whitening

SHORTEST, LONGEST = 20, 20_000  # steps; before the former, the usual bands are sharp enough
_SHARE_OF_RECORD = 3  # a dead time may be a third of it
_MOST_CELLS = 2**15  # of the grid that every lag is screened on
_MOST_SAMPLES, _FEWEST_SAMPLES = 2000, 24
_CLIP = 3.0  # robust standard deviations, so that a spike in a tag and one in the lab make no pair
_WIDTHS = (1, 8, 64)  # of the averages that are screened, in cells
_LEAST_SHARE = 0.06  # of the unexplained variance
_ALIKE = 10.0  # twice the log of a likelihood ratio
_MARGIN = 4.0  # over the likelihood ratio that the best of all tries reaches by chance


def longest_dead_time(period: int, settings: Settings) -> int:
    """Give how far back to search, in steps."""
    return LONGEST if settings.max_dead_time is None else settings.max_dead_time.value // period


class Peak(NamedTuple):
    """The lag at which a tag correlates best with the residuals."""

    share: float  # the squared correlation
    lag: int  # in steps
    width: int  # of the average about that lag, in steps


@dataclass(frozen=True)
class LagScreen:
    """Correlates a tag with some residuals at every lag at once. Both are whitened, since drift fakes a correlation."""

    times: Times  # of the steps
    period: int
    sampled: Times
    whitening: Whitening
    white: Floats  # the residuals
    stride: int  # steps in a cell of the grid
    cell_rows: Ints  # the last step of each cell
    cells: Ints  # of the samples
    spectrum: Floats  # of the residuals' weights on the grid

    @classmethod
    def of(cls, times: Times, period: int, sampled: Times, residuals: Floats) -> Self | None:
        """Set up a screen for residuals at their sample times, or give None if they are too few."""
        rows = np.argsort(sampled)[evenly(len(sampled), _MOST_SAMPLES)]
        if len(rows) < _FEWEST_SAMPLES or (span := int(times[-1] - times[0]) // period) < _SHARE_OF_RECORD * SHORTEST:
            return None
        sampled, residuals, stride = sampled[rows], _clipped(residuals[rows]), span // _MOST_CELLS + 1
        whitening = Whitening.learn(residuals)
        white = _clipped(whitening(residuals))
        white -= white.mean()
        grid = times[0] + stride * period * np.arange(span // stride + 2)
        cells, cell_rows = grid.searchsorted(sampled).clip(max=len(grid) - 1), times.searchsorted(grid, "right") - 1
        weights = np.bincount(cells, whitening.transposed(white), len(grid))
        spectrum = fft.rfft(weights, fft.next_fast_len(2 * len(grid), real=True))
        return cls(times, period, sampled, whitening, white, stride, cell_rows, cells, spectrum)

    @property
    def longest(self) -> int:
        """The longest lag that the record can show, in steps."""
        return min(int(self.times[-1] - self.times[0]) // self.period // _SHARE_OF_RECORD, LONGEST)

    def is_significant(self, share: float, tags: int) -> bool:
        """Tell whether a share is worth having, and more than the best of so many tags and lags gets by chance."""
        evidence = -len(self.white) * np.log1p(-min(share, 0.999))
        return bool(share > _LEAST_SHARE and evidence > 2 * np.log(tags * self.longest) + _MARGIN)

    def peak(self, column: Floats, shortest: int, longest: int) -> Peak:
        """Find a tag's best lag from `shortest` to `longest` steps, to within a cell."""
        first, last = -(-shortest // self.stride), min(longest, self.longest) // self.stride
        best = Peak(0.0, 0, 1)
        if first > last:
            return best
        sums = np.append(0, _clipped(held(column)).cumsum(dtype=float))
        ends, size = self.cell_rows + 1, fft.next_fast_len(2 * len(self.cell_rows), real=True)
        for width in _WIDTHS:
            starts = np.minimum(np.append(np.zeros(width, int), ends)[: len(ends)], ends - 1)
            means = (sums[ends] - sums[starts]) / (ends - starts)
            means -= means.mean()
            products = fft.irfft(self.spectrum * fft.rfft(means, size).conj(), size)
            lag = first + int(np.abs(products[first : last + 1]).argmax())
            white = self.whitening(np.where(self.cells >= lag, means[(self.cells - lag).clip(0)], 0))
            share = (white @ self.white) ** 2 / ((white @ white) * (self.white @ self.white) + 1e-30)
            best = max(best, Peak(float(share), (lag + width // 2) * self.stride, width * self.stride))
        return best

    def window_start(self, column: Floats, peak: Peak, shortest: int) -> int:
        """Find the lag, a little before the peak, from which the usual bands fit the residuals best.

        A response that builds up slowly starts well before the lag at which it correlates most.
        """
        sums, edges = np.append(0, _clipped(held(column)).cumsum(dtype=float)), np.array(BANDS)

        def error(start: int) -> float:
            rows = self.times.searchsorted(self.sampled[:, None] - (start + edges) * self.period, "right")
            bands = self.whitening(np.diff(sums[rows]) / np.diff(rows).clip(max=-1))
            gram = bands.T @ bands
            gains = np.linalg.solve(
                gram + (1e-3 * gram.trace() + 1e-9) / len(gram) * np.eye(len(gram)), bands.T @ self.white
            )
            return float(((self.white - bands @ gains) ** 2).sum())

        reach = 4 * peak.width + 32
        starts = np.unique((peak.lag - np.linspace(-self.stride, reach, 48).round().astype(int)).clip(shortest))
        best, spacing = min(starts.tolist(), key=error), reach // 48 + 3
        errors = {
            one: error(one) for one in range(max(best - spacing, shortest), best + spacing + 1, spacing // 16 + 1)
        }
        # Of the starts that fit alike, the last is nearest to the dead time. One step sooner allows for its error.
        alike = min(errors.values()) * (1 + _ALIKE / len(self.white))
        return max(max(one for one in errors if errors[one] <= alike) - 1, shortest)


def _clipped(values: Floats) -> Floats:
    """Standardise values robustly and cut their spikes down. A missing one counts as usual."""
    sample = values[evenly(len(values), 4000)]
    if not len(sample := sample[~np.isnan(sample)]):
        return np.zeros(len(values))
    return np.nan_to_num((values - quantiles(sample, 0.5)[0]) / robust_std(sample)).clip(-_CLIP, _CLIP)
