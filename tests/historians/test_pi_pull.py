"""Pulling from PI, and writing to it, from end to end."""

import json
from contextlib import closing, suppress

import pandas as pd
import pytest
from click.testing import CliRunner
from pyarrow import parquet

import lablag
from cutting_proxy import CuttingProxy
from helpers import linear_plant
from lablag.cli import app
from lablag.historians.pi.settings import PiSettings
from lablag.historians.pi.writing import PiWriter
from lablag.historians.pulling import retrying
from lablag.historians.source import SourceUnavailableError
from lablag.readers.sources.pulled import PulledDetails
from pi_stand_in import PiStandIn

PROCESS, LAB, _ = linear_plant(steps=600)
PROCESS = PROCESS.round(6)
SPAN = {"since": PROCESS.index[0], "until": PROCESS.index[-1] + pd.Timedelta(seconds=1)}


@pytest.fixture
def pi(tmp_path):
    with PiStandIn(tls=tmp_path) as stand_in:
        stand_in.add_frame(PROCESS)
        stand_in.stream_cap = 70
        yield stand_in


def through(proxy, pi):
    return pi.settings | {"url": pi.url.replace(str(pi.port), str(proxy.port))}


def stored(folder):
    rows = pd.concat(map(pd.read_parquet, folder.glob("*.parquet")))
    return sorted(zip(rows["tag"], rows["time"].dt.as_unit("ns").astype("int64"), rows["value"], strict=True))


def recorded(pi):
    return sorted((tag, time, value) for tag in PROCESS for time, value, _ in pi.values(tag))


def test_pulled_data_gives_the_same_sensor_as_a_file(pi, tmp_path):
    PROCESS.tz_localize("UTC").to_csv(tmp_path / "process.csv", index_label="time")
    lablag.pull(folder=tmp_path / "pulled", tags=list(PROCESS), **SPAN, **pi.settings)
    lab, estimates = LAB.tz_localize("UTC"), []
    for data in tmp_path / "process.csv", tmp_path / "pulled":
        sensor = lablag.SoftSensor(target="y", lab_delay="1h", method="lasso", folds=1).fit(data, lab)
        estimates.append(sensor.predict(data, lab))
    assert estimates[0]["estimate"].nunique() > 100
    pd.testing.assert_frame_equal(*estimates, check_exact=True)


def test_nothing_is_lost_or_doubled_when_connections_are_cut(pi, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", (0,) * 30)
    first = PROCESS.columns[0]
    for _ in range(2):
        pi.add(first, PROCESS.index[69], PROCESS[first].iloc[69])  # true repeats, at the end of a page
    with CuttingProxy(pi.port, between=(100, 150_000)) as proxy:
        lablag.pull(folder=tmp_path / "pulled", tags=list(PROCESS), **SPAN, **through(proxy, pi))
        assert stored(tmp_path / "pulled") == recorded(pi)
        pi.add(first, later := SPAN["until"] + pd.Timedelta(hours=1), 1.0)
        lablag.pull(folder=tmp_path / "pulled", until=later + pd.Timedelta(hours=1), **through(proxy, pi))
    assert proxy.cuts >= 5
    assert stored(tmp_path / "pulled") == recorded(pi)
    assert not pi.writes


def test_writes_whose_replies_are_cut_are_not_doubled(pi):
    pi.add_point("EST")
    values = [("EST", stamp.value, float(step), True) for step, stamp in enumerate(PROCESS.index[:40])]
    with (
        CuttingProxy(pi.port, between=(100, 4000)) as proxy,
        closing(PiWriter(PiSettings(**through(proxy, pi)), ["EST"])) as writer,
    ):
        waiting = list(values)
        for _ in range(200):
            with suppress(SourceUnavailableError):
                writer.write(waiting[:1])
                del waiting[:1]
    assert len(pi.writes) > len(values)
    assert pi.values("EST") == [one[1:] for one in values]


def test_the_command_brings_units_states_and_quality(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_PASSWORD", "s3cret")
    with PiStandIn(tls=tmp_path, login=("ana", "s3cret")) as pi:
        pi.add_point("Feed", unit="t/h", description="Feed flow")
        pi.add_point("Mode", states=["Manual", "Auto"])
        for minute, (feed, mode) in enumerate([(80.0, "Auto"), ("I/O Timeout", "Manual"), (82.0, "Shutdown")]):
            pi.add("Feed", f"2024-01-01T00:0{minute}", feed)
            pi.add("Mode", f"2024-01-01T00:0{minute}", mode)
        login = ["--username", "ana", "--password-env", "PI_PASSWORD", "--ca-certificate", str(pi.authority)]
        span = ["--since", "2024-01-01", "--until", "2024-01-02", "-o", str(tmp_path / "pulled")]
        run = CliRunner().invoke(app, ["pull", f"{pi.url}/PISRV", "--tag", "*", *login, *span, "--json"])
    assert json.loads(run.stdout)["rows"] == 6
    table = lablag.read(tmp_path / "pulled")
    assert table["Feed"].fillna(-1).tolist() == [80, -1, 82]
    assert table["Mode"].astype(object).fillna("").tolist() == ["Auto", "Manual", ""]
    details = PulledDetails.of(parquet.read_schema(next((tmp_path / "pulled").glob("*.parquet"))), "").tags
    assert (details["Feed"].unit, details["Feed"].description) == ("t/h", "Feed flow")
    assert details["Mode"].states == ("Manual", "Auto")
    assert not any(b"s3cret" in file.read_bytes() for file in (tmp_path / "pulled").iterdir())
