"""Each input's health in Python and in the report, an engineer's acts on a tag, and duplicate tags in a fit."""

import re

import numpy as np
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant
from lablag.report.sensor_page import render_report
from lablag.storage.archive import pack
from plant_site import CUT, LAB, NEW, PROCESS, saved_sensor


@pytest.fixture
def sensor(tmp_path):
    (tmp_path / "y.lablag").write_bytes(saved_sensor())
    return lablag.load(tmp_path / "y.lablag")


def named_in(reason):
    parts = (part.split(": ") for part in reason.split("; ") if ": " in part)
    return {tag: fault for fault, tags in parts for tag in tags.split(", ")}


def not_sound(sensor):
    return {tag: one["health"] for tag, one in sensor.input_health().items() if one["health"] != "sound"}


def test_health_agrees_with_the_reason_of_every_step_however_the_steps_are_cut(sensor, tmp_path):
    new, whole = NEW[:110].copy(), lablag.load(tmp_path / "y.lablag")
    new.loc[new.index[10] :, "b"] += 3
    new.loc[new.index[40] :, "b"] += np.linspace(0, 9, 70)
    new.loc[new.index[100] :, "a"] = np.nan
    seen, lab = [], LAB[: new.index[30]]
    for row in range(len(new)):
        reason = sensor.update(new[row : row + 1], lab).reason.iloc[-1]
        assert not_sound(sensor) == named_in(reason)
        seen.append(named_in(reason))
    assert any(one.get("b") == "jumped" for one in seen[:20]) and seen[-1].get("b") != "jumped"
    whole.update(new, lab)
    whole.save(tmp_path / "moved.lablag")
    health = lablag.load(tmp_path / "moved.lablag").input_health()
    assert health == sensor.input_health()
    since = max(row for row, one in enumerate(seen) if one.get("b") != "outside the training region") + 1
    assert (health["b"]["health"], health["b"]["since"]) == (seen[-1]["b"], new.index[since].isoformat())
    assert health["a"]["since"] == new.index[100].isoformat()
    assert (health["a"]["treatment"], health["a"]["stand_ins"][0]) == ("replaced", "twin")


def test_predict_and_steps_that_fail_a_condition_leave_the_health_alone():
    sensor = fit_until(CUT, PROCESS, LAB, keep_when="c < 50")
    before = sensor.input_health()
    sensor.predict(NEW[:5].assign(a=np.nan))
    assert sensor.input_health() == before
    sensor.update(NEW[:5].assign(a=np.nan))
    assert sensor.update(NEW[5:9].assign(c=99.0)).reason.iloc[-1].startswith("condition not met")
    assert not_sound(sensor) == {"a": "missing"}


def test_a_tag_out_of_service_is_ignored_until_it_is_put_back(sensor, tmp_path):
    sensor.take_out_of_service("a")
    assert not sensor.input_health()["a"]["in_service"] and not not_sound(sensor)
    sensor.save(tmp_path / "out.lablag")
    spoiled = lablag.load(tmp_path / "out.lablag").predict(NEW[:30].assign(a=NEW.a[:30] + 2), LAB)
    assert_same_estimates(spoiled, sensor.update(NEW[:30], LAB))
    assert not_sound(sensor) == {"a": "out of service"}
    sensor.return_to_service("a")
    assert "a" not in named_in(sensor.update(NEW[30:31], LAB).reason.iloc[0])


def test_a_valid_range_fails_exactly_the_readings_outside_it(sensor):
    learned, high = sensor.input_health()["b"]["valid_range"], float(NEW.b[:60].median())
    sensor.set_valid_range("b", None, high)
    assert sensor.input_health()["b"]["valid_range"] == [learned[0], high]
    assert sensor.input_health()["b"]["set_range"] == [None, high]
    failed = sensor.predict(NEW[:60], LAB).reason.str.contains("out of range: b")
    assert failed.tolist() == (NEW.b[:60] > high).tolist()
    sensor.set_valid_range("b", None, None)
    assert sensor.input_health()["b"]["valid_range"] == learned


def test_a_wrong_act_is_refused_and_changes_nothing():
    process = PROCESS.assign(mode=np.where(PROCESS.c > 0, "on", "off"))
    sensor = fit_until(CUT, process, LAB, derived={"ratio": "a / b"})
    before = pack(sensor.fitted)
    for act, arguments, words in [
        (sensor.take_out_of_service, ["twim"], "Did you mean 'twin'"),
        (sensor.return_to_service, ["ratio"], "is derived"),
        (sensor.set_valid_range, ["mode", 0, 1], "is a category"),
        (sensor.set_valid_range, ["a", 5, 5], "the lower first"),
        (sensor.set_valid_range, ["a", 1e6, None], "the lower first"),
        (sensor.set_valid_range, ["a", "low", 5], "finite number"),
        (sensor.set_valid_range, ["a", 0, np.nan], "finite number"),
        (lablag.SoftSensor("y").input_health, [], "not fitted"),
    ]:
        with pytest.raises(lablag.InputError, match=words):
            act(*arguments)
    assert pack(sensor.fitted) == before
    assert sensor.input_health()["ratio"]["derived"] and sensor.input_health()["mode"]["valid_range"] is None


def test_the_summary_and_the_report_date_the_faults_of_training():
    process, times = PROCESS.copy(), PROCESS.index
    process.loc[times[200] : times[229], "b"] = np.nan
    process.loc[times[580] :, "a"] = np.nan
    sensor = fit_until(CUT, process.rename(columns={"twin": "<b>twin"}), LAB, derived={"twice": "a * a"})
    period = {"fault": "missing", "start": times[200].isoformat(), "end": times[229].isoformat(), "steps": 30}
    assert period in sensor.summary()["fault_periods"]["b"]
    assert sensor.summary()["faults"]["b"]["missing"] == 30
    page = render_report(sensor).decode()
    text = " ".join(re.sub("<[^>]*>", " ", page[page.rindex("Health of the inputs") :]).split())
    assert f"a missing , and replaced since {times[580].isoformat()} missing for 20 steps &lt;b&gt;twin" in text
    assert f"missing {period['start']} {period['end']} 30" in text


def test_a_fit_learns_from_one_of_each_set_of_copies_and_from_both_of_two_instruments():
    process, lab, _ = linear_plant(steps=700)
    second = process.a + np.random.default_rng(1).normal(0, 0.01, len(process))
    process = process.assign(again=process.b, fahrenheit=(1.8 * process.a + 32).round(2), second=second)
    summary = fit_until(CUT, process, lab).summary()
    assert summary["dropped"] == {"again": "it is a copy of 'b'", "fahrenheit": "it is a copy of 'a' in other units"}
    assert summary["tags"] == ["a", "twin", "b", "c", "second"]
    summary = fit_until(CUT, process, lab, signs={"again": "-"}, include=["a", "fahrenheit"]).summary()
    assert summary["dropped"] == {"b": "it is a copy of 'again'"}
    assert any(note.startswith("fahrenheit is kept") for note in summary["notes"])
