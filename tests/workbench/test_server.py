"""The workbench's server: its guards, its folder, and what becomes of work when something dies."""

import os
import subprocess
import sys
import tomllib

import psutil
import pytest
from workbench_site import QUICK, until, workbench, write_plant

import lablag

SETTINGS = 'files = "process.csv"\nlab = "lab.csv"\ntarget = "C4"\nlab_delay = "2h"\n' + QUICK
RUNS = "api/settings/sensor/runs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "project"
    write_plant(folder)
    (folder / "sensor.toml").write_text(SETTINGS)
    (folder.parent / "secret.csv").write_text("time,a\n2026-01-01,1\n2026-01-02,2\n")
    return folder


@pytest.fixture(scope="module")
def bench(folder):
    with workbench(folder) as bench:
        bench.read()
        yield bench


def test_it_listens_on_loopback_only(bench):
    listening = [one for one in psutil.Process(bench.process.pid).net_connections() if one.status == "LISTEN"]
    assert [one.laddr.ip for one in listening] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Host": "other.example"}, 400),
    ],
)
def test_another_site_cannot_drive_it(bench, folder, headers, status):
    assert bench.get("api/project", headers=headers).status_code == status
    assert bench.post(RUNS, json={}, headers=headers).status_code == status
    assert bench.put("api/uploads?name=other.csv", content=b"a", headers=headers).status_code == status
    assert not (folder / "other.csv").exists()


def test_a_form_and_a_huge_request_are_refused(bench):
    assert bench.post(RUNS, data={"like": "1"}).status_code == 415
    assert bench.edit(("set", "exclude", "x" * 3_000_000)).status_code == 413


@pytest.mark.parametrize(
    "name", ["../out.csv", "a/b.csv", "a\\b.csv", ".hidden.csv", "nul.csv", "run.py", "x" * 300, ""]
)
def test_an_upload_needs_a_plain_name_of_a_table(bench, folder, name):
    before = set(folder.parent.rglob("*.csv"))
    assert bench.put("api/uploads", params={"name": name}, content=b"a,b").status_code == 422
    assert set(folder.parent.rglob("*.csv")) == before


def test_an_upload_never_replaces_a_file(bench, folder):
    def upload(content):
        return bench.put("api/uploads", params={"name": "塔 1.csv"}, content=content).json()["name"]

    large = b"1" * 3_000_000  # more than any other request may hold
    assert [upload(large), upload(b"other"), upload(large)] == ["塔 1.csv", "塔 1 (2).csv", "塔 1.csv"]
    assert (folder / "塔 1.csv").read_bytes() == large


def test_an_upload_past_the_limit_is_refused_at_once(bench):
    import socket

    with socket.create_connection(("127.0.0.1", bench.base_url.port)) as link:
        link.sendall(b"PUT /api/uploads?name=big.csv HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000000000\r\n\r\n")
        assert b" 413 " in link.recv(100)


def test_nothing_outside_the_folder_is_read(bench, folder):
    (folder / "linked").mkdir()
    (folder / "linked" / "inner.csv").symlink_to(folder.parent / "secret.csv")
    for path in ("../secret.csv", str(folder.parent / "secret.csv"), "linked/inner.csv", "linked"):
        assert "outside the project's folder" in bench.edit(("add", "files", path)).json()["detail"]
    for source in ({"url": "sqlite:///../secret.db"}, {"url": "https://127.0.0.1/piwebapi", "token": {"file": "../a"}}):
        assert "outside the project's folder" in bench.edit(("set", "source", source)).json()["detail"]
        searched = bench.post("api/settings/sensor/sources/source/search", json={"table": source})
        assert "outside the project's folder" in searched.json()["detail"]
    assert "linked/inner.csv" not in [one["name"] for one in bench.get("api/project").json()["exports"]]
    (folder / "outer.toml").write_text('files = "../secret.csv"\ntarget = "a"')
    state = bench.settings("outer")
    assert "outside the project's folder" in state["fault"] and state["reading"]["state"] == "absent"
    assert bench.post("api/settings/outer/runs", json={}).status_code == 422


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("add", "keep_when", "fed_flow > 3"), "Did you mean 'feed_flow'"),
        (("set", "derived", "steam_flow /", "ratio"), "cannot be read"),
        (("set", "lab_delay", "soon"), "lab_delay"),
        (("set", "flods", 2), "Did you mean 'folds'"),
    ],
)
def test_a_typo_is_refused_and_changes_nothing(bench, folder, change, words):
    assert words in bench.edit(change).json()["detail"]
    assert (folder / "sensor.toml").read_text() == SETTINGS


def test_a_second_start_gives_the_first_ones_address(bench, folder):
    command = [sys.executable, "-m", "lablag", "workbench", folder, "--no-browser"]
    assert bench.address in subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


def workers_of(bench):
    """Oldest first. The newest is the one that waits."""
    children = psutil.Process(bench.process.pid).children()
    return sorted((one for one in children if "spawn_main" in " ".join(one.cmdline())), key=lambda one: one.pid)


@pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")
@pytest.mark.slow
def test_a_cancel_a_crashed_fit_and_a_killed_server_lose_nothing(tmp_path):
    write_plant(tmp_path)
    (tmp_path / "sensor.toml").write_text(SETTINGS)
    fit = f"{RUNS}/1/jobs/fit"
    with workbench(tmp_path) as bench:

        def held_fit(route):
            """Start a fit in a worker that stands still, so that it cannot end first."""
            [worker] = until(lambda: len(found := workers_of(bench)) == 1 and found)
            worker.suspend()
            bench.post(route, json={}).raise_for_status()
            bench.job(fit, "running")
            return worker

        worker = held_fit(RUNS)
        bench.post(f"{fit}/cancel", json={}).raise_for_status()
        worker.resume()
        until(lambda: not worker.is_running())
        assert bench.job(fit)["state"] == "cancelled"

        held_fit(fit).kill()
        assert "stopped unexpectedly" in bench.job(fit)["error"]

        bench.edit(("add", "exclude", "feed_flow")).raise_for_status()
        worker = held_fit(fit)
        orphans = workers_of(bench)
        bench.process.kill()
        worker.resume()
        until(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in orphans))
    with workbench(tmp_path) as bench:
        assert bench.job(fit)["state"] == "done"
        assert "feed_flow" in lablag.load(tmp_path / "runs/sensor/001/sensor.lablag").summary()["tags"]
        assert bench.settings()["values"]["exclude"] == ["feed_flow"]
        bench.post(f"{RUNS}/1/restore", json={}).raise_for_status()
        restored = tomllib.loads((tmp_path / "sensor.toml").read_text())
        assert "exclude" not in restored and restored["files"] == ["process.csv"]


def test_stray_files_and_unusable_names_are_no_settings(bench, folder):
    (folder / "._sensor.toml").write_bytes(b"\x00\x05\x16\x07\xff")  # what a Mac leaves on a shared disk
    assert bench.post("api/settings/sensor/copy", json={"to": "rev."}).status_code == 422
    assert {"._sensor", "rev.", "sensor"} & set(bench.get("api/project").json()["settings"]) == {"sensor"}


@pytest.mark.slow
def test_newer_exports_a_spoilt_draft_and_two_tabs(tmp_path):
    write_plant(tmp_path)
    header, *rows = (tmp_path / "process.csv").read_text().splitlines(keepends=True)
    (tmp_path / "process.csv").write_text("".join([header, *rows[:-600]]))
    (tmp_path / "newer.csv").write_text("".join([header, *rows[-600:]]))
    (tmp_path / "sensor.toml").write_text(SETTINGS)
    with workbench(tmp_path) as bench:
        bench.post(RUNS, json={})
        bench.edit(("add", "files", "newer.csv"))
        bench.post(RUNS, json={"like": 1})
        assert bench.job(f"{RUNS}/2/jobs/fit")["state"] == "done"
        assert bench.settings()["runs"][1]["trained_until"][:10] == rows[-1][:10]

        tabs = [f"api/settings/sensor/comparison?runs={runs}" for runs in ("1", "1,2")]
        until(lambda: {bench.get(tab).json()["state"] for tab in tabs} == {"done"})

        (tmp_path / "sensor.toml").write_text("files = [")
        bench.post(f"{RUNS}/1/jobs/unused", json={}).raise_for_status()
        assert bench.job(f"{RUNS}/1/jobs/unused")["state"] == "done"
