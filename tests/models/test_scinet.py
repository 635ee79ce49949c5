"""The batched SCINet tree against the paper's recursion, and the encoder built on it."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from lablag.models import Ridge, SCINetEncoder
from lablag.models.inference import BLOCK_ROWS, FixedBatchRunner, named_weights, with_weights
from lablag.models.scinet.network import SCINet, reconstruction_error

TINY = {"levels": 1, "expansion": 2, "epochs": 3}


def waves(count, steps=4, tags=3):
    random = np.random.default_rng(0)
    return np.sin(random.uniform(0, 6, (count, 1, tags)) + 0.5 * np.arange(steps)[:, None])


def convolve(convolutions, place, x):
    weight, bias = np.asarray(convolutions.weight)[place], np.asarray(convolutions.bias)[place]
    kernel = weight.shape[1]
    return np.array([(weight * x[step : step + kernel]).sum(axis=(1, 2)) + bias for step in range(len(x) - kernel + 1)])


def module(modules, place, x):
    kernel = modules.widen.kernel
    padding = (kernel // 2 + 1,) * 2 if kernel % 2 else (kernel // 2, kernel // 2 + 1)  # as in the authors' code
    hidden = convolve(modules.widen, place, np.pad(x, (padding, (0, 0)), mode="edge"))
    return np.tanh(convolve(modules.narrow, place, np.maximum(hidden, 0.01 * hidden)))


def recursion(levels, x, block=0):
    """Eqs. 1 and 2 on one window (steps, tags), a block at a time."""
    if not levels:
        return x
    level, reads_even, reads_odd = levels[0], (block, 0), (block, 1)
    even, odd = x[::2], x[1::2]
    even, odd = (
        even * np.exp(module(level.scaling, reads_odd, odd)),
        odd * np.exp(module(level.scaling, reads_even, even)),
    )
    even, odd = even - module(level.update, reads_odd, odd), odd + module(level.update, reads_even, even)
    joined = np.empty_like(x)
    joined[::2], joined[1::2] = recursion(levels[1:], even, 2 * block), recursion(levels[1:], odd, 2 * block + 1)
    return joined


@pytest.mark.parametrize(("steps", "tags", "levels", "expansion", "kernel"), [(16, 8, 3, 3, 3), (12, 3, 2, 1, 4)])
def test_batched_tree_equals_the_recursion(steps, tags, levels, expansion, kernel):
    network = SCINet.initial(steps, tags, levels, expansion, kernel, seed=0)
    windows = np.random.default_rng(1).normal(size=(3, steps, tags))
    expected = [recursion(network.tree, window) + window for window in windows]
    np.testing.assert_allclose(
        FixedBatchRunner(SCINet.encode, network)(windows), expected, atol=2e-5
    )  # single precision


def test_the_papers_tree_has_33152_weights():
    weights = named_weights(SCINet.initial(16, 8, 3, 3, 3, seed=0))
    assert weights.pop("decoder").shape == (16, 16)
    assert sum(array.size for array in weights.values()) == 33_152


def test_silent_modules_give_twice_the_window():
    network = SCINet.initial(16, 8, 3, 3, 3, seed=0)
    zeros = {name: 0 * array for name, array in named_weights(network).items()}
    silent = with_weights(network, zeros | {"decoder": np.eye(16, dtype=np.float32)})
    windows = waves(5, 16, 8).astype(np.float32)
    np.testing.assert_array_equal(FixedBatchRunner(SCINet.encode, silent)(windows), 2 * windows)
    errors = FixedBatchRunner(lambda network, block: reconstruction_error(network, (block,), None), silent)(windows)
    np.testing.assert_allclose(errors, np.abs(windows).mean(axis=(1, 2)), rtol=1e-5)


@pytest.mark.parametrize("tags", [8, 13])
def test_a_code_is_the_same_to_the_bit_in_any_company_and_any_place(tags):
    encode = FixedBatchRunner(SCINet.encode, SCINet.initial(16, tags, 3, 3, 3, seed=0))
    windows = np.random.default_rng(0).normal(size=(2 * BLOCK_ROWS + 5, 16, tags))
    alone = np.concatenate([encode(window[None]) for window in windows])
    for shift in range(BLOCK_ROWS):
        np.testing.assert_array_equal(encode(np.roll(windows, shift, axis=0)), np.roll(alone, shift, axis=0))
    np.testing.assert_array_equal(encode(np.stack([np.full_like(windows[0], np.nan), windows[0]]))[1], alone[0])


def test_training_learns_to_reconstruct():
    curves = SCINetEncoder(**TINY | {"epochs": 30}).fit(waves(400)).curves_
    assert min(curves["validation"]) < 0.1 * curves["training"][0]


def test_the_seed_decides_the_code():
    first, again, other = (SCINetEncoder(**TINY, random_state=seed).fit_transform(waves(50)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_units_do_not_matter():
    windows = waves(50)
    code = SCINetEncoder(**TINY).fit_transform(windows)
    np.testing.assert_array_equal(SCINetEncoder(**TINY).fit_transform(windows * [1024, 1, 0.125]), code)
    np.testing.assert_allclose(SCINetEncoder(**TINY).fit_transform(windows * 7 + 300), code, atol=1e-3)


def test_a_constant_tag_and_a_wild_reading_give_a_finite_code():
    windows = waves(50)
    windows[..., 0] = 0.1
    encoder = SCINetEncoder(**TINY).fit(windows)
    np.testing.assert_array_equal(encoder.transform(windows * [9, 1, 1]), encoder.transform(windows))
    assert np.isfinite(encoder.transform(windows * 1e100)).all()


def test_short_windows_are_padded_with_their_oldest_step():
    short = waves(50, steps=3)
    padded = short[:, [0, 0, 1, 2]]
    encoder = SCINetEncoder(**TINY).fit(short)
    assert encoder.transform(short).shape == (50, 4 * 3) == (50, len(encoder.get_feature_names_out()))
    np.testing.assert_array_equal(encoder.encoding_(short), encoder.encoding_(padded))
    np.testing.assert_array_equal(encoder.transform(short[:, -1]), encoder.transform(short[:, [-1, -1, -1]]))


def test_windows_above_the_cap_are_sampled_evenly():
    windows = waves(99)
    capped = SCINetEncoder(**TINY, max_windows=50).fit(windows)
    np.testing.assert_array_equal(capped.transform(windows), SCINetEncoder(**TINY).fit(windows[::2]).transform(windows))


def test_works_in_a_pipeline():
    windows = waves(200)
    y = windows[:, -1, 0] - windows[:, 0, 1]
    assert make_pipeline(SCINetEncoder(**TINY), Ridge()).fit(windows, y).score(windows, y) > 0.9


@pytest.mark.parametrize("name", ["levels", "expansion", "kernel", "max_windows", "batch_size", "learning_rate"])
def test_a_setting_of_zero_is_named(name):
    with pytest.raises(ValueError, match=name):
        SCINetEncoder(**{name: 0}).fit(waves(5))
