import copy

import numpy as np
import pandas as pd
import pytest
from fed_batches import fed_batches, fit_batches

import lablag
from helpers import HOUR, NUMBERS, assert_same_estimates, rmse
from lablag.live.upkeep import Upkeep, running
from lablag.storage.archive import pack
from plant_site import predicted, published, results, rows, write_site

PROCESS, LAB, TRUTH = fed_batches()
CUT = 450  # in the middle of a batch


@pytest.fixture(scope="module")
def fitted():
    return fit_batches(PROCESS, LAB, CUT, phase="stage")


def test_a_batch_sensor_knows_what_has_gone_in_and_a_continuous_one_does_not(fitted):
    sensor, new, new_lab = fitted
    continuous = fit_batches(PROCESS, LAB, CUT, batch=None, method="lasso")[0]
    error = rmse(sensor.predict(new, new_lab).estimate, TRUTH)
    assert error < 0.4  # the offset alone, were it never learned, would leave 0.5
    assert error < 0.25 * rmse(continuous.predict(new, new_lab).estimate, TRUTH)


def test_no_estimate_depends_on_what_comes_later_in_its_batch(fitted):
    sensor, new, new_lab = fitted
    early = sensor.predict(new[:60], new_lab[new_lab.index + HOUR <= new.index[59]])
    assert_same_estimates(early[NUMBERS], sensor.predict(new, new_lab)[NUMBERS][:60], 1e-4)


def test_the_offset_of_one_batch_is_not_carried_whole_into_the_next(fitted):
    sensor, new, new_lab = fitted
    high = new_lab.add(1.0 * (PROCESS.lot[new_lab.index] == "L11"), axis=0)
    moved = sensor.predict(new, high).estimate - sensor.predict(new, new_lab).estimate
    assert moved[new.lot == "L11"].iloc[-5:].mean() == pytest.approx(1, abs=0.15)
    assert moved[new.lot == "L12"].iloc[:8].abs().max() < 0.4


def test_the_process_of_the_change_learns_after_the_fit_that_batches_now_run_faster(fitted):
    sensor, new, _ = fitted
    faster = LAB[: new.index[-1]].mul(np.where(PROCESS.lot[LAB.index].str[1:].astype(int) > 9, 1.1, 1), axis=0)
    (sensor := copy.deepcopy(sensor)).update(new, faster[new.index[0] :])
    estimator = sensor.fitted.engine.estimators[0]
    feedback, last = estimator.feedback, slice(-5, None)
    errors = (feedback.value[last, None] - feedback.member_means[last]).mean(axis=0) * estimator.target.scale
    errors = dict(zip((member.name for member in estimator.members), errors, strict=True))
    assert errors["change"] == pytest.approx(0.6, abs=0.25)  # a tenth of the rise of 6 between two results
    assert abs(errors["change-gp"]) < errors["change"] / 2


def test_a_corrected_result_leaves_every_member_as_if_it_had_been_right(fitted):
    sensor, new, new_lab = fitted
    right = new_lab.assign(reported=new_lab.index + HOUR)
    wrong, sample = right.copy(), right.index[10]
    wrong.loc[sample, "y"] += 0.3
    mended = pd.concat([wrong, right.loc[[sample]].assign(reported=sample + 5 * HOUR)])
    with_error, without = (sensor.predict(new, lab)[NUMBERS] for lab in (mended, right))
    assert (with_error - without).estimate.abs().max() > 0.1
    assert_same_estimates(with_error[sample + 5 * HOUR :], without[sample + 5 * HOUR :], 1e-4)


def test_a_window_stops_at_the_start_of_its_batch(fitted):
    sensor, new, _ = fitted
    other = new.assign(feed=new.feed + 0.5 * (new.lot == "L11"))
    moved = sensor.predict(other).estimate - sensor.predict(new).estimate
    assert moved[new.lot == "L11"].iloc[-1] == pytest.approx(0.5 * 2 * (new.lot == "L11").sum() / 6, rel=0.2)
    assert moved[new.lot == "L12"].abs().max() < 1e-4


@pytest.mark.parametrize(
    ("shift", "limits", "goes_below"), [(1, {}, False), (-3, {}, True), (1, {"y": (-50, None)}, True)]
)
def test_a_quality_that_was_never_negative_stops_at_zero_unless_limits_say_otherwise(shift, limits, goes_below):
    sensor, new, _ = fit_batches(PROCESS, LAB + shift, CUT, method="pls", limits=limits)
    lowest = sensor.predict(new.assign(feed=new.feed - 3.5)).lower.min()
    assert lowest < 0 if goes_below else lowest == 0


def test_rows_without_a_batch_say_so(fitted):
    sensor, new, new_lab = fitted
    idle = new.assign(lot=new.lot.where(new.lot != "L12"))
    found = sensor.predict(idle, new_lab[PROCESS.lot[new_lab.index] != "L12"])
    assert set(found.status[new.lot == "L12"]) == {"bad"}
    assert found.reason[new.lot == "L12"].str.contains("batch").all()
    assert rmse(found.estimate[new.lot == "L13"], TRUTH) < 1


def test_a_saved_sensor_goes_on_in_the_middle_of_a_batch(fitted, tmp_path):
    sensor, new, new_lab = fitted
    sensor.save(tmp_path / "y.lablag")
    assert_same_estimates(lablag.load(tmp_path / "y.lablag").predict(new, new_lab), sensor.predict(new, new_lab), 1e-6)


@pytest.mark.parametrize("checkpoints", [True, False])
def test_the_service_gives_what_predict_gives_across_a_restart_in_a_batch(fitted, tmp_path, monkeypatch, checkpoints):
    sensor, new, new_lab = fitted
    if not checkpoints:
        monkeypatch.setattr(Upkeep, "checkpoint", lambda self, rows=0: None)
    config = write_site(tmp_path, pack(sensor.fitted))
    assert new.lot.iloc[44] == new.lot.iloc[45]
    for part in (new[:45], new[45:130]):
        with running(config) as service:
            service.lab.post("y", results(new_lab), "test")
            for row in rows(part):
                service.post_rows([row])
            found = published(service)
    assert_same_estimates(found, predicted(tmp_path, new[:130], new_lab), 1e-4)


def test_the_service_judges_its_health_by_batches_and_against_their_usual_course(fitted, tmp_path):
    sensor, new, new_lab = fitted
    with running(write_site(tmp_path, pack(sensor.fitted))) as service:
        service.post_rows(rows(new[:150]))
        service.lab.post("y", results(new_lab[: new.index[140]]), "test")
        health = service.lab.health["y", "y"]
    assert health["against"].keys() == {"last_result", "usual_course"}
    assert health["outcome"] == "unclear"  # four batches prove nothing, however many results they have


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        (PROCESS, {"batch": "lots"}, "no column 'lots' of batches.*'lot'"),
        (PROCESS, {"phase": "stag"}, "no column 'stag' of phases"),
        (PROCESS, {"batch": None, "phase": "stage"}, "a phase belongs to a batch"),
        (PROCESS, {"method": "compact"}, "cannot follow batches"),
        (PROCESS.assign(lot="L1"), {}, "only 1 batch has results"),
        (PROCESS.assign(lot=np.arange(len(PROCESS))), {}, "changes at nearly every row"),
    ],
)
def test_what_cannot_be_batches_is_refused(process, options, message):
    with pytest.raises(lablag.InputError, match=message):
        fit_batches(process, LAB, CUT, **options)


def test_names_in_numbers_give_the_same_as_names_in_words(fitted):
    sensor, new, new_lab = fitted
    numbered = new.assign(lot=new.lot.where(new.lot == new.lot.iloc[0], pd.to_numeric(new.lot.str[1:]) + 7000))
    assert_same_estimates(sensor.predict(numbered, new_lab), sensor.predict(new, new_lab), 1e-9)
