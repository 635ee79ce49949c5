"""The warning that the journal will fill its disk."""

from types import SimpleNamespace

import pandas as pd
import pytest

import lablag
from lablag.live import views
from lablag.live.automation.alerts import AlertWatch
from lablag.live.commissioning import disk
from lablag.live.upkeep import running
from plant_site import NEW, rows, write_site

STEP = NEW.index[1] - NEW.index[0]


def leave_room(monkeypatch, free):
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


def test_the_foreseen_growth_is_a_little_above_the_real_one(tmp_path):
    config, steps = write_site(tmp_path), pd.concat([NEW] * 10)
    steps.index = pd.date_range(NEW.index[0], periods=len(steps), freq=STEP)
    with running(config) as service:
        foreseen = service.recorder.disk.bytes_a_day * (len(steps) * STEP / pd.Timedelta("1D"))
        service.journal.flush()
        before = config.journal.stat().st_size
        service.post_rows(rows(steps))
        service.journal.flush()
        assert 1 < foreseen / (config.journal.stat().st_size - before) < 2


@pytest.mark.parametrize(("days", "is_logged", "is_alarm"), [(500, False, False), (100, True, False), (10, True, True)])
def test_a_disk_that_will_fill_is_announced(tmp_path, monkeypatch, caplog, days, is_logged, is_alarm):
    config = write_site(tmp_path)
    with running(config) as service:
        leave_room(monkeypatch, days * service.recorder.disk.bytes_a_day)
    with running(config) as service:
        warning = f"will fill its disk in {days} day(s). Make room, or set keep"
        assert (warning in caplog.text) == is_logged
        assert any(warning in one for one in views.health(service)["problems"]) == is_alarm
        assert bool(views.overview(service)["disk_warning"]) == is_alarm
        assert any(warning in one["cause"] for one in AlertWatch(service, 0, 0).events()) == is_alarm
    assert any(warning in one for one in lablag.check_service(config.source)["notes"]) == is_logged


def test_a_shorter_keep_ends_the_warning(tmp_path, monkeypatch):
    with running(write_site(tmp_path)) as service:
        leave_room(monkeypatch, 10 * service.recorder.disk.bytes_a_day)
    with running(write_site(tmp_path, keep="9d")) as service:
        assert service.recorder.disk.warning is None


def test_growth_that_no_period_foretells_is_measured(tmp_path, monkeypatch):
    config, now = write_site(tmp_path, clock="wall"), [0]
    monkeypatch.setattr(disk, "time", SimpleNamespace(monotonic=lambda: now[0]))
    leave_room(monkeypatch, 48_000_000)
    watch = disk.DiskWatch(config)
    assert watch.look([], 0).warning is None
    config.journal.write_bytes(bytes(1_000_000))
    now[0] = 3600
    assert watch.look([], 0).days_left == pytest.approx(2)
