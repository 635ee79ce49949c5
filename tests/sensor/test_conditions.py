import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant, rmse

PROCESS, LAB, TRUTH = linear_plant()
OFF = np.arange(len(PROCESS)) // 60 % 4 == 2
PROCESS = PROCESS.assign(pump=np.where(OFF, "Off", "On"), **{"FI-1": np.where(OFF, 3.0, 90.0)})
SPOILT = LAB.add(pd.Series(20 * OFF * np.sin(np.arange(len(OFF))), PROCESS.index)[LAB.index], axis=0)


@pytest.mark.parametrize("options", [{"keep_when": "pump == on"}, {"keep_when": "FI-1>=80", "period": "10min"}])
def test_a_condition_holds_in_the_fit_and_in_the_saved_sensor(options, tmp_path):
    fit_until(900, PROCESS, SPOILT, **options).save(tmp_path / "y.lablag")
    sensor = lablag.load(tmp_path / "y.lablag")
    estimates = sensor.predict(PROCESS[900:], SPOILT)
    assert estimates.estimate.isna().tolist() == OFF[900:].tolist() == (estimates.status == "bad").tolist()
    assert set(estimates.reason[OFF[900:]]) == {f"condition not met: {options['keep_when']}"}
    assert rmse(estimates.estimate[estimates.status == "good"], TRUTH) < 0.1
    parts = [sensor.update(PROCESS[start : start + 7], SPOILT) for start in range(900, len(PROCESS), 7)]
    assert_same_estimates(estimates, pd.concat(parts))


def test_a_tags_last_reading_decides_until_the_next():
    sparse = PROCESS.assign(pump=PROCESS.pump.where(PROCESS.pump != PROCESS.pump.shift()))
    estimates = fit_until(870, sparse, LAB, keep_when="pump != Off").predict(sparse[870:], LAB)
    assert estimates.estimate.isna().tolist() == OFF[870:].tolist()


def test_a_skipped_period_might_never_have_been_exported():
    gone = PROCESS["2025-01-02":"2025-01-03"].index
    skipped = fit_until(900, PROCESS, LAB, skip="2025-01-02..2025-01-03")
    absent = fit_until(900 - len(gone), PROCESS.drop(gone), LAB.drop(gone, errors="ignore"))
    assert_same_estimates(skipped.predict(PROCESS[900:], LAB[150:]), absent.predict(PROCESS[900:], LAB[150:]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep_when": "pump"}, "not a condition"),
        ({"keep_when": "pumps == On"}, "Did you mean 'pump'"),
        ({"keep_when": "pump == running"}, "is never 'running'"),
        ({"keep_when": "pump > On"}, "holds words"),
        ({"keep_when": "a > 1,5"}, "holds numbers"),
        ({"keep_when": "a > 1000"}, "leave only 0"),
        ({"skip": "01/02/2025..03/02/2025"}, "not a period"),
        ({"skip": "2025-01-03..2025-01-02"}, "earlier end first"),
    ],
)
def test_a_bad_rule_is_refused(options, words):
    with pytest.raises(lablag.InputError, match=words):
        fit_until(900, PROCESS, LAB, **options)
