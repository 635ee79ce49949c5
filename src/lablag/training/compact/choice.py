"""Choose a compact sensor's inputs, one at a time, by the evidence under a linear Gaussian process."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from lablag._utils.arrays import Floats
from lablag.models.gp.posterior import ProcessPredictor
from lablag.models.gp.terms import TERMS
from lablag.models.registry import BANDS, MOST_TAGS
from lablag.timeline.windows import LagSpec
from lablag.training.examples import Examples

_LATEST = 600  # results
_LEAST_EVIDENCE = 0.5  # in log likelihood; each input is one more instrument that can fail


def choose_inputs(examples: Examples, most: int, learn: Callable[[LagSpec], ProcessPredictor]) -> LagSpec:
    """Give the windows of up to `most` channels. `learn` fits a process to some windows.

    Channels that are included, signed or have a long dead time are taken first, even if they are more than `most`.
    """
    knowledge, candidates = examples.knowledge, examples.lag_spec(BANDS, MOST_TAGS)
    channels = np.array(candidates.channels)
    usual = channels[: len(channels) - len(knowledge.distant)]
    usable = usual[knowledge.latest[usual] >= 0].tolist()
    distant = {channel for channel, _ in knowledge.distant}
    chosen = [one for one in usable if knowledge.included[one] or knowledge.is_linear[one] or one in distant]
    most += len(chosen) - len({knowledge.names[one] for one in chosen})  # an included category counts once
    if len(usable) <= most or len(chosen) >= most:
        return knowledge.lag_spec(candidates.edges, tuple(usable if len(usable) <= most else chosen))

    process = learn(candidates)
    kernel, windows, times = process.kernel, process.windows[-_LATEST:], process.times[-_LATEST:]
    points, values = kernel.points(windows, times), process.warp.forward(process.y[-_LATEST:])[0]
    features, in_time = points.features.reshape(windows.shape), kernel.covariance(points, points)

    def covariance_from(channel: int) -> Floats:
        own = features[..., channels == channel].reshape(len(times), -1)
        return own @ own.T * in_time.linear

    parts = {channel: covariance_from(channel) for channel in usable}
    noise = kernel.noise_variance + 1e-5 * kernel.variance(points)
    biases = in_time.values[[TERMS[name].features == "none" for name in kernel.varying_terms]].sum(axis=0)
    covariance = sum((parts.pop(one) for one in chosen), biases + 1 + np.diag(noise))
    evidence = _log_evidence(covariance, values) if chosen else -np.inf
    while len(chosen) < most:
        best, channel = max((_log_evidence(covariance + part, values), one) for one, part in parts.items())
        if best < evidence + _LEAST_EVIDENCE:
            break
        evidence, covariance, chosen = best, covariance + parts.pop(channel), [*chosen, channel]
    return knowledge.lag_spec(candidates.edges, tuple(sorted(chosen)))


def _log_evidence(covariance: Floats, values: Floats) -> float:
    """Give the log likelihood at the best overall scale, since the variances were learned for more inputs."""
    factor = np.linalg.cholesky(covariance)
    innovations = solve_triangular(factor, values, lower=True, check_finite=False)
    return float(-len(values) / 2 * np.log(innovations @ innovations + 1e-300) - np.log(factor.diagonal()).sum())
