from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import DotProduct, Matern

from lablag.models import GaussianProcess
from lablag.models.gp.learning import KernelFamily, loss_and_gradient
from lablag.models.gp.posterior import Posterior, Trust
from lablag.models.gp.terms import TERMS
from lablag.models.gp.warp import Warp

RANDOM = np.random.default_rng(0)
WINDOWS, TIMES = RANDOM.normal(size=(40, 6, 3)), RANDOM.exponential(size=40).cumsum()
Y = np.exp(0.4 * WINDOWS[:, -1, 0] + 0.2 * RANDOM.normal(size=40))
FAMILY = KernelFamily(
    np.zeros((6, 3)), np.ones((6, 3)), Warp.straight(Y), tuple(TERMS), warped=True, smooth_lags=True, baseline=True
)
DRAWS = {name: 0.4 * RANDOM.normal(size=np.shape(zero)) for name, zero in FAMILY.start().items()}
KERNEL = FAMILY.kernel(DRAWS)
POINTS, UNWARPED = KERNEL.points(WINDOWS, TIMES), Warp(0, 1, -9, 9)


def reference_covariance():
    """The same kernel from scikit-learn's parts, with the level's variance and noise."""
    linear, curved = DotProduct(0)(POINTS.features), Matern(KERNEL.length_scale, nu=1.5)(POINTS.features)
    total = 1 + KERNEL.noise_variance * np.eye(40)
    for name, term in TERMS.items():
        part = (
            KERNEL.variances[name]
            * {"none": 1, "linear": linear, "curved": curved, "local": linear * curved}[term.features]
        )
        if term.life:
            fading = (
                Matern(KERNEL.time_scales[name] * 5**0.5, nu=2.5)
                if term.smooth
                else Matern(KERNEL.time_scales[name], nu=0.5)
            )
            part = part * fading(TIMES[:, None])
        total = total + part
    return total


def test_the_features_are_the_weighted_bands_mixed_so_that_neighbours_are_correlated():
    apart = np.abs(np.subtract.outer(range(6), range(6)))
    weighted = (WINDOWS - KERNEL.baseline * WINDOWS[:, :2].mean(axis=1, keepdims=True)) * KERNEL.relevances
    expected = np.einsum("nat,ab,mbt->nm", weighted, KERNEL.smoothness**apart, weighted)
    np.testing.assert_allclose(POINTS.features @ POINTS.features.T, expected, atol=1e-12)
    np.testing.assert_allclose(POINTS.norms, expected.diagonal())


def test_without_outliers_the_loss_is_the_marginal_likelihood(monkeypatch):
    monkeypatch.setattr("lablag.models.gp.learning._OUTLIER_DEVIATIONS", 100.0)
    warped, slope = FAMILY.warp(float(DRAWS["bend"])).forward(Y)
    expected = (
        -multivariate_normal(cov=reference_covariance()).logpdf(warped) - 20 * np.log(2 * np.pi) - np.log(slope).sum()
    )
    # Fadings are single precision, and the diagonal has a jitter of 5e-6.
    assert loss_and_gradient(FAMILY, DRAWS, WINDOWS, TIMES, Y)[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("outlier", [0, 30])
def test_the_gradient_matches_finite_differences(outlier):
    y = Y + outlier * (np.arange(40) == 17)
    gradients = loss_and_gradient(FAMILY, DRAWS, WINDOWS, TIMES, y)[1]
    for name, draw in DRAWS.items():
        direction = np.random.default_rng(1).normal(size=np.shape(draw))
        up, down = (
            loss_and_gradient(FAMILY, DRAWS | {name: draw + step * direction}, WINDOWS, TIMES, y)[0]
            for step in (0.003, -0.003)
        )
        # The step must be large enough to stand clear of single-precision rounding.
        assert np.sum(gradients[name] * direction) == pytest.approx((up - down) / 0.006, rel=0.01, abs=0.01), name


def test_one_factor_gives_the_posterior_after_every_number_of_results():
    posterior, covariance, y = Posterior(KERNEL, 30), reference_covariance(), 0.3 * Y
    posterior.extend(POINTS[:11], y[:11], Trust(*np.zeros((3, 11))))
    posterior.judge_and_extend(POINTS[11:30], y[11:30], np.zeros(19, bool), 0.0)
    known = np.arange(10) * 3 + 2
    means, variances = posterior.predict(POINTS[30:], known, UNWARPED)
    for row, count, mean, variance in zip(range(30, 40), known, means, variances, strict=True):
        gains = np.linalg.solve(covariance[:count, :count], covariance[row, :count])
        expected = gains @ y[:count], covariance[row, row] - gains @ covariance[row, :count]
        assert (mean, variance) == pytest.approx(expected, abs=1e-4)


def test_a_linear_process_collapses_to_the_same_mean():
    kernel = replace(
        KERNEL,
        variances={name: size for name, size in KERNEL.variances.items() if TERMS[name].features in ("none", "linear")},
    )
    posterior, known = Posterior(kernel, 30), np.array([30, 30, 4, 17, 17, 1, 29, 30, 8, 30])
    posterior.judge_and_extend(POINTS[:30], Y[:30] + 40 * (np.arange(30) > 12), np.arange(30) == 5, 0.0)
    counts, states = np.unique(known, return_inverse=True)
    quick = posterior.collapsed(counts.tolist()).moments(WINDOWS[30:], POINTS.times[30:], states, UNWARPED)
    full = posterior.predict(POINTS[30:], known, UNWARPED)
    np.testing.assert_allclose(quick[0], full[0], atol=1e-5)  # the full kernel's fadings are single precision


@pytest.mark.parametrize("bend", [-2.0, 0.0, 0.7])
def test_a_warp_rises_everywhere_and_is_undone(bend):
    warp, y = Warp.straight(Y).bent(bend), np.linspace(-50, 50, 1001)
    warped = warp.forward(y)[0]
    assert (np.diff(warped) > 0).all()
    np.testing.assert_allclose(warp.backward(warped), y, atol=1e-9)


def test_it_finds_the_relevant_tag_and_lag_and_the_logarithm():
    windows = RANDOM.normal(size=(300, 6, 5))
    truth = np.exp(0.5 * windows[:, 3, 2])
    model = GaussianProcess(curved=False).fit(windows[:200], (truth * np.exp(0.03 * RANDOM.normal(size=300)))[:200])
    assert np.unravel_index(model.kernel_.relevances.argmax(), (6, 5)) == (3, 2)
    assert np.median(np.abs(model.predict(windows[200:]) / truth[200:] - 1)) < 0.02
