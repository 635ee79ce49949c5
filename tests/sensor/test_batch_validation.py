"""A batch sensor is validated by whole batches, and its pages show them on the envelope of the good ones."""

import numpy as np
import pandas as pd
import pytest
from batch_kettle import FAULT, FAULTY, OPTIONS, STEPS, kettle, kettle_sensor, start_of_batch

import lablag
from lablag.evaluation.baselines import Baselines
from lablag.evaluation.scoresheet import Scoresheet
from lablag.live.upkeep import running
from lablag.report.sensor_page import render_report
from lablag.sensor.explaining.past_steps import history_around
from lablag.storage.archive import pack
from lablag.timeline.results import LabResults
from plant_site import results, rows, write_site


def just_before(*batches):
    return [start_of_batch(number) - pd.Timedelta("1s") for number in batches]


@pytest.mark.parametrize(("batches", "cut_before", "scored"), [(2, [1], 1), (3, [2], 1), (12, [5, 8], 7)])
def test_cuts_fall_just_before_a_batch(batches, cut_before, scored):
    sensor = kettle_sensor(batches)
    assert list(pd.to_datetime(sensor.fitted.backtests[0].cuts)) == just_before(*cut_before)
    found = sensor.summary()["targets"]["yield"]
    assert found["batches"] == scored and f"This rests on {scored} batch" in found["verdict"]
    assert list(found["scores"]) == ["sensor", "last_result", "usual_course", "pls"]
    assert (found["against"]["last_result"]["outcome"] == "better") == (scored >= 5)
    assert b"Batch PLS" in render_report(sensor)


def test_luck_is_judged_by_batches_and_not_by_results():
    def outcome(errors, by_batch=True):
        own, batches = np.repeat(errors, 200), np.arange(len(errors)).repeat(200)
        sheet = Scoresheet(0 * own, own < 0, {"own": own, "rival": 0 * own + 1}, batches=batches if by_batch else None)
        return sheet.compare("own", "rival")["outcome"]

    mixed = [0.5, 1.2, 0.6, 1.1, 0.7, 0.8]
    assert (outcome(mixed, by_batch=False), outcome(mixed)) == ("better", "unclear")
    assert (outcome([0.5] * 4), outcome([0.5] * 5)) == ("unclear", "better")


def test_the_usual_course_takes_the_last_offset_of_its_own_batch_only():
    minute, ages = 60 * 10**9, np.tile(np.arange(5), 3)
    batches = np.arange(3).repeat(5) * 100 * minute
    sampled, values = batches + ages * minute, 2.0 * ages + np.repeat([1, 1, 4], 5)
    known = LabResults(sampled, sampled + 1, values)
    found = Baselines(known, np.zeros(15, bool), np.arange(15) >= 10, batches=batches).from_lab()
    np.testing.assert_allclose(found["usual_course"][10:], [1, 6, 8, 10, 12], atol=1e-6)


def test_the_envelope_names_the_batch_the_tag_and_the_age_of_a_fault():
    [envelope] = kettle_sensor().fitted.envelopes
    assert envelope.names[FAULTY] == f"<L{FAULTY}>" and envelope.kinds[FAULTY] == "outlier"
    [found] = envelope.departures(envelope.courses[FAULTY])
    assert (found["tag"], found["from_age_s"], found["until_age_s"]) == ("jacket", 600 * FAULT.start, 600 * FAULT.stop)
    assert found["value"] - found["usual"] == pytest.approx(6, abs=2)
    page = render_report(kettle_sensor()).decode()
    assert "&lt;L7&gt;" in page and "<L7>" not in page and "How each tag moves" not in page


def test_a_batch_that_ends_off_specification_is_not_good():
    process, lab = kettle()
    [envelope] = lablag.fit(process, lab, **OPTIONS, specification={"yield": (11, None)}).fitted.envelopes
    is_off = lab["yield"].to_numpy().reshape(12, -1)[:-1, -1] < 11
    assert is_off.any() and [kind == "off specification" for kind in envelope.kinds[:-1]] == is_off.tolist()


def test_an_explanation_shows_the_present_batch_as_far_as_it_has_run(tmp_path):
    sensor, at = kettle_sensor(train_until=str(*just_before(FAULTY))), start_of_batch(FAULTY) + pd.Timedelta("270min")
    [found] = sensor.explanations(*kettle(), at=at)
    assert (found.outside[0]["tag"], found.outside[0]["from_age_s"]) == ("jacket", 600 * FAULT.start)
    np.testing.assert_allclose(found.course["feed"][:28], kettle()[0]["feed"][start_of_batch(FAULTY) : at], rtol=1e-4)
    assert set(found.course["feed"][28:]) == {None} and "lot" not in found.tags
    lablag.write_explanation(found, tmp_path / "why.html", sensor=sensor)
    assert "This batch: what took it outside" in (tmp_path / "why.html").read_text(encoding="utf-8")


def test_old_steps_are_rebuilt_with_their_batches():
    sensor, moment = kettle_sensor(), (start_of_batch(6) + pd.Timedelta("10min")).value
    engine, times = sensor.fitted.engine, np.array([moment])
    rebuilt = history_around(sensor.fitted, sensor.read(kettle()[0], None).readings, sensor.settings, moment)
    windows = [one.windows(one.step_at(times), engine.estimators[0].lag_specs[0]) for one in (rebuilt, engine.history)]
    np.testing.assert_allclose(*windows, atol=1e-5)


def test_an_audit_knows_the_usual_course_from_the_fit():
    sensor, (process, lab) = kettle_sensor(train_until=str(*just_before(FAULTY))), kettle()
    new = slice(start_of_batch(FAULTY), None)
    whole, later = (
        lablag.audit(sensor, *tables, sampling_results=0)["targets"]["yield"]
        for tables in ((process, lab), (process[new], lab[new]))
    )
    assert later["batches"] == 5
    assert later["scores"]["usual_course"]["rmse"] == pytest.approx(whole["scores"]["usual_course"]["rmse"], rel=0.02)


def test_a_journal_is_audited_as_its_files_are(tmp_path):
    sensor, (process, lab) = kettle_sensor(train_until=str(*just_before(FAULTY))), kettle()
    new = slice(start_of_batch(FAULTY), None)
    with running(config := write_site(tmp_path, pack(sensor.fitted))) as service:
        service.lab.post("y", results(lab[new], pd.Timedelta("10min")), "http")
        service.post_rows(rows(process[new]))
    served, replayed = (
        lablag.audit(*sources, sampling_results=0)["targets"]["yield"]
        for sources in ([config.journal], [sensor, process[new], lab[new]])
    )
    assert served["batches"] == 5
    assert served["scores"]["usual_course"] == pytest.approx(replayed["scores"]["usual_course"])


def test_unused_tags_are_ranked_without_the_column_of_batches():
    [found] = lablag.rank_unused(kettle_sensor(exclude="jacket"), *kettle())
    assert found["tag"] == "jacket" and not found["likely"]


def test_held_out_parts_begin_with_a_batch():
    process, lab = kettle()
    _, refit = lablag.refit(kettle_sensor(train_until=str(*just_before(FAULTY))), process, lab)
    tuning = lablag.tune(process, lab, **OPTIONS | {"method": "lasso", "folds": 1}, trials=2)
    final = lablag.explore(process, lab, **OPTIONS).summary()["final_period"]
    for cut in (refit["held_out_after"], tuning["held_out_after"], final["train_until"]):
        assert pd.Timestamp(cut) in just_before(*range(8, 12))
    assert refit["targets"]["yield"]["batches"] == 2 and "This rests on" in tuning["targets"]["yield"]["verdict"]


def test_a_comparison_has_the_baselines_of_batches():
    ranked = lablag.compare_sensors({"own": kettle_sensor()})["targets"]["yield"]["methods"]
    assert {one["method"] for one in ranked} == {"own", "Last lab result", "Usual course and last offset", "Batch PLS"}


def test_looking_at_batches_finds_their_starts_and_no_fault_in_their_names():
    process, lab = kettle(24)
    starts = lablag.explore(process, lab).left_out(**OPTIONS)["batch_starts_ms"]
    assert list(pd.to_datetime(starts, unit="ms")) == list(process.index[::STEPS])
    assert not lablag.inspect(process, batch="lot")["tags"][0]["unusable"]


def test_what_does_not_suit_batches_is_refused():
    with pytest.raises(lablag.InputError, match="cannot be exported"):
        lablag.export(kettle_sensor())
    with pytest.raises(lablag.InputError, match="a batch never does"):
        lablag.gains(*kettle(), target="yield", lab_delay="10min", manipulated="feed", batch="lot")
    with pytest.raises(lablag.InputError, match="Selection goes by dead times"):
        lablag.select(*kettle(), target="yield", batch="lot")
