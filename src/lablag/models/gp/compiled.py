"""The compiled arithmetic of a Gaussian process: its features, its covariance, and the moments of its posterior.

Exponentials of whole arrays are left to NumPy, which takes several at a time.
"""

import math
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag._utils.compiled import filling_kernel, helper_with_nan
from lablag.models.gp.terms import CLIP_DEVIATIONS, DISTANCE, LINEAR, LONGEST_BATCH, MAX_AGE, TOTAL

_NONE, _ONE, _THIRD, _MAX_AGE = np.array([0, 1, 1 / 3, MAX_AGE], np.float32)


@helper_with_nan
def _standard(value: float, centre: float, scale: float) -> float:
    """Centre and scale one cell of a window, and clip it if it is extreme."""
    return min(max((value - centre) / scale, -CLIP_DEVIATIONS), CLIP_DEVIATIONS)


@helper_with_nan
def _slow_average(windows: Floats, row: int, tag: int, centre: Floats, scale: Floats, weights: Floats) -> float:
    """Give a tag's standardised average over the oldest bands, which have these `weights`."""
    average = 0.0
    for band in range(len(weights)):
        average += weights[band] * _standard(windows[row, band, tag], centre[band, tag], scale[band, tag])
    return average


@filling_kernel
def fill_features(windows: Floats, shaping: Any, features: Floats, norms: Floats) -> None:
    """Fill in the kernel's features of some windows and their squared norms, as `Kernel.points` describes them."""
    centre, scale, relevances, slow_weights, baseline, smoothness = shaping
    (bands, tags), fresh = centre.shape, math.sqrt(1 - smoothness * smoothness)
    for row in range(len(windows)):
        norm = 0.0
        for tag in range(tags):
            level, mixed = baseline * _slow_average(windows, row, tag, centre, scale, slow_weights), 0.0
            for band in range(bands - 1, -1, -1):
                standard = _standard(windows[row, band, tag], centre[band, tag], scale[band, tag])
                mixed = (standard - level) * relevances[band, tag] + smoothness * mixed
                features[row, band * tags + tag] = mixed * fresh if band else mixed
                norm += features[row, band * tags + tag] ** 2
        norms[row] = norm


@filling_kernel
def sum_feature_gradients(
    windows: Floats, shaping: Any, features: Floats, by_features: Floats, by_log_relevance: Floats
) -> tuple[float, float]:
    """Go back through `fill_features`. Add to the gradient by the relevances, and give those by its two shares."""
    centre, scale, relevances, slow_weights, _, smoothness = shaping
    (bands, tags), fresh = centre.shape, math.sqrt(1 - smoothness * smoothness)
    by_baseline = by_smoothness = 0.0
    for row in range(len(windows)):
        for tag in range(tags):
            mixed, by_mixed, by_level = features[row, tag] * 1.0, 0.0, 0.0
            for band in range(bands):
                by_feature = by_features[row, band * tags + tag]
                by_mixed = by_feature * (fresh if band else 1.0) + smoothness * by_mixed
                newer = features[row, (band + 1) * tags + tag] / fresh if band + 1 < bands else 0.0
                by_log_relevance[band, tag] += by_mixed * (mixed - smoothness * newer)
                by_smoothness += by_mixed * newer - (by_feature * mixed * smoothness / fresh if band else 0.0)
                by_level, mixed = by_level - by_mixed * relevances[band, tag], newer
            by_baseline += by_level * _slow_average(windows, row, tag, centre, scale, slow_weights)
    return by_baseline, by_smoothness


@filling_kernel
def fill_exponents(
    gram: Floats, a: tuple[Floats, Floats], b: tuple[Floats, Floats], reach: Floats, decays: Floats, out: Any
) -> None:
    """Fill in each decaying term's age and logarithm, and the scaled distance and its negative if there is a `reach`.

    `a` and `b` are the points' squared norms and times. `reach` is the largest squared distance, and its factor.
    """
    (a_norms, a_times), (b_norms, b_times), (ages, logarithms, negative, parts) = a, b, out
    for row in range(len(a_times)):
        for term in range(len(decays)):
            rate, log_size, time = decays[term, 0], decays[term, 1], a_times[row]
            for column in range(len(b_times)):
                age = min(abs(np.float32(time - b_times[column])) * rate, _MAX_AGE)
                ages[term, row, column], logarithms[term, row, column] = age, log_size - age
        if len(reach):
            norm, farthest, stretch = a_norms[row], reach[0], reach[1]
            for column in range(len(b_times)):
                squared = norm - (gram[row, column] + gram[row, column]) + b_norms[column]
                scaled = np.sqrt(min(max(squared, _NONE), farthest)) * stretch
                parts[DISTANCE, row, column], negative[row, column] = scaled, -scaled


@filling_kernel
def sum_terms(gram: Floats, kinds: Flags, sizes: Floats, batches: Any, sums: Floats, out: Any) -> None:
    """Finish each term's value and the Matérn 3/2 correlation, in place, and sum the terms into a covariance.

    `kinds` tells whether each varying term is linear, smooth, of one batch and a walk. `sizes` are the steady linear,
    curved and local variances. `batches` is the times and the starts of both sets of points. `sums` is room to work.
    """
    (a_times, b_times, a_starts, b_starts), (ages, values, curved, parts) = batches, out
    covariance, linear, distance = parts[TOTAL], parts[LINEAR], parts[DISTANCE]
    steady, curvature, local, width = sizes[0], sizes[1], sizes[2], gram.shape[1]
    for row in range(len(gram)):
        for column in range(width):
            sums[0, column] = sums[1, column] = _NONE
        for term in range(len(kinds)):
            if kinds[term, 1]:
                for column in range(width):
                    age = ages[term, row, column]
                    values[term, row, column] *= _ONE + age * (_ONE + age * _THIRD)
            if kinds[term, 2] and len(a_starts):
                for column in range(width):
                    walked = min(min(a_times[row], b_times[column]) - a_starts[row], LONGEST_BATCH)
                    values[term, row, column] *= (a_starts[row] == b_starts[column]) * (walked if kinds[term, 3] else 1)
            kind = 1 if kinds[term, 0] else 0
            for column in range(width):
                sums[kind, column] += values[term, row, column]
        for column in range(width):
            linear[row, column] = sums[1, column] + steady
            covariance[row, column] = gram[row, column] * linear[row, column] + sums[0, column]
        for column in range(width if curvature else 0):
            curved[row, column] *= _ONE + distance[row, column]
            covariance[row, column] += curved[row, column] * (curvature + local * gram[row, column])


@filling_kernel
def fill_collapsed_means(windows: Floats, times: Floats, states: Ints, model: Any, warp: Floats, out: Floats) -> None:
    """Fill in the target's mean and variance (2, rows) from a `CollapsedMean`'s arrays."""
    centre, scale, newest, rates, gains, offsets, level, variance = model
    linear = gains.shape[1]
    for row in range(len(windows)):
        state = states[row] if len(states) else 0
        mean = level[state]
        for term in range(len(rates)):
            age, effect = min((times[row] - newest[state]) * rates[term], MAX_AGE), 0.0
            if term < linear:
                for band in range(len(centre)):
                    for tag in range(centre.shape[1]):
                        standard = _standard(windows[row, band, tag], centre[band, tag], scale[band, tag])
                        effect += gains[state, term, band * centre.shape[1] + tag] * standard
            else:
                at = term - linear
                effect = offsets[0, state, at] + age * (offsets[1, state, at] + age * offsets[2, state, at])
            mean += effect * math.exp(-age)
        out[0, row], out[1, row] = _moments(mean, variance[state], warp)


@filling_kernel
def fill_posterior(projected: Floats, prior: Floats, known: Ints, model: Any, warp: Floats, out: Floats) -> None:
    """Fill in the target's mean and variance (2, rows), from each point's projections on the first `known` results."""
    innovations, levels, noise = model
    for row in range(len(known)):
        mean, variance = 0.0, prior[row] + levels[known[row]]
        for result in range(known[row]):
            mean += projected[row, result] * innovations[result]
            variance -= projected[row, result] * projected[row, result]
        out[0, row], out[1, row] = _moments(mean, max(variance, noise), warp)


@filling_kernel
def unwarp(values: Floats, warp: Floats) -> None:
    """Turn warped values back into the target's units, in place."""
    for row in range(len(values)):
        values[row] = _moments(values[row], 0.0, warp)[0]


@helper_with_nan
def _moments(mean: float, variance: float, warp: Floats) -> tuple[float, float]:
    """Give the target's mean and variance from those of the warped target, by three-point quadrature."""
    centre, scale, bend = warp[0], warp[1], warp[4]
    if not bend:
        return centre + scale * mean, scale * scale * variance
    lowest, highest = math.log1p(bend * warp[2]) / bend, math.log1p(bend * warp[3]) / bend
    offset, total, rise = math.sqrt(3 * min(variance, 1.0)), 0.0, 0.0
    for side in range(-1, 2):
        warped = mean + side * offset
        inside = min(max(warped, lowest), highest)
        standard = math.expm1(bend * inside) / bend
        value = centre + scale * (standard + (warped - inside) * (1 + bend * standard))
        total, rise = total + value * (1 if side else 4), rise + side * value
    slope = rise / (2 * offset)
    return total / 6, slope * slope * variance
