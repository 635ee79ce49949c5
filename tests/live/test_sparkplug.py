"""Every payload here is encoded or decoded by Eclipse Tahu's library, and not by lablag's own descriptor."""

import asyncio
import json
import random
import re
import time
import tomllib
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from live_links import connected, is_up, reaches
from mqtt_broker import relay, started_broker, tahu_codec

from helpers import assert_same_estimates
from lablag import InputError, SoftSensor
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.connection import MqttConnection
from lablag.live.mqtt.probing import probe
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.sparkplug.following import NetworkFollower, SenderLoss
from lablag.live.mqtt.sparkplug_settings import SparkplugSection
from lablag.storage.archive import pack
from plant_site import LAB, NEW, PROCESS, predicted, published, rows, saved_sensor, wait_until

TAGS = {tag: {"group": "G", "node": "N", "device": "D", "metric": tag.upper()} for tag in NEW}
DEVICE, EDGE = "sparkplug G/N/D", {"group": "G", "node": "lablag"}
START = NEW.index[0].value // 10**6


@pytest.fixture(scope="module")
def tahu():
    with tahu_codec() as convert:
        yield convert


@pytest.fixture
def broker(tmp_path):
    with started_broker(tmp_path) as broker:
        yield broker


def metric(value, kind="Double", quality=None, **fields):
    properties = {} if quality is None else {"properties": {"Quality": {"type": "Int32", "value": quality}}}
    return {"value": value, "type": kind} | properties | fields


class Node:
    """The edge node G/N, with a device D. `deliver` takes each topic and payload."""

    def __init__(self, tahu, deliver):
        self.tahu, self.deliver, self.seq, self.time, self.aliases = tahu, deliver, 0, START, {}

    def make(self, kind, *metrics, device="D"):
        payload = {"timestamp": self.time, "metrics": metrics} | ({} if kind == "NDEATH" else {"seq": self.seq})
        self.seq = (self.seq + (kind != "NDEATH")) % 256
        return f"spBv1.0/G/{kind}/N" + f"/{device}" * kind.startswith("D"), self.tahu(payload)

    def send(self, kind, *metrics, **device):
        return self.deliver(*self.make(kind, *metrics, **device))

    def begin(self, bd_seq=0):
        self.seq = 0
        return self.send("NBIRTH", metric(bd_seq, "Int64", name="bdSeq"))

    def birth(self, values, bd_seq=0):
        self.begin(bd_seq)
        self.aliases = {tag: alias for alias, tag in enumerate(values)}
        return self.send("DBIRTH", *(metric(values[tag], name=tag.upper(), alias=self.aliases[tag]) for tag in values))

    def data(self, values, **fields):
        return self.make("DDATA", *(metric(values[tag], alias=self.aliases[tag], **fields) for tag in values))

    def die(self, bd_seq):
        return self.send("NDEATH", metric(bd_seq, "Int64", name="bdSeq"))


class Followed(Node):
    """A node whose messages go straight to a follower. Each call gives the values and faults that follow."""

    def __init__(self, tahu, metrics="ab"):
        tags = {tag: TAGS["a"] | {"metric": tag.upper()} for tag in metrics}
        self.network = NetworkFollower(SparkplugSection(tags=tags))
        self.follower = self.network.nodes["G", "N"]
        super().__init__(tahu, lambda *message: self.told(self.network.take(Delivery(*message), 0)))

    def told(self, events):
        return [one.fault if isinstance(one, SenderLoss) else one.value[:2] for one in events]

    def wait(self, seconds):
        return self.told(self.network.expire(seconds))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("Int8", [-128, -1, 127]),
        ("Int16", [-(2**15), 300]),
        ("Int32", [-(2**31), 2**31 - 1]),
        ("Int64", [-(2**40), -1, 2**40]),
        ("UInt8", [255]),
        ("UInt16", [65535]),
        ("UInt32", [2**32 - 1]),
        ("UInt64", [2**63]),
        ("Float", [-1.5, 0]),
        ("Double", [0.1, None]),
        ("Boolean", [True, False]),
        ("String", ["运行"]),
    ],
)
def test_each_data_type(tahu, kind, values):
    node = Followed(tahu, "a")
    node.begin()
    assert node.send("DBIRTH", metric(values[0], kind, name="A", alias=0)) == [("a", values[0])]
    for value in values:
        assert node.send("DDATA", metric(value, kind, alias=0)) == [("a", value)]


def test_a_short_integer_that_is_not_extended_and_has_no_type_of_its_own(tahu):
    node = Followed(tahu, "a")
    node.begin()
    node.send("DBIRTH", metric(0, "Int16", name="A", alias=1))
    # One metric with alias 1 and int_value 65535, and then seq 2.
    assert node.deliver("spBv1.0/G/DDATA/N/D", bytes.fromhex("1206100150ffff031802")) == [("a", -1)]


def test_quality_templates_and_what_cannot_be_used(tahu):
    node = Followed(tahu, ["pump/speed", "a", "b"])
    node.begin()
    pump = metric({"templateRef": "Pump", "metrics": [metric(-3, "Int16", name="SPEED")]}, "Template", name="PUMP")
    table = {"numOfColumns": 1, "columns": ["x"], "types": ["Double"], "rows": [[1]]}
    birth = Delivery(*node.make("DBIRTH", pump, metric(table, "DataSet", name="A"), metric(1, name="BB")))
    speed, a, b = (one.value for one in node.network.take(birth, 0))
    assert speed == ("pump/speed", -3, START * 10**6, None) and a.value is b.value is None
    assert "neither a number" in a.trouble and "Did you mean 'BB'" in b.trouble
    sent = (metric(5, name="A", quality=code) for code in (192, 0, 500, -2147483133, None))
    assert [value for _, value in node.send("DDATA", *sent)] == [5, None, None, None, 5]


def test_aliases_change_at_a_rebirth_and_an_unknown_one_needs_a_birth(tahu):
    node = Followed(tahu)
    node.birth({"a": 1, "b": 2})
    assert node.send("DBIRTH", metric(9, name="A", alias=7), device="other") == []
    assert node.send("DDATA", metric(9, alias=7), device="other") == []
    assert node.send("DDATA", metric(3, alias=0)) == [("a", 3)] and not node.follower.needs_birth
    assert node.begin() == []  # a rebirth that another host asked for interrupts nothing
    node.birth({"b": 2, "a": 1})
    assert node.send("DDATA", metric(3, alias=0)) == [("b", 3)] and node.wait(10) == []
    assert node.send("DDATA", metric(3, alias=5)) == [] and node.follower.needs_birth
    node.begin()
    assert node.wait(10) == ["the device has sent no birth since its node did"]


def test_only_its_own_death_ends_a_node_and_only_a_birth_revives_it(tahu):
    node = Followed(tahu)
    node.birth({"a": 1, "b": 2}, bd_seq=4)
    assert node.die(3) == [] and node.send("DDEATH") == ["the device is offline"]
    assert node.send("DDATA", metric(3, name="A")) == [] and node.follower.needs_birth
    assert node.birth({"a": 1, "b": 2}, bd_seq=4) == [("a", 1), ("b", 2)]
    assert node.die(4) == ["the edge node is offline"] and not node.follower.needs_birth
    assert node.send("DDATA", metric(3, name="A")) == node.wait(10) == [] and node.follower.needs_birth


def test_reordering_duplicates_and_a_gap_across_the_wrap(tahu):
    node = Followed(tahu)
    node.birth({"a": 1, "b": 2})
    for value in range(2, 254):
        assert node.deliver(*node.data({"a": value})) == [("a", value)]
    sent = [node.data({"a": value}) for value in range(254, 260)]
    assert node.deliver(*sent[2]) == node.deliver(*sent[1]) == node.wait(1) == []
    assert node.deliver(*sent[0]) == [("a", 254), ("a", 255), ("a", 256)]
    assert node.deliver(*sent[1]) == node.wait(10) == [] and not node.follower.needs_birth
    assert node.deliver(*sent[4]) == node.deliver(*sent[5]) == []
    assert node.wait(10) == ["a message was lost, so its values are not known"] and node.follower.needs_birth
    assert node.send("DDATA", metric(7, alias=0), metric(8, name="B")) == [("b", 8)]


def test_a_devices_birth_may_overtake_its_nodes_and_a_straggler_is_dropped(tahu):
    node = Followed(tahu, "a")
    node.birth({"a": 1})
    straggler = [node.data({"a": 2}) for _ in range(5)][-1]
    node.time, node.seq = START + 1000, 0
    first, second = node.make("NBIRTH", metric(0, "Int64", name="bdSeq")), node.make("DBIRTH", metric(3, name="A"))
    assert node.deliver(*second) == [] and node.deliver(*first) == [("a", 3)]
    assert node.deliver(*straggler) == node.wait(10) == []
    list(node.network.take(Delivery(*straggler), 60))  # this late, it is a gap and a clock that was set back
    assert "a message was lost" in node.wait(70)[0]


def test_garbage_is_refused_and_a_retained_birth_ignored(tahu):
    node = Followed(tahu)
    assert list(node.network.take(Delivery(*node.make("NBIRTH"), is_retained=True), 0)) == []
    assert node.follower.needs_birth
    for payload in (b'{"a": 1}', b"", tahu({"uuid": "SPBV1.0_COMPRESSED", "seq": 2})):
        node.birth({"a": 1, "b": 2})
        with pytest.raises(InputError):
            node.deliver("spBv1.0/G/DDATA/N/D", payload)
        assert node.follower.needs_birth


def test_many_nodes_are_covered_by_their_group():
    tags = {str(number): TAGS["a"] | {"node": str(number)} for number in range(30)}
    assert NetworkFollower(SparkplugSection(tags=tags)).topics() == {"spBv1.0/G/#": 1}


def test_the_manuals_settings():
    page = (Path(__file__).parents[2] / "docs/reference/live/sparkplug.md").read_text(encoding="utf-8")
    settings = MqttSection(**tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["mqtt"])
    assert len(NetworkFollower(settings.sparkplug).senders) == 2


def heard(broker, tahu, kind, node="lablag"):
    return [tahu(one.payload) for one in list(broker.heard) if one.topic == f"spBv1.0/G/{kind}/{node}"]


def test_a_node_with_an_outage_gives_what_predict_gives(broker, tahu, tmp_path):
    table, node = NEW[:12].copy(), Node(tahu, broker.send)
    table.loc[table.index[1:4], "b"] = table.b.iloc[0]
    steps = [(stamp // 10**6, values) for stamp, values in rows(table)]
    site = broker.site(site={"lateness": "1.5s"}, sparkplug={"tags": TAGS}, own_topics=False)
    with connected(MqttConnection, site) as service:
        [request] = wait_until(lambda: heard(broker, tahu, "NCMD", "N"))
        assert [(one["name"], one["value"]) for one in request["metrics"]] == [("Node Control/Rebirth", True)]
        node.birth(steps[0][1])
        for node.time, values in steps[1:4]:
            broker.send(*node.data({tag: values[tag] for tag in ("a", "twin", "c")}))
        reaches(service, table.index[3])
        node.die(0)
        wait_until(lambda: service.current()[0][6:8] == ("bad", f"stale: the connection {DEVICE} is down"))
        node.time = steps[10][0]
        node.birth(dict(reversed(steps[10][1].items())), bd_seq=1)
        for stamp, values in steps[4:10]:
            broker.send(*node.data(values, timestamp=stamp, isHistorical=True))
        node.time, values = steps[11]
        broker.send(*node.data({"b": -99}, timestamp=node.time - 1, isHistorical=True))
        broker.send(*node.data({tag: values[tag] for tag in ("a", "twin", "c")}))
        reaches(service, table.index[11])
        table.loc[table.index[11], "b"] = table.b.iloc[10]
        assert_same_estimates(published(service), predicted(tmp_path, table, None))
    assert broker.log().count("New client connected") == 2


def test_a_gap_brings_a_request_and_the_host_says_when_it_is_online(broker, tahu):
    def states():
        return [json.loads(one.payload) for one in list(broker.heard) if one.topic == "spBv1.0/STATE/me"]

    own = {"tags": TAGS, "host_id": "me", "reorder_timeout": "0.1s", "rebirth_pause": "1s"}
    node, values = Node(tahu, broker.send), dict(NEW.iloc[0])
    with connected(MqttConnection, broker.site(sparkplug=own)) as service:
        wait_until(lambda: heard(broker, tahu, "NCMD", "N"))
        node.birth(values)
        is_up(service, DEVICE)
        node.data(values)
        broker.send(*node.data(values))
        wait_until(lambda: "was lost" in (service.links.faults[DEVICE] or "") and not service.links.held_tags)
        wait_until(lambda: len(heard(broker, tahu, "NCMD", "N")) >= 2)
        node.birth(values)
        is_up(service, DEVICE)
        assert all(b["timestamp"] - a["timestamp"] >= 990 for a, b in pairwise(heard(broker, tahu, "NCMD", "N")))
        broker.send("spBv1.0/STATE/me", {"online": False, "timestamp": 1})
        wait_until(lambda: len(states()) == 3)
    wait_until(lambda: [one["online"] for one in states()] == [True, False, True, False])
    assert states()[0]["timestamp"] == states()[-1]["timestamp"]


@pytest.mark.parametrize("shadow", [True, False])
def test_a_service_that_may_not_ask_for_a_birth_says_so(broker, tahu, shadow):
    own = {"tags": TAGS} | ({"host_id": "me", "edge": EDGE} if shadow else {"rebirth": False})
    with connected(MqttConnection, broker.site(site={"shadow": shadow}, sparkplug=own, own_topics=shadow)) as service:
        assert "cannot ask" in wait_until(lambda: service.links.faults.get("sparkplug tags"))
        Node(tahu, broker.send).birth(dict(NEW.iloc[0]))
        is_up(service, DEVICE, "sparkplug tags")
        reaches(service, NEW.index[0])
    log = broker.log()
    assert set(re.findall(r"Received PUBLISH from (\S+)", log)) == {"tester"} and "Will message" not in log


def test_a_probe_asks_for_no_birth(broker, tahu):
    tags = TAGS | {"c": TAGS["c"] | {"node": "silent"}}
    site = broker.site(sparkplug={"tags": tags, "host_id": "me", "edge": EDGE}, own_topics=False)

    async def check():
        probing = asyncio.create_task(probe(ProbeRequest(site, {"y": list(NEW)}, {"y": ["y"]}, 1)))
        await asyncio.to_thread(wait_until, lambda: "SUBACK to lablagcheck" in broker.log())
        Node(tahu, broker.send).birth({"a": 50, "b": None})
        return await probing

    found = asyncio.run(check())
    assert found.values["a"] == (50, START * 10**6, None) and found.values["b"].fault == "it is bad or null"
    assert "no metric 'TWIN'" in found.values["twin"].fault and "nothing came" in found.values["c"].fault
    assert "G/silent cannot be known without a birth" in found.notes[0]
    assert {"spBv1.0/G/NCMD/N", "spBv1.0/STATE/me", "spBv1.0/G/NDATA/lablag"} <= set(found.unverified)
    log = broker.log()
    assert set(re.findall(r"Received PUBLISH from (\S+)", log)) == {"tester"} and "Will message" not in log


def shown(broker, tahu):
    """What a host would now show of the service's edge node: each metric's value and quality. It checks seq too."""
    names, metrics, seq = {}, {}, 0
    for message in [one for one in list(broker.heard) if re.search("N(BIRTH|DATA)/lablag", one.topic)]:
        payload = tahu(message.payload)
        if "BIRTH" in message.topic:
            names, seq = {one.get("alias"): one["name"] for one in payload["metrics"]}, 0
        assert (payload["seq"], message.qos) == (seq, 0)
        seq += 1
        for one in payload["metrics"]:
            quality = one.get("properties", {}).get("Quality", {}).get("value")
            metrics[(one.get("name") or names[one["alias"]]).removeprefix("y/y/")] = one["value"], quality
    return metrics


def test_the_edge_node_from_birth_to_death(broker, tahu):
    def bd_seqs(kind):
        return [one["value"] for sent in heard(broker, tahu, kind) for one in sent["metrics"] if one["name"] == "bdSeq"]

    sensors = {"y": {"file": "y.lablag", "specification": {"y": [0, 12]}}}
    with relay(broker) as (port, cut):
        site = broker.site(saved_sensor(ahead="30min"), {"sensors": sensors}, port=port, sparkplug={"edge": EDGE})
        with connected(MqttConnection, site) as service:
            birth = wait_until(lambda: shown(broker, tahu))
            assert birth["estimate"] == (None, 0) and birth["Node Control/Rebirth"] == (False, None)
            service.post_rows(rows(NEW[:10]))
            wait_until(lambda: shown(broker, tahu)["status"] == ("good", 192))
            [one], now = service.current(), shown(broker, tahu)
            for role in ("estimate", "lower", "upper", "forecast", "forecast_upper", "p_off_specification"):
                assert now[role] == (getattr(one, role), 192)
            service.post_rows(rows(NEW[10:11].assign(b=NEW.b.max() + 4)))
            wait_until(lambda: shown(broker, tahu)["status"] == ("uncertain", 192))
            assert shown(broker, tahu)["estimate"] == (service.current()[0].estimate, 500)
            service.clock.observe((NEW.index[10] + pd.Timedelta("1D")).value)
            wait_until(lambda: shown(broker, tahu)["estimate"] == (None, 0))
            assert shown(broker, tahu)["reason"][0].startswith("stale")

            for command in (b"\xff", tahu({"metrics": [metric(True, "Boolean", name="Node Control/Rebirth")]})):
                broker.send("spBv1.0/G/NCMD/lablag", command)
            wait_until(lambda: bd_seqs("NBIRTH") == [0, 0])
            cut()
            wait_until(lambda: bd_seqs("NBIRTH") == [0, 0, 1])
            assert shown(broker, tahu)["heartbeat"][1] == 192
    wait_until(lambda: bd_seqs("NDEATH") == [0, 1])
    assert broker.log().count("NDEATH/lablag', ...") == 3  # the will and the farewell went out, and only one came in
    assert "DISCONNECT from lablag-lablag-edge" in broker.log()


def test_the_edge_node_lives_only_while_its_primary_host_does(broker, tahu):
    with connected(MqttConnection, broker.site(sparkplug={"edge": EDGE | {"primary_host": "scada"}})) as service:
        wait_until(lambda: "waits for" in (service.links.faults.get("sparkplug edge") or ""))
        assert not heard(broker, tahu, "NBIRTH")
        broker.send("spBv1.0/STATE/scada", {"online": True, "timestamp": 5})
        broker.send("spBv1.0/STATE/scada", {"online": False, "timestamp": 4})
        wait_until(lambda: heard(broker, tahu, "NDATA"))
        assert not heard(broker, tahu, "NDEATH")
        broker.send("spBv1.0/STATE/scada", {"online": False, "timestamp": 5})
        wait_until(lambda: heard(broker, tahu, "NDEATH"))


@pytest.mark.slow
def test_cut_connections_lose_changes_but_never_leave_a_wrong_value(broker, tahu):
    chance, node, answered = random.Random(0), Node(tahu, broker.send), 0
    own = {"tags": TAGS, "rebirth_pause": "1s", "reorder_timeout": "0.1s"}
    with relay(broker) as (port, cut), connected(MqttConnection, broker.site(port=port, sparkplug=own)) as service:
        wait_until(lambda: heard(broker, tahu, "NCMD", "N"))
        for stamp, values in rows(NEW):
            node.time = stamp // 10**6
            if answered < (asked := sum("NCMD" in one.topic for one in list(broker.heard))):
                node.birth(dict(chance.sample(list(values.items()), 4)))
                answered = asked
            elif (message := node.data(values)) and chance.random() > 0.01:
                broker.send(*message)
            if chance.random() < 0.01:
                cut()
            time.sleep(0.05)
        with service.lock:
            [steps] = service.journal.steps("y")
        found = pd.DataFrame(steps.values, pd.to_datetime(steps.times), [tag.name for tag in steps.tags])
        assert len(NEW) / 3 < len(found) < len(NEW) and found.index.is_unique and answered > 4
        assert found.equals(NEW.loc[found.index, found.columns])


@pytest.mark.slow
def test_on_the_wall_clock_old_stamps_stand_from_the_birth_and_history_fills_an_outage(broker, tahu):
    def values_of_a():
        with service.lock:
            tables = service.journal.steps("y")
        return {
            int(at): row[[tag.name for tag in one.tags].index("a")]
            for one in tables
            for at, row in zip(one.times, one.values, strict=True)
        }

    process = PROCESS.set_axis(pd.date_range("2025-01-01", periods=len(PROCESS), freq="1s"))
    sensor = SoftSensor("y", "6s", "lasso", folds=1).fit(process, LAB.set_axis(process.index[3::6]))
    site = broker.site(pack(sensor.fitted), {"clock": "wall", "lateness": "3s"}, sparkplug={"tags": TAGS})
    node, values = Node(tahu, broker.send), dict(NEW.iloc[0])
    with connected(MqttConnection, site) as service:
        wait_until(lambda: heard(broker, tahu, "NCMD", "N"))
        started = time.time_ns()
        node.birth(values | {"a": 50})
        wait_until(lambda: len(values_of_a()) >= 3)
        assert min(values_of_a()) > started and set(values_of_a().values()) == {50}
        node.die(0)
        time.sleep(8)
        node.time = back = time.time_ns() // 10**9 * 1000
        node.birth(values | {"a": 52}, bd_seq=1)
        for ago in (6500, 4500):
            broker.send(*node.data(values | {"a": 51}, timestamp=back - ago, isHistorical=True))
        wait_until(lambda: 52 in values_of_a().values())
        assert [values_of_a().get((back - 1000 * ago) * 10**6) for ago in range(6, 0, -1)] == [51] * 3 + [None] * 3
