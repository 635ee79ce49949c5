"""Against node-opcua, which shares no code with the client, and enforces its small operation limits."""

import asyncio
import logging
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from live_links import connected, reaches
from opcua_servers import issue, needs_node_opcua, node_server

import lablag
from cutting_proxy import CuttingProxy
from helpers import assert_same_estimates
from lablag.historians.opening import open_source
from lablag.historians.source import SourceTag
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.opcua.connection import OpcUaConnection
from lablag.live.opcua.probing import probe
from lablag.storage.archive import pack
from plant_site import CUT, LAB, NEW, PROCESS, predicted, published, wait_until, write_site

pytestmark = needs_node_opcua
TAGS = {tag: f"Plant/{tag}" for tag in NEW}
# This server keeps to the sampling interval that it is asked for, which is a tenth of the period.
FAST = PROCESS.set_axis(pd.date_range(PROCESS.index[0], periods=len(PROCESS), freq="s", unit="ns"))


@cache
def fast_sensor():
    lab = LAB.set_axis(FAST.index[3::6])
    return pack(lablag.SoftSensor("y", "6s", "lasso", folds=1).fit(FAST[:CUT], lab[: CUT // 6 - 1]).fitted)


@pytest.fixture
def server(tmp_path):
    issue("server").save(tmp_path, "server")
    with node_server(tmp_path) as server:
        server.ask("tags", list(NEW))
        yield server


def utc(times):
    return times.tz_localize("UTC")


def wide(tables):
    """The good values, as a process table has them. It fails if a tag has two at one time."""
    long = pa.concat_tables(tables).to_pandas()
    long["value"] = long.value.where(long.good)
    table = long.pivot(index="time", columns="tag", values="value").tz_localize(None)
    return table.rename(columns=lambda tag: tag.removeprefix("Plant/"))[list(NEW)]


def test_browse_pull_probe_subscribe_and_write(server, tmp_path):
    process = FAST[CUT : CUT + 130].copy()
    process.iloc[60, 0] = np.nan
    outputs = {"estimate": "Double", "lower": "Float", "upper": "Double", "status": "String"}
    server.ask("discrete")
    server.ask("outputs", outputs)
    server.show(process[:120])
    server.show(pd.DataFrame({"pump": [True, False], "grade": [1, 0]}, process.index[:2]))
    with open_source({"url": server.url}, Path("pull.toml")) as source:
        assert {one.name for one in source.search()} == {*TAGS.values(), "Plant/pump", "Plant/grade"}
        twin = SourceTag("Plant/twin", "°C", "The reading of twin")
        assert (
            source.search("READING twin")
            == source.search("tw*")
            == source.describe([server.ask("id", "twin")])
            == [twin]
        )
        pages = list(source.read(list(TAGS.values()), utc(process.index[3]), utc(process.index[118])))
        assert max(map(len, pages)) == 50
        np.testing.assert_array_equal(wide(pages), process[3:118])
        assert wide(pages).index.equals(process.index[3:118])
        np.testing.assert_array_equal(
            wide([source.standing(list(TAGS.values()), utc(process.index[90]))]), process[89:90]
        )
        states = pa.concat_tables(source.read(["Plant/pump", "Plant/grade"], *utc(process.index[[0, 9]])))
        assert states["state"].to_pylist() == ["Running", "Stopped", "Heavy", "Light"]

    write = [{"sensor": "y"} | {role: f"Plant/{role}" for role in outputs}]
    config = write_site(tmp_path, fast_sensor(), lateness="1s", opcua={"url": server.url, "tags": TAGS, "write": write})
    findings = asyncio.run(probe(ProbeRequest(config, {"y": list(NEW)}, {"y": ["y"]}, 1)))
    assert {tag: one.value for tag, one in findings.values.items()} == process.iloc[119].to_dict()
    assert findings.outputs == {f"Plant/{role}": None for role in outputs}
    with connected(OpcUaConnection, config) as service:
        reaches(service, process.index[119])
        server.show(process[120:121])
        reaches(service, process.index[120])
        assert_same_estimates(published(service), predicted(tmp_path, process[:121], None))
        [one] = service.current()
        wait_until(lambda: [server.ask("value", role) for role in ("estimate", "upper")] == [one.estimate, one.upper])
        assert not service.links.faults.get("opcua writes") and not service.links.faults.get("opcua tags")
    assert server.ask("value", "status") == "bad"


@pytest.mark.slow
def test_large_folders_in_a_cycle_are_browsed_with_one_continuation_point(server):
    server.ask("crowd", [3, 2100])
    with open_source({"url": server.url}, Path("pull.toml")) as source:
        names = [one.name for one in source.search("Area", most=10_000)]
        assert sorted(names) == sorted(f"Plant/Area {area}/T{place}" for area in range(3) for place in range(2100))
        assert len(source.search("Area", most=7)) == 7
        assert source.describe(["Plant/Area 2/T2099"])[0].name == "Plant/Area 2/T2099"


@pytest.mark.slow
def test_a_plants_own_authority_is_trusted(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    root = issue("root", authority=True).save(tmp_path, "root")
    own = issue("server", root).save(tmp_path, "server")
    issue("client").save(tmp_path, "client")
    issue("other", authority=True).save(tmp_path, "other")
    (tmp_path / "none.crl").write_bytes(root.revoke())
    (tmp_path / "revoked.crl").write_bytes(root.revoke(own))
    monkeypatch.setenv("WORD", "right-word")
    with node_server(tmp_path, secure=True) as server:
        server.ask("tags", list(NEW))
        server.show(NEW[:5])
        table = {"url": server.url, "certificate": "client.pem", "private_key": "client-key.pem"}
        table |= {"username": "ann", "password": {"env": "WORD"}}

        def value(**trust):
            with open_source(table | trust, tmp_path / "pull.toml") as source:
                return source.present(["Plant/a"])["Plant/a"].value

        trust = {"ca_certificate": "root.pem", "revocation_list": "none.crl"}
        assert value(**trust) == value(server_certificate="server.pem") == NEW.a.iloc[4]
        for wrong, words in [
            ({"ca_certificate": "other.pem"}, "not trusted"),
            (trust | {"revocation_list": "revoked.crl"}, "has revoked CN=server"),
            (trust | {"policy": "Aes256Sha256RsaPss"}, "does not offer"),
            ({"server_certificate": "client.pem"}, "certificate"),
        ]:
            with pytest.raises(lablag.InputError, match=words):
                value(**wrong)
        with connected(OpcUaConnection, write_site(tmp_path, opcua=table | trust | {"tags": TAGS})) as service:
            reaches(service, NEW.index[4])
        monkeypatch.setenv("WORD", "wrong-word")
        with pytest.raises(lablag.InputError, match="Check username and password") as refusal:
            value(**trust)
    assert "-word" not in caplog.text + str(refusal.value)


@pytest.mark.slow
def test_a_pull_that_is_cut_at_random_gives_the_sensor_that_a_file_gives(server, tmp_path):
    server.show(PROCESS)
    process = PROCESS.rename(columns=TAGS).tz_localize("UTC")
    process.to_csv(tmp_path / "process.csv", index_label="time")
    with CuttingProxy(server.port, (3000, 60_000)) as proxy:
        url = f"opc.tcp://127.0.0.1:{proxy.port}"
        span = {"since": str(process.index[0]), "until": str(process.index[-1] + pd.Timedelta("1s"))}
        lablag.pull(url, tmp_path / "pulled", tags=[server.ask("id", tag) for tag in NEW], **span)
    assert proxy.cuts >= 3
    pulled = wide([pq.read_table(file) for file in sorted((tmp_path / "pulled").glob("*.parquet"))])
    assert pulled.index.equals(PROCESS.index)
    np.testing.assert_array_equal(pulled, PROCESS)
    estimates, later = [], process.shift(len(process), process.index[1] - process.index[0])[:100]
    for data in ("pulled", "process.csv"):
        sensor = lablag.SoftSensor("y", "1h", "lasso", folds=1)
        estimates.append(sensor.fit(tmp_path / data, LAB.tz_localize("UTC")).predict(later))
    assert estimates[0].estimate.notna().any()
    assert_same_estimates(*estimates)


@pytest.mark.slow
def test_a_service_that_is_cut_at_random_loses_and_doubles_nothing(server, tmp_path):
    process = FAST[CUT : CUT + 60]
    server.show(process[:5])
    with CuttingProxy(server.port, (3000, 6000)) as proxy:
        section = {"url": f"opc.tcp://127.0.0.1:{proxy.port}", "tags": TAGS}
        with connected(OpcUaConnection, write_site(tmp_path, fast_sensor(), lateness="3s", opcua=section)) as service:
            for at in range(5, len(process)):
                server.show(process[at : at + 1])
                time.sleep(0.4)
            proxy.cutting = False
            reaches(service, process.index[-1])
            assert proxy.cuts >= 3
            assert_same_estimates(published(service), predicted(tmp_path, process, None))
