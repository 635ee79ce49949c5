"""A batch sensor gives over each kind of connection what `predict` gives, with names in words or in numbers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fed_batches import fed_batches, fit_batches
from live_links import connected, event_loop, free_port, is_up, reaches
from mqtt_broker import started_broker

import lablag
from helpers import HOUR, assert_same_estimates, rmse
from lablag.live.demo.server import PlantServer
from lablag.live.mqtt.connection import MqttConnection
from lablag.live.opcua.connection import OpcUaConnection
from lablag.storage.archive import pack
from plant_site import predicted, published, results, wait_until, write_site
from polled_site import PERIOD, long_rows, polled, stepped_to, wall_site

pytestmark = pytest.mark.slow
CUT = 560
NAMES = pytest.mark.parametrize("names", ["words", "numbers", "long numbers"])


@cache
def case(names):
    """A saved sensor, and the readings and results since its fit. They end about now, and go on between batches."""
    process, lab, _ = fed_batches()
    process = process.asfreq(PERIOD)
    noise = np.random.default_rng(1).normal(size=len(process))
    process = process.assign(
        feed=process.feed.fillna(0), jacket=process.jacket.fillna(pd.Series(79 + noise, process.index))
    )
    first = {"words": 0, "numbers": 7000, "long numbers": 202_501_010_000_001}[names]
    numbers = (pd.to_numeric(process.lot.str[1:]) + first).fillna(0).astype(int)
    process = process.drop(columns="stage").assign(lot=numbers if first else process.lot.fillna("idle"))
    shift = pd.Timestamp.now("UTC").tz_localize(None).floor(PERIOD) - PERIOD - process.index[-1]
    sensor, new, new_lab = fit_batches(process.shift(freq=shift), lab.shift(freq=shift), CUT)
    return pack(sensor.fitted), new, new_lab


def assert_as_predicted(service, folder, process, lab):
    found, is_idle = published(service)[: process.index[-1]], process.lot.isin(["idle", 0]).to_numpy()
    assert (found.status == "bad").tolist() == is_idle.tolist()  # and then the service holds its last estimate
    assert_same_estimates(found[~is_idle], predicted(folder, process, lab)[~is_idle], 1e-4)


@NAMES
@pytest.mark.parametrize("form", ["rows", "tags"])
def test_over_mqtt(tmp_path, names, form):
    sensor, process, lab = case(names)
    topics = {"tags": {tag: f"plant/{tag}" for tag in process}} if form == "tags" else {}
    with (
        started_broker(tmp_path) as broker,
        connected(MqttConnection, broker.site(sensor, {"lateness": "2s"}, **topics)) as service,
    ):
        is_up(service, "mqtt", "mqtt results")
        for stamp, value in lab.y.items():
            result = {"sampled": stamp.isoformat(), "reported": (stamp + HOUR).isoformat(), "value": value}
            broker.send("lablag/results/y", result)
        wait_until(lambda: service.counts["results"] == len(lab))
        for stamp, values in process.to_dict("index").items():
            for tag in values if topics else ():
                broker.send(f"plant/{tag}", {"time": stamp.isoformat(), "value": values[tag]})
            if not topics:
                broker.send("lablag/rows", {"time": stamp.isoformat(), "values": values})
        reaches(service, process.index[-1])
        assert_as_predicted(service, tmp_path, process, lab)
        ended = [lot for lot in process.lot.unique().tolist() if lot not in ("idle", 0)][-2]
        broker.send("lablag/results/y", {"batch": ended, "value": 50.0})
        wait_until(lambda: service.counts["results"] > len(lab))
        assert list(service.journal.results("y").values())[-1].sampled == process.index[process.lot == ended][-1].value


@NAMES
def test_over_opc_ua(tmp_path, names):
    sensor, process, lab = case(names)
    server = PlantServer(free_port())
    section = {"url": server.url, "tags": {tag: server.address(tag) for tag in process}}
    with event_loop() as call:
        call(server.build(process, {}, history=False))
        call(server.show(process[:1]))
        call(server.start())
        try:
            with connected(OpcUaConnection, write_site(tmp_path, sensor, lateness="1s", opcua=section)) as service:
                service.lab.post("y", results(lab), "test")
                is_up(service, "opcua")
                call(server.show(process[1:]))
                reaches(service, process.index[-1])
                assert_as_predicted(service, tmp_path, process, lab)
        finally:
            call(server.stop())


@NAMES
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_over_sql(tmp_path, database, names, layout):
    sensor, process, _ = case(names)
    config = wall_site(tmp_path, sensor, poll=[{"url": database.url, "table": "history", "fill": "3d"}])
    table = process.reset_index()
    parts = [table[:1], table[1:30], table[30:31], table[31:]]
    if layout == "long":  # which has a name only where it changes
        table = long_rows(process)
        is_repeat = (table.tag == "lot") & (table.value == table.groupby("tag").value.shift())
        parts = [table[~is_repeat].astype({"value": str if names == "words" else float})]
    with polled(config) as (service, feed):
        for part in parts:
            database.store("history", part)
            assert feed.poll() == []
        stepped_to(service, process.index[-1])
        assert_as_predicted(service, tmp_path, process, None)


def test_predict_goes_on_beyond_the_steps_that_a_sensor_keeps(tmp_path):
    process, lab, truth = fed_batches(batches=500)
    sensor, new, new_lab = fit_batches(process, lab, CUT)
    whole = sensor.predict(new, new_lab)
    assert len(whole) > 23_000
    assert rmse(whole.estimate[-2000:], truth) < 0.4
    assert whole.forecast[-2000:].notna().all()
    sensor.update(new[:22_000], new_lab)
    sensor.save(tmp_path / "y.lablag")
    sensor = lablag.load(tmp_path / "y.lablag")
    assert len(sensor.fitted.engine.history) < 21_000
    assert_same_estimates(sensor.predict(new[22_000:]), whole[22_000:], 1e-3)
    [found] = sensor.explanations(new[22_000:22_100], new_lab)
    assert found.age_s == 600 * new[:22_100].groupby("lot").cumcount().iloc[-1]
