"""Convergence diagnostics of Markov chains, in NumPy because compiling them in JAX takes longer than the sampling."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from lablag._utils.arrays import Floats

MOST_R_HAT, FEWEST_EFFECTIVE = 1.03, 100


def r_hat_and_effective_size(draws: Floats) -> tuple[Floats, Floats]:
    """Give each coordinate's split R-hat and bulk effective sample size, from the ranks of the draws.

    `draws` has the shape (chains, draws, coordinates).
    """
    from scipy.stats import rankdata

    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    total = len(halves) * length
    normal = ndtri((rankdata(halves.reshape(total, -1), axis=0) - 0.375) / (total + 0.25)).reshape(halves.shape)
    means = normal.mean(axis=1, keepdims=True)
    spectrum = np.abs(np.fft.rfft(normal - means, 2 * length, axis=1)) ** 2
    covariances = np.fft.irfft(spectrum.mean(axis=0), axis=0)[: length // 2 * 2] / length
    within = covariances[0] * length / (length - 1) + 1e-300
    overall = covariances[0] + means[:, 0].var(axis=0, ddof=1) + 1e-12
    correlations = 1 - (within - covariances) / overall
    # Geyer's rule: sum neighbouring pairs for as long as they fall and stay positive.
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2]).clip(0)
    return np.sqrt(overall / within).clip(max=1e6), total / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(total))


def describe_chains(draws: Floats, divergences: int, *, settled: bool) -> dict[str, Any]:
    """Give the chains' diagnostics as JSON: whether they converged, and the reasons if they did not."""
    r_hat, effective = r_hat_and_effective_size(draws)
    # Chains may also agree on the centre and differ in spread.
    r_hat = np.maximum(r_hat, r_hat_and_effective_size(np.abs(draws - np.median(draws, axis=(0, 1))))[0])
    fewest = effective.min()
    too_few = fewest < FEWEST_EFFECTIVE
    faults = {
        f"R-hat reached {r_hat.max():.2f}, and should be at most {MOST_R_HAT}": r_hat.max() > MOST_R_HAT,
        f"the effective sample size fell to {fewest:.0f}, and should be at least {FEWEST_EFFECTIVE}": too_few,
        f"{divergences} transition(s) diverged": divergences > 0,
        "the variational distribution had not settled": not settled,
    }
    problems = [message for message, found in faults.items() if found]
    return {
        "converged": not problems,
        "problems": problems,
        "r_hat": float(r_hat.max()),
        "effective_sample_size": float(effective.min()),
        "draws": draws.shape[0] * draws.shape[1],
        "divergences": divergences,
    }
