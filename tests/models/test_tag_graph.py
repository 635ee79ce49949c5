import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from lablag.models import VSLSTGCN, Ridge
from lablag.models.graph.dependence import conditional_dependence
from lablag.plants import simulate_shift
from lablag.selection import ShapPruner


def windowed(*series, steps=8):
    return np.lib.stride_tricks.sliding_window_view(np.column_stack(series), steps, axis=0).transpose(0, 2, 1)


def test_a_chain_has_its_partial_correlations_and_no_shortcut():
    first, second, third = np.random.default_rng(0).normal(size=(3, 4000))
    second += 0.75 * np.roll(first, 1)
    third += np.roll(second, 2)
    found = conditional_dependence(windowed(first, second, third))
    assert np.argwhere(found.is_significant).tolist() == [[1, 0], [2, 1]] and not found.is_simultaneous.any()
    assert found.strength[1, 0] == pytest.approx(0.75 / np.hypot(1, 0.75), abs=0.03)


def test_tags_that_move_within_a_step_are_linked_without_a_direction():
    common, one, other, apart = np.random.default_rng(0).normal(size=(4, 1000))
    found = conditional_dependence(windowed(common + one, common + other, apart))
    assert np.argwhere(found.is_simultaneous).tolist() == [[0, 1], [1, 0]]


def test_unrelated_slow_spiky_and_constant_tags_have_no_links():
    random = np.random.default_rng(0)
    slow = lfilter([1], [1, -0.98], random.normal(size=(10, 2000)))
    slow[0, random.choice(2000, 8)] += 200
    found = conditional_dependence(windowed(*slow, np.full(2000, 0.1)))
    assert not found.is_significant.any() and found.strength.max() < 0.1


@pytest.mark.slow
def test_the_default_graph_finds_the_shift_plants_links_from_unlabelled_rows():
    plant = simulate_shift(8, seed=7, faults=False)
    tags, windows = list(plant.process), windowed(plant.process, steps=16)
    labels = plant.lab["CO"].reindex(plant.process.index[15:]).to_numpy()
    model = ShapPruner(VSLSTGCN(epochs=0, blocks=1, heads=1), rounds=0).fit(windows, labels).models_[0]
    links = np.array([[(source, receiver) in plant.links for source in tags] for receiver in tags])
    between = ~np.eye(26, dtype=bool)
    assert roc_auc_score(links[between], model.adjacency_[between]) > 0.9


def test_the_shift_plant_repeats_and_its_tags_explain_its_target():
    plant, again = simulate_shift(20, faults=False), simulate_shift(20, faults=False)
    assert plant.process.equals(again.process) and plant.process.shape[1] == 26
    windows, co = windowed(plant.process, steps=16)[::4], plant.truth["CO"].to_numpy()[15::4]
    assert Ridge().fit(windows[:1000], co[:1000]).score(windows[1000:], co[1000:]) > 0.6
    assert simulate_shift(20).process.isna().any().sum() == 1
