"""The Student-t mixture against known parameters, exact posteriors and other libraries."""

import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from helpers import autoregressive
from lablag._utils.arrays import nearest_grade
from lablag.models import StudentTMixtureClassifier, StudentTMixtureRegressor
from lablag.models.mixture.chains import describe_chains, r_hat_and_effective_size
from lablag.models.mixture.components import VARIANCE_FLOOR, log_student
from lablag.models.mixture.coordinates import Reparameterisation, components_at
from lablag.models.mixture.density import LogPosterior
from lablag.models.mixture.sampling import HamiltonianSampler
from lablag.models.mixture.structure import fit_variational
from lablag.models.mixture.variational import MEAN_WEIGHT, NOISE_SHAPE, MixtureData

pytestmark = pytest.mark.usefixtures("xla_optimiser")

# The paper's Table 2.
MEANS = np.array([[-3.5, 1.0], [2.5, 3.5], [2.0, -2.0]])
COVARIANCES = np.array([[[2.5, 1.0], [1.0, 1.5]], [[2.5, 1.0], [1.0, 2.0]], [[2.5, -1.0], [-1.0, 2.0]]])
GAINS = np.array([[1.0, 1.0, -2.0], [1.0, -1.0, 0.0], [-1.0, 1.0, 1.0]])


def table_2(rows, seed=0, apart=1.0, freedom=np.inf):
    random = np.random.default_rng(seed)
    z = random.choice(3, rows, p=[0.3, 0.3, 0.4])
    scale = 1 if np.isinf(freedom) else np.sqrt(freedom / random.chisquare(freedom, (rows, 1)))
    x = apart * MEANS[z] + scale * (np.linalg.cholesky(COVARIANCES)[z] @ random.normal(size=(rows, 2, 1)))[..., 0]
    return x, z + 1, (GAINS[z, :2] * x).sum(axis=1) + GAINS[z, 2] + 0.5 * random.normal(size=rows)


def variational(**settings):
    return StudentTMixtureRegressor(inference="variational", **settings)


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


@pytest.mark.parametrize("freedom", [1.001, 2.5, 30, 1e6])
def test_the_density_is_scipys_even_in_single_precision(freedom):
    points = np.random.default_rng(0).normal(size=(5, 3))
    expected = stats.multivariate_t(np.zeros(3), df=freedom).logpdf(points)
    for dtype, tolerance in ((np.float64, 1e-7), (np.float32, 1e-5)):
        found = log_student((points**2).sum(axis=1).astype(dtype), np.array(freedom, dtype), 3)
        np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("components", [1, 3, 7])
def test_the_bound_never_falls(components):
    x, _, y = table_2(500, freedom=3)
    y[::3], y[1::40] = np.nan, 60
    bounds = np.array(variational(n_components=components).fit(x, y).bounds_)
    assert len(bounds) > 6 and np.diff(bounds).min() > -1e-7 and bounds[-1] > bounds[0] + 10


def test_known_parameters_are_recovered():
    """With about 2,000 rows a component, a mean is known to 0.04, a gain to 0.01 and the tails to 10%."""
    x, z, y = table_2(6000, apart=2, freedom=5)
    model = variational().fit(x, y)
    mixture, modes = model.mixture_, model.predict_mode(2 * MEANS)
    own, scale = mixture.posterior_mean[modes], 1 / mixture.projection.weights.diagonal()
    assert model.n_components_ == 3 and (model.predict_mode(x) == modes[z - 1]).mean() > 0.99
    np.testing.assert_allclose(np.exp(own.log_weights), [0.3, 0.3, 0.4], atol=0.02)
    np.testing.assert_allclose(own.means * scale + mixture.projection.centre, 2 * MEANS, atol=0.15)
    np.testing.assert_allclose(
        np.linalg.inv(own.precision_factors.mT @ own.precision_factors) * np.outer(scale, scale), COVARIANCES, atol=0.3
    )
    np.testing.assert_allclose(own.gains[:, :2] * mixture.target_scale / scale, GAINS[:, :2], atol=0.04)
    np.testing.assert_allclose(own.noise_scale * mixture.target_scale, 0.5, atol=0.04)
    assert np.allclose(own.degrees_of_freedom, 5, rtol=0.3) and own.noise_freedom.min() > 15


def test_the_posterior_of_one_normal_component_is_the_conjugate_one():
    """Twenty rows, so that the posterior is far from normal. 8,000 draws give means to 0.02 and spreads to 2%."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 2)) @ [[1, 0.6], [0, 0.7]]
    y, design = x @ [1.0, -0.5] + 0.3 * random.normal(size=20), np.c_[x, np.ones(20)]
    fit = fit_variational(MixtureData(x, y, 0.0), 1, 1, 1e6, random, forward=False)
    fit.prior = fit.prior._replace(gain_variances=np.full(3, 1e6))
    prior, frame = fit.prior, Reparameterisation.about(fit)
    draws, account = HamiltonianSampler(LogPosterior.of(fit), frame.units.size, random).sample(4, 2000, 0.1)
    found = components_at(frame, draws.reshape(-1, 1, frame.units.size))[:, 0]
    assert account["r_hat"] < 1.02 and 0.6 < account["acceptance"] < 0.8

    def agrees(sample, mean, deviation):
        np.testing.assert_allclose((sample.mean(axis=0) - mean) / deviation, 0, atol=0.08)
        np.testing.assert_allclose(sample.std(axis=0) / deviation, 1, atol=0.08)

    weight, freedom = MEAN_WEIGHT + 20, 4 + 20
    mean = x.sum(axis=0) / weight
    scatter = np.diag(prior.scatter + 20 * VARIANCE_FLOOR) + x.T @ x - weight * np.outer(mean, mean)
    wishart = stats.wishart(freedom, np.linalg.inv(scatter))
    agrees(found.precision_factors.mT @ found.precision_factors, wishart.mean(), np.sqrt(wishart.var()))
    agrees(found.means, mean, np.sqrt(scatter.diagonal() / weight / (freedom - 3)))
    np.testing.assert_allclose(fit.roots[0].T @ fit.roots[0], wishart.mean(), rtol=0.01)
    gains, left = np.linalg.lstsq(design, y)[:2]
    shape, rate = NOISE_SHAPE + (20 - 3) / 2, prior.noise_rate + left[0] / 2
    agrees(found.noise_scale**-2, shape / rate, np.sqrt(shape) / rate)
    agrees(found.gains, gains, np.sqrt(np.linalg.inv(design.T @ design).diagonal() * rate / (shape - 1)))


@jax.tree_util.register_static
class Elsewhere:
    """A posterior that lies off the variational fit's centre."""

    def log_density(self, point):
        return -(((point - 3) / np.array([0.5, 1, 2, 1], np.float32)) ** 2).sum() / 2


def test_the_chain_pulls_the_variational_distribution_to_the_posterior():
    sampler = HamiltonianSampler(Elsewhere(), 4, np.random.default_rng(0))
    account = sampler.sample(4, 300, 0.05)[1]
    history = account["divergence_history"]
    assert account["converged"] and history[0] > 10 and history[-1] < 0.5
    np.testing.assert_allclose(sampler.centre, 3, atol=0.3)


def test_diagnostics_match_theory_and_catch_poor_chains():
    draws = autoregressive(np.random.default_rng(0), 5000, 4, 0.8).T[..., None]
    r_hat, effective = r_hat_and_effective_size(draws)
    assert r_hat[0] < 1.005 and effective[0] == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)
    assert describe_chains(draws, 0, settled=True)["converged"]
    unlike = np.array([1, 1, 1, 3])[:, None, None]
    for poor in (
        (draws + unlike, 0, True),
        (draws * unlike, 0, True),
        (draws[:, :50], 0, True),
        (draws, 1, True),
        (draws, 0, False),
        (0 * draws, 0, True),
    ):
        assert not describe_chains(*poor[:2], settled=poor[2])["converged"]


@pytest.mark.slow
def test_the_papers_simulation_with_the_papers_inference():
    """The best possible accuracy is 0.961."""
    (x, z, _), (new, truth, _) = table_2(1200), table_2(5000, seed=1)
    model = StudentTMixtureClassifier().fit(x, z)
    assert model.n_components_ == 3 and model.chain_["converged"] and 0.65 <= model.chain_["acceptance"] <= 0.75
    assert model.score(new, truth) > 0.95 and model.set_params(rule="round").score(new, truth) > 0.945
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(0.96, abs=0.015)
    with pytest.warns(ConvergenceWarning, match="effective sample size"):
        poor = StudentTMixtureClassifier(chains=2, draws=20).fit(x, z)
    assert not poor.chain_["converged"] and poor.score(new, truth) > 0.95


@pytest.mark.parametrize("components", [None, 3])
def test_outliers_in_the_inputs(components):
    (x, z, _), (new, truth, _) = table_2(1200), table_2(5000, seed=1)
    x[:84] = np.random.default_rng(0).uniform(-40, 40, (84, 2))
    model = StudentTMixtureClassifier(components, inference="variational").fit(x, z)
    assert model.score(new, truth) > 0.95
    assert np.median(model.unusualness(np.full((1, 2), 300.0))) > 0.99 > np.quantile(model.unusualness(new), 0.9)


@pytest.mark.parametrize("corrupt", [lambda y: y + 40, lambda y: 10 * y, lambda y: 0 * y - 9999])
def test_outliers_in_the_target(corrupt):
    (x, _, y), (new, _, truth) = table_2(900, apart=3), table_2(1000, seed=1, apart=3)
    y[::12] = corrupt(y[::12])
    assert rmse(variational().fit(x, y), new, truth) < 0.55


def test_intervals_cover():
    (x, _, y), (new, _, truth) = table_2(1200), table_2(1500, seed=1)
    lower, upper = variational().fit(x, y).predict_distribution(new).interval(0.9)
    assert ((lower < truth) & (truth < upper)).mean() == pytest.approx(0.9, abs=0.03)


def test_unlabelled_rows_place_the_components():
    accuracies = []
    for seed in range(4):
        (x, z, _), (new, truth, _) = table_2(1500, seed), table_2(3000, seed=9)
        labels = np.where(np.arange(1500) < 21, z, np.nan)
        fits = (
            StudentTMixtureClassifier(3, inference="variational").fit(x[:rows], labels[:rows]) for rows in (21, 1500)
        )
        accuracies.append([fit.score(new, truth) for fit in fits])
    alone, helped = np.mean(accuracies, axis=0)
    assert helped > max(alone + 0.01, 0.94)


def test_collinear_constant_and_too_many_tags():
    def awkward(x):
        return np.c_[x, x @ [1, 2], x[:, 0], np.ones(len(x))]

    (x, _, y), (new, _, truth) = table_2(600, apart=3), table_2(500, seed=1, apart=3)
    assert rmse(variational().fit(awkward(x), y), awkward(new), truth) < 0.55
    random = np.random.default_rng(0)
    causes = random.normal(size=(240, 3))
    wide, y = causes @ random.normal(size=(3, 150)) + 0.3 * random.normal(size=(240, 150)), causes @ [1, 2, -1]
    assert rmse(variational().fit(wide[:40], y[:40]), wide[40:], y[40:]) < 0.2


def test_a_component_cannot_collapse():
    x, _, y = table_2(300, apart=3)
    x[:120], y[:120] = x[0], y[0]
    model = variational(n_components=12).fit(x, y)
    assert np.isfinite(model.bounds_).all() and rmse(model, x, y) < 0.5


def test_new_results_move_only_their_own_mode():
    (x, _, y), (new, z, truth) = table_2(300, apart=3), table_2(3000, seed=1, apart=3)
    model, truth = variational().fit(x, y), truth + 2 * new[:, 1] * (z == 1)
    before = model.predict(new[z > 1])
    model.partial_fit(new[z == 1][:800], truth[z == 1][:800])
    assert rmse(model, new[z == 1][800:], truth[z == 1][800:]) < 1.0
    np.testing.assert_allclose(model.predict(new[z > 1]), before, atol=0.1)


def test_grades_as_words_in_a_given_order():
    x = np.random.default_rng(0).uniform(0, 3, (600, 1))
    words = np.array(["low", "middle", "high"], object)[x[:, 0].astype(int)]
    words[::7] = None
    for rule in ("likeliest", "round"):
        model = StudentTMixtureClassifier(1, ["low", "middle", "high"], rule, inference="variational").fit(x, words)
        assert model.predict([[-5], [0.5], [1.5], [2.5]]).tolist() == ["low", "low", "middle", "high"]
    assert model.classes_[model.predict_proba([[2.9]]).argmax()] == "high"
    with pytest.raises(ValueError, match="order must name"):
        StudentTMixtureClassifier(order=["low", "high"]).fit(x, words)
    assert nearest_grade(np.array([-3, 1.49, 1.5, 2.5, 9]), 4).tolist() == [1, 1, 2, 3, 4]


def test_intervals_hold_with_more_tags_than_rows():
    held = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        x = random.normal(size=(260, 100))
        y = x[:, 0] + 0.3 * random.normal(size=260)
        held.append(np.abs(variational().fit(x[:60], y[:60]).predict_distribution(x[60:]).cdf(y[60:]) - 0.5) < 0.45)
    assert np.mean(held) > 0.8


def test_a_mode_without_labels_promises_little():
    x, z, y = table_2(600, apart=3)
    lower, upper = variational().fit(x, np.where(z == 3, np.nan, y)).predict_distribution(x).interval()
    assert ((lower < y) & (y < upper))[z == 3].mean() > 0.9 and np.median((upper - lower)[z < 3]) < 2


def test_a_rare_grade_is_no_outlier():
    x = np.random.default_rng(0).normal(size=(600, 3))
    labels = [*np.where(x[:-1, 0] > 2, "severe", "normal").tolist(), np.nan]
    model = StudentTMixtureClassifier(inference="variational").fit(x, labels)
    assert model.classes_.tolist() == ["normal", "severe"] and model.predict([[0, 0, 0], [2.6, 0, 0]]).tolist() == [
        "normal",
        "severe",
    ]
