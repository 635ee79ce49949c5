"""Codes, repeats, resets and new versions: the service must agree with `predict`, and with itself after a change."""

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, fit_until
from lablag.journal.entries import Reading
from lablag.journal.store import JournalError
from lablag.live import views
from lablag.live.assembly import StepAssembler
from lablag.live.lab.results import NewResult
from lablag.live.runner import Runner
from lablag.live.upkeep import Upkeep, running
from lablag.readers.text.values import ValueReader
from plant_site import (
    CUT,
    LAB,
    NEW,
    NEW_LAB,
    PROCESS,
    TRUTH,
    predicted,
    published,
    results,
    rows,
    saved_sensor,
    write_site,
)


@pytest.fixture(autouse=True)
def no_upkeep_of_its_own(monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)


def test_missing_codes_are_missing_as_in_a_table(tmp_path):
    table = NEW[:30].copy()
    table.iloc[10, 0], table.iloc[20, 2] = 0.0, -9999.0
    with running(write_site(tmp_path, saved_sensor(missing=0))) as service:
        service.post_rows(rows(table))
        assert np.isnan(service.journal.steps("y")[0].values).sum() == 2
        assert_same_estimates(published(service), predicted(tmp_path, table, None))


def test_an_analyzers_missing_code_is_no_result(tmp_path):
    table = PROCESS.join(LAB).ffill()
    lablag.SoftSensor("y", "1h", "lasso", folds=1).fit(table[:CUT]).save(tmp_path / "held")
    later = table[CUT : CUT + 60].copy()
    later.iloc[[8, 20], -1] = -9999
    with running(write_site(tmp_path, (tmp_path / "held").read_bytes())) as service:
        service.post_rows(rows(later))
        service.post_readings([Reading(table.index[CUT + 60].value, "y", float(np.float32(-9999.9)))])
        assert min(one.value for one in service.journal.results("y").values()) > 0
        assert_same_estimates(published(service), predicted(tmp_path, later, None))


def test_texts_are_read_as_in_a_table(tmp_path):
    process = PROCESS.assign(grade=np.where(np.arange(len(PROCESS)) // 50 % 2, "A", "B"))
    fit_until(CUT, process, LAB, include=["a", "b", "c", "grade"]).save(tmp_path / "texts")
    table = process[CUT : CUT + 30].astype(object)
    table.iloc[3:9, 0] = ["50.5", "51 °C", "<100", "I/O Timeout", "-9999", "5.1e1"]
    table.iloc[10:13, 3] = ["Wahr", "(1.5)", "false"]
    table.iloc[15:18, 4] = ["Bad", "", " A "]
    with running(write_site(tmp_path, (tmp_path / "texts").read_bytes())) as service:
        service.post_rows(rows(table))
        [steps] = service.journal.steps("y")
        np.testing.assert_array_equal(steps.only(["a"]).values[3:9, 0], [50.5, 51, 50, np.nan, np.nan, 51])
        assert np.isnan(steps.only(["grade"]).values[15:17]).all()
        assert_same_estimates(published(service), predicted(tmp_path, table, None))


@pytest.mark.parametrize("text", ["1,234", "1,234 °C", "1_2", "1e99", "nan", "\ud800"])
def test_a_text_that_is_no_clear_number_is_missing(text):
    assert np.isnan(ValueReader().read(text))


def test_an_analyzers_texts_are_read_as_in_a_table(tmp_path):
    table = PROCESS.join(LAB).ffill()
    lablag.SoftSensor("y", "1h", "lasso", folds=1).fit(table[:CUT]).save(tmp_path / "held")
    later = table[CUT : CUT + 60].astype(object)
    later.iloc[10:22, -1] = ["10.5"] * 5 + ["Bad", "10.5"] + ["<19"] * 5
    with running(write_site(tmp_path, (tmp_path / "held").read_bytes())) as service:
        service.post_rows(rows(later))
        values = [one.value for one in service.journal.results("y").values()]
        assert values.count(10.5) == values.count(9.5) == 1
        assert_same_estimates(published(service), predicted(tmp_path, later, None))


def test_a_switch_between_zero_and_full_scale_has_no_missing_code():
    table = pd.DataFrame({"switch": [0.0, 9999.0] * 20, "steady": [5.0, 9999.0] * 20}, NEW.index[:40])
    assert lablag.read(table).count().tolist() == [40, 20]


@pytest.mark.parametrize("every_reading", [False, True])
@pytest.mark.parametrize(("held_by", "standing"), [(None, 1.0), ("dcs", 3.0)])
def test_a_stamps_first_reading_stands_unless_a_server_holds_the_tag(every_reading, held_by, standing):
    assembly = StepAssembler({"a": ValueReader()}, 10, 0, every_reading)
    for value in (1.0, 2.0, 3.0):
        assembly.add(Reading(15, "a", value, held_by))
    assert assembly.close(0, 20, {})[1][0].tolist() == [standing]


def test_a_second_withdrawal_counts_and_a_list_sent_again_does_not(tmp_path):
    revisions = [NewResult(NEW.index[0].value, value) for value in (1.0, None, 2.0, None)]
    with running(write_site(tmp_path)) as service:
        posts = revisions[:3], revisions[:3], revisions[3:], revisions[3:], revisions
        assert [service.lab.post("y", post, "test")["accepted"] for post in posts] == [3, 0, 1, 0, 0]


@pytest.mark.parametrize("when", ["running", "stopped", "catching up"])
def test_a_new_version_does_not_undo_a_reset(tmp_path, monkeypatch, when):
    config, replay = write_site(tmp_path), Runner.replay

    def reset_meanwhile(runner, *missed):
        monkeypatch.setattr(Runner, "replay", replay)
        service.lab.act("y", "reset", "Ann")
        return replay(runner, *missed)

    with running(config) as service:
        service.lab.post("y", results(NEW_LAB[2:12] + 3), "test")
        service.post_rows(rows(NEW[:100]))
        if when == "catching up":
            monkeypatch.setattr(Runner, "replay", reset_meanwhile)
        else:
            service.lab.act("y", "reset", "Ann")
        upkeep = Upkeep(service)
        for content in (saved_sensor(method="pls"), saved_sensor())[: 1 + (when == "running")]:
            (tmp_path / "y.lablag").write_bytes(content)
            for _ in range(2 * (when != "stopped")):
                upkeep.start_sensors()
    with running(config) as service:
        service.lab.post("y", results(NEW_LAB[20:22]), "test")
        service.post_rows(rows(NEW[100:150]))
        expected = predicted(tmp_path, NEW[:150], NEW_LAB[20:22])
        assert_same_estimates(published(service)[100:], expected[100:])


def test_a_new_version_that_a_full_disk_held_up_takes_over_later(tmp_path, monkeypatch):
    def full(*_):
        raise JournalError("The journal cannot be written.")

    monkeypatch.setattr("lablag.live.upkeep._RETRY_S", -1)
    with running(write_site(tmp_path)) as service:
        upkeep, first = Upkeep(service), service.runners["y"].version
        (tmp_path / "y.lablag").write_bytes(saved_sensor(method="pls"))
        with monkeypatch.context() as patch:
            patch.setattr(service.journal, "add", full)
            upkeep.start_sensors()
        assert service.runners["y"].version == first
        upkeep.start_sensors()
        assert service.runners["y"].version != first


def test_a_lab_export_beside_a_journal_doubles_no_result_across_summer_time(tmp_path):
    times = pd.date_range("2025-03-29", periods=len(NEW), freq="10min", tz="Europe/Berlin")
    lab = NEW_LAB[NEW.index[0] :]
    lab = lab.set_axis(times[NEW.index.get_indexer(lab.index)])
    with running(write_site(tmp_path, timezone="Europe/Berlin")) as service:
        service.post_rows(rows(NEW.set_axis(times)))
        service.lab.post("y", results(lab[:-5]), "test")
    export = lab.tz_localize(None).rename_axis("time")
    sensor, journal = lablag.load(tmp_path / "y.lablag"), tmp_path / "journal.sqlite"
    found = sensor.read(journal, export).results["y"].collapsed()
    assert found.values.tolist() == pytest.approx(lab.y.tolist()) and set(np.diff(found.sampled)) == {HOUR.value}
    assert lablag.refit(sensor, journal, export)[1]["targets"]["y"]["scores"]["challenger"]["rmse"] < 0.2


def test_an_analyzer_a_new_level_and_relearning_agree_with_predict_over_a_restart(tmp_path):
    steps = np.arange(len(PROCESS))
    reading = (TRUTH.shift(2) + 0.3 + 0.03 * np.random.default_rng(0).normal(size=len(steps))).where(steps % 2 == 0)
    process = PROCESS.assign(AI=reading, grade=np.where(steps > CUT + 40, "C", np.where(steps // 50 % 2, "A", "B")))
    options = {"method": "gp", "model": {"steps": 10}, "analyzer": "AI", "lab_error": 0.05}
    fit_until(CUT, process, LAB, **options).save(tmp_path / "all")
    config, later = write_site(tmp_path, (tmp_path / "all").read_bytes()), process[CUT:]
    with running(config) as service:
        service.lab.post("y", results(), "test")
        service.post_rows(rows(later[:305]))
    with running(config) as service:
        service.post_rows(rows(later[305:]))
        assert_same_estimates(published(service), predicted(tmp_path, later), 1e-6)
        assert service.runners["y"].engine.estimators[0].relearners[0].generations
        assert "new level: grade" in published(service).reason.iloc[-1]
        last = views.history(service, "y", None, None, None, 1)["estimates"][-1]
        assert last["lower"] < last["true_lower"] < last["estimate"] < last["true_upper"] < last["upper"]
