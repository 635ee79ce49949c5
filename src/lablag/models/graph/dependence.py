"""A graph of the tags from lagged conditional dependence: what one tag adds to forecasting another, given the rest.

This is Geweke's conditional measure of Granger causality. It needs no labels. In a matrix, a row is a receiver.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import chdtri

from lablag._utils.arrays import Flags, Floats, evenly

_EDGES = (1, 2, 3, 5, 8, 12, 16)  # of the bands of earlier steps that a tag's past is averaged over
_MOST_WINDOWS = 5000
_ROWS_PER_TERM = 4
_CLIP_DEVIATIONS, _HUBER_DEVIATIONS = 6.0, 3.0
_SPIKE_MOVES = 3.0  # times a move that one step in twenty makes
_RIDGE = 1e-6  # for each row; it only keeps constant and duplicate tags solvable
_FALSE_LINK_RATE = 0.01  # the chance of any link in a graph of unrelated tags


@dataclass(frozen=True)
class Dependence:
    """How much each tag depends on each other one, given all the rest."""

    strength: Floats  # (receivers, sources): a partial correlation from 0 to 1, less what chance gives
    is_significant: Flags
    is_simultaneous: Flags  # the two move within one step, so the link's direction is unknown


def conditional_dependence(windows: Floats) -> Dependence:
    """Measure the dependence between tags in windows (samples, steps, tags), which have their oldest step first."""
    windows = windows[evenly(len(windows), _MOST_WINDOWS)]
    count, _, tags = windows.shape
    spread = windows[:, -1].std(axis=0)
    scaled = (windows - windows[:, -1].mean(axis=0)) / np.where(np.ptp(windows[:, -1], axis=0) > 0, spread, np.inf)
    scaled = scaled.clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)
    past = _past_terms(_without_spikes(scaled))
    forecasts = [_forecast(past, scaled[:, -1, receiver]) for receiver in range(tags)]
    lagged, innovations = (np.array(part) for part in zip(*forecasts, strict=True))
    freedom, terms = max(count - past[0].size - 1, 1), past.shape[2]

    # Each is a likelihood ratio statistic, which is chi-squared where there is no link.
    lagged, simultaneous = freedom * lagged, max(freedom - tags, 0) * _simultaneous(innovations)
    level, others = _FALSE_LINK_RATE / (2 * tags**2), ~np.eye(tags, dtype=bool)
    is_lagged = others & (lagged > chdtri(max(terms, 1), level))
    # Two tags with a lagged link also share a step wherever the dead time is short, and its direction is then known.
    simultaneous *= ~(is_lagged | is_lagged.T)
    is_simultaneous = others & (simultaneous > chdtri(1, level))
    excess = np.maximum(lagged - terms, (simultaneous - 1) / 2).clip(0) * others
    return Dependence(np.sqrt(-np.expm1(-excess / freedom)), is_lagged | is_simultaneous, is_simultaneous)


def _without_spikes(windows: Floats) -> Floats:
    """Replace lone spikes. Left in a tag's own past, they would make any other slow tag seem to help forecast it."""
    if windows.shape[1] < 3:
        return windows
    medians = median_filter(windows, size=3, axes=1, mode="nearest")
    medians[:, 0] = medians[:, 1]
    large_move = np.quantile(np.abs(windows[:, -1] - windows[:, -2]), 0.95, axis=0)
    return np.where(np.abs(windows - medians) > _SPIKE_MOVES * large_move, medians, windows)


def _past_terms(windows: Floats) -> Floats:
    """Give the terms (samples, tags, terms) that stand for each tag's past, as many as the rows can bear."""
    count, steps, tags = windows.shape
    edges = sorted({min(edge, steps) for edge in _EDGES})
    affordable = count // (_ROWS_PER_TERM * tags)
    if len(edges) - 1 > affordable:
        edges = [*edges[: max(affordable, 1)], edges[min(affordable + 1, len(edges) - 1)]][: affordable + 1]
    newest_first = windows[:, ::-1]
    terms = np.empty((count, tags, max(len(edges) - 1, 0)))
    for term, (start, stop) in enumerate(pairwise(edges)):
        terms[..., term] = newest_first[:, start:stop].mean(axis=1)
    if 0 < terms.shape[2] < affordable:  # an effect with a peak, such as that of a temperature on a yield, is even
        return np.dstack([terms, np.abs(terms[..., :3].mean(axis=2))])
    return terms


def _forecast(past: Floats, now: Floats) -> tuple[Floats, Floats]:
    """Regress a tag on every tag's past, robustly against its steps and spikes.

    Give, for each source, the logarithm of how much the residual variance rises without it; and the innovations.
    """
    count, tags, terms = past.shape
    design = np.column_stack([past.reshape(count, tags * terms), np.ones(count)])
    weights = np.ones(count)
    for _ in range(2):
        weighted = design * weights[:, None]
        covariance = np.linalg.inv(weighted.T @ design + _RIDGE * count * np.eye(design.shape[1]))
        coefficients = covariance @ (weighted.T @ now)
        residuals = now - design @ coefficients
        bound = _HUBER_DEVIATIONS * np.sqrt(weights @ residuals**2 / count) + 1e-12
        used, weights = weights, bound**2 / np.maximum(residuals**2, bound**2)
    groups = np.arange(tags * terms).reshape(tags, terms)
    blocks, own = covariance[groups[:, :, None], groups[:, None]], coefficients[groups]
    rise = (own * np.linalg.solve(blocks, own[..., None])[..., 0]).sum(axis=1)
    return np.log1p(rise / (used @ residuals**2 + _RIDGE * count)), residuals.clip(-bound, bound)


def _simultaneous(innovations: Floats) -> Floats:
    """Give -log(1 - r²) for the partial correlation r of each two tags' innovations (tags, samples)."""
    unit = innovations / (np.linalg.norm(innovations, axis=1, keepdims=True) + 1e-9)
    precision = np.linalg.inv(unit @ unit.T + _RIDGE * np.eye(len(unit)))
    squares = precision**2 / np.outer(np.diag(precision), np.diag(precision))
    return -np.log1p(-squares.clip(max=1 - _RIDGE))
