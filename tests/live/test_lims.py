"""Poll a LIMS in a real PostgreSQL, and in the PI stand-in."""

import asyncio
import time

import pandas as pd
import pytest
from live_links import connected, is_up

from lablag._utils.errors import InputError
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.lab.results import NewResult
from lablag.live.polling.connections import LimsConnection
from lablag.live.polling.probing import probe_lims
from pi_stand_in import PiStandIn
from plant_site import wait_until, write_site
from polled_site import recent_plant, standing_results, wall_site, with_lims


@pytest.fixture
def times():
    return list(recent_plant()[2].index)


@pytest.fixture
def lims(database):
    database.run("create table lims (sampled timestamp, analysis text, result text, status text, replicate int)")
    return database


def site(folder, database, **more):
    table = {"url": database.url, "table": "lims", "analyses": {"y": "Butane"}, "every": "0.05s"}
    return wall_site(folder, lims=[table | more])


def add(database, sampled, result, analysis="Butane", status="Authorised", replicate=1):
    database.run("insert into lims values (%s, %s, %s, %s, %s)", (sampled, analysis, result, status, replicate))


def change(database, sampled, assignment):
    database.run(f"update lims set {assignment} where sampled = %s", (sampled,))


def settled(job):
    job.poll()
    return job.poll()


def test_new_corrected_and_cancelled_results(tmp_path, lims, times):
    for sampled, result in zip(times, ["10", "11", "12", "13", "<0.5", "9"], strict=False):
        add(lims, sampled, result)
    add(lims, times[5], "9.1", replicate=2)
    add(lims, times[0], "77", analysis="Density")
    config, started = site(tmp_path, lims), time.time_ns()
    with with_lims(config) as (service, job):
        assert settled(job) == []
        expected = dict(zip(times, [10, 11, 12, 13, 0.25, 9.05], strict=False))
        assert standing_results(service) == expected
        assert [one.effective >= started for one in service.journal.results("y").values()] == [True] * 6
        change(lims, times[0], "result = '10.5'")
        assert settled(job) == [] and standing_results(service)[times[0]] == 10.5
    # While the service is down, a value goes back, three results go in three ways, and an old one is committed.
    change(lims, times[0], "result = '10'")
    change(lims, times[1], "status = 'Cancelled'")
    change(lims, times[2], "result = null")
    lims.run("delete from lims where sampled = %s", (times[3],))
    add(lims, late := times[0] - pd.Timedelta("3D"), "8")
    with with_lims(config) as (service, job):
        assert settled(job) == []
        assert standing_results(service) == {late: 8, times[0]: 10, times[4]: 0.25, times[5]: 9.05}
        change(lims, times[1], "status = 'Authorised'")
        settled(job)
        assert standing_results(service)[times[1]] == 11
        assert [one.source for one in service.journal.results("y").values()].count("lims") == 6 + 1 + 5 + 1


def test_what_an_operator_did_stands(tmp_path, lims, times):
    for sampled in times[:3]:
        add(lims, sampled, "10")
    with with_lims(site(tmp_path, lims)) as (service, job):
        job.poll()
        service.lab.reject("y", times[0].value, None, "Ann")
        service.lab.post("y", [NewResult(times[1].value, 12, who="Ann")], "operator")
        for status in ("Cancelled", "Authorised"):
            lims.run("update lims set status = %s where sampled < %s", (status, times[2]))
            settled(job)
            assert standing_results(service) == {times[1]: 12, times[2]: 10}


def test_a_reload_or_a_view_withdraws_nothing_and_a_bad_row_blocks_nothing(tmp_path, lims, times):
    for sampled in times[:8]:
        add(lims, sampled, "10")
    lims.run("create table kept as table lims")
    with with_lims(site(tmp_path, lims)) as (service, job):
        job.poll()
        lims.run("truncate lims")
        assert "8 result(s) of y went from the LIMS at once" in settled(job)[0]
        lims.run("insert into lims select * from kept where sampled < %s", (times[6],))
        assert "2 result(s) of y" in settled(job)[0]
        lims.run("insert into lims select * from kept where sampled >= %s", (times[6],))
        lims.run("delete from lims where sampled < %s", (times[2],))
        assert settled(job) == []
        change(lims, times[4], "result = 'see note'")
        add(lims, times[8], "11")
        [trouble] = settled(job)
        assert trouble.startswith(f"the row of {times[4]}: the result 'see note'")
        assert standing_results(service) == dict.fromkeys(times[:8], 10) | {times[8]: 11}
        assert len(service.journal.results("y")) == 9


def test_an_outage_longer_than_the_window_loses_nothing(tmp_path, lims):
    """This sensor was fitted in January 2025, and the clock is today's."""
    stamps = pd.to_datetime(["2025-01-06", "2025-03-01", "2025-09-01"])
    config = write_site(tmp_path, clock="wall", lims=site(tmp_path, lims, window="1d").lims)
    for count, sampled in enumerate(stamps, 1):
        add(lims, sampled, "10")
        with with_lims(config) as (service, job):
            job.poll()
            assert list(standing_results(service)) == list(stamps[:count])


def test_a_wide_table_through_the_connection_and_its_probe(tmp_path, database, times):
    database.store("lab", pd.DataFrame({"sampled": times[:2], "y": [10.5, 11.5], "status": ["OK", "Rejected"]}))
    config = wall_site(tmp_path, lims=[{"url": database.url, "table": "lab", "name": "east", "every": "0.05s"}])
    found = asyncio.run(probe_lims(ProbeRequest(config, {}, {"y": ["y"]}, 1)))
    assert found.notes == [f"lims east: y's newest y: 10.5 sampled at {times[0].isoformat()}+00:00."]
    with connected(LimsConnection, config) as service:
        is_up(service, "lims east")
        assert standing_results(service) == {times[0]: 10.5}
        database.run("alter table lab rename to away")
        assert "does not exist" in wait_until(lambda: service.links.faults["lims east"])
        database.run("alter table away rename to lab")
        is_up(service, "lims east")


def test_results_in_a_pi_point(tmp_path, times):
    with PiStandIn() as pi:
        pi.add_point("LAB.C4")
        pi.add("LAB.C4", times[0], 10.5)
        pi.add("LAB.C4", times[1], 11.5, Good=False)
        with with_lims(wall_site(tmp_path, lims=[pi.settings | {"analyses": {"y": "LAB.C4"}}])) as (service, job):
            assert job.poll() == []
            assert standing_results(service) == {times[0]: 10.5}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([{"sensors": ["z"]}], "lims.0: there is no sensor 'z'"),
        ([{}, {}], "give each a name of its own"),
        ([{"password": "hunter2"}], "a secret must not stand in this file"),
        ([{"evry": "1min"}], "lims.0.evry"),
    ],
)
def test_bad_settings(tmp_path, tables, message):
    config = wall_site(tmp_path, lims=[{"url": "sqlite:///lims.db", "table": "lims"} | one for one in tables])
    with pytest.raises(InputError, match=message) as caught, connected(LimsConnection, config):
        pass
    assert "hunter2" not in str(caught.value)
