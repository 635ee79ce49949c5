"""Learn a kernel's settings by marginal likelihood under log-normal priors, on blocks of consecutive results.

The gradient is written out, not traced: it runs in milliseconds, where compiling it for each fold takes seconds.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import expit

from lablag._utils.arrays import Floats
from lablag.models.gp.kernel import TERMS, Kernel, band_mixing, combine, slow_shares
from lablag.models.gp.warp import Warp

Draws: TypeAlias = dict[str, Floats]
"""Every setting as a standard normal draw from its prior. Zeros are the prior's median."""

# The priors' standard deviations, on a log or logit scale.
_SPREADS = {
    "size": 1.5,
    "life": 1.0,
    "reach": 1.0,
    "noise": 1.5,
    "tag": 1.8,
    "band": 1.6,
    "decay": 1.3,
    "baseline": 2.0,
}
_BAND_DECAY = 0.15  # older bands matter less, at a rate that is learned too
_LEAST_NOISE = 1e-4
_SURPRISE = 2.8  # deviations; a larger error counts by its logarithm, so that upsets do not set the noise
_NUDGE = 1e-5
_RATE = 0.25


@dataclass(frozen=True)
class Family:
    """The kernels and warps to choose among."""

    centre: Floats
    scale: Floats
    straight: Warp
    terms: tuple[str, ...]
    warps: bool
    smooth_lags: bool
    baseline: bool

    @property
    def fading(self) -> list[str]:
        return [name for name in self.terms if TERMS[name].life]

    def start(self) -> Draws:
        bands, tags = self.centre.shape
        counts = {"size": len(self.terms), "life": len(self.fading), "tag": tags, "band": bands}
        scalars = ("decay", "reach", "noise", "baseline", "smoothness", "bend")
        return {name: np.zeros(count) for name, count in counts.items()} | {name: np.zeros(()) for name in scalars}

    def decay(self, draws: Draws) -> Floats:
        """The log of each band's prior variance, beside the newest band's."""
        return -_BAND_DECAY * np.exp(_SPREADS["decay"] * draws["decay"]) * np.arange(len(self.centre))[::-1]

    def kernel(self, draws: Draws) -> Kernel:
        logs = {name: _SPREADS[name] * draws[name] for name in _SPREADS}
        variances = np.exp((logs["band"] + self.decay(draws))[:, None] + logs["tag"])
        return Kernel(
            self.centre,
            self.scale,
            weights=np.sqrt(variances / variances.sum()),
            baseline=float(expit(logs["baseline"] - 1.5)) * self.baseline,
            smoothness=float(expit(1 + draws["smoothness"])) * self.smooth_lags,
            reach=float(2 * np.exp(logs["reach"])),
            sizes={
                name: TERMS[name].size * float(np.exp(log)) for name, log in zip(self.terms, logs["size"], strict=True)
            },
            lives={
                name: TERMS[name].life * float(np.exp(log)) for name, log in zip(self.fading, logs["life"], strict=True)
            },
            noise=float(0.05 * np.exp(logs["noise"]) + _LEAST_NOISE),
        )

    def warp(self, bend: float) -> Warp:
        return self.straight.bent(bend) if self.warps else self.straight


def learn(family: Family, windows: Floats, times: Floats, y: Floats, steps: int, block: int) -> tuple[Kernel, Warp]:
    """Adam, on one block a step. Single precision is twice as fast, and its rounding is lost in the blocks' scatter."""
    draws = family.start()
    standard = family.kernel(draws).standardise(windows).astype(np.float32)
    count, size = len(y), min(block, len(y))
    steps = round(steps * min(np.sqrt(count / size), 2))  # blocks that differ make noisy steps
    first: Draws = dict.fromkeys(draws, np.zeros(()))
    second = dict(first)
    for step in range(steps):
        # The golden ratio spreads blocks evenly. Overshooting gives the two ends their share.
        start = int(np.clip((0.64 + step * 0.618034) % 1 * (count - size / 2) - size / 4, 0, count - size))
        rows = slice(start, start + size)
        gradients = loss_and_gradient(family, draws, standard[rows], times[rows], y[rows])[1]
        rate = _RATE * min(1, 1.5 * (1 - step / steps))
        for name, draw in draws.items():
            gradient = gradients[name] * count / size + draw
            first[name] = 0.8 * first[name] + 0.2 * gradient
            second[name] = 0.95 * second[name] + 0.05 * gradient**2
            typical = np.sqrt(second[name] / (1 - 0.95 ** (step + 1))) + 1e-6
            draws[name] = draw - rate * first[name] / (1 - 0.8 ** (step + 1)) / typical
    return family.kernel(draws), family.warp(float(draws["bend"]))


def loss_and_gradient(family: Family, draws: Draws, standard: Floats, times: Floats, y: Floats) -> tuple[float, Draws]:
    """The negative log likelihood of one block, less its constant."""
    kernel, bend = family.kernel(draws), float(draws["bend"])
    points = kernel.points(standard, times)
    gram = points.features @ points.features.T
    curved, distance = kernel.curvature(points, points, gram)
    factors, fadings = kernel.in_time(points, points)
    covariance = combine(gram, curved, factors)
    # Rounding must not make it indefinite. A distance between far points is a difference of large numbers.
    rounding = np.finfo(gram.dtype).eps * len(y) ** 0.5 * (4 + (curved is not None) * points.norms / kernel.reach**2)
    np.fill_diagonal(covariance, kernel.variance(points) * (1 + rounding))
    warped, slope = family.warp(bend).forward(y)
    loss, by_covariance, by_target = _robust_likelihood(covariance, warped)

    # d loss / d factor, for what multiplies each kind of feature term.
    by_factor = {"none": by_covariance, "linear": by_covariance * gram}
    by_gram, by_reach = by_covariance * factors["linear"], 0.0
    if curved is not None and distance is not None:
        by_factor |= {"curved": by_covariance * curved, "local": by_factor["linear"] * curved}
        by_squared = by_covariance * (factors["curved"] + factors["local"] * gram) * curved / (-2 - 2 * distance)
        by_reach = -2 * float(np.vdot(by_squared * distance, distance))
        by_squared *= 6 / kernel.reach**2
        by_gram += by_factor["curved"] * factors["local"] - by_squared
        by_gram[np.diag_indices(len(y))] += by_squared.sum(axis=1)
    by_size, by_life = [], []
    for name, size in kernel.sizes.items():
        pull = by_factor[TERMS[name].features]
        if name not in fadings:
            by_size.append(size * pull.sum())
            continue
        value, age = fadings[name]
        by_size.append(np.vdot(pull, value))
        fall = age * age * (1 + age) / (3 + age * (3 + age)) if TERMS[name].smooth else age
        by_life.append(np.vdot(pull, value * fall))

    gradients = _through_features(kernel, standard, (by_gram @ (2 * points.features)).reshape(standard.shape))
    gradients |= {
        "decay": gradients["band"] @ family.decay(draws),
        "size": np.array(by_size),
        "life": np.array(by_life),
        "reach": np.array(by_reach),
        "noise": np.trace(by_covariance) * (kernel.noise - _LEAST_NOISE),
    }
    gradients = {name: gradient * _SPREADS.get(name, 1) for name, gradient in gradients.items()}
    (up, up_slope), (down, down_slope) = (family.warp(bend + nudge).forward(y) for nudge in (_NUDGE, -_NUDGE))
    gradients["bend"] = (by_target @ (up - down) - np.log(up_slope / down_slope).sum()) / (2 * _NUDGE)
    return loss - float(np.log(slope).sum()), gradients


def _robust_likelihood(covariance: Floats, y: Floats) -> tuple[float, Floats, Floats]:
    """The loss of each result given those before it; and its gradients by the covariance and by y."""
    whitening = dtrtri(np.linalg.cholesky((covariance + np.float64(1)).T).T)[0].T  # the 1 is the level's variance
    errors = whitening @ y
    excess = np.maximum(np.abs(errors) / _SURPRISE, 1)
    loss = ((errors / excess) ** 2 / 2 + _SURPRISE**2 * np.log(excess) - np.log(whitening.diagonal())).sum()
    by_error = errors / excess**2
    # The reverse of the Cholesky factorisation: a normal likelihood's gradient, and two more ranks for each surprise.
    surprises = np.flatnonzero(excess > 1)
    earlier = np.heaviside(surprises[:, None] - np.arange(len(y)), 0.5) * errors @ whitening
    own, solved = (errors - by_error)[surprises, None] * whitening[surprises], errors @ whitening
    left = np.vstack([solved, own, earlier], dtype=covariance.dtype)
    right = np.vstack([-solved, earlier, own], dtype=covariance.dtype)
    rounded = whitening.astype(covariance.dtype)
    return float(loss), (rounded.T @ rounded + left.T @ right) / 2, by_error @ whitening


def _through_features(kernel: Kernel, standard: Floats, by_features: Floats) -> Draws:
    """Gradients by the logs and logits that shape the features."""
    bands, smoothness = len(kernel.weights), kernel.smoothness
    weighted = kernel.weighted(standard)
    by_weighted = band_mixing(bands, smoothness, standard.dtype).T @ by_features
    by_log_variance = np.einsum("nbt,nbt->bt", by_weighted, weighted) / 2
    by_log_variance -= kernel.weights**2 * by_log_variance.sum()
    up, down = (band_mixing(bands, smoothness + nudge, np.dtype(float)) for nudge in (_NUDGE, -_NUDGE))
    by_mixing = (by_features @ weighted.mT).sum(axis=0)
    by_baseline = -np.vdot(np.einsum("nbt,nt->bt", by_weighted, slow_shares(bands) @ standard), kernel.weights)
    return {
        "tag": by_log_variance.sum(axis=0),
        "band": by_log_variance.sum(axis=1),
        "baseline": by_baseline * kernel.baseline * (1 - kernel.baseline),
        "smoothness": np.vdot(by_mixing, up - down) / (2 * _NUDGE) * smoothness * (1 - smoothness),
    }
