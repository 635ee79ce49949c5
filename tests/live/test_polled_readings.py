"""Poll a real PostgreSQL and the PI stand-in for readings."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from live_links import connected, is_up

from helpers import assert_same_estimates
from lablag._utils.errors import InputError
from lablag.journal.entries import Reading
from lablag.live.commissioning.probing import ProbeRequest
from lablag.live.polling import feed as feed_module
from lablag.live.polling.connections import PollConnection
from lablag.live.polling.holds import StandingValues
from lablag.live.polling.probing import probe_poll
from pi_stand_in import PiStandIn
from plant_site import NEW, predicted, published, wait_until, write_site
from polled_site import PERIOD, long_rows, polled, recent_plant, stepped_to, wall_site


def assert_as_predicted(service, folder, process):
    stepped_to(service, process.index[-1])
    assert_same_estimates(published(service)[: process.index[-1]], predicted(folder, process, None))


def step_values(service, tag):
    [steps] = service.journal.steps("y")
    return pd.Series(steps.values[:, steps.names.index(tag)], pd.to_datetime(steps.times))


@pytest.mark.parametrize("options", [{}, {"period": "20min"}], ids=["rows", "means"])
def test_a_wide_table_that_lags_gives_predicts_estimates_over_a_restart(tmp_path, database, options):
    sensor, process, _ = recent_plant(**options)
    process = process.copy()
    process.iloc[5, 0] = np.nan
    process = process[: process.index[-1].floor("20min")]
    config = wall_site(tmp_path, sensor, poll=[{"url": database.url, "table": "history"}])
    for parts in ([process[:7], process[7:20]], [process[20:31], process[31:]]):
        with polled(config) as (service, feed):
            for part in parts:
                database.store("history", part.reset_index())
                assert feed.poll() == []
                stepped_to(service, part.index[-1].floor("20min"))
            if parts[-1].index[-1] == process.index[-1]:
                assert_as_predicted(service, tmp_path, process)
            else:
                assert "has no value of any tag from the last" in service.links.faults["poll"]
                assert service.current()[0].status == "bad"


def test_changes_in_a_long_table(tmp_path, database, monkeypatch):
    process = recent_plant()[1][:40]
    rows = long_rows(process).assign(quality="Good")
    rows = rows[(rows.tag != "b") | rows.time.isin(process.index[[0, 10, 12]])]
    rows.loc[(rows.tag == "b") & (rows.time == process.index[10]), "quality"] = "Bad"
    rows = rows[~rows.time.between(*process.index[[20, 29]])]  # its feed stopped for a while
    database.store("history", rows.assign(tag="U1." + rows.tag))
    tags = {tag: f"U1.{tag}" for tag in process}
    config = wall_site(tmp_path, poll=[{"url": database.url, "table": "history", "tags": tags}])
    with polled(config) as (service, feed):
        assert feed.poll() == []
        stepped_to(service, process.index[-1] + 3 * PERIOD)
        held = [process.b.iloc[0]] * 10 + [np.nan] * 2 + [process.b.iloc[12]] * 28
        expected = pd.Series(held, process.index).drop(process.index[23:30])
        found = step_values(service, "b")
        assert found[: process.index[-1]].to_dict() == pytest.approx(expected.to_dict(), nan_ok=True)
        assert found.index[-1] == process.index[-1] + 3 * PERIOD
        # A change that is committed hours late must not leave the old value standing.
        database.run("insert into history values (%s, 'U1.b', 21, 'Good')", (process.index[15],))
        database.store("history", long_rows(recent_plant()[1][44:][["a"]].add_prefix("U1.")).assign(quality="Good"))
        monkeypatch.setattr(feed_module, "_RECHECK_S", 0)
        feed.poll()
        stepped_to(service, recent_plant()[1].index[-1])
        assert step_values(service, "b").iloc[-1] == 21 and service.links.faults["poll"] is None
        database.run("insert into history values (now() at time zone 'UTC' - interval '1 min', 'U1.b', 22, 'Good')")
        database.run("insert into history values (%s, 'U1.b', 23, 'Good')", (recent_plant()[1].index[-1],))
        assert feed.poll() == ["some values reached the source after their step, so set delay to more than 30 s"]


def test_pi_fills_an_outage(tmp_path):
    process = recent_plant()[1]
    with PiStandIn() as pi:
        for tag in process:
            pi.add_point(tag)
        pi.add_frame(process)
        pi.down = True
        config = wall_site(tmp_path, poll=[pi.settings | {"every": "0.05s"}])
        with connected(PollConnection, config) as service:
            assert "503" in wait_until(lambda: service.links.faults.get("poll"))
            pi.down = False
            is_up(service, "poll")
            assert_as_predicted(service, tmp_path, process)
        found = asyncio.run(probe_poll(ProbeRequest(config, {"y": ["a", "absent"]}, {}, 1)))
        assert found.values["a"] == (process.a.iloc[-1], process.index[-1].value, None)
        assert found.values["absent"].fault and not pi.writes


def test_a_replay_and_a_tag_that_the_source_lacks(tmp_path, database):
    process = NEW[:30]
    database.store("history", process.drop(columns="b").reset_index())
    with polled(write_site(tmp_path, poll=[{"url": database.url, "table": "history"}])) as (service, feed):
        assert feed.poll() == ["b: the source has no value of this tag"]
        assert_as_predicted(service, tmp_path, process.assign(b=np.nan))


def test_steps_do_not_wait_for_a_minor_source_that_is_down(tmp_path):
    config = write_site(tmp_path, poll=[{"url": "sqlite:///absent.db", "table": "history", "tags": ["b"]}])
    with connected(PollConnection, config) as service:
        wait_until(lambda: service.links.faults.get("poll"))
        service.post_readings([Reading(NEW.index[0].value, "a", 50.0)])
        stepped_to(service, NEW.index[0])


def test_no_value_spans_a_silence():
    state = StandingValues({"a": Reading(0, "a", 1.0, "poll"), "b": Reading(5, "b", 2.0, "poll")}, are_posted=True)
    _, due = state.followed_by([Reading(100, "a", 3.0, "poll")], silence=10)
    assert [one[:3] for one in due] == [(16, "a", None), (16, "b", None), (100, "b", 2.0), (100, "a", 3.0)]


def test_a_tag_is_polled_once(tmp_path):
    tables = [{"url": "sqlite:///a.db", "table": "history", "name": name, "tags": ["a"]} for name in "pq"]
    with (
        pytest.raises(InputError, match="'a' is polled twice"),
        connected(PollConnection, write_site(tmp_path, poll=tables)),
    ):
        pass
