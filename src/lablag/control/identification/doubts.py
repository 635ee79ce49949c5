"""Tests of whether a record can identify a gain: inputs that moved together, feedback, and gains that did not hold."""

import numpy as np
from scipy.special import chdtrc

from lablag._utils.arrays import Floats, Ints
from lablag.control.identification.posterior import ResponsePosterior

_OWN_SHARE = 0.1  # of an input's movement, below which it moved together with others
_LEADS = np.array([0, 2, 6, 16, 48])  # edges of bands of steps after a sample
_FEEDBACK_CHANCE, _FEEDBACK_SHARE = 1e-3, 0.05
_PARTS = 3
_HELD_CHANCE, _HELD_SHARE = 0.01, 0.3  # parts may differ by chance, or by this share of the gain


def moved_with(posterior: ResponsePosterior, place: int, responses: Floats) -> int | None:
    """Find the input that this one mostly moved with, if the others' `responses` explain nearly all of its own."""
    design = posterior.whitened(np.column_stack([responses, posterior.design[:, -1]]))
    design = design[:, :-1] - np.outer(design[:, -1], design[:, -1] @ design[:, :-1]) / (design[:, -1] @ design[:, -1])
    own, others = design[:, place], design * (np.arange(design.shape[1]) != place)
    gains = np.linalg.lstsq(others, own)[0]
    if ((own - others @ gains) ** 2).sum() >= _OWN_SHARE * (own @ own):
        return None
    return int((np.abs(gains) * np.linalg.norm(others, axis=0)).argmax())


def is_under_feedback(posterior: ResponsePosterior, series: Floats, steps: Ints) -> bool:
    """Tell whether an input's moves after each sample tell what the responses left unexplained in that sample.

    No move can act on the past. So something moves the input in answer to the disturbances that move the target.
    """
    sums = np.append(0, series.cumsum())
    edges = (steps[:, None] + 1 + _LEADS).clip(max=len(series))
    later = np.diff(sums[edges]) - np.diff(edges) * series[steps, None]
    design = posterior.whitened(np.column_stack([posterior.design, later]))
    values, before = posterior.whitened(posterior.values), float((posterior.residuals**2).sum())
    after = float(((values - design @ np.linalg.lstsq(design, values)[0]) ** 2).sum())
    statistic = (before - after) / (after + 1e-12) * (len(values) - design.shape[1])
    return bool(chdtrc(later.shape[1], max(statistic, 0)) < _FEEDBACK_CHANCE and after < (1 - _FEEDBACK_SHARE) * before)


def gain_in_parts(posterior: ResponsePosterior, place: int) -> tuple[Floats, float, bool]:
    """Let one input's gain differ between thirds of the record.

    Gives those gains, the factor by which their scatter exceeds chance, and whether the gain held.
    """
    count, own = len(posterior.values), posterior.design[:, place]
    parts = (np.arange(count) * _PARTS // count)[:, None] == np.arange(_PARTS)
    columns = (own[:, None] - own @ parts / parts.sum(axis=0)) * parts
    design = posterior.whitened(np.column_stack([columns, parts, np.delete(posterior.design[:, :-1], place, axis=1)]))
    covariance = np.linalg.inv(design.T @ design + 1e-2 * np.eye(design.shape[1]))
    gains = (covariance @ design.T @ posterior.whitened(posterior.values))[:_PARTS]
    weights = np.linalg.inv(covariance[:_PARTS, :_PARTS])
    mean = weights.sum(axis=0) @ gains / weights.sum()
    statistic = float((gains - mean) @ weights @ (gains - mean))
    has_held = chdtrc(_PARTS - 1, statistic) > _HELD_CHANCE or np.abs(gains - mean).max() < _HELD_SHARE * abs(mean)
    return gains, max(statistic / (_PARTS - 1), 1) ** 0.5, bool(has_held)
