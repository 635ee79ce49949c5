import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import DotProduct, Matern

from lablag.models.gp.learning import KernelFamily, loss_and_gradient
from lablag.models.gp.terms import BATCH_TERMS
from lablag.models.gp.warp import Warp

RANDOM = np.random.default_rng(0)
WINDOWS, TIMES = RANDOM.normal(size=(40, 3, 3)), RANDOM.exponential(size=40).cumsum()
STARTS = np.repeat(TIMES[::8] - 0.01, 8)
PLACES, Y = np.column_stack([TIMES, STARTS]), 0.4 * WINDOWS[:, -1, 0] + 0.2 * RANDOM.normal(size=40)
FAMILY = KernelFamily(
    np.zeros((3, 3)), np.ones((3, 3)), Warp.straight(Y), BATCH_TERMS, warped=False, smooth_lags=False, baseline=False
)
DRAWS = {name: 0.4 * RANDOM.normal(size=np.shape(zero)) for name, zero in FAMILY.start().items()}
KERNEL = FAMILY.kernel(DRAWS)
POINTS = KERNEL.points(WINDOWS, PLACES)


def reference_covariance():
    """The same kernel from scikit-learn's parts, with the level's variance and noise."""
    size, ages = KERNEL.variances, TIMES - STARTS
    fading = {name: Matern(life, nu=0.5)(TIMES[:, None]) for name, life in KERNEL.time_scales.items()}
    linear, curved = DotProduct(0)(POINTS.features), Matern(KERNEL.length_scale, nu=1.5)(POINTS.features)
    shared = size["gains"] * linear + size["local gains"] * linear * curved + size["curvature"] * curved
    own = size["batch's offset"] + size["batch's walk"] * np.minimum.outer(ages, ages)
    own = own + size["batch's swing"] * fading["batch's swing"] + size["batch's gains"] * linear
    carried = size["carried bias"] * fading["carried bias"]
    return 1 + KERNEL.noise_variance * np.eye(40) + shared + carried + own * np.equal.outer(STARTS, STARTS)


def test_the_loss_is_the_marginal_likelihood_of_shared_terms_and_those_of_one_batch(monkeypatch):
    monkeypatch.setattr("lablag.models.gp.learning._OUTLIER_DEVIATIONS", 100.0)
    warped, slope = Warp.straight(Y).forward(Y)
    likelihood = multivariate_normal(cov=reference_covariance()).logpdf(warped) + np.log(slope).sum()
    loss = loss_and_gradient(FAMILY, DRAWS, WINDOWS, PLACES, Y)[0]
    assert loss == pytest.approx(-likelihood - 20 * np.log(2 * np.pi), rel=1e-3, abs=1e-2)
    np.testing.assert_allclose(1 + KERNEL.variance(POINTS), np.diag(reference_covariance()), rtol=1e-4)


def test_the_gradient_matches_finite_differences():
    gradients = loss_and_gradient(FAMILY, DRAWS, WINDOWS, PLACES, Y)[1]
    for name, draw in DRAWS.items():
        direction = np.random.default_rng(1).normal(size=np.shape(draw))
        up, down = (
            loss_and_gradient(FAMILY, DRAWS | {name: draw + step * direction}, WINDOWS, PLACES, Y)[0]
            for step in (0.003, -0.003)
        )
        assert np.sum(gradients[name] * direction) == pytest.approx((up - down) / 0.006, rel=0.01, abs=0.01), name
