"""An engine that drops the factors of its linear processes between results gives the same estimates."""

import copy

import pandas as pd

from helpers import assert_same_estimates, fit_until, linear_plant
from lablag.engine import online_process

PROCESS, LAB, _ = linear_plant(steps=340)


def test_released_factors_are_needed_only_by_a_result_and_change_no_estimate(monkeypatch):
    monkeypatch.setattr(online_process, "_WORTH_RELEASING", 0)
    kept = fit_until(300, PROCESS, LAB, method="auto", relearn=False)
    released, runs = copy.deepcopy(kept), []
    engine, wrong = released.fitted.engine, LAB.index[50]
    for sensor in (kept, released):
        parts, factored = [], []
        for row in range(300, 340):
            if row == 322:
                sensor.withdraw(wrong)
            parts.append(sensor.update(PROCESS[row : row + 1], LAB if row == 300 else None))
            factored.append(sum(bool(getattr(one, "_posteriors", None)) for one in engine.estimators[0].members))
            engine.release_memory()
        runs.append(pd.concat(parts))
    assert_same_estimates(*runs)
    assert set(factored) == {1, 3} and factored.count(3) == 9  # the first step, seven results and a withdrawal
