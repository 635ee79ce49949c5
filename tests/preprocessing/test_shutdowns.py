"""What is normal for a tag is learned from the plant while it ran."""

import numpy as np
import pytest

from helpers import SHARED, fit_until, linear_plant, needs_shared, rmse
from lablag import SoftSensor, read

STOP = slice(300, 360)


def plant(level):
    """Two more tags, of which `pressure` never moves in operation. Every tag falls to `level` of its usual value."""
    process, lab, truth = linear_plant()
    random = np.random.default_rng(1)
    process = process.assign(pressure=27 + 0.01 * random.normal(size=1200), tray=65 + 6 * process.c)
    process["c"] += 30
    share = np.ones(1200)
    share[STOP] = np.interp(range(60), [0, 8, 52, 59], [0.9, level, level, 0.9])
    return process.mul(share, axis=0), lab, truth


def test_a_shutdown_inflates_neither_a_scale_nor_a_valid_range():
    process, lab, _ = plant(0.2)
    inputs = fit_until(900, process, lab.drop(process.index[STOP], errors="ignore")).fitted.engine.inputs
    running = process.iloc[:900].drop(process.index[STOP])
    np.testing.assert_allclose(inputs.channels.scale, running.std(), rtol=0.25)
    assert (inputs.checks[0].limits.low >= 0.85 * running.min()).all()  # the ramps begin at 0.9


def test_a_low_rate_that_the_lab_samples_is_a_mode_and_stays_valid():
    process, lab, truth = linear_plant()
    low = np.arange(1200) % 300 >= 240
    process.loc[low, ["a", "twin", "b"]] -= [14, 14, 9]
    truth += 2 * -14 * np.roll(low, 2) + 9 * low
    lab["y"] = truth[lab.index]
    estimates = fit_until(900, process, lab + 0.05 * np.sin(np.arange(200))[:, None]).predict(process.iloc[900:], lab)
    assert (estimates.status[-40:] == "good").all() and rmse(estimates.estimate[-40:], truth) < 0.5


@needs_shared
@pytest.mark.slow
def test_the_refinerys_constant_pressure_does_not_rank_among_its_causes():
    files = [SHARED / f"exports/real/refinery_{part}.xlsx" for part in ("process", "lab")]
    [target] = read(files[1]).columns
    responses = SoftSensor(target, "2h").fit(*files).summary()["targets"][target]["responses"]
    assert "Давление на входе в R-1101" not in [one["tag"] for one in responses[:10]]
