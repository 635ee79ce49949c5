"""Corrections, repeats and rejections, by every way in. What a person enters is used, or they are told why not."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from web_site import serving

import lablag
from helpers import HOUR, assert_same_estimates, fit_until
from lablag.journal.entries import Reading
from lablag.live import views
from lablag.live.lab.folder import LabFolder
from lablag.live.lab.results import NewResult
from lablag.live.upkeep import Upkeep, running
from lablag.storage.archive import pack
from plant_site import CUT, LAB, NEW, NEW_LAB, PROCESS, predicted, published, rows, saved_sensor, wait_until, write_site

SAMPLED = NEW.index[6]
FITTED = LAB.y[: NEW_LAB.index[0]].iloc[-3:-2]  # one of the last results of the fit


@pytest.fixture(autouse=True)
def no_upkeep_of_its_own(monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)


@pytest.fixture
def service(tmp_path):
    with running(write_site(tmp_path)) as service:
        service.post_rows(rows(NEW[:30]))
        yield service


def send(service, value, source="http", sampled=SAMPLED, hours=None, redelivered=False, **text):
    reported = None if hours is None else (sampled + hours * HOUR).value
    options = {"redelivered": True} if redelivered else {}
    return service.lab.post("y", [NewResult(sampled.value, value, None, reported, **text)], source, **options)


def standing(service):
    return views.results(service, "y", None, 1)[0]


def notices(service, kind):
    return [one for one in views.notices(service, "y", 99) if one["kind"] == kind]


@pytest.mark.parametrize("source", ["http", "mqtt", "operator"])
@pytest.mark.parametrize("hours", [None, 1])
def test_a_sender_can_go_back_on_its_own_correction(service, tmp_path, source, hours):
    assert [send(service, value, source, hours=hours, who="Ann")["accepted"] for value in (9.2, 92, 9.2, 9.2)] == [
        1,
        1,
        1,
        0,
    ]
    service.post_rows(rows(NEW[30:40]))
    lab = pd.DataFrame({"y": 9.2, "reported": NEW.index[30]}, [SAMPLED])
    assert_same_estimates(published(service)[30:], predicted(tmp_path, NEW[:40], lab)[30:])


def test_a_list_that_ends_on_its_first_value_can_be_sent_twice(service):
    entries = [NewResult(SAMPLED.value, value) for value in (1.2, 12, 1.2)]
    assert [service.lab.post("y", entries, "http")["accepted"] for _ in range(2)] == [3, 0]
    assert standing(service)["value"] == 1.2


@pytest.mark.parametrize(
    ("messages", "stands"),
    [
        ([(1.2, "mqtt"), (12, "http"), (1.2, "mqtt")], 12),
        ([(1.2, "mqtt"), (None, "mqtt"), (2, "mqtt"), (None, "mqtt")], 2),
        ([(1.2, "mqtt"), (None, "mqtt"), (1.2, "mqtt")], None),
        ([(1.2, "file a.csv"), (None, "file b.csv"), (1.2, "file c.csv")], None),
        ([(1.2, "http"), (None, "http"), (2, "mqtt"), (None, "http")], 2),
        ([(1.2, "mqtt", SAMPLED, 1), (12, "mqtt", SAMPLED, 2), (1.2, "mqtt", SAMPLED, 1)], 12),
        ([(12, "mqtt", SAMPLED, 2), (1.2, "mqtt", SAMPLED, 1)], 12),
        ([(1.2, "mqtt"), (12, "mqtt"), (1.2, "mqtt", SAMPLED, None, True)], 12),
    ],
)
def test_an_old_message_does_not_undo_a_newer_one_and_its_sender_is_told(service, messages, stands):
    receipt = [send(service, *message) for message in messages][-1]
    assert standing(service)["value"] == stands and receipt["accepted"] == 0 and "is not used" in receipt["notes"][0]


@pytest.mark.parametrize("by_operator", [None, 1.2])
def test_what_an_operator_replaced_comes_back_only_from_an_operator(service, by_operator):
    send(service, 12, hours=1)
    send(service, by_operator, "operator", who="Ann")
    send(service, 7, hours=2)  # it was overtaken on its way
    for source, hours, comment in [
        ("http", None, ""),
        ("http", 50, ""),
        ("mqtt", 60, "approved"),
        ("file a.csv", 70, ""),
    ]:
        assert "operator" in send(service, "12.0", source, hours=hours, comment=comment)["notes"][0]
        assert standing(service)["value"] == by_operator
    assert send(service, 1.3, hours=80)["accepted"] and not send(service, 12, hours=90)["accepted"]
    assert send(service, 12, "operator", who="Bo")["accepted"] and standing(service)["value"] == 12


def test_a_lab_folder_follows_its_newest_change_and_a_restart_changes_nothing(tmp_path):
    (folder := tmp_path / "lab").mkdir()
    config = write_site(tmp_path, own={"lab_folder": "lab"})

    def after_a_restart():
        with running(config) as service:
            watcher = LabFolder(service.config.sensors["y"].lab_folder, "y", service.lab, service.links)
            watcher.look()
            watcher.look()
            return standing(service)["value"], len(service.journal.results("y"))

    drops = [("a", 1.2, 1), ("copy", 1.2, 1), ("b", 12, 2), ("c", 1.2, 3), ("c", 5, 4), ("c", 1.2, 5), ("d", 12, 6)]
    for second, (name, value, entries) in enumerate(drops):
        (folder / f"{name}.csv").write_text(f"time,y\n{SAMPLED},{value}\n")
        os.utime(folder / f"{name}.csv", (second, second))
        assert after_a_restart() == after_a_restart() == (value, entries)
    with closing(sqlite3.connect(config.journal)) as database:  # as an earlier lablag left it
        database.executescript("DROP TABLE file_rows; DROP TABLE adaptation")
    assert after_a_restart() == (12, 6)
    (folder / "a.csv").touch()
    assert after_a_restart() == (12, 6)


def test_every_revision_has_a_notice_with_both_values_and_names_on_the_plants_clock(tmp_path):
    with running(write_site(tmp_path, timezone="Asia/Tokyo", keep="1d")) as service:
        service.post_rows(rows(NEW[:30]))
        send(service, 12, who="Ann")
        send(service, 1.2, who="Bo", comment="a slip")
        service.lab.reject("y", SAMPLED.value, None, "Cy")
        service.lab.act("y", "freeze", "Di")
        freeze, reject, correction = views.notices(service, "y", 9)
        when = SAMPLED.tz_localize("UTC").tz_convert("Asia/Tokyo").isoformat()
        assert (
            correction["text"] == f"y sampled at {when}: 12 (Ann, by HTTP) was corrected to 1.2 (Bo, by HTTP). a slip"
        )
        assert reject["text"] == f"y sampled at {when}: 1.2 (Bo, by HTTP) was rejected by Cy."
        for notice in (freeze, reject, correction):
            assert pd.Timedelta(0) <= pd.Timestamp(notice["time"]) - NEW.index[29].tz_localize("UTC") < HOUR
        send(service, 3, "mqtt")
        service.post_rows(rows(NEW[30:]))
        Upkeep(service).prune()
        assert len(notices(service, "correction")) == 2


def test_a_changed_comment_is_kept_and_does_not_move_the_sensor(service, tmp_path):
    service.lab.act("y", "freeze", "Ann")
    assert "frozen" in send(service, 9.2, comment="first")["notes"][0]
    assert [send(service, 9.2, comment=text)["accepted"] for text in ("second", "second", "", "first")] == [1, 0, 0, 1]
    assert (standing(service)["comment"], standing(service)["earlier_values"]) == ("first", [])
    service.lab.act("y", "unfreeze", "Ann")
    service.post_rows(rows(NEW[30:40]))
    lab = pd.DataFrame({"y": 9.2, "reported": NEW.index[30]}, [SAMPLED])
    assert_same_estimates(published(service)[30:], predicted(tmp_path, NEW[:40], lab)[30:])
    assert len(notices(service, "comment")) == 2


def test_a_missing_code_and_a_sample_without_readings_are_explained(service):
    send(service, 9.2)
    for _ in range(2):
        assert "code for a missing value" in send(service, -9999, comment="bottle broke")["notes"][0]
    [notice] = notices(service, "not used")
    assert "bottle broke" in notice["text"] and standing(service)["value"] == 9.2
    assert "no readings of that time" in send(service, 9.2, sampled=PROCESS.index[0] - HOUR)["notes"][0]


@pytest.mark.parametrize(
    ("value", "who", "words"), [("1_2", "", "not a number"), (1, "  ", "who"), (1, "\u200b", "who")]
)
def test_a_slip_is_refused(service, value, who, words):
    with pytest.raises(lablag.InputError, match=words):
        send(service, value, who=who)
    service.post_rows([(NEW.index[30].value, {"a": "1_2"})])
    assert not service.journal.results("y") and np.isnan(service.journal.steps("y")[0].values[-1]).all()


@pytest.mark.parametrize("then", ["nothing", "reset", "new version"])
def test_a_result_of_the_fit_can_be_rejected_for_good(tmp_path, then):
    [(sampled, value)] = FITTED.items()
    with running(write_site(tmp_path)) as service:
        service.lab.reject("y", sampled.value, None, "Ann")
        assert not send(service, value, sampled=sampled, hours=99)["accepted"]
        assert "from the fit" in notices(service, "reject")[0]["text"]
        service.post_rows(rows(NEW[:5]))
        if then != "nothing":
            service.lab.act("y", "reset", "Ann")
        if then == "new version":
            (tmp_path / "y.lablag").write_bytes(saved_sensor(method="pls"))
            Upkeep(service).start_sensors()
        service.post_rows(rows(NEW[5:10]))
        feedback = service.runners["y"].engine.estimators[0].feedback
        assert np.isin([sampled.value, (sampled - HOUR).value], feedback.sampled).tolist() == [False, True]


def test_a_result_of_the_fit_is_found_by_its_local_time_across_summer_time(tmp_path):
    move = pd.Timestamp("2025-03-31") - NEW.index[0]
    process, lab = (table.set_axis(table.index + move) for table in (PROCESS, LAB))
    sampled = lab[:"2025-03-29 20:00"].index[-1]
    with running(write_site(tmp_path, pack(fit_until(CUT, process, lab).fitted), timezone="Europe/Berlin")) as service:
        service.lab.reject("y", service.clock.parse(sampled.isoformat()), None, "Ann")
        service.post_rows(rows(process[CUT : CUT + 5].tz_localize("Europe/Berlin")))
        assert standing(service)["earlier_values"] == [lab.y[sampled]]
        feedback = service.runners["y"].engine.estimators[0].feedback
        assert set(lab.index[:90].as_unit("ns").asi8) - set(feedback.sampled) == {sampled.value}


def test_a_late_or_repeated_reading_is_not_called_accepted(service):
    late, new = (Reading(NEW.index[place].value, "a", 1.0) for place in (20, 30))
    receipt = service.post_readings([late, new, new])
    assert (receipt["accepted"], receipt["ignored"]) == (1, 2) and "1 reading(s)" in receipt["notes"][0]
    wait_until(lambda: service.runners["y"].clock == new.time)
    assert service.post_readings([new._replace(tag="b")])["accepted"] == 0 and service.counts["late readings"] == 2


def test_a_request_with_a_bad_row_takes_none_of_its_readings(tmp_path):
    with serving(tmp_path, clock="wall") as site:
        now = pd.Timestamp.now("UTC")
        body = {
            "readings": [{"time": now.isoformat(), "tag": "a", "value": 1}],
            "rows": [{"time": (now + HOUR).isoformat(), "values": {"a": 1}}],
        }
        assert site.client.post("/api/readings", json=body).status_code == 422
        assert site.service.journal.newest_reading() is None


def test_an_export_beside_the_journal_does_not_bring_a_rejected_result_back(service, tmp_path):
    send(service, LAB.y[NEW_LAB.index[2]], sampled=NEW_LAB.index[2])
    for sampled in (FITTED.index[0], NEW_LAB.index[2]):
        service.lab.reject("y", sampled.value, None, "Ann")
    found = lablag.load(tmp_path / "y.lablag").read(service.config.journal, LAB).results["y"]
    assert set(LAB.index.as_unit("ns").asi8) - set(found.sampled) == {FITTED.index[0].value, NEW_LAB.index[2].value}
