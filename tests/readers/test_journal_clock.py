"""A journal's clock ignores summer time, and exports beside it are in local time."""

import pandas as pd

import lablag
from lablag.live.upkeep import Upkeep, running
from plant_site import NEW, rows, write_site


def test_a_process_export_beside_a_journal_is_moved_onto_its_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)
    table = NEW[:60].set_axis(pd.date_range("2025-03-29 23:00", periods=60, freq="10min", tz="Europe/Berlin"))
    with running(write_site(tmp_path, timezone="Europe/Berlin")) as service:
        service.post_rows(rows(table[:40]))
    sensor = lablag.load(tmp_path / "y.lablag")
    found = sensor.read([tmp_path / "journal.sqlite", table[40:].tz_localize(None)], None).readings
    assert found.times.tolist() == [at.value for at in pd.date_range("2025-03-29 23:00", periods=60, freq="10min")]
