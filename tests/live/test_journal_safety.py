"""Backups, damaged checkpoints, estimates that are no numbers, and journals in awkward places."""

import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from web_site import serving

import lablag
from helpers import assert_same_estimates
from lablag.engine import intervals
from lablag.engine.estimator import TargetEstimator
from lablag.journal.opening import sqlite_uri
from lablag.journal.store import Journal
from lablag.live import views
from lablag.live.upkeep import Upkeep, running
from plant_site import NEW, NEW_LAB, predicted, published, results, rows, write_site

NOBODY = 65534


@pytest.fixture(autouse=True)
def no_upkeep_of_its_own(monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)


def counts(path):
    with closing(Journal(path, read_only=True)) as journal:
        return len(journal.results("y")), sum(map(len, journal.steps("y")))


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_backup_of_a_live_journal_is_whole_and_a_service_carries_on_from_it(tmp_path, run):
    (spare := tmp_path / "spare").mkdir()
    with running(write_site(tmp_path)) as service:
        service.lab.post("y", results(), "test")
        assert lablag.backup(service.config.journal, spare / "journal.sqlite")["results"] == len(NEW_LAB)
        service.post_rows(rows(NEW[:50]))
        assert run("backup", service.config.journal, "-o", spare / "journal.sqlite").code == 0
    assert [path.name for path in spare.iterdir()] == ["journal.sqlite"]
    with running(write_site(spare)) as service:
        service.post_rows(rows(NEW[50:80]))
        assert_same_estimates(published(service), predicted(spare, NEW[:80]))


def test_a_backup_replaces_nothing_but_an_earlier_backup(tmp_path):
    journal, old = tmp_path / "journal.sqlite", tmp_path / "old.sqlite"
    with running(write_site(tmp_path)) as service:
        lablag.backup(journal, old)
        service.lab.post("y", results(), "test")
        for source in (journal, old):
            with pytest.raises(lablag.InputError, match="own journal"):
                lablag.backup(source, journal)
    for source, output in [(old, journal), (journal, tmp_path / "y.lablag")]:
        with pytest.raises(lablag.InputError, match="left alone"):
            lablag.backup(source, output)
    with pytest.raises(lablag.InputError, match="No such file"):
        lablag.backup(tmp_path / "none.sqlite", old)
    assert counts(journal)[0] == len(NEW_LAB)


def test_a_plain_copy_of_a_live_journal_has_every_result(tmp_path):
    with running(write_site(tmp_path)) as service:
        for result in results()[:50]:
            service.lab.post("y", [result], "test")
        assert counts(shutil.copy(service.config.journal, tmp_path / "copy.sqlite"))[0] == 50


@contextmanager
def read_only(folder):
    """Root may write anywhere, so it becomes another user meanwhile."""
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
@pytest.mark.parametrize(("suffixes", "steps"), [([""], 0), (["", "-wal"], 20), (["", "-wal", "-shm"], 20), (None, 20)])
def test_a_journal_opens_from_a_read_only_folder(tmp_path, suffixes, steps):
    with TemporaryDirectory() as folder:
        with running(write_site(tmp_path)) as service:
            service.lab.post("y", results(), "test")
            service.post_rows(rows(NEW[:20]))
            for suffix in suffixes or ():
                shutil.copy(f"{service.config.journal}{suffix}", folder)
        if suffixes is None:
            shutil.copy(service.config.journal, folder)
        with read_only(Path(folder)):
            assert counts(Path(folder, "journal.sqlite")) == (len(NEW_LAB), steps)


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\plant\lab data\j.sqlite"), "file:////plant/lab%20data/j.sqlite?mode=ro"),
        (PureWindowsPath(r"C:\plant\j#1.sqlite"), "file:///C:/plant/j%231.sqlite?mode=ro"),
        (PurePosixPath("/plant/j?.sqlite"), "file:///plant/j%3F.sqlite?mode=ro"),
    ],
)
def test_a_uri_has_no_host_since_sqlite_refuses_one(path, uri):
    assert sqlite_uri(path, "ro") == uri


@pytest.mark.parametrize("state", ["substr(state, 1, 2000)", "zeroblob(100)", "NULL", "'text'"])
@pytest.mark.parametrize("is_of_an_earlier_lablag", [False, True])
def test_a_damaged_checkpoint_is_replayed_with_its_reset_and_freeze(tmp_path, state, is_of_an_earlier_lablag):
    config = write_site(tmp_path)
    with running(config) as service:
        if is_of_an_earlier_lablag:
            service.sensors.now = time.time_ns  # it stamped its acts by the wall clock
        service.lab.post("y", results(NEW_LAB[2:8] + 3), "test")
        service.post_rows(rows(NEW[:60]))
        service.lab.act("y", "reset", "Ann")
        service.lab.post("y", results(NEW_LAB[12:14]), "test")
        service.post_rows(rows(NEW[60:100]))
        service.lab.act("y", "freeze", "Ann")
    execute(config.journal, f"UPDATE checkpoints SET state = {state}")
    if is_of_an_earlier_lablag:
        execute(config.journal, "DROP TABLE adaptation; DROP TABLE file_rows")
    with running(config) as service:
        service.lab.post("y", results(NEW_LAB[17:19] + 3), "test")
        service.post_rows(rows(NEW[100:130]))
        assert_same_estimates(published(service)[100:], predicted(tmp_path, NEW[:130], NEW_LAB[12:14])[100:])
        assert views.notices(service, "y", 1)[0]["kind"] == "checkpoint"


@pytest.mark.parametrize("answer", [(np.nan, 1.0), (np.inf, 1.0), (0.0, np.nan)], ids=["nan", "inf", "no deviation"])
def test_an_estimate_that_is_no_number_is_bad_and_the_last_good_one_is_held(tmp_path, monkeypatch, answer):
    estimate = TargetEstimator.blend_at

    def broken(*given):
        """Only the steps' estimates are spoiled, and not what the lab's results teach."""
        with monkeypatch.context() as patch:
            patch.setattr(intervals, "blended", lambda _, states, *__, as_given: np.outer([*answer, 0], states**0))
            return estimate(*given)

    with serving(tmp_path, own={"ramp": "30min"}) as site:
        site.service.lab.post("y", results(), "test")
        site.service.post_rows(rows(NEW[:5]))
        [good] = site.client.get("/api/estimates").json()
        with monkeypatch.context() as patch:
            patch.setattr(TargetEstimator, "blend_at", broken)
            site.service.post_rows(rows(NEW[5:15]))
        [held] = site.client.get("/api/estimates").json()
        assert (held["status"], held["estimate"]) == ("bad", good["estimate"]) and "no number" in held["reason"]
        assert "lablag_estimate{" not in site.client.get("/metrics").text
        site.service.post_rows(rows(NEW[15:20]))
        found = published(site.service)
        assert list(found.status) == ["good"] * 5 + ["bad"] * 10 + ["good"] * 5 and found.estimate.notna().all()


def test_a_good_estimate_without_a_number_in_an_earlier_journal_is_shown_as_bad(tmp_path):
    with running(config := write_site(tmp_path)) as service:
        service.post_rows(rows(NEW[:5]))
    execute(config.journal, "UPDATE estimates SET estimate = NULL")
    with running(config) as service:
        assert service.current()[0].status == "bad" and set(published(service).status) == {"bad"}
