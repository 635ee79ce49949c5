import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

from lablag.models import VSLSTGCN, training
from lablag.models.graph.network import GraphNetwork
from lablag.selection import ShapPruner

RANDOM = np.random.default_rng(0)
NETWORK = GraphNetwork.initial(8, 5, 4, 3, 2, 2, 3, 1, seed=0)
WINDOWS = RANDOM.normal(size=(900, 4, 8))
Y = (
    np.abs(WINDOWS[:, -1, 0])
    + WINDOWS[:, -2, 3]
    + 0.7 * np.tanh(2 * WINDOWS[:, -1, 5])
    + 0.05 * RANDOM.normal(size=900)
)
X = RANDOM.normal(size=(6, 8, 5)).astype("f")


def test_both_tables_get_gradient_through_attention_alone():
    def attended(network):
        return (network.attention(*network.embed(X), network.adjacency()) ** 2).sum()

    gradient = eqx.filter_jit(eqx.filter_grad(attended))(NETWORK)
    assert np.abs(gradient.receivers).min() > 0 and np.abs(gradient.sources).min() > 0


def test_the_adjacency_and_attention_are_the_papers():
    adjacency = softmax(np.maximum(NETWORK.receivers @ NETWORK.sources.T, 0), axis=1)
    np.testing.assert_allclose(jax.jit(GraphNetwork.adjacency)(NETWORK), adjacency, atol=1e-6)
    nodes = RANDOM.normal(size=(3, 5, 6)).astype("f")
    receiver, source = np.einsum("rhe,ens->rhns", NETWORK.attention.scores, nodes)
    scores = receiver[:, :, None] + source[:, None]
    expected = softmax(np.where(scores > 0, scores, 0.2 * scores) + np.log(adjacency)[..., None], axis=2).mean(axis=0)
    np.testing.assert_allclose(eqx.filter_jit(NETWORK.attention.weights)(nodes, adjacency), expected, atol=1e-6)


@pytest.mark.parametrize("graph", [pytest.param("dependence", marks=pytest.mark.slow), "learned"])
def test_pruning_keeps_the_causes_and_compiles_once(monkeypatch, graph):
    traces, loss = [], training.jax.value_and_grad
    monkeypatch.setattr(training.jax, "value_and_grad", lambda function: traces.append(1) or loss(function))
    pruner = ShapPruner(VSLSTGCN(blocks=1, heads=2, epochs=30, learning_rate=0.01, seeds=2, graph=graph)).fit(
        WINDOWS[:700], Y[:700]
    )
    model, scrambled = pruner.estimator_, np.where(pruner.support_, WINDOWS, 1e3 * WINDOWS[::-1])
    assert pruner.get_support(indices=True).tolist() == [0, 3, 5] and len(pruner.stages_) > 1 and len(traces) == 1
    assert model.score(WINDOWS[700:], Y[700:]) > 0.93  # a straight line cannot pass 0.8
    np.testing.assert_allclose(model.predict(scrambled), model.predict(WINDOWS), atol=1e-6)
    np.testing.assert_allclose(model.adjacency_[np.ix_([0, 3, 5], [0, 3, 5])].sum(axis=1), 1, atol=1e-6)
    assert set(model.stability_.ravel()) <= {0, 0.5, 1}
    assert model.stability_.any() == (graph == "learned")  # these tags are unrelated


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_pruning_works_with_any_model_and_any_unit(unit):
    table = WINDOWS[:, 0]
    pruner = ShapPruner(LinearRegression(), include=[7]).fit(
        table, unit * (table[:, :3] @ [3, -1, 0.4] + 0.3 * WINDOWS[:, 1, 0])
    )
    assert pruner.get_support(indices=True).tolist() == [0, 1, 2, 7] and pruner.estimator_.n_features_in_ == 4
    assert pruner.importances_[0] / unit == pytest.approx(3 * np.sqrt(2 / np.pi), rel=0.2)


def test_the_pruner_is_a_scikit_learn_selector():
    results = check_estimator(ShapPruner(LinearRegression()), on_skip=None, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


def test_the_papers_settings():
    model = VSLSTGCN("paper-hlt", epochs=0).fit(WINDOWS[:40], Y[:40])
    network = model.graph_.network
    assert network.receivers.shape == (8, 16) and network.attention.scores.shape == (2, 8, 8)
    assert network.blocks[1].temporal.shape == (2, 4, 3, 3) and model.settings_["batch_size"] == 256


@pytest.mark.parametrize(
    ("preset", "tags", "listed"),
    [("paper-hlt", 26, 15_638), ("paper-hlt", 13, 12_445), ("paper-pd", 20, 14_442), ("paper-pd", 14, 11_507)],
)
def test_the_presets_have_the_sizes_of_tables_3_and_6(preset, tags, listed):
    model = VSLSTGCN(preset, epochs=0).fit(np.random.default_rng(0).normal(size=(20, 16, tags)), Y[:20])
    size = sum(array.size for name, array in model.graph_.weights.items() if name != "kept")
    assert size == pytest.approx(listed, rel=0.1)


@pytest.mark.slow
def test_the_full_size_network_learns_a_product_and_ignores_pruned_tags():
    y, kept = WINDOWS[:, -1, 0] * WINDOWS[:, -1, 1], np.arange(8) < 2
    model = VSLSTGCN("paper-pd", width=24, blocks=1, heads=1, epochs=150, batch_size=32, learning_rate=0.01)
    model = model.fit(WINDOWS[:700], y[:700]).refit_masked(WINDOWS[:700], y[:700], kept, last=True)
    assert model.score(WINDOWS[700:], y[700:]) > 0.8
    np.testing.assert_allclose(model.predict(np.where(kept, WINDOWS, 1e3)), model.predict(WINDOWS), atol=1e-6)


def test_noise_widens_a_linear_models_importances_by_the_closed_form():
    table = WINDOWS[:, 0]
    plain, noisy = (ShapPruner(LinearRegression(), noise=size).fit(table, table.sum(axis=1)) for size in (0, 2))
    assert noisy.importances_.sum() / plain.importances_.sum() == pytest.approx(np.sqrt(1 + 2**2), rel=0.1)


@pytest.mark.parametrize("setting", [{"graph": "dependance"}, {"width": -1}, {"patience": 0}, {"shap_noise": -1}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        VSLSTGCN(**setting).fit(WINDOWS[:20], Y[:20])
