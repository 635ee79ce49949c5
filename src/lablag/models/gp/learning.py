"""Learn a kernel's hyperparameters by marginal likelihood under log-normal priors, on blocks of consecutive results.

The gradient is written out, not traced: it runs in milliseconds, where compiling it for each fold takes seconds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import expit

from lablag._utils.arrays import Floats
from lablag.models.gp.compiled import sum_feature_gradients
from lablag.models.gp.kernel import Kernel
from lablag.models.gp.terms import BATCH_TERMS, CONTINUOUS_TERMS, TERMS
from lablag.models.gp.warp import Warp

type Hyperparameters = dict[str, Floats]
"""The hyperparameters by name, each scaled so that its prior is a standard normal. Zeros are the priors' medians."""

# The priors' standard deviations, on a log or logit scale.
_PRIOR_STDS = {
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
_OUTLIER_DEVIATIONS = 2.8  # a larger error counts by its logarithm, so that upsets do not set the noise
_DELTA = 1e-5  # the step of a finite difference
_LEARNING_RATE = 0.25
_RESUMED_STEPS = 0.5  # of the usual number, from hyperparameters that were learned on some of the same rows


@dataclass(frozen=True)
class KernelFamily:
    """The set of kernels and warps that learning chooses from, which maps hyperparameters to one of each."""

    centre: Floats
    scale: Floats
    straight: Warp
    terms: tuple[str, ...]
    warped: bool
    smooth_lags: bool
    baseline: bool

    @property
    def decaying_terms(self) -> list[str]:
        """List the terms that decay in time."""
        return [name for name in self.terms if TERMS[name].life]

    def start(self) -> Hyperparameters:
        """Give the hyperparameters at their priors' medians."""
        bands, tags = self.centre.shape
        counts = {"size": len(self.terms), "life": len(self.decaying_terms), "tag": tags, "band": bands}
        scalars = ("decay", "reach", "noise", "baseline", "smoothness", "bend")
        return {name: np.zeros(count) for name, count in counts.items()} | {name: np.zeros(()) for name in scalars}

    def decay(self, parameters: Hyperparameters) -> Floats:
        """Give the log of each band's prior variance, relative to that of the newest band."""
        return -_BAND_DECAY * np.exp(_PRIOR_STDS["decay"] * parameters["decay"]) * np.arange(len(self.centre))[::-1]

    def kernel(self, parameters: Hyperparameters) -> Kernel:
        """Build the kernel that these hyperparameters describe."""
        logs = {name: _PRIOR_STDS[name] * parameters[name] for name in _PRIOR_STDS}
        variances = np.exp((logs["band"] + self.decay(parameters))[:, None] + logs["tag"])
        return Kernel(
            self.centre,
            self.scale,
            relevances=np.sqrt(variances / variances.sum()),
            baseline=float(expit(logs["baseline"] - 1.5)) * self.baseline,
            smoothness=float(expit(1 + parameters["smoothness"])) * self.smooth_lags,
            length_scale=float(2 * np.exp(logs["reach"])),
            variances={
                name: TERMS[name].size * float(np.exp(log)) for name, log in zip(self.terms, logs["size"], strict=True)
            },
            time_scales={
                name: TERMS[name].life * float(np.exp(log))
                for name, log in zip(self.decaying_terms, logs["life"], strict=True)
            },
            noise_variance=float(0.05 * np.exp(logs["noise"]) + _LEAST_NOISE),
        )

    def warp(self, bend: float) -> Warp:
        """Build the warp with this bend, or a straight one if the family does not warp."""
        return self.straight.bent(bend) if self.warped else self.straight


class LearnedProcess(NamedTuple):
    """A kernel and a warp, with the hyperparameters that describe them."""

    kernel: Kernel
    warp: Warp
    hyperparameters: Hyperparameters


def learn_process(
    windows: Floats,
    times: Floats,
    y: Floats,
    start: Hyperparameters | None = None,
    *,
    curved: bool,
    steps: int,
    block: int,
    **switches: bool,
) -> LearnedProcess:
    """Learn a kernel and a warp from labelled rows, with the settings of a `GaussianProcess`."""
    # The tenth keeps an average over long lags, which hardly varies, from being scaled up without limit.
    scale = windows.std(axis=0) + 0.1 * windows.std(axis=(0, 1))
    scale[scale <= 1e-12 * np.abs(windows).max(axis=0)] = 1.0
    offered = CONTINUOUS_TERMS if times.ndim == 1 else BATCH_TERMS
    terms = tuple(name for name in offered if curved or TERMS[name].features in ("none", "linear"))
    family = KernelFamily(windows.mean(axis=0), scale, Warp.straight(y), terms, **switches)
    return learn_hyperparameters(family, windows, times, y, steps, block, start)


def learn_hyperparameters(
    family: KernelFamily,
    windows: Floats,
    times: Floats,
    y: Floats,
    steps: int,
    block: int,
    start: Hyperparameters | None,
) -> LearnedProcess:
    """Find the most probable kernel and warp by Adam, with one block of results in each step.

    Single precision is twice as fast, and its rounding is lost in the scatter between blocks.
    """
    first_values, windows = start or family.start(), np.ascontiguousarray(windows, float)
    vector = np.concatenate(list(first_values.values()), axis=None)
    parts = np.split(vector, np.cumsum([np.size(one) for one in first_values.values()]))
    # These are views, which move with the vector.
    parameters = {
        name: part.reshape(np.shape(one)) for (name, one), part in zip(first_values.items(), parts, strict=False)
    }
    count, size = len(y), min(block, len(y))
    share = _RESUMED_STEPS if start else 1
    steps = round(share * steps * min(np.sqrt(count / size), 2))  # blocks that differ make noisy steps
    first_moment = second_moment = np.zeros(len(vector))
    for step in range(steps):
        # The golden ratio spreads blocks evenly. Overshooting gives the two ends their share.
        first = int(min(max((0.64 + step * 0.618034) % 1 * (count - size / 2) - size / 4, 0), count - size))
        rows = slice(first, first + size)
        gradients = loss_and_gradient(family, parameters, windows[rows], times[rows], y[rows], np.float32)[1]
        gradient = np.concatenate([gradients[name] for name in parameters], axis=None) * count / size + vector
        first_moment = 0.8 * first_moment + 0.2 * gradient
        second_moment = 0.95 * second_moment + 0.05 * gradient**2
        typical = np.sqrt(second_moment / (1 - 0.95 ** (step + 1))) + 1e-6
        rate = _LEARNING_RATE * min(1, 1.5 * (1 - step / steps))
        vector -= rate * first_moment / (1 - 0.8 ** (step + 1)) / typical
    return LearnedProcess(family.kernel(parameters), family.warp(float(parameters["bend"])), parameters)


def loss_and_gradient(
    family: KernelFamily,
    parameters: Hyperparameters,
    windows: Floats,
    times: Floats,
    y: Floats,
    precision: type[np.floating] = np.float64,
) -> tuple[float, Hyperparameters]:
    """Give the negative log likelihood of one block, less its constant, and its gradient.

    A variable named `by_x` is the derivative of the loss with respect to x.
    """
    kernel, bend = family.kernel(parameters), float(parameters["bend"])
    points = kernel.points(windows, times, precision)
    covariance, gram, linear, curved, distance, values, ages = kernel.covariance(points, points)
    decays = dict(zip(kernel.varying_terms, zip(values, ages, strict=True), strict=True))
    factors, is_curved = kernel.steady_sizes, not kernel.is_linear
    # Rounding must not make it indefinite. A distance between far points is a difference of large numbers.
    rounding = np.finfo(gram.dtype).eps * len(y) ** 0.5 * (4 + is_curved * points.norms / kernel.length_scale**2)
    np.fill_diagonal(covariance, kernel.variance(points) * (1 + rounding))
    warped, slope = family.warp(bend).forward(y)
    loss, by_covariance, by_target = _robust_likelihood(covariance, warped)

    # d loss / d factor, for what multiplies each kind of feature term.
    by_factor = {"none": by_covariance, "linear": by_covariance * gram}
    by_gram, by_reach = by_covariance * linear, 0.0
    if is_curved:
        by_factor |= {"curved": by_covariance * curved, "local": by_factor["linear"] * curved}
        by_squared = by_covariance * (factors["curved"] + factors["local"] * gram) * curved / (-2 - 2 * distance)
        by_reach = -2 * float(np.vdot(by_squared * distance, distance))
        by_squared *= 6 / kernel.length_scale**2
        by_gram += by_factor["curved"] * factors["local"] - by_squared
        by_gram[np.diag_indices(len(y))] += by_squared.sum(axis=1)
    by_size, by_life = [], []
    for name, size in kernel.variances.items():
        by_term = by_factor[TERMS[name].features]
        if name not in decays:
            by_size.append(size * by_term.sum())
            continue
        value, age = decays[name]
        by_size.append(np.vdot(by_term, value))
        if name in kernel.time_scales:
            fall = age * age * (1 + age) / (3 + age * (3 + age)) if TERMS[name].smooth else age
            by_life.append(np.vdot(by_term, value * fall))

    gradients = _feature_gradients(kernel, windows, points.features, by_gram @ (2 * points.features))
    gradients |= {
        "decay": gradients["band"] @ family.decay(parameters),
        "size": np.array(by_size),
        "life": np.array(by_life),
        "reach": np.array(by_reach),
        "noise": np.trace(by_covariance) * (kernel.noise_variance - _LEAST_NOISE),
    }
    gradients = {name: gradient * _PRIOR_STDS.get(name, 1) for name, gradient in gradients.items()}
    (up, up_slope), (down, down_slope) = (family.warp(bend + delta).forward(y) for delta in (_DELTA, -_DELTA))
    gradients["bend"] = (by_target @ (up - down) - np.log(up_slope / down_slope).sum()) / (2 * _DELTA)
    return loss - float(np.log(slope).sum()), gradients


def _robust_likelihood(covariance: Floats, y: Floats) -> tuple[float, Floats, Floats]:
    """Give the robust negative log likelihood of y, and its gradients by the covariance and by y."""
    inverse_factor = dtrtri(np.linalg.cholesky((covariance + np.float64(1)).T).T)[0].T  # the 1 is the level's variance
    innovations = inverse_factor @ y
    excess = np.maximum(np.abs(innovations) / _OUTLIER_DEVIATIONS, 1)
    losses = (innovations / excess) ** 2 / 2 + _OUTLIER_DEVIATIONS**2 * np.log(excess)
    loss = (losses - np.log(inverse_factor.diagonal())).sum()
    by_innovation = innovations / excess**2
    # The reverse of the Cholesky factorisation: a normal likelihood's gradient, and two more ranks for each outlier.
    outliers = np.flatnonzero(excess > 1)
    earlier = np.heaviside(outliers[:, None] - np.arange(len(y)), 0.5) * innovations @ inverse_factor
    own, solved = (innovations - by_innovation)[outliers, None] * inverse_factor[outliers], innovations @ inverse_factor
    left = np.vstack([solved, own, earlier], dtype=covariance.dtype)
    right = np.vstack([-solved, earlier, own], dtype=covariance.dtype)
    rounded = inverse_factor.astype(covariance.dtype)
    return float(loss), (rounded.T @ rounded + left.T @ right) / 2, by_innovation @ inverse_factor


def _feature_gradients(kernel: Kernel, windows: Floats, features: Floats, by_features: Floats) -> Hyperparameters:
    """Carry the gradient by the features back to the hyperparameters that shape them."""
    by_log_relevance = np.zeros(kernel.relevances.shape)
    by_baseline, by_smoothness = sum_feature_gradients(windows, kernel.shaping, features, by_features, by_log_relevance)
    by_log_variance = (by_log_relevance - kernel.relevances**2 * by_log_relevance.sum()) / 2
    return {
        "tag": by_log_variance.sum(axis=0),
        "band": by_log_variance.sum(axis=1),
        "baseline": np.array(by_baseline * kernel.baseline * (1 - kernel.baseline)),
        "smoothness": np.array(by_smoothness * kernel.smoothness * (1 - kernel.smoothness)),
    }
