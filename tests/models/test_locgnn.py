import jax
import numpy as np
import pytest

from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.wiring import wire
from lablag.models import LOCGNN
from lablag.models.evidence import EvidenceFit
from lablag.models.inference import named_weights, with_weights
from lablag.models.locgnn.network import BlockNetwork, summed_loss


def stream(tag, **ends):
    return {"flow": {"tag": tag, "unit": "t/h"}, **ends}


SHEET = Flowsheet.of(
    {
        "production": "product",
        "blocks": {name: {"duties": [{"tag": f"Q{name}", "unit": "kW", "utility": "none"}]} for name in "ABC"},
        "streams": {
            "feed": stream("feed", to="A"),
            "ab": stream("ab", source="A", to="B"),
            "bc": stream("bc", source="B", to="C"),
            "back": stream("back", source="C", to="A", recycle=True),
            "product": stream("product", source="C"),
        },
        "links": [{"from": "QA", "to": "QB"}],
    }
)
TAGS = SHEET.inputs
CONNECTED = {"QA": {"feed", "ab", "back"}, "QB": {"feed", "ab", "back", "bc"}, "QC": {"bc", "back", "product"}}
RANDOM = np.random.default_rng(0)
WINDOWS = RANDOM.normal(size=(600, 3, 5))
FEED, AB, BC, BACK, PRODUCT = WINDOWS.transpose(2, 0, 1)
QA = 3 * FEED[:, -1] + 4 * BACK[:, -2]
DUTIES = np.column_stack([QA, QA + 5 * BC[:, -1], np.abs(PRODUCT[:, -1])])


def random_network(without=()):
    network = BlockNetwork.initial(wire(SHEET, TAGS, without), 3, 0)
    return with_weights(
        network, {name: RANDOM.normal(0, 0.4, one.shape) for name, one in named_weights(network).items()}
    )


def gradients(network):
    """(duties, steps, tags)."""
    return np.array(
        jax.jit(jax.jacobian(lambda x: network(x[None], np.zeros((1, 3, 3)), np.ones((1, 3)))[0]))(WINDOWS[0])
    )


def seen(slopes):
    return {duty: set(np.array(TAGS)[one.any(axis=0)]) for duty, one in zip(SHEET.duties, slopes, strict=True)}


@pytest.fixture(scope="module")
def fitted():
    return LOCGNN(SHEET, hidden=8, epochs=15, learning_rate=0.03).fit(WINDOWS[:500], DUTIES[:500])


def test_a_duty_has_a_gradient_only_to_connected_tags_and_a_recycle_acts_one_step_late():
    slopes = gradients(random_network())
    assert seen(slopes) == CONNECTED
    at_a, at_c = slopes[[0, 2], :, TAGS.index("back")]
    assert at_a[-1] == 0 and at_a[-2] != 0 and at_c[-1] != 0


def test_the_ablations_cut_what_they_name():
    assert seen(gradients(random_network(["links", "recycles", "shared"]))) == {
        "QA": {"feed", "ab"},
        "QB": {"bc"},
        "QC": {"back", "product"},
    }


def test_the_whole_fitted_model_ignores_unconnected_tags_and_a_recycles_newest_reading(fitted):
    nudges = np.eye(15).reshape(15, 3, 5)
    moves = (fitted.predict(WINDOWS[0] + nudges) - fitted.predict(WINDOWS[:1])).T.reshape(3, 3, 5)
    assert all(set() < tags <= CONNECTED[duty] for duty, tags in seen(np.abs(moves) > 1e-12).items())
    assert moves[0, -2:, TAGS.index("back")] == pytest.approx([4, 0], abs=0.01)


def test_a_downstream_duty_sends_its_gradient_through_the_link():
    def slope(known):
        batch = WINDOWS[:4], np.zeros((4, 3, 3)), np.ones((4, 3)), DUTIES[:4], np.array(known), np.zeros(4)
        return jax.jit(jax.grad(lambda one: summed_loss(one, batch, None).sum()))(network).gates[0]

    network = random_network()
    assert slope([0, 1, 0]).any() and not slope([0, 0, 1]).any()
    np.testing.assert_allclose(slope([1, 1, 1]), slope([1, 0, 0]) + slope([0, 1, 0]), rtol=1e-3, atol=1e-5)


def test_the_network_learns_what_no_linear_balance_can(fitted):
    errors = (fitted.predict(WINDOWS[500:]) - DUTIES[500:]).std(axis=0) / DUTIES.std(axis=0)
    assert (errors < [0.01, 0.01, 0.3]).all()


def kept(model):
    return [block for block, one in model.diagnostics_["lstms"].items() if one["kept"]]


def test_only_the_curved_block_keeps_its_lstm_and_the_others_have_their_linear_start():
    duties = DUTIES + np.random.default_rng(1).normal(0, 0.1, DUTIES.shape)
    default, always, linear = (
        LOCGNN(SHEET, **{"hidden": 8, "epochs": 15, "learning_rate": 0.03} | settings).fit(WINDOWS[:400], duties[:400])
        for settings in ({}, {"lstms": "always"}, {"epochs": 0})
    )
    assert (kept(default), kept(always), kept(linear)) == (["C"], ["A", "B", "C"], [])
    ours, with_all, with_none = (model.predict(WINDOWS) for model in (default, always, linear))
    assert (ours[:, :2] == with_none[:, :2]).all() and (ours[:, :2] != with_all[:, :2]).any()
    assert (ours[:, 2] == with_all[:, 2]).all()
    with_it, without = (np.linalg.norm((one - duties)[350:400, 2]) for one in (ours, with_none))  # the newest eighth
    assert default.diagnostics_["lstms"]["C"]["rmse_ratio"] == pytest.approx(with_it / without)


def test_an_lstm_that_cannot_be_checked_is_kept_only_if_there_is_no_linear_start():
    duties = DUTIES[:400].copy()
    duties[350:, 2] = np.nan
    model = LOCGNN(SHEET, hidden=8, epochs=2)
    assert model.fit(WINDOWS[:400], duties).diagnostics_["lstms"]["C"] == {"kept": False, "rmse_ratio": None}
    assert kept(model.fit(WINDOWS[:5], duties[:5])) == []
    assert kept(model.set_params(linear_start=False).fit(WINDOWS[:400], duties)) == ["A", "B", "C"]
    with pytest.raises(ValueError, match="lstms must be auto or always"):
        model.set_params(lstms="never").fit(WINDOWS, DUTIES)


def test_direct_effects_leave_out_what_passes_through_a_link(fitted):
    effects = fitted.predictor_.direct_effects(WINDOWS[:8])
    assert effects[0, :5] == pytest.approx([0.6, 0, 0, 0.8, 0], abs=0.05)
    assert effects[1] == pytest.approx([0, 0, 0.707, 0, 0, 0.707, 0, 0], abs=0.05)


def test_gains_and_their_errors_are_right_under_drift():
    scores = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        x = random.normal(size=(40, 3)).repeat(15, axis=0)
        y = x @ [1, -0.5, 0.3] + 0.03 * random.normal(size=600).cumsum() + 0.1 * random.normal(size=600)
        fit = EvidenceFit.of(x, y, [np.arange(3)], drifting=True)
        assert fit.coefficients == pytest.approx([1, -0.5, 0.3], abs=0.04)
        scores.append((fit.coefficients - [1, -0.5, 0.3]) / fit.draw_errors(200, 600, random).std(axis=0))
    assert 0.75 < np.std(scores) < 1.35
