"""Each input's health in the service, and engineers' acts on tags, which outlast restarts and new versions."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from web_site import serving

import lablag
from helpers import NUMBERS, assert_same_estimates
from lablag.journal.entries import Reading
from lablag.journal.store import JournalError
from lablag.live import views
from lablag.live.upkeep import Upkeep, running
from lablag.live.web.replies import InputReply
from plant_site import NEW, NEW_LAB, published, results, rows, saved_sensor, wait_until, write_site

HIGH = float(NEW.b[40:120].quantile(0.7))


def inputs(service):
    return {one["tag"]: one for one in views.inputs(service, "y")}


def notices(service, kind="input"):
    return [one["text"] for one in views.notices(service, "y", 1000)[::-1] if one["kind"] == kind]


def act_and_run(service):
    service.lab.post("y", results(NEW_LAB[:12]), "test")
    service.post_rows(rows(NEW[:20]))
    service.instruments.act("y", "out of service", "a", "Ann", "calibration")
    service.post_rows(rows(NEW[20:40]))
    service.instruments.act("y", "valid range", "b", "Ann", ends=(None, HIGH))
    service.post_rows(rows(NEW[40:60]))
    service.instruments.act("y", "in service", "a", "Bo")
    service.instruments.act("y", "out of service", "c", "Bo")
    service.post_rows(rows(NEW[60:80]))


@pytest.mark.parametrize("checkpoint", ["kept", "lost", "old"])
def test_acts_give_what_python_gives_across_a_restart(tmp_path, checkpoint):
    config = write_site(tmp_path)
    with running(config) as service:
        first = service.runners["y"].checkpoint()
        act_and_run(service)
    with closing(sqlite3.connect(config.journal)) as database, database:
        if checkpoint != "kept":
            database.execute("DELETE FROM checkpoints")
        if checkpoint == "old":
            database.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", first)
    with running(config) as service:
        service.post_rows(rows(NEW[80:120]))
        served, health = published(service), inputs(service)
        assert notices(service, "out of service") == ["a: calibration", "c"]

    sensor, lab = lablag.load(tmp_path / "y.lablag"), NEW_LAB[:12]
    parts = [sensor.update(NEW[:20], lab)]
    sensor.take_out_of_service("a")
    parts.append(sensor.update(NEW[20:40], lab))
    sensor.set_valid_range("b", None, HIGH)
    parts.append(sensor.update(NEW[40:60], lab))
    sensor.return_to_service("a")
    sensor.take_out_of_service("c")
    parts.append(sensor.update(NEW[60:120], lab))
    expected = pd.concat(parts)[[*NUMBERS, "status", "reason"]]
    assert expected.reason.str.contains("out of range: b").any()
    assert_same_estimates(served, expected)
    assert health == {tag: one | {"since": f"{one['since']}+00:00"} for tag, one in sensor.input_health().items()}


@pytest.mark.parametrize("while_running", [True, False])
def test_acts_outlast_new_versions_even_one_without_the_tag(tmp_path, while_running):
    config, versions = write_site(tmp_path), [saved_sensor(exclude="c"), saved_sensor(method="pls")]

    def replace_the_file(content):
        (tmp_path / "new").write_bytes(content)
        shutil.move(tmp_path / "new", tmp_path / "y.lablag")

    with running(config) as service:
        act_and_run(service)
        for content in versions if while_running else ():
            before = service.runners["y"]
            replace_the_file(content)
            wait_until(lambda before=before: service.runners["y"] is not before)
            assert inputs(service)["b"]["set_range"] == [None, HIGH]
    if not while_running:
        replace_the_file(versions[-1])
    with running(config) as service:
        service.post_rows(rows(NEW[80:81]))
        assert {tag for tag, one in inputs(service).items() if not one["in_service"]} == {"c"}
        assert inputs(service)["c"]["since"] == f"{NEW.index[60].isoformat()}+00:00"
        assert inputs(service)["b"]["set_range"] == [None, HIGH] and "out of service: c" in service.current()[0].reason


def test_a_tag_that_a_new_version_dropped_is_not_called_late(tmp_path):
    with running(write_site(tmp_path)) as service:
        before = service.runners["y"]
        (tmp_path / "new").write_bytes(saved_sensor(exclude="c"))
        shutil.move(tmp_path / "new", tmp_path / "y.lablag")
        wait_until(lambda: service.runners["y"] is not before)
        time = NEW.index[0].value
        assert "notes" not in service.post([(time, {"c": 1.0})], [Reading(time, "c", 1.0)])


def test_an_act_that_cannot_be_journalled_is_not_carried_out(tmp_path):
    with running(write_site(tmp_path)) as service, service.lock:
        service.journal._database.execute("PRAGMA query_only = ON")
        with pytest.raises(JournalError):
            service.instruments.act("y", "out of service", "a", "Ann")
        service.journal._database.execute("PRAGMA query_only = OFF")
        assert inputs(service)["a"]["in_service"] and not service.journal.tag_acts("y")


def test_lasting_faults_are_noticed_once_and_passing_ones_never(tmp_path):
    new, config, at = NEW[:140].copy(), write_site(tmp_path), lambda row: f"{NEW.index[row].isoformat()}+00:00"
    new.loc[new.index[5:30:3], "b"] = np.nan
    new.loc[new.index[40:90], ["a", "c"]] = np.nan
    for part in (new[:43], new[43:60], new[60:]):
        with running(config) as service:
            for row in rows(part):
                service.post_rows([row])
            found = notices(service)
    assert found == [f"missing since {at(40)}: a, c", f"sound since {at(90)}: a, c"]


def test_a_tag_that_keeps_failing_makes_no_flood(tmp_path):
    with running(write_site(tmp_path)) as service:
        for row in rows(NEW[:300].assign(b=NEW.b[:300].mask(np.arange(300) % 16 < 8))):
            service.post_rows([row])
        assert 2 <= len(notices(service)) <= 300 / 30


def test_acts_are_kept_when_old_notices_are_pruned(tmp_path):
    with running(write_site(tmp_path, keep="1d")) as service:
        act_and_run(service)
        service.post_rows(rows(NEW[80:300]))
        Upkeep(service).prune()
        assert notices(service, "valid range") == [f"b, its learned end to {HIGH:.12g}"]


def test_health_and_acts_over_http_and_in_the_metrics(tmp_path):
    with serving(tmp_path, token=True) as (service, _, client):
        url, who = "/api/sensors/y", {"who": "Ann", "comment": "leak"}
        for path, body in [
            ("take-out-of-service", {}),
            ("return-to-service", {}),
            ("set-valid-range", {"low": 0, "high": 1}),
        ]:
            body = body | who | {"tag": "a"}
            for headers, status in [({"Authorization": ""}, 401), ({"Sec-Fetch-Site": "cross-site"}, 403)]:
                assert client.post(f"{url}/{path}", json=body, headers=headers).status_code == status
            for wrong in ({"who": " "}, {"tag": "none"}, {"low": 2, "high": 1}, {"low": "0"}):
                assert client.post(f"{url}/{path}", json=body | wrong).status_code == 422
            assert client.post(f"/api/sensors/z/{path}", json=body).status_code == 404
        assert client.get(f"{url}/notices").json() == []

        assert client.post(f"{url}/take-out-of-service", json=who | {"tag": "a"}).status_code == 204
        assert client.post(f"{url}/set-valid-range", json=who | {"tag": "b", "low": 0, "high": 40.5}).status_code == 204
        service.post_rows(rows(NEW[:3]))
        a, _, b, _ = map(InputReply.model_validate, listed := client.get(f"{url}/inputs").json())
        assert listed[0].keys() == InputReply.model_fields.keys()
        assert (a.health, a.stand_ins[0], b.health, b.valid_range) == ("out of service", "twin", "sound", (0, 40.5))
        assert [(one["kind"], one["text"], one["who"]) for one in client.get(f"{url}/notices").json()] == [
            ("valid range", "b, 0 to 40.5: leak", "Ann"),
            ("out of service", "a: leak", "Ann"),
        ]
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = {(one.name, one.labels.get("tag")): one for family in families for one in family.samples}
        assert [samples["lablag_input_sound", tag].value for tag in "ab"] == [0, 1]
        assert [samples["lablag_input_in_service", tag].value for tag in "ab"] == [0, 1]
        assert samples["lablag_input_since_timestamp_seconds", "a"].value == NEW.index[0].timestamp()
        assert samples["lablag_input_fault", "a"].labels["stand_ins"].startswith("twin")
        assert ("lablag_input_fault", "b") not in samples

        assert client.post(f"{url}/return-to-service", json=who | {"tag": "a"}).status_code == 204
        service.post_rows(rows(NEW[3:4].assign(c=np.nan)))
        [estimate] = client.get("/api/estimates").json()
        assert (estimate["status"], estimate["reason"]) == ("good", "missing: c")
        assert client.get("/health").json() == {"status": "ok", "problems": []}
