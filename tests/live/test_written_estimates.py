"""Write estimates to a real PostgreSQL, to SQLite and to the PI stand-in."""

import asyncio
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from live_links import connected, is_up

from lablag._utils.errors import InputError
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.polling.connections import WriteConnection
from lablag.live.polling.point_output import PointOutput
from lablag.live.polling.probing import probe_write
from lablag.live.polling.settings import write_tables
from lablag.live.polling.table_output import TableOutput
from lablag.live.upkeep import running
from pi_stand_in import PiStandIn
from plant_site import NEW, published, rows, write_site
from polled_site import CREATE_TABLE

ROLES = {"estimate": "C4.EST", "status": "C4.STATUS", "reason": "C4.WHY", "heartbeat": "C4.BEAT"}


def probed(config):
    return asyncio.run(probe_write(ProbeRequest(config, {}, {"y": ["y"]}, 1)))


def test_a_table_gets_each_estimate_once_and_shows_when_it_is_stale(tmp_path, database):
    database.run(CREATE_TABLE)
    config = write_site(
        tmp_path, own={"specification": {"y": [0, 90]}}, write=[{"url": database.url, "table": "estimates"}]
    )

    def validity():
        return database.run("select valid_until - time from estimates order by time desc limit 1")[0][0]

    with running(config) as service, closing(TableOutput(service, *write_tables(config))) as output:
        service.post_rows(rows(NEW[:5]))
        output.poll()
        assert validity() == pd.Timedelta("30min 0.3s")
        service.links.report("opcua", "down", NEW.columns)
        output.poll()
        assert validity() < pd.Timedelta("1min")
        service.links.report("opcua", None)
        output.poll()
        assert validity() == pd.Timedelta("30min 0.3s")
        service.post_rows(rows(NEW[5:9]))
    assert database.run("select count(*) from estimates") == [(5,)]
    with connected(WriteConnection, config) as service:
        is_up(service, "write")
        expected = published(service)
    assert validity() < pd.Timedelta("1min")
    found = database.run(
        "select time at time zone 'UTC', estimate, lower, upper, status, reason from estimates order by 1"
    )
    assert len(found) == 9 and found == list(expected.itertuples(name=None))
    assert database.run("select count(p_off_specification) from estimates") == [(9,)]


def test_sqlite_and_shadow_mode(tmp_path):
    with closing(sqlite3.connect(tmp_path / "plant.db")) as plant:
        plant.executescript(CREATE_TABLE.replace("timestamp with time zone", "timestamp"))
        for is_shadow in (True, False):
            config = write_site(tmp_path, shadow=is_shadow, write=[{"url": "sqlite:///plant.db", "table": "estimates"}])
            with running(config) as service:
                service.post_rows(rows(NEW[:3]))
            with connected(WriteConnection, config) as service:
                is_up(service, *["write"] * (not is_shadow))
            assert plant.execute("select count(*) from estimates").fetchall() == [(0 if is_shadow else 3,)]
    assert len(probed(config).unverified) == 1


def test_the_probe_of_a_table(tmp_path, database, monkeypatch):
    monkeypatch.setenv("PLANT_PASSWORD", "hunter2")
    database.run(f"create user {database.name} password 'hunter2'")
    login = {"url": database.url, "username": database.name, "password": {"env": "PLANT_PASSWORD"}}
    config = write_site(tmp_path, write=[login | {"table": "estimates"}])
    for statement, fault in [
        ("select", "there is no such table"),
        (CREATE_TABLE, "lacks SELECT and INSERT and UPDATE (valid_until)"),
        (f"grant select, insert, update (valid_until) on estimates to {database.name}", None),
        ("alter table estimates drop constraint estimates_pkey", "a row could be doubled"),
        ("alter table estimates drop valid_until", "no column 'valid_until'"),
    ]:
        database.run(statement)
        [(address, found)] = probed(config).outputs.items()
        assert (found is None if fault is None else fault in found) and "hunter2" not in address
    assert database.run("select count(*) from estimates") == [(0,)]


def test_pi_points(tmp_path):
    with PiStandIn() as pi:
        for point, kind in zip(ROLES.values(), ["Float64", "Int32", "String", "Int32"], strict=True):
            pi.add_point(point, kind)
        config = write_site(tmp_path, write=[pi.settings | ROLES | {"sensor": "y"}])
        assert probed(config).outputs == dict.fromkeys(ROLES.values()) and not pi.writes

        def newest(point):
            return pi.values(point)[-1][1:]

        with running(config) as service, closing(PointOutput(service, *write_tables(config))) as output:
            output.poll()
            service.post_rows(rows(NEW[:3]))
            output.poll()
            assert newest("C4.EST") == (service.current()[0].estimate, True) and newest("C4.STATUS")[0] == 0
            service.links.report("opcua", "down", NEW.columns)
            output.poll()
            assert not newest("C4.EST")[1] and newest("C4.STATUS")[0] == 2
            service.links.report("opcua", None)
            output.poll()
            assert newest("C4.EST")[1] and newest("C4.STATUS")[0] == 0
            service.post_rows(rows(NEW[3:8]))
            pi.down = True
            with pytest.raises(InputError):
                output.poll()
            pi.down = False
        with running(config) as service, closing(PointOutput(service, *write_tables(config))) as output:
            output.poll()
            expected = published(service).estimate
        assert newest("C4.WHY")[0] == "the service has disconnected" and not newest("C4.EST")[1]
        found = {time: value for time, value, _ in pi.values("C4.EST")}
        assert [found[stamp.value] for stamp in NEW.index[:8]] == list(expected)
