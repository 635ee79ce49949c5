import asyncio
import gc
import logging
import time

import numpy as np
import pandas as pd
import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from live_links import CASES, case, connected, event_loop, free_port, is_up, reaches, write_certificate

import lablag
from helpers import assert_same_estimates, fit_until
from lablag.journal.entries import Reading
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.demo.server import PlantServer
from lablag.live.opcua.connection import OpcUaConnection
from lablag.live.opcua.probing import probe
from lablag.live.upkeep import running
from lablag.storage.archive import pack
from plant_site import CUT, LAB, NEW, PROCESS, predicted, published, results, saved_sensor, wait_until, write_site

address = PlantServer.address


class Plant:
    """A real server in a thread of its own."""

    def __init__(self, call, folder):
        self.call, self.folder, self.port, self.server = call, folder, free_port(), None

    def start(self, rows, outputs=None, history=True, prepare=None):
        self.server = PlantServer(self.port)
        gc.disable()  # collections are much of the time that loading the standard's nodes takes
        try:
            self.call(self.server.build(rows, outputs or {}, history=history))
        finally:
            gc.enable()
        self.show(rows)
        if prepare:
            self.call(prepare(self.server.server))
        self.call(self.server.start())

    def show(self, rows):
        self.call(self.server.show(rows))

    def stop(self):
        self.call(self.server.stop())

    def read(self, name):
        return self.call(self.server.nodes[name].read_data_value(False))

    def site(self, sensor=None, columns=NEW, site=None, **own):
        section = {"url": f"opc.tcp://127.0.0.1:{self.port}", "tags": {tag: address(tag) for tag in columns}}
        return write_site(self.folder, sensor, **{"lateness": "1s"} | (site or {}), opcua=section | own)


@pytest.fixture
def plant(tmp_path):
    with event_loop() as call:
        yield (plant := Plant(call, tmp_path))
        if plant.server:
            plant.stop()


@pytest.mark.parametrize("name", CASES)
def test_a_stream_gives_what_predict_gives(plant, tmp_path, name):
    sensor, process, lab, delay = case(name)
    process = process.copy()
    process.iloc[20:24, 0] = np.nan  # a bad status code
    process.iloc[30:34, 2] = process.iloc[30, 2]  # not resent
    plant.start(process[:1], history=False)
    with connected(OpcUaConnection, plant.site(sensor, process)) as service:
        service.lab.post("y", results(lab, delay), "test")
        is_up(service, "opcua")
        for start in range(1, len(process), 100):
            plant.show(process[start : start + 100])
        reaches(service, process.index[-1])
        assert_same_estimates(published(service), predicted(tmp_path, process, lab), 1e-6)


@pytest.mark.parametrize("history", [True, False])
def test_a_restarted_server_is_found_again(plant, tmp_path, history):
    process = NEW[:120].copy()
    process.iloc[18:22, 2] = process.iloc[18, 2]  # it rests across the loss
    plant.start(process[:20])
    with connected(OpcUaConnection, plant.site()) as service:
        reaches(service, process.index[19])
        [good] = service.current()
        plant.stop()
        wait_until(lambda: service.links.faults["opcua"])
        assert service.current() == [
            good._replace(status="bad", sample_advised=None, reason="stale: the connection opcua is down")
        ]
        plant.start(process, history=history)
        reaches(service, process.index[-1])
        if history:
            assert_same_estimates(published(service), predicted(tmp_path, process, None))
        else:
            assert len(published(service)) == 21 and "warming up" in service.current()[0].reason


def test_history_reopens_the_gap_of_an_outage(tmp_path):
    with running(write_site(tmp_path)) as service, service.lock:
        assembly, times = service.runners["y"].assembly, NEW.index.as_unit("ns").asi8.tolist()
        assembly.add(Reading(times[0], "a", 1.0, "dcs"))
        assert assembly.close(0, times[5], {"dcs": times[1]})[0].tolist() == times[:2]
        assembly.add(Reading(times[1], "a", 2.0, "dcs"))
        assert assembly.close(0, times[5], {"dcs": times[5]})[0].tolist() == times[2:6]


@pytest.mark.slow
def test_on_the_wall_clock_an_outage_leaves_no_gap(plant, tmp_path):
    start = pd.Timestamp(time.time_ns()).floor("s") - pd.Timedelta(seconds=CUT + 100)
    times = pd.date_range(start, periods=len(PROCESS), freq="s")
    process, lab = PROCESS.set_axis(times), LAB.set_axis(times[3::6])
    lablag.SoftSensor("y", "6s", "lasso", folds=1).fit(process[:CUT], lab[: CUT // 6 - 1]).save(tmp_path / "fast")

    def play(seconds):
        for _ in range(10 * seconds):
            plant.show(process[: pd.Timestamp(time.time_ns())][-1:])
            time.sleep(0.1)

    async def catch_up(_):
        await plant.server.show(process[process.index > old[-1]][: pd.Timestamp(time.time_ns())])

    old = times[: CUT + 1]
    plant.start(process.loc[old], prepare=catch_up)
    site = plant.site((tmp_path / "fast").read_bytes(), site={"clock": "wall", "lateness": "3s"})
    with connected(OpcUaConnection, site) as service:
        play(6)
        plant.stop()
        wait_until(lambda: service.current()[0].status == "bad")
        time.sleep(4)
        plant.start(process.loc[old], prepare=catch_up)
        play(14)
        found = published(service)
        assert service.current()[0].status != "bad"
    assert (np.diff(found.index) == pd.Timedelta("1s")).all() and len(found) > 20
    assert_same_estimates(found[-8:], predicted(tmp_path, process[found.index[0] : found.index[-1]], None)[-8:], 1e-6)


@pytest.mark.parametrize("options", [{"ahead": "30min"}, {}], ids=["ahead", "plain"])
def test_a_forecast_is_written_or_its_lack_is_named(plant, options):
    kinds = dict.fromkeys(("forecast", "forecast_lower", "forecast_upper"), "Double") | {"status": "String"}
    plant.start(NEW[:10], kinds)
    write = [{"sensor": "y"} | {name: address(name) for name in kinds}]
    with connected(OpcUaConnection, plant.site(saved_sensor(**options), write=write)) as service:
        reaches(service, NEW.index[9])
        [one] = service.current()
        if options:
            wait_until(lambda: all(plant.read(name).Value.Value == getattr(one, name) for name in kinds))
        else:
            wait_until(lambda: plant.read("status").Value.Value == "uncertain")
            wait_until(lambda: "Fit it with --ahead" in (service.links.faults.get("opcua writes") or ""))
        assert plant.read("forecast").StatusCode.is_good() == bool(options)


def test_the_risk_and_the_advice_are_written(plant):
    kinds = {"p_off_specification": "Double", "sample_advised": "Boolean", "status": "String"}
    plant.start(NEW[:10], kinds)
    write = [{"sensor": "y"} | {name: address(name) for name in kinds}]
    with connected(
        OpcUaConnection, plant.site(pack(fit_until(CUT, PROCESS, LAB, specification={"y": ":10"}).fitted), write=write)
    ) as service:
        reaches(service, NEW.index[9])
        [one] = service.current()
        wait_until(lambda: all(plant.read(name).Value.Value == getattr(one, name) for name in kinds))
        assert 0 <= one.p_off_specification <= 1


def test_outputs_take_their_nodes_types_and_a_refusal_stops_nothing(plant):
    kinds = {"e": "Float", "low": "Int16", "up": "String", "s": "Byte", "why": "LocalizedText", "beat": "UInt16"}
    kinds |= {"e2": "Double", "s2": "Boolean", "s3": "String", "beat2": "Boolean", "wrong": "Guid", "other": "Double"}
    entries = [
        {"estimate": "e", "lower": "low", "upper": "up", "status": "s", "reason": "why", "heartbeat": "beat"},
        {"estimate": "e2", "lower": "c", "upper": "none", "status": "s2", "heartbeat": "beat2"},
        {"estimate": "wrong", "status": "s3"},
    ]
    write = [{"sensor": "y"} | {role: address(name) for role, name in one.items()} for one in entries]
    plant.start(NEW[:10], kinds)

    def values(*names):
        return [plant.read(name).Value.Value for name in names]

    with connected(OpcUaConnection, plant.site(write=write)) as service:
        reaches(service, NEW.index[9])
        [one] = service.current()
        wait_until(lambda: values("e2", "s", "s2") == [one.estimate, 0, True])
        assert values("e", "low", "s3") == [pytest.approx(one.estimate), round(one.lower), "bad"]
        assert float(*values("up")) == pytest.approx(one.upper)
        assert plant.read("e").SourceTimestamp == NEW.index[9].tz_localize("UTC")
        assert all(plant.read(name).Value.VariantType.name == kinds[name] for name in list(kinds)[:-2])
        for name in ("beat", "beat2"):
            first = values(name)
            wait_until(lambda name=name, first=first: values(name) != first)
        for words in ("s=c: BadNotWritable", "s=none: BadNodeIdUnknown", "s=wrong: its type, Guid"):
            wait_until(lambda words=words: words in (service.links.faults.get("opcua writes") or ""))

        service.recorder.fail("y", "a test")
        wait_until(lambda: values("s", "s2", "s3") == [2, False, "bad"])
        assert plant.read("e").StatusCode.is_bad() and "a test" in values("why")[0].Text
        service.failures.clear()
        wait_until(lambda: plant.read("e").StatusCode.is_good())
    assert plant.read("e").StatusCode.is_bad() and values("s3") == ["bad"]
    assert plant.read("other").StatusCode.name == "BadWaitingForInitialData"


@pytest.mark.slow
def test_a_server_that_takes_no_quality_gets_only_good_values(plant):
    taken, refused = [], []

    async def take_bare_values(server):
        write = server.iserver.attribute_service.write

        async def strict(params, *more, **named):
            own = [one.Value for one in params.NodesToWrite if one.NodeId.Identifier == "e"]
            if own and len(refused) < 2:  # decoded, a missing status code looks like a good one
                refused.extend(bool(one.SourceTimestamp) for one in own)
                return [ua.StatusCode(ua.StatusCodes.BadWriteNotSupported)] * len(params.NodesToWrite)
            taken.extend(one.Value.Value for one in own)
            return await write(params, *more, **named)

        server.iserver.attribute_service.write = strict

    plant.start(NEW[:10], {"e": "Double"})
    plant.call(take_bare_values(plant.server.server))
    with connected(OpcUaConnection, plant.site(write=[{"sensor": "y", "estimate": address("e")}])) as service:
        reaches(service, NEW.index[9])
        wait_until(lambda: taken and "name a status node" in (service.links.faults.get("opcua writes") or ""))
    assert not refused[1]
    assert taken == [pytest.approx(predicted(plant.folder, NEW[:10], None).estimate.iloc[-1])]


def refuse_writes(plant, refusal):
    """`refusal` gives the code with which the server answers a write of a value to a node, or None to take it."""
    attributes = plant.server.server.iserver.attribute_service
    write = attributes.write

    async def strict(params, *more, **named):
        codes = []
        for one in params.NodesToWrite:
            code = isinstance(one.NodeId.Identifier, str) and refusal(one.NodeId.Identifier, one.Value)
            codes += [ua.StatusCode(code)] if code else await write(ua.WriteParameters([one]), *more, **named)
        return codes

    attributes.write = strict


OUTPUTS = {"estimate": "Double", "lower": "Int32", "status": "String", "reason": "String", "heartbeat": "UInt16"}
WRITE = [{"sensor": "y"} | {role: address(role) for role in OUTPUTS}]


def test_a_server_that_refuses_a_null_gets_a_typed_bad_value(plant):
    def refusal(name, data):
        if name == "status" and data.Value.Value == "good":
            under_good.append(taken["estimate"])
        taken[name] = data.Value.Value
        return ua.StatusCodes.BadTypeMismatch if data.Value.VariantType.name != OUTPUTS[name] else None

    taken, under_good = {}, []
    plant.start(NEW[:1] * np.nan, OUTPUTS)
    plant.call(plant.server.nodes["estimate"].write_value(0.0))
    refuse_writes(plant, refusal)
    with connected(OpcUaConnection, plant.site(write=WRITE)) as service:
        wait_until(lambda: plant.read("heartbeat").StatusCode.is_good())
        assert plant.read("estimate").StatusCode.is_bad() and not service.links.faults.get("opcua writes")
        plant.show(NEW[1:12])
        reaches(service, NEW.index[11])
        wait_until(lambda: under_good and taken["estimate"] == service.current()[0].estimate)
        assert all(under_good)


@pytest.mark.parametrize(
    ("role", "code", "status", "beats"),
    [
        ("estimate", "BadNotWritable", "bad", False),
        ("estimate", "GoodClamped", "bad", False),
        ("lower", "BadOutOfRange", "uncertain", True),
    ],
)
def test_the_status_and_heartbeat_vouch_only_for_what_was_written(plant, role, code, status, beats):
    def refusal(name, data):
        written.append(name)
        return getattr(ua.StatusCodes, code) if name in refused and data.StatusCode.is_good() else None

    refused, written = set(), []
    plant.start(NEW[:10], OUTPUTS)
    refuse_writes(plant, refusal)
    with connected(OpcUaConnection, plant.site(write=WRITE)):
        wait_until(lambda: plant.read("status").Value.Value == "good")
        refused.add(role)
        plant.show(NEW[10:11])
        wait_until(lambda: plant.read("status").Value.Value == status)
        assert plant.read(role).StatusCode.is_bad() and "could not be written" in plant.read("reason").Value.Value
        written.clear()
        if beats:
            wait_until(lambda: "heartbeat" in written)
        else:
            time.sleep(1.5)
        assert ("heartbeat" in written) == beats
        refused.clear()
        plant.show(NEW[11:12])
        wait_until(lambda: plant.read("status").Value.Value == "good" and "heartbeat" in written)
        assert plant.read(role).StatusCode.is_good()


def test_a_probe_and_a_shadow_service_read_and_write_nothing(plant):
    async def restrict(_):
        await plant.server.nodes["lower"].unset_attr_bit(ua.AttributeIds.UserAccessLevel, ua.AccessLevel.CurrentWrite)

    written, rows = [], NEW[:10].copy()
    rows.iloc[-1, rows.columns.get_loc("twin")] = np.nan
    plant.start(rows, OUTPUTS | {"wrong": "Guid"}, prepare=restrict)
    refuse_writes(plant, lambda name, data: written.append(name))
    faulty = {"estimate": address("wrong"), "lower": address("a"), "upper": address("none"), "status": "Plant/status"}
    tags = {tag: f"Plant/{tag}" for tag in NEW} | {"spare": "ns=2;s=gone"}
    config = plant.site(write=[*WRITE, {"sensor": "y", "target": "z"} | faulty], tags=tags, site={"shadow": True})

    findings = asyncio.run(probe(ProbeRequest(config, {"y": list(NEW)}, {"y": ["y"]}, 1)))
    assert findings.values["a"] == (NEW.a.iloc[9], NEW.index[9].value, None)
    faults = {tag: one.fault for tag, one in findings.values.items() if one.fault}
    assert faults == {"twin": "BadSensorFailure", "spare": "BadNodeIdUnknown"}
    assert findings.outputs == dict.fromkeys(map(address, OUTPUTS)) | {
        address("lower"): "this user may not write it",
        address("wrong"): "its type, Guid, cannot hold this value",
        address("a"): "the node is read-only",
        address("none"): "BadNodeIdUnknown",
        "Plant/status": f"it is the same node as {address('status')}",
    }
    assert "y has no target 'z'" in findings.faults[0] and not findings.unverified
    with connected(OpcUaConnection, config) as service:
        reaches(service, NEW.index[9])
        plant.show(NEW[10:12])
        reaches(service, NEW.index[11])
    assert not written
    with connected(OpcUaConnection, plant.site(write=WRITE)):
        wait_until(lambda: "heartbeat" in written)  # so the watch does see writes


@pytest.mark.slow
@pytest.mark.parametrize("names", [{0: "Off", 1: "On"}, {0: 0.0, 1: 1.0}], ids=["names", "numbers"])
def test_a_discrete_tag_comes_as_its_sensor_knows_it(plant, names):
    async def name_states(_):
        await plant.server.nodes["pump"].add_property(0, "EnumStrings", list(map(ua.LocalizedText, ("Off", "On"))))

    process = PROCESS.assign(pump=(PROCESS.a > PROCESS.a.median()).astype(int))
    known = process.assign(pump=process.pump.map(names))
    plant.start(process[CUT : CUT + 40], prepare=name_states)
    config = plant.site(pack(fit_until(CUT, known, LAB).fitted), process)
    findings = asyncio.run(probe(ProbeRequest(config, {"y": list(process)}, {"y": ["y"]}, 1)))
    assert findings.values["pump"].value == known.pump.iloc[CUT + 39]
    with connected(OpcUaConnection, config) as service:
        reaches(service, NEW.index[39])
        assert {one.value for one in service.journal.readings(0) if one.tag == "pump"} == set(names.values())


def test_a_conforming_historian_refills_and_its_faults_are_named(plant, tmp_path):
    async def conform(server):
        read = server.iserver.history_manager.read_history
        server.iserver.history_manager.storage.max_history_data_response_size = 7

        async def strict(params):
            if params.TimestampsToReturn != ua.TimestampsToReturn.Source:
                return [ua.HistoryReadResult(ua.StatusCode(ua.StatusCodes.BadTimestampsToReturnInvalid))]
            [result] = await read(params)
            if params.NodesToRead[0].NodeId.Identifier in denied:
                return [ua.HistoryReadResult(ua.StatusCode(ua.StatusCodes.BadUserAccessDenied))]
            no_data = ua.HistoryReadResult(ua.StatusCode(ua.StatusCodes.GoodNoData))
            return [result if result.HistoryData.DataValues else no_data]

        server.iserver.history_manager.read_history = strict

    denied = set()
    plant.start(NEW[:30], prepare=conform)
    with connected(OpcUaConnection, plant.site()) as service:
        reaches(service, NEW.index[29])
        assert_same_estimates(published(service), predicted(tmp_path, NEW[:30], None))
        assert not service.links.faults.get("opcua tags")
    denied.add("b")
    plant.show(NEW[30:40])
    with connected(OpcUaConnection, plant.site()) as service:
        reaches(service, NEW.index[39])
        fault = wait_until(lambda: service.links.faults.get("opcua tags"))
        assert fault == f"b ({address('b')}): its history could not be read (BadUserAccessDenied)"


def test_a_last_usable_value_is_no_reading(plant):
    codes = {"a": "NoCommunicationLastUsableValue", "b": "LastUsableValue", "c": "InitialValue", "twin": "SubNormal"}
    plant.start(NEW[:5])
    with connected(OpcUaConnection, plant.site(accept_uncertain=True)) as service:
        reaches(service, NEW.index[4])
        moment = NEW.index[5].tz_localize("UTC").to_pydatetime()
        for tag, name in codes.items():
            data = ua.DataValue(
                ua.Variant.from_python(7.0), ua.StatusCode(getattr(ua.StatusCodes, f"Uncertain{name}")), moment
            )
            plant.call(plant.server.server.write_attribute_value(plant.server.nodes[tag].nodeid, data))
        wait_until(lambda: len(service.journal.readings(NEW.index[4].value + 1)) == 4)
        found = {one.tag: one.value for one in service.journal.readings(NEW.index[4].value + 1)}
        assert found == {"a": None, "b": None, "c": None, "twin": 7}


def test_tags_are_sampled_by_the_period_even_if_the_server_sends_every_change(plant, tmp_path):
    async def listen(server):
        create = server.iserver.subscription_service.create_monitored_items

        async def heard(params, *more, **named):
            asked.update({one.ItemToMonitor.NodeId.Identifier: one.RequestedParameters for one in params.ItemsToCreate})
            return await create(params, *more, **named)

        server.iserver.subscription_service.create_monitored_items = heard

    asked, period = {}, NEW.index[1] - NEW.index[0]
    plant.start(NEW[:1], prepare=listen)
    with connected(OpcUaConnection, plant.site()) as service:
        reaches(service, NEW.index[0])
        assert {asked[tag].SamplingInterval for tag in NEW} == {60_000}
        plant.show(NEW[:4].resample(period / 200).interpolate()[1:])
        reaches(service, NEW.index[3])
        assert service.counts["readings"] <= NEW.shape[1] * (1 + 3 * 20)
        assert_same_estimates(published(service), predicted(tmp_path, NEW[:4], None))


@pytest.mark.slow
def test_a_later_sensor_with_a_shorter_period_is_sampled_faster(plant, tmp_path):
    async def listen(server):
        modify = server.iserver.subscription_service.modify_monitored_items

        def heard(params, *more):
            asked.extend(one.RequestedParameters.SamplingInterval for one in params.ItemsToModify)
            return modify(params, *more)

        server.iserver.subscription_service.modify_monitored_items = heard

    asked, times = [], pd.date_range(end=PROCESS.index[CUT - 1], periods=CUT, freq="10s")
    fast = lablag.SoftSensor("y", "1min", "lasso", folds=1)
    fast.fit(PROCESS[:CUT].set_axis(times), LAB[: CUT // 6].set_axis(times[3::6])).save(tmp_path / "new")
    plant.start(NEW[:5], prepare=listen)
    sensors = {"y": {"file": "y.lablag"}, "later": {"file": "later.lablag"}}
    with connected(OpcUaConnection, plant.site(site={"sensors": sensors})) as service:
        reaches(service, NEW.index[4])
        (tmp_path / "new").replace(tmp_path / "later.lablag")
        wait_until(lambda: len(asked) == NEW.shape[1])
        assert set(asked) == {1000} and service.links.faults["opcua"] is None


def test_an_unknown_node_is_named_and_a_later_sensor_gets_its_tags(plant, tmp_path):
    plant.start(NEW[:10])
    tags = {tag: address(tag) for tag in NEW} | {"c": "ns=2;s=gone"}
    sensors = {"y": {"file": "y.lablag"}, "later": {"file": "later.lablag"}}
    with connected(
        OpcUaConnection, plant.site(saved_sensor(exclude=("a", "c")), site={"sensors": sensors}, tags=tags)
    ) as service:
        reaches(service, NEW.index[9])
        (tmp_path / "new").write_bytes(saved_sensor())
        (tmp_path / "new").replace(tmp_path / "later.lablag")
        wait_until(lambda: service.links.faults.get("opcua tags") == "c (ns=2;s=gone): BadNodeIdUnknown")
        plant.show(NEW[10:12])
        wait_until(lambda: service.current()[-1].time == NEW.index[11].value)
        assert {one.tag for one in service.journal.readings(0)} == {"a", "twin", "b"}
        assert service.links.faults["opcua"] is None


@pytest.mark.slow
def test_a_dead_subscription_on_a_live_connection_is_noticed(plant, caplog):
    async def silence(server):
        for subscription in server.iserver.subscription_service.subscriptions.values():
            await subscription.stop()

    plant.start(NEW[:5])
    with connected(OpcUaConnection, plant.site(timeout="2s")) as service:
        reaches(service, NEW.index[4])
        plant.call(silence(plant.server.server))
        plant.show(NEW[5:10])
        reaches(service, NEW.index[9])
        assert "opcua: the server does not answer" in caplog.text and len(published(service)) == 10


def test_certificates_and_passwords(plant, tmp_path, monkeypatch, caplog):
    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            return User(UserRole.User) if (username, password) == ("ann", "right-word") else None

    async def secure(server):
        await server.set_application_uri("urn:server")
        await server.load_certificate(tmp_path / "server.pem")
        await server.load_private_key(tmp_path / "server-key.pem")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.iserver.set_user_manager(Users())

    caplog.set_level(logging.INFO, "lablag")
    for name, password in (("server", None), ("other", None), ("client", "key-word")):
        write_certificate(tmp_path, name, password)
    monkeypatch.setenv("KEY", "key-word")
    (tmp_path / "password").write_text("wrong-word")
    plant.start(NEW[:5], prepare=secure)
    login = {"username": "ann", "password": {"file": "password"}, "private_key_password": {"env": "KEY"}}
    login |= {"certificate": "client.pem", "private_key": "client-key.pem"}
    with connected(OpcUaConnection, plant.site(server_certificate="server.pem", **login)) as service:
        wait_until(lambda: "BadUserAccessDenied" in (service.links.faults.get("opcua") or ""))
        (tmp_path / "password").write_text("right-word")
        reaches(service, NEW.index[4])
    with connected(OpcUaConnection, plant.site(server_certificate="other.pem", timeout="2s", **login)) as service:
        wait_until(lambda: service.links.faults.get("opcua"))
        assert not service.counts["readings"]
    assert "-word" not in caplog.text


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"url": "opc.tcp://ann:hidden@127.0.0.1:1"}, "must not stand in the address"),
        ({"url": "127.0.0.1"}, "opc.tcp://host:4840"),
        ({"username": "ann", "password": "hidden"}, "must not stand in this file"),
        ({"url": "opc.tcp://dcs.invalid:1", "username": "ann", "password": {"env": "X"}}, "could be read"),
        ({"certificate": "a.pem", "private_key": "b.pem"}, "server_certificate"),
        ({"certificate": "a.pem", "private_key": "b.pem", "server_certificate": "c.pem"}, "b.pem: cannot be read"),
        ({"tags": {"a": "TI101"}}, "not a node's id"),
        ({"write": [{"sensor": "z"}]}, "no sensor 'z'"),
        ({"write": [{"sensor": "y", "lower": "i=5", "upper": "i=5"}]}, "written twice"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(tmp_path, own, words):
    with running(Plant(None, tmp_path).site(**own)) as service, pytest.raises(lablag.InputError, match=words) as error:
        OpcUaConnection(service)
    assert "hidden" not in str(error.value)
