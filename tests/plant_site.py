"""A small plant with a saved sensor and a settings file, for tests of the live service."""

import time
from functools import cache

import pandas as pd
import tomlkit

import lablag
from helpers import HOUR, NUMBERS, fit_until, linear_plant
from lablag.live import views
from lablag.live.config import PlantConfig
from lablag.live.lab.results import NewResult
from lablag.storage.archive import pack

PROCESS, LAB, TRUTH = linear_plant(steps=1000)
CUT = 600
NEW, NEW_LAB = PROCESS[CUT:], LAB[LAB.index + HOUR > PROCESS.index[CUT - 1]]


@cache
def saved_sensor(**options):
    return pack(fit_until(CUT, PROCESS, LAB, **options).fitted)


def write_site(folder, sensor=None, own=None, **settings):
    """Writes y.lablag and plant.toml, for a sensor named y, and gives the checked settings."""
    (folder / "y.lablag").write_bytes(sensor or saved_sensor())
    table = {
        "timezone": "UTC",
        "clock": "data",
        "lateness": "0.3s",
        "sensors": {"y": {"file": "y.lablag", **(own or {})}},
    }
    (folder / "plant.toml").write_text(tomlkit.dumps(table | settings), encoding="utf-8")
    return PlantConfig.read(folder / "plant.toml")


def rows(table):
    return [(stamp.value, values) for stamp, values in table.to_dict("index").items()]


def results(lab=NEW_LAB, delay=HOUR):
    return [NewResult(stamp.value, value, reported=(stamp + delay).value) for stamp, value in lab.iloc[:, 0].items()]


def predicted(folder, process=NEW, lab=NEW_LAB):
    return lablag.load(folder / "y.lablag").predict(process, lab)[[*NUMBERS, "status", "reason"]]


def published(service, sensor="y"):
    """As `predict` lays them out, in UTC without an offset."""
    table = pd.DataFrame(views.history(service, sensor, None, None, None, 10**6)["estimates"])
    index = pd.DatetimeIndex(pd.to_datetime(table.time, utc=True)).tz_localize(None).as_unit("ns")
    return table[[*NUMBERS, "status", "reason"]].set_axis(index)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
