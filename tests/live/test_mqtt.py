import asyncio
import json
import logging
import random
import re
import shutil
import subprocess
import sys
import time
from threading import Event, Thread

import pandas as pd
import pytest
from live_links import CASES, case, connected, free_port, is_up, reaches, write_certificate
from mqtt_broker import Broker, relay, started_broker

import lablag
from helpers import HOUR, assert_same_estimates
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.mqtt.client import BrokerClient
from lablag.live.mqtt.connection import MqttConnection
from lablag.live.mqtt.probing import probe
from lablag.live.mqtt.settings import MqttSection
from lablag.live.upkeep import running
from plant_site import NEW, NEW_LAB, predicted, published, saved_sensor, wait_until

BOTH = "mqtt", "mqtt results"


@pytest.fixture
def broker(tmp_path):
    with started_broker(tmp_path) as broker:
        yield broker


def rows(table):
    return [{"time": stamp.isoformat(), "values": values} for stamp, values in table.to_dict("index").items()]


def results(lab, delay=HOUR):
    return [
        {"sampled": stamp.isoformat(), "value": value, "reported": (stamp + delay).isoformat()}
        for stamp, value in lab.iloc[:, 0].items()
    ]


@pytest.mark.parametrize("name", CASES)
def test_a_stream_with_duplicates_gives_what_predict_gives(broker, tmp_path, name):
    sensor, process, lab, delay = case(name)
    with connected(MqttConnection, broker.site(sensor)) as service:
        is_up(service, *BOTH)
        for result in results(lab, delay) * 2:
            broker.send("lablag/results/y", result)
        wait_until(lambda: service.counts["results"] == len(lab))
        for place, row in enumerate(rows(process)):
            for _ in range(1 + (place % 7 == 0)):
                broker.send("lablag/rows", row)
        expected = predicted(tmp_path, process, lab)
        wait_until(lambda: len(broker.payloads("estimates/y")) == len(expected))
        assert_same_estimates(published(service), expected, 1e-6)
        assert len(service.journal.results("y")) == len(lab)
    sent = [json.loads(one)["estimate"] for one in broker.payloads("estimates/y")]
    assert sent == pytest.approx(expected.estimate.tolist(), abs=1e-6)


def test_a_forecast_is_published_with_its_estimate(broker, tmp_path):
    with connected(MqttConnection, broker.site(saved_sensor(ahead="30min"))) as service:
        is_up(service, *BOTH)
        broker.send("lablag/rows", *rows(NEW[:1]))
        [sent] = map(json.loads, wait_until(lambda: broker.payloads("estimates/y")))
        assert sent["forecast"] == service.current()[0].forecast and sent["forecast_time"] > sent["time"]


def test_single_tags_and_retained_and_bad_messages(broker, tmp_path):
    broker.send("lablag/rows", rows(NEW[50:51]), retain=True)
    broker.send("plant/a", b"99", retain=True)
    broker.send("lablag/results/y", results(NEW_LAB[:1]), retain=True)
    site = broker.site(site={"lateness": "2s"}, tags={tag: f"plant/{tag}" for tag in ("a", "b")})
    with connected(MqttConnection, site) as service:
        wait_until(lambda: service.counts["mqtt retained"] == 2 and service.counts["results"] == 1)
        bad = [b"{", b"\xff", b"[" * 5000, b" " * 2**20 + b"[]", {"time": "soon", "values": {}}, {"sampled": 1}]
        for content in bad:
            for topic in ("lablag/rows", "lablag/results/y", "plant/a"):
                broker.send(topic, content)
        wait_until(lambda: service.counts["mqtt refused"] == 3 * len(bad) and service.links.faults.get("mqtt messages"))
        assert service.journal.notices("y", 1)[0].kind == "lab message"
        with service.lock:  # so that no step is made of half a row
            for stamp, row in NEW[:3].iterrows():
                for tag in ("a", "b", "a"):
                    broker.send(f"plant/{tag}", {"time": stamp.isoformat(), "value": row[tag], "unit": "K"})
                others = [{"time": stamp.isoformat(), "tag": tag, "value": row[tag]} for tag in ("twin", "c")]
                broker.send("lablag/readings", others)
        reaches(service, NEW.index[2])
        assert_same_estimates(published(service), predicted(tmp_path, NEW[:3], NEW_LAB[:1]))
        for payload in (b"+50.5", b"true", b"nan", b'"off"'):
            broker.send("plant/b", payload)
        wait_until(lambda: service.counts["readings"] == 19)
        assert [one.value for one in service.journal.readings(NEW.index[2].value + 1)] == [50.5, 1, None, "off"]


def test_a_gateways_quality_and_time_are_honoured(broker):
    old = pd.Timestamp.now("UTC").floor("s") - 3 * HOUR
    with connected(MqttConnection, broker.site(site={"clock": "wall"}, tags={"a": "plant/a"})) as service:
        is_up(service, "mqtt")
        broker.send("plant/a", {"value": 0, "quality": "BAD", "timestamp": old.isoformat()})
        broker.send("plant/a", {"v": 5, "q": 0, "t": old.timestamp() + 1})
        wait_until(lambda: service.counts["readings"] == 2)
        found = [(one.time, one.value) for one in service.journal.readings(0)]
        assert found == [(old.value, None), (old.value + 10**9, None)]
        assert "good_qualities" in wait_until(lambda: service.links.faults.get("mqtt messages"))


def test_acknowledgements_keep_the_order_of_arrival(broker, tmp_path):
    def acknowledged():
        return list(map(int, re.findall(r"Received PUBACK from \S+-lab \(Mid: (\d+)", broker.log())))

    site = broker.site(site={"sensors": {"y": {"file": "y.lablag"}, "later": {"file": "later.lablag"}}})
    with connected(MqttConnection, site) as service:
        is_up(service, *BOTH)
        for sensor, result in zip(("y", "later", "y"), results(NEW_LAB[:3]), strict=True):
            broker.send(f"lablag/results/{sensor}", result)
        wait_until(lambda: service.counts["results"] == 2 and acknowledged())
        (tmp_path / "new").write_bytes(saved_sensor())
        (tmp_path / "new").replace(tmp_path / "later.lablag")
        wait_until(lambda: len(acknowledged()) == 3)
        assert acknowledged() == [1, 2, 3] and service.counts["results"] == 3


def test_a_restarted_broker_is_found_again(broker, tmp_path):
    with connected(MqttConnection, broker.site()) as service:
        is_up(service, *BOTH)
        broker.send("lablag/rows", rows(NEW[:10]))
        wait_until(lambda: '"good"' in "".join(broker.payloads("status/y")))
        broker.stop()
        wait_until(lambda: all(service.links.faults[name] for name in BOTH))
        assert service.current()[0][6:8] == ("bad", "stale: the connection mqtt is down")
        broker.start()
        is_up(service, *BOTH)
        broker.send("lablag/rows", rows(NEW[10:20]))
        reaches(service, NEW.index[19])
        assert_same_estimates(published(service), predicted(tmp_path, NEW[:20], None))
        service.recorder.fail("y", "a test")
        wait_until(lambda: json.loads(broker.payloads("status/y")[-1])["reason"].endswith("a test"))
    wait_until(lambda: broker.payloads("service")[-1] == "offline")


def test_a_result_stays_with_the_broker_until_it_is_in_the_journal(broker, tmp_path):
    site = broker.site(site={"sensors": {"y": {"file": "y.lablag"}, "later": {"file": "later.lablag"}}})
    first, second = ([one | {"comment": "x" * 900} for one in results(part)] for part in (NEW_LAB[:30], NEW_LAB[30:]))
    with connected(MqttConnection, site) as service:
        is_up(service, *BOTH)
        with service.lock:
            service.journal._database.execute("PRAGMA max_page_count = 1")
        broker.send("lablag/results/later", first)
        broker.send("lablag/results/y", first)
        wait_until(lambda: "cannot be written" in (service.links.faults["mqtt results"] or ""))
    for _ in range(1100):  # more than the broker queues for one session
        broker.send("lablag/rows", [])
    broker.send("lablag/results/y", second)
    with connected(MqttConnection, site) as service:
        wait_until(lambda: service.counts["results"] == len(NEW_LAB))
        (tmp_path / "new").write_bytes(saved_sensor())
        (tmp_path / "new").replace(tmp_path / "later.lablag")
        wait_until(lambda: service.counts["results"] == len(NEW_LAB) + 30)


def test_an_old_estimate_is_not_published_as_news(broker):
    with connected(MqttConnection, broker.site(site={"clock": "wall"})) as service:
        is_up(service, "mqtt")
        broker.send("lablag/rows", rows(NEW[:5]))
        wait_until(lambda: "stale" in "".join(broker.payloads("status/y")))
        broker.send("lablag/rows", rows(NEW[5:6].set_axis([pd.Timestamp.now("UTC")])))
        assert "warming up" in wait_until(lambda: broker.payloads("estimates/y"))[0]


def test_a_killed_service_leaves_its_will_and_nothing_else(broker):
    script = (
        "import asyncio, sys; from lablag.live import config, upkeep\n"
        "from lablag.live.mqtt.connection import MqttConnection\n"
        "with upkeep.running(config.PlantConfig.read(sys.argv[1])) as one: asyncio.run(MqttConnection(one).run())"
    )
    with subprocess.Popen([sys.executable, "-c", script, broker.site().source]) as process:
        try:
            wait_until(lambda: broker.payloads("service") == ["online"], 120)
            broker.send("lablag/rows", rows(NEW[:5]))
            wait_until(lambda: len(broker.payloads("estimates/y")) == 5)
        finally:
            process.kill()
    wait_until(lambda: broker.payloads("service") == ["online", "offline"])
    broker.client.subscribe("lablag/#")
    broker.send("lablag/end", b"end")
    wait_until(lambda: broker.payloads("end"))
    assert [(one.topic, one.payload) for one in broker.heard if one.retain] == [("lablag/service", b"offline")]


def kepware(table):
    """A message for each row, with the tags that have changed."""
    for stamp, row in table.iterrows():
        changed = row.dropna().items()
        yield {"values": [{"id": f"PLC.{tag}", "v": v, "q": True, "t": stamp.value // 10**6} for tag, v in changed]}


KEPWARE = {"topic": "gateway", "records": "values", "name": "id", "tags": {tag: f"PLC.{tag}" for tag in NEW}}


def test_a_value_that_is_sent_on_change_stands_while_its_gateway_is_online(broker, tmp_path):
    table = NEW[:6].copy()
    table.loc[table.index[1:5], "b"] = None
    first, *later = kepware(table)
    broker.send("gateway/state", {"state": "Online"}, retain=True)
    broker.send("gateway", first, retain=True)
    gateway = KEPWARE | {"on_change": True, "presence": "gateway/state", "presence_path": "state"}
    with connected(MqttConnection, broker.site(gateway=[gateway])) as service:
        is_up(service, "mqtt gateway")
        for message in later:
            broker.send("gateway", message)
        reaches(service, table.index[-1])
        assert_same_estimates(published(service), predicted(tmp_path, table.ffill(), None))
        broker.send("gateway/state", {"state": "lost"}, retain=True)
        wait_until(lambda: service.current()[0][6:8] == ("bad", "stale: the connection mqtt gateway is down"))
        broker.send("gateway", next(kepware(NEW[6:7][["a"]])))  # ahead of its word that it is back
        broker.send("gateway/state", {"state": "online"})
        reaches(service, NEW.index[6])
        assert service.links.held_tags == ["a"]


@pytest.mark.parametrize(
    ("own", "presence", "stands"),
    [({}, None, False), ({"trust_retained": True}, None, True), ({"presence": "state"}, b"offline", False)],
)
def test_a_retained_value_stands_only_if_something_vouches_for_it(broker, own, presence, stands):
    broker.send("plant/a", {"value": 51, "time": "2020-01-01T00:00:00"}, retain=True)
    broker.send("state", presence or b"", retain=True)
    gateway = {"tags": {"a": "plant/a", "b": "plant/b"}, "on_change": True} | own
    started = time.time_ns()
    with (
        relay(broker) as (port, cut),
        connected(MqttConnection, broker.site(site={"clock": "wall"}, port=port, gateway=[gateway])) as service,
    ):
        is_up(service, "mqtt")
        broker.send("state", b"online")
        broker.send("plant/b", b"20")
        wait_until(lambda: "b" in service.links.held_tags)
        assert ("a" in service.links.held_tags) == stands
        assert all(one.time > started for one in service.journal.readings(0))
        cut()
        wait_until(lambda: service.links.faults["mqtt"])
        is_up(service, "mqtt")
        wait_until(lambda: service.links.held_tags == ["a"] * stands)


def test_an_unreadable_change_ends_the_value_before_it(broker):
    site = broker.site(site={"clock": "wall"}, gateway=[{"tags": {"a": "plant/a"}, "on_change": True}])
    with connected(MqttConnection, site) as service:
        is_up(service, "mqtt")
        for payload in (b"50", b"{", b"52", {"value": 53, "time": "2100-01-01T00:00:00"}):
            broker.send("plant/a", payload)
        wait_until(lambda: service.counts["readings"] == 4)
        assert [one.value for one in service.journal.readings(0)] == [50, None, 52, None]


@pytest.mark.parametrize(("filters", "sizes"), [([], [8] * 37 + [7]), (["plant/+"], [3])])
def test_subscriptions_keep_within_a_brokers_limits(broker, filters, sizes):
    tags = {tag: f"plant/{tag}" for tag in ("a", *map(str, range(300)))}
    site = broker.site(site={"clock": "wall"}, client_id="own", tags=tags, filters=filters)
    with connected(MqttConnection, site) as service:
        is_up(service, "mqtt")
        broker.send("plant/another", b"{")
        broker.send("plant/a", b"50")
        wait_until(lambda: service.counts["readings"] == 1)
        assert not service.counts["mqtt refused"]
    requests = re.findall(r"SUBSCRIBE from own\n(.*?)SUBACK", broker.log(), re.DOTALL)
    assert [one.count("(QoS ") for one in requests] == sizes


def test_no_second_holds_more_messages_than_the_rate(broker):
    async def publish():
        settings = MqttSection(host="127.0.0.1", port=broker.port, publish_rate=5)
        async with BrokerClient(settings, "own", "clean").connected() as client:
            await asyncio.gather(*(client.publish("lablag/status/y", str(number), qos=1) for number in range(10)))

    started = time.monotonic()
    asyncio.run(publish())
    wait_until(lambda: broker.payloads("status/y") == list("0123456789"))
    assert broker.heard[5].timestamp >= started + 1


def test_a_probe_leaves_a_services_session_alone_and_publishes_nothing(broker):
    site = broker.site(client_id="own", tags={tag: f"plant/{tag}" for tag in "abc"})
    with connected(MqttConnection, site) as service:
        is_up(service, *BOTH)
    broker.send("lablag/results/y", results(NEW_LAB[:1]))
    broker.send("plant/b", b"20", retain=True)

    async def check():
        probing = asyncio.create_task(probe(ProbeRequest(site, {"y": list(NEW)}, {"y": ["y"]}, 1)))
        await asyncio.to_thread(wait_until, lambda: "SUBACK to lablagcheck" in broker.log())
        broker.send("plant/a", {"v": 50, "t": 1769869800})
        broker.send("lablag/rows", {"time": "2026-01-31T14:30:00", "values": {"twin": 7}})
        return await probing

    before, found = len(broker.log()), asyncio.run(check())
    assert found.values == {
        "a": (50, 1769869800 * 10**9, None),
        "twin": (7, 1769869800 * 10**9, None),
        "b": (20, None, "only a retained value came, which the service would not use"),
        "c": (None, None, "nothing came within 1 s"),
    }
    assert found.unverified == ["lablag/service", "lablag/estimates/y", "lablag/status/y"] and not found.faults
    log = broker.log()[before:]
    assert re.findall(r" as (\D{11})\S+ \(p2, (c\d)", log) == [("lablagcheck", "c1")]
    assert set(re.findall(r"Received PUBLISH from (\S+)", log)) == {"tester"} and "Will message" not in log
    with connected(MqttConnection, site) as service:
        wait_until(lambda: service.counts["results"] == 1)
    broker.stop()
    with pytest.raises(lablag.InputError, match="cannot be used"):
        asyncio.run(probe(ProbeRequest(site, {}, {}, 1)))


def test_a_shadow_runs_beside_the_service_and_publishes_nothing(broker):
    real, shadow = broker.site(), broker.site(site={"shadow": True, "journal": "shadow.sqlite"})
    with connected(MqttConnection, real) as service, connected(MqttConnection, shadow) as beside:
        for one in (service, beside):
            is_up(one, *BOTH)
        broker.send("lablag/results/y", results(NEW_LAB[:1]))
        wait_until(lambda: service.counts["results"] == beside.counts["results"] == 1)
        broker.send("lablag/rows", rows(NEW[:10]))
        wait_until(lambda: len(broker.payloads("estimates/y")) == beside.counts["estimates"] == 10)
        assert_same_estimates(published(beside), published(service))
    log = broker.log()
    assert log.count("New client connected") == 5 and log.count("Will message specified") == 1
    assert set(re.findall(r"Received PUBLISH from (\S+)", log)) == {"tester", "lablag-lablag"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_cut_connections_lose_and_double_nothing(broker, tmp_path, seed):
    chance, is_over, cuts = random.Random(seed), Event(), []
    gateway = KEPWARE | {"time": "t", "qos": 1, "tags": {"a": "PLC.a"}}

    def keep_cutting():
        while not is_over.wait(chance.uniform(0, 0.2)):
            if not any(service.links.faults[name] for name in BOTH):
                cuts.append(cut())

    with relay(broker) as (port, cut), connected(MqttConnection, broker.site(port=port, gateway=[gateway])) as service:
        is_up(service, *BOTH)
        (cutter := Thread(target=keep_cutting)).start()
        try:
            waiting = results(NEW_LAB)
            for row, message in zip(rows(NEW), kepware(NEW), strict=True):
                broker.send("gateway", message)
                broker.send("lablag/readings", {"time": row["time"], "tag": "b", "value": row["values"]["b"]})
                if waiting and waiting[0]["sampled"] <= row["time"]:
                    broker.send("lablag/results/y", waiting.pop(0))
                time.sleep(0.03)
        finally:
            is_over.set()
            cutter.join()
        wait_until(lambda: (len(service.journal.readings(0)), service.counts["results"]) == (800, len(NEW_LAB)))
        sent = [(stamp.value, tag, row[tag], None) for stamp, row in NEW.iterrows() for tag in "ab"]
        assert service.journal.readings(0) == sent and len(cuts) >= 4
        assert [one.value for one in service.journal.results("y").values()] == NEW_LAB.y.tolist()


def test_tls_and_passwords(broker, tmp_path, monkeypatch, caplog):
    if not shutil.which("mosquitto_passwd"):
        pytest.skip("mosquitto_passwd is not installed")
    caplog.set_level(logging.INFO, "lablag")
    for name, password in (("server", None), ("other", None), ("client", "key-word")):
        write_certificate(tmp_path, name, password)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "ann", "right-word"], check=True)
    broker.stop()
    tls = "certfile server.pem", "keyfile server-key.pem", "cafile client.pem", "require_certificate true"
    broker.start(f"listener {(port := free_port())} 127.0.0.1", *tls, "password_file users")
    monkeypatch.setenv("KEY", "key-word")
    (tmp_path / "password").write_text("wrong-word")
    login = {"port": port, "tls": True, "username": "ann", "password": {"file": "password"}}
    login |= {"certificate": "client.pem", "private_key": "client-key.pem", "private_key_password": {"env": "KEY"}}
    with connected(MqttConnection, broker.site(ca_certificate="other.pem", **login)) as service:
        wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in (service.links.faults.get("mqtt") or ""))
    with connected(MqttConnection, broker.site(ca_certificate="server.pem", **login)) as service:
        wait_until(lambda: "Not authorized" in (service.links.faults.get("mqtt") or ""))
        (tmp_path / "password").write_text("right-word")
        is_up(service, *BOTH)
        broker.send("lablag/rows", rows(NEW[:5]))
        reaches(service, NEW.index[4])
    assert "-word" not in caplog.text


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"host": "mqtt://ann:hidden@127.0.0.1"}, "only the broker's name"),
        ({"host": "broker.invalid", "username": "ann", "password": {"env": "X"}}, "could be read"),
        ({"tags": {"a": "plant/#"}}, "one topic"),
        ({"ca_certificate": "a.pem"}, "need tls"),
        ({"filters": ["#"]}, "own topics"),
        ({"filters": ["plant/#/flow"]}, "write a filter as"),
        ({"gateway": [{"topic": "t", "tags": {"a": "FI-101"}}]}, "double quotes"),
        ({"gateway": [{"tags": {"a": "t"}, "qos": 1}]}, "needs time"),
        ({"gateway": [{"tags": {"a": "t"}, "presence": "p"}]}, "need on_change"),
        ({"gateway": [{"tags": {"a": "t"}}], "tags": {"a": "u"}}, "listed twice"),
        ({"sparkplug": {"edge": {"group": "a/b", "node": "n"}}}, "one name"),
        ({"sparkplug": {"edge": {"group": "g", "node": "n", "bad_quality": 192}}}, "means good"),
        ({"tls": True, "ca_certificate": "a.pem"}, "a.pem: cannot be used"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(tmp_path, own, words):
    with running(Broker(tmp_path).site(**own)) as service, pytest.raises(lablag.InputError, match=words) as error:
        MqttConnection(service)
    assert "hidden" not in str(error.value)
