"""Wrong names, starts that the sensor did not see, and the status early in a batch."""

import copy
from functools import cache

import numpy as np
import pytest
from fed_batches import fed_batches, fit_batches

import lablag
from helpers import HOUR, assert_same_estimates
from lablag.live.upkeep import running
from lablag.plants import simulate_fermenter
from lablag.storage.archive import pack, unpack
from lablag.timeline.readings import new_level
from lablag.timeline.results import LabResults
from plant_site import predicted, published, results, rows, write_site

PROCESS, LAB, _ = fed_batches(offset=2.0)
CUT = 450
UNSEEN_START = "the start of the batch was not seen"


@cache
def fitted():
    return fit_batches(PROCESS, LAB, CUT, phase="stage", include=["stage"])


def first_row(table, lot):
    return int((table.lot == lot).argmax())


def through_the_engine(names, size):
    """The estimates and forecasts for the rows up to L12's end, with other names from some rows on."""
    sensor, new, new_lab = fitted()
    engine, new = unpack(pack(sensor.fitted), "sensor").engine, new[: first_row(new, "L13")].copy()
    for row, name in names.items():
        new.iloc[row, 0] = name
    new = new.assign(lot=new.lot.map(new_level), stage=new.stage - 1)[[tag.name for tag in engine.tags]]
    times, sampled = (one.index.as_unit("ns").asi8 for one in (new, new_lab))
    engine.accept("y", LabResults(sampled, sampled + HOUR.value, new_lab.y.to_numpy()))
    blocks = (slice(start, start + size) for start in range(0, len(new), size))
    runs = [engine.advance(times[block], new.to_numpy(float)[block])[0] for block in blocks]
    return np.vstack([np.column_stack([run.estimate, run.lower, run.forecast, run.reasons]) for run in runs]), engine


@pytest.mark.parametrize(
    ("lot", "wrong"),
    [
        ("L11", {27: "X"}),  # a sample is taken at that row
        ("L11", dict.fromkeys(range(20, 30), "X")),  # and its result comes before the name does
        ("L11", {20: "X", 21: "L3", 23: "X"}),
        ("L12", {2: "L11"}),
    ],
)
def test_a_batch_goes_on_as_it_was_when_its_name_comes_back(lot, wrong):
    start = first_row(fitted()[1], lot)
    names = {start + row: name for row, name in wrong.items()}
    (clean, expected), (found, engine) = through_the_engine({}, 1000), through_the_engine(names, 1000)
    assert abs(found[min(names), 0] - clean[min(names), 0]) > 1
    after = slice(max(names) + 1, None)
    assert found[after, :2] == pytest.approx(clean[after, :2], abs=1e-3)
    assert found[after, 2] == pytest.approx(clean[after, 2], rel=0.1)  # its model was learned at other times
    assert found[after, -1].tolist() == clean[after, -1].tolist()
    assert engine.history.starts.tolist() == expected.history.starts.tolist()
    assert engine.forecasters[0].batches.starts.tolist() == expected.history.starts.tolist()
    assert engine.history.steps.values == pytest.approx(expected.history.steps.values, abs=1e-6)
    assert through_the_engine(names, 1)[0] == pytest.approx(found, abs=1e-3)


def test_a_name_that_comes_back_after_more_than_ten_steps_begins_a_batch():
    start = first_row(fitted()[1], "L11")
    engine = through_the_engine(dict.fromkeys(range(start + 20, start + 31), "X"), 1000)[1]
    assert len(engine.history.starts) == 13 + 2


def test_the_next_name_sent_once_too_early_does_not_move_its_start():
    start = first_row(fitted()[1], "L12")
    found, expected = (through_the_engine(names, 1000)[1] for names in ({start - 4: "L12"}, {}))
    assert found.history.starts.tolist() == expected.history.starts.tolist()


def test_the_service_doubts_a_wrong_name_and_gets_over_it_across_a_restart(tmp_path):
    sensor, new, new_lab = fitted()
    new, at = new[:130], first_row(new, "L11") + 25
    sent, config = new.copy(), write_site(tmp_path, pack(sensor.fitted))
    sent.iloc[at : at + 2, 0] = "L1l"
    for part in (sent[: at + 1], sent[at + 1 :]):
        with running(config) as service:
            service.lab.post("y", results(new_lab), "test")
            service.post_rows(rows(part))
            found = published(service)
    assert found.reason[at : at + 2].str.contains(UNSEEN_START).all()
    assert_same_estimates(found[at + 2 :], predicted(tmp_path, new, new_lab)[at + 2 :], 1e-4)
    from_journal = sensor.predict(config.journal)[found.columns]
    assert_same_estimates(from_journal[at + 2 :], found[at + 2 :], 1e-4)


def test_a_batch_that_is_first_seen_in_its_middle_is_not_good():
    sensor, new, new_lab = fitted()
    late = new[first_row(new, "L12") + 20 :]
    found = sensor.predict(late, new_lab)
    assert set(found.status[late.lot == "L12"]) == {"uncertain"}
    assert found.reason.str.contains(UNSEEN_START).tolist() == (late.lot == "L12").tolist()


def test_a_batch_that_seems_to_go_on_after_a_gap_as_long_as_a_batch_is_not_good():
    sensor, new, new_lab = fitted()
    late = new[first_row(new, "L12") :].replace({"L12": new.lot.iloc[0]})
    found = sensor.predict(late, new_lab)
    assert found.reason.str.contains(UNSEEN_START).tolist() == (late.lot != "L13").tolist()


def test_an_export_may_begin_at_the_first_row_of_a_batch():
    sensor, new, new_lab = fitted()
    found = sensor.predict(new[first_row(new, "L11") :], new_lab)
    assert not found.reason.str.contains(UNSEEN_START).any()


def test_a_start_that_was_seen_is_believed_whatever_its_readings():
    sensor, new, _ = fitted()
    late = new[first_row(new, "L12") + 20 :].copy()
    late.iloc[0, 0] = "idle"
    assert not sensor.predict(late).reason.str.contains(UNSEEN_START).any()


def test_a_start_is_judged_once_most_tags_have_a_reading():
    sensor, new, _ = fitted()
    late = new[first_row(new, "L12") + 20 :].astype({"stage": float})
    late.iloc[:2, 1:] = np.nan
    assert sensor.predict(late).reason[late.lot == "L12"][2:].str.contains(UNSEEN_START).all()


@pytest.mark.parametrize("is_borne_out", [True, False])
def test_a_start_that_is_as_wide_as_usual_is_no_warning_if_first_results_have_borne_it_out(is_borne_out):
    sensor, new, new_lab = fitted()
    sensor = copy.deepcopy(sensor)
    feedback = sensor.fitted.engine.estimators[0].feedback
    feedback.score[1:] = 0.1 if is_borne_out else 10  # every error so far was inside its interval, or far outside
    lot = new[new.lot == "L10"]
    found = sensor.predict(new[: lot.index[-1]], new_lab[: lot.index[0]]).loc[lot.index]
    is_wide = found.reason.str.contains("interval unusually wide")
    assert is_wide[:9].tolist() == [not is_borne_out] * 9
    assert is_wide[20:].all()  # other batches had had results by then


@pytest.mark.slow
def test_on_the_fermenter_a_batch_is_good_and_covered_before_its_first_result():
    plant = simulate_fermenter()
    process, lab, truth = plant.process, plant.lab, plant.truth.titre
    cut = process.index[process.batch == "B017"][0] - HOUR
    sensor = lablag.SoftSensor("titre", "4h", batch="batch", phase="phase", folds=1)
    found = sensor.fit(process[:cut], lab[: cut - 4 * HOUR]).predict(process[cut:], lab)
    early = found[process[cut:].groupby("batch").cumcount().between(25, 55)]
    assert (early.status == "good").mean() > 0.8
    assert truth[early.index].between(early.lower, early.upper).mean() > 0.9


def test_a_missing_column_of_batches_must_be_exported():
    sensor, new, _ = fitted()
    with pytest.raises(lablag.InputError, match="Export 'lot' too: it names the batches") as error:
        sensor.predict(new.drop(columns="lot"))
    assert "empty column" not in str(error.value)
