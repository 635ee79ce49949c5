"""Pulling from a real PostgreSQL, and from SQLite."""

import signal
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from live_links import write_certificate
from pyarrow import parquet

import lablag
from cutting_proxy import CuttingProxy
from helpers import linear_plant
from lablag import InputError
from lablag.historians.opening import open_source
from lablag.historians.pulling import retrying, spool
from lablag.historians.sql import postgresql
from lablag.historians.sql.settings import DatabaseSettings
from postgres_server import needs_postgres, running_postgres


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", (0,) * len(retrying.PAUSES))


def readings(days=70, every="6h", tags="abc", zone="UTC"):
    times = pd.date_range("2024-01-10", pd.Timestamp("2024-01-10") + pd.Timedelta(days=days), freq=every, tz=zone)
    rows = pd.MultiIndex.from_product([times[:-1].as_unit("us"), list(tags)], names=["time", "tag"]).to_frame(False)
    return rows.assign(value=np.random.default_rng(0).normal(size=len(rows)))


def pulled_rows(folder):
    return pd.concat(map(pd.read_parquet, sorted(folder.glob("*.parquet"))), ignore_index=True)


def assert_holds(folder, expected):
    found, expected = (
        rows.sort_values(["time", "tag"]).to_numpy().tolist() for rows in (pulled_rows(folder), expected)
    )
    assert found == expected


def on_server(database):
    return pd.DataFrame(database.run("select * from readings"), columns=["time", "tag", "value"])


def in_sqlite(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        rows.to_sql("readings", connection, index=False)
    return f"sqlite:///{path}"


@pytest.mark.parametrize("is_long", [True, False])
def test_pulled_tables_give_the_sensor_that_their_files_give(database, tmp_path, is_long):
    process, results, _ = linear_plant(steps=600)
    process = process.set_axis(process.index + pd.Timedelta(days=29)).round(6).reset_index()
    if is_long:
        process = process.melt("time", var_name="tag").sort_values("time", kind="stable")
    process["quality"] = np.where(np.arange(len(process)) % 37 == 5, "Bad", "Good")
    sampled = results.index + pd.Timedelta(days=29)
    lims = pd.DataFrame({"sampled": sampled, "reported": sampled + pd.Timedelta("95min"), "analysis": "y"})
    lims = lims.assign(result=np.ravel(results).round(6), status=np.where(lims.index % 9 == 4, "Cancelled", "Approved"))
    for name, rows in (("process", process), ("lims", lims)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        database.store(name, rows)
        assert lablag.pull(database.url, tmp_path / name, table=name)["rows"] == len(rows)
    sensors = [
        lablag.SoftSensor(target="y", method="lasso", folds=1).fit(tmp_path / f"process{end}", tmp_path / f"lims{end}")
        for end in (".csv", "")
    ]
    filed, pulled = (one.predict(tmp_path / f"process{end}") for one, end in zip(sensors, (".csv", ""), strict=True))
    assert filed["estimate"].notna().sum() > 100
    pd.testing.assert_frame_equal(pulled, filed, check_exact=True)


def test_a_second_run_fetches_only_the_days_that_changed(database, tmp_path):
    database.store("readings", readings())

    def fetched_after(statement):
        database.run(statement)
        result = lablag.pull(database.url, tmp_path, table="readings")
        assert_holds(tmp_path, on_server(database))
        assert result["rows"] == len(on_server(database))
        return result["rows_fetched"]

    assert fetched_after("select") == 840
    assert fetched_after("select") == 0
    assert fetched_after("insert into readings values ('2024-01-12 01:00Z', 'a', 1), ('2024-05-01Z', 'd', 2)") == 14
    assert fetched_after("update readings set value = 7 where time = '2024-02-29Z' and tag = 'b'") == 12
    assert fetched_after("update readings set tag = translate(tag, 'ab', 'ba') where time = '2024-03-02Z'") == 12
    assert fetched_after("delete from readings where time >= '2024-03-01 06:00Z'") == 3
    assert sorted(path.name[:7] for path in tmp_path.glob("*.parquet")) == ["2024-01", "2024-02", "2024-03"]
    (tmp_path / "2024-02.part1.parquet").write_text("damaged")
    assert fetched_after("select") == 29 * 12


def test_a_folder_grows_by_new_tags_and_earlier_times(database, tmp_path):
    database.store("readings", rows := readings())
    runs = [
        lablag.pull(database.url, tmp_path, table="readings", **asked)
        for asked in (
            {"tags": ["a"], "since": "2024-02-01", "until": "2024-02-03"},
            {"tags": ["b*"], "until": "2024-02-03"},
            {"tags": ["a"], "since": "2024-01-31T13:00+01:00", "until": "2024-02-02"},
        )
    ]
    assert [run["rows_fetched"] for run in runs] == [8, 8, 4]
    assert (runs[2]["tags"], pd.Timestamp(runs[2]["since"])) == (["a", "b"], pd.Timestamp("2024-01-31 12:00Z"))
    assert_holds(tmp_path, rows.query("tag != 'c' and '2024-01-31 12:00Z' <= time < '2024-02-03 00:00Z'"))
    lablag.pull(database.url, tmp_path, table="readings", since="2024-01-01")
    assert_holds(tmp_path, rows)
    with pytest.raises(InputError, match=r"no tag 'aa'\. Did you mean 'a'"):
        lablag.pull(database.url, tmp_path, table="readings", tags=["aa"])


def test_tags_of_a_wide_table_bring_their_quality(database, tmp_path):
    rows = readings(2).pivot(index="time", columns="tag", values="value").reset_index()
    database.store("wide", rows.assign(a_quality="Good", b_quality="Good", status="Good"))
    lablag.pull(database.url, tmp_path, table="wide", tags=["a"])
    assert list(pulled_rows(tmp_path)) == ["time", "a", "a_quality", "status"]
    assert [tag["name"] for tag in lablag.search_tags(database.url, table="wide")] == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(3))
def test_cut_connections_lose_and_double_no_row(database, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(postgresql, "_BYTES_AT_ONCE", 2000)
    monkeypatch.setattr(spool, "_MOST_BYTES", 5000)
    rows = readings(every="1h")
    database.store("readings", rows.sample(frac=1, random_state=0) if seed else rows)
    with CuttingProxy(database.port, (300, 90_000), seed) as proxy:
        result = lablag.pull(database.url_at(proxy.port), tmp_path, table="readings")
    assert proxy.cuts >= 3
    assert "tried again" in result["notes"][0]
    assert_holds(tmp_path, rows)


def test_a_pull_that_broke_off_is_refused_until_it_has_resumed(database, tmp_path, monkeypatch):
    monkeypatch.setattr(postgresql, "_BYTES_AT_ONCE", 2000)
    database.store("readings", rows := readings())

    def stop_in_february(done, total, stage):
        if "2024-02" in stage:
            with pytest.raises(InputError, match="another pull is writing here"):
                lablag.pull(database.url, tmp_path / "pulled", table="readings")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lablag.pull(database.url, tmp_path / "pulled", table="readings", progress=stop_in_february)
    for path in (tmp_path / "pulled", tmp_path, tmp_path / "pulled" / "2024-01.part1.parquet"):
        with pytest.raises(InputError, match="its pull is unfinished"):
            lablag.read(path)
    assert lablag.pull(database.url, tmp_path / "pulled", table="readings")["rows_fetched"] == len(rows) - 22 * 12
    assert lablag.read(tmp_path / "pulled").shape == (280, 3)


def test_rows_that_change_during_a_run_are_caught_by_the_next(database, tmp_path, monkeypatch):
    database.store("readings", readings())
    digests = postgresql.server_digests

    def then_change(*arguments):
        found = digests(*arguments)
        database.run("insert into readings values ('2024-01-11 01:00Z', 'late', 1)")
        database.run("delete from readings where time = '2024-02-05Z'")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(postgresql, "server_digests", then_change)
        lablag.pull(database.url, tmp_path, table="readings")
    assert_holds(tmp_path, on_server(database))
    database.run("delete from readings where tag = 'late'")
    lablag.pull(database.url, tmp_path, table="readings")
    assert_holds(tmp_path, on_server(database))


@pytest.mark.slow
def test_killed_pulls_lose_and_double_no_row(database, tmp_path):
    database.store("readings", rows := readings(days=900, every="10min", tags="abcdef"))
    command = [sys.executable, "-m", "lablag", "pull", database.url, "--table", "readings", "-o", tmp_path]
    for stages in (2, 5, 3, 6):
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            for _ in range(stages + 1):
                process.stderr.readline()
            time.sleep(0.003 * stages)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        with pytest.raises(InputError, match="unfinished"):
            lablag.read(tmp_path)
    assert 0 < lablag.pull(database.url, tmp_path, table="readings")["rows_fetched"] < len(rows)
    assert_holds(tmp_path, rows)


def test_odd_names_and_types_come_as_they_are(database, tmp_path):
    database.run(
        """create schema "Plant A";
        create table "Plant A"."x.y; ""z"" %s" ("when :at" timestamp, "order" text, "100%" numeric, "on" boolean,
            n int, small real, due date, note text, extra json);
        insert into "Plant A"."x.y; ""z"" %s" values
            ('2024-01-01 08:00:00.25', 'it''s 5%', 1.10, true, 3, 0.1, '2024-01-02', E'a,"b"\\n温度', '{}'),
            ('2024-01-01 09:00', 'it''s 5%', null, null, null, 'NaN', 'infinity', '', null),
            ('2024-01-01 09:00', 'other', 2, false, 1, 1, null, null, null)"""
    )
    named = {"table": 'Plant A."x.y; ""z"" %s"', "time_column": "when :at", "tag_column": "order"}
    lablag.pull(database.url, tmp_path, tags=["it's 5%"], **named)
    found = parquet.read_table(tmp_path / "2024-01.part1.parquet").to_pydict()
    assert np.array_equal(found.pop("small"), [0.1, np.nan], equal_nan=True)
    assert found == {
        "when :at": [pd.Timestamp("2024-01-01 08:00:00.25"), pd.Timestamp("2024-01-01 09:00")],
        "order": ["it's 5%"] * 2,
        "100%": [1.1, None],
        "on": [True, None],
        "n": [3, None],
        "due": [pd.Timestamp("2024-01-02").date(), None],
        "note": ['a,"b"\n温度', ""],
        "extra": ["{}", None],
    }
    assert lablag.read(tmp_path, value_column="100%")["it's 5%"].iloc[0] == 1.1


@pytest.mark.parametrize("zoned", [True, False])
def test_the_hour_that_repeats_when_summer_time_ends_is_kept_apart(database, tmp_path, zoned):
    times = pd.date_range("2024-10-26", "2024-10-28", freq="20min", tz="Europe/Berlin")
    database.run(f"alter database {database.name} set timezone = 'Asia/Kolkata'")
    database.run(f"alter database {database.name} set datestyle = 'German'")
    database.store("wide", pd.DataFrame({"time": times if zoned else times.tz_localize(None), "a": range(len(times))}))
    lablag.pull(database.url, tmp_path, table="wide", since="2024-10-26T22:00Z", timezone="Europe/Berlin")
    found = lablag.read(tmp_path, timezone="Europe/Berlin")["a"]
    assert list(found.items()) == list(zip(times, range(len(times)), strict=True))[72:]


def test_a_query_gets_its_bounds_and_cannot_write(database, tmp_path):
    database.store("readings", rows := readings(5))
    query = "select * from readings where time > :since and time < :until and tag like 'a%' -- only a"
    lablag.pull(database.url, tmp_path / "a", query=query, since="2024-01-11", until="2024-01-14")
    assert_holds(tmp_path / "a", rows.query("tag == 'a' and '2024-01-11 00:00Z' < time < '2024-01-14 00:00Z'"))
    database.run("create function purge() returns int language sql as 'delete from readings; select 1'")
    for query, words in {
        "select *, purge() from readings": "read-only transaction",
        "delete from readings returning *": "syntax error",
        "select 1) as a; commit; delete from readings; commit; select * from (select 1": "multiple commands",
        "select * from readings where tag = :tag": "but not :tag",
        "select time, value, value from readings": "several columns are called 'value'",
    }.items():
        with pytest.raises(InputError, match=words):
            lablag.pull(database.url, tmp_path / "b", query=query)
    assert len(on_server(database)) == len(rows)


def test_a_password_is_used_and_never_shown(database, tmp_path, monkeypatch, run):
    database.store("readings", readings(2))
    database.run(f"create role {database.name} login password 'p@ss/word'; grant select on readings to {database.name}")
    url = database.url.replace("postgres@", "")
    words = ("pull", url, "--table", "readings", "--username", database.name, "--password-env", "SECRET", "-o", "out")
    monkeypatch.setenv("SECRET", "wrong-word")
    refused = run(*words)
    assert (refused.code, "authentication failed" in refused.err, "wrong-word" in refused.err) == (2, True, False)
    assert "Trying again" not in refused.err
    monkeypatch.setenv("SECRET", "p@ss/word")
    assert run(*words).out == "Fetched 24 rows. out holds 24.\n"
    assert not any(b"ss/word" in path.read_bytes() for path in Path("out").iterdir())
    secret = "hunter" + "2"
    for address in (url.replace("//", f"//me:{secret}@"), f"{url}?password={secret}"):
        with pytest.raises(InputError, match="--password-env") as caught:
            lablag.pull(address, tmp_path / "other", table="readings")
        assert secret not in "".join(traceback.format_exception(caught.value))


@needs_postgres
def test_a_plants_own_authority_is_trusted_and_another_is_not(tmp_path):
    for name in ("plant", "other"):
        write_certificate(tmp_path, name)
    with running_postgres(tmp_path / "plant.pem", tmp_path / "plant-key.pem") as server:
        query = "select now() as time, ssl::int as encrypted from pg_stat_ssl where pid = pg_backend_pid()"
        lablag.pull(server.url, tmp_path / "a", query=query, ca_certificate=tmp_path / "plant.pem")
        assert pulled_rows(tmp_path / "a")["encrypted"].tolist() == [1]
        with pytest.raises(InputError, match="certificate verify failed"):
            lablag.pull(server.url, tmp_path / "b", query=query, ca_certificate=tmp_path / "other.pem")
        with pytest.raises(InputError, match="certificate verify failed"):
            lablag.pull(f"{server.url}?sslmode=verify-full", tmp_path / "b", query=query)


def test_settings_verify_a_server_beyond_this_machine():
    modes = {"//127.0.0.1/a": "prefer", "//db.invalid/a": "verify-full", "///a?host=db.invalid": "verify-full"}
    assert {url: DatabaseSettings(url=f"postgresql:{url}").ssl_mode for url in modes} == modes
    for url in ("postgresql://me@db.invalid/a?sslmode=disable", "mysql+pymysql://me@db.invalid/a"):
        with pytest.raises(ValueError, match="allow_plain_password"):
            DatabaseSettings(url=url, password={"env": "SECRET"})


def test_a_missing_driver_is_named():
    with pytest.raises(InputError, match="pip install pymssql"):
        open_source({"url": "mssql+pymssql://127.0.0.1/a", "table": "a"}, Path("settings.toml"))


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "epoch"])
def test_sqlite_with_its_kinds_of_times(tmp_path, form):
    rows = readings(30)
    stamps = rows["time"].astype("int64") // 1000 if form == "epoch" else rows["time"].dt.strftime(form)
    url = in_sqlite(tmp_path / "plant #1.db", rows.assign(time=stamps))
    asked = {"table": "readings", "since": "2024-01-30 06:00", "until": "2024-02-02"}
    assert lablag.pull(url, tmp_path / "out", **asked)["rows_fetched"] == 33
    expected = rows.query("tag == 'a' and '2024-01-30 06:00Z' <= time < '2024-02-02 00:00Z'")["value"]
    assert lablag.read(tmp_path / "out")["a"].tolist() == expected.tolist()
    with closing(sqlite3.connect(tmp_path / "plant #1.db", autocommit=True)) as connection:
        connection.execute("update readings set value = 'I/O Timeout' where value = ?", [expected.iloc[0]])
    assert lablag.pull(url, tmp_path / "out", **asked)["rows_fetched"] == 9
    assert lablag.read(tmp_path / "out")["a"].dropna().tolist() == expected.tolist()[1:]


def test_rows_without_a_time_are_counted(tmp_path):
    url = in_sqlite(tmp_path / "plant.db", pd.DataFrame({"time": ["2024-01-01 08:00", None, "soon"], "a": [1, 2, 3]}))
    result = lablag.pull(url, tmp_path / "out", table="readings")
    assert (result["rows"], result["notes"]) == (1, ["2 row(s) have no time in 'time', and are left out."])


def test_an_empty_table_is_pulled_once_it_has_rows(database, tmp_path):
    database.store("readings", readings(2)[:0])
    assert "has no rows" in lablag.pull(database.url, tmp_path, table="readings")["notes"][0]
    database.store("readings", rows := readings(2))
    lablag.pull(database.url, tmp_path, table="readings", tags=["a"])
    assert_holds(tmp_path, rows)


def test_sqlite_is_opened_read_only(tmp_path):
    with pytest.raises(InputError, match="unable to open"):
        lablag.pull(f"sqlite:///{tmp_path}/none.db", tmp_path / "out", table="readings")
    assert not (tmp_path / "none.db").exists()


def test_present_and_standing_values(database):
    rows = readings(2).assign(quality=["Good"] * 23 + ["Bad"])
    database.store("readings", rows)
    with open_source({"url": database.url, "table": "readings"}, Path("settings.toml")) as source:
        found = source.present(["a", "c", "none"])
        standing = source.standing(["b"], pd.Timestamp("2024-01-10 12:00Z"))
    database.store(
        "wide", pd.DataFrame({"time": rows["time"][:6:3], "a": [1.0, 2], "b": [3, None], "quality": ["Good", "Bad"]})
    )
    with open_source({"url": database.url, "table": "wide"}, Path("settings.toml")) as source:
        assert [one.value for one in source.present(["a", "b", "none"]).values()] == [None, 3, None]
    assert found["a"] == (rows["value"][21], rows["time"][21].value, None)
    assert "bad" in found["c"].fault and "no value" in found["none"].fault
    assert standing["value"].to_pylist() == [rows["value"][4]]


def test_a_folder_with_anything_else_is_refused(tmp_path):
    url = in_sqlite(tmp_path / "plant.db", readings(2))
    with pytest.raises(InputError, match=r"other files, such as 'plant\.db'"):
        lablag.pull(url, tmp_path, table="readings")
    lablag.pull(url, tmp_path / "out", table="readings")
    with pytest.raises(InputError, match="has another query and table"):
        lablag.pull(url, tmp_path / "out", query="select * from readings")
    assert len(pulled_rows(tmp_path / "out")) == 24
