"""A replay of files through the service gives the estimates of `predict`, and leaves nothing behind."""

import json
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import NUMBERS, SHARED, fit_until, needs_shared
from lablag.models.registry import METHODS
from lablag.plants import simulate_dryer
from plant_site import CUT, LAB, PROCESS, saved_sensor, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="a signal cannot be sent to one process")
END = CUT + 90
SLOW = pytest.mark.slow


def get(url):
    with build_opener(ProxyHandler({})).open(url) as reply:
        return json.load(reply)


def fitted(process, lab, target="y", **options):
    return lablag.SoftSensor(target, "1h", "lasso", folds=1, **options).fit(process[:CUT], lab), process[:END], lab


def irregular_with_a_category():
    process = PROCESS.assign(tank=np.where(np.arange(len(PROCESS)) // 20 % 2, "A", "B"))
    process.index += pd.to_timedelta(np.random.default_rng(0).integers(0, 200, len(process)), "s")
    process.iloc[CUT + 30 : CUT + 33, 0], process.iloc[CUT + 50, -1] = np.nan, "new"
    return fit_until(CUT, process, LAB, include=["a", "b", "tank"]), process[:END], LAB


def flowsheet():
    run = simulate_dryer(days=12)
    sensor = lablag.SoftSensor(flowsheet=tomllib.loads(run.flowsheet), model=METHODS["locgnn"].tiny, folds=1)
    return sensor.fit(run.process[:-60]), run.process, None


def refinery():
    process, lab = (lablag.read(SHARED / f"exports/real/refinery_{name}.xlsx") for name in ("process", "lab"))
    return lablag.SoftSensor(lab.columns[0], "2h", "pls", folds=1).fit(process[:-1000], lab), process, lab


GRADED = LAB.assign(y=np.where(LAB.y > LAB.y.median(), "high", "low"))
CASES = [
    pytest.param(irregular_with_a_category, id="irregular"),
    pytest.param(lambda: fitted(PROCESS.join(LAB).ffill().tz_localize("Asia/Tokyo"), None), id="zoned analyzer"),
    pytest.param(lambda: fitted(PROCESS, LAB.assign(z=LAB.y**2), ["y", "z"]), id="two targets", marks=SLOW),
    pytest.param(lambda: fitted(PROCESS, GRADED, grades=["low", "high"]), id="grades", marks=SLOW),
    pytest.param(lambda: fitted(PROCESS.join(GRADED), None, grades=["low", "high"]), id="graded column", marks=SLOW),
    pytest.param(lambda: fitted(PROCESS, LAB, period="30min"), id="period", marks=SLOW),
    pytest.param(flowsheet, id="flowsheet", marks=SLOW),
    pytest.param(refinery, id="refinery", marks=[SLOW, needs_shared]),
]


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_estimates_of_predict_and_cleans_up(case, tmp_path):
    sensor, process, lab = case()
    expected = sensor.predict(process, lab)
    expected = expected[expected.index.as_unit("ns").asi8 > sensor.fitted.engine.clock]
    targets, watched = sensor.settings.target, []

    def watch(url):
        def history():
            found = [
                get(f"{url}api/sensors/replay/history?most=9999&target={quote(one)}")["estimates"] for one in targets
            ]
            return found if sum(map(len, found)) >= len(expected) else None

        try:
            assert len(list(tmp_path.glob("*/journal.sqlite"))) == 1
            return wait_until(history), get(f"{url}api/sensors")
        finally:
            signal.raise_signal(signal.SIGTERM)

    with ThreadPoolExecutor() as pool:
        ready = lambda url: watched.append(pool.submit(watch, url))  # noqa: E731
        lablag.replay(sensor, process, lab, seconds_per_step=0.007, on_ready=ready, folder=tmp_path)
    histories, overview = watched[0].result()
    assert not list(tmp_path.iterdir())
    assert pd.Timestamp(overview["time"]).value == process.index[-1].value  # the clock stands still
    for target, history in zip(targets, histories, strict=True):
        own, shown = expected[expected.target == target] if len(targets) > 1 else expected, pd.DataFrame(history)
        assert [pd.Timestamp(one).value for one in shown.time] == [one.value for one in own.index]
        assert shown.status.tolist() == own.status.tolist()
        given = (own.status != "bad").to_numpy()
        assert given.mean() > 0.5
        if sensor.settings.grades:
            assert shown.estimate[given].tolist() == own.estimate[given].tolist()
        else:
            np.testing.assert_allclose(shown[NUMBERS][given], own[NUMBERS][given], rtol=1e-9)


def test_it_refuses_what_it_cannot_play(tmp_path):
    (path := tmp_path / "y.lablag").write_bytes(saved_sensor())
    with pytest.raises(lablag.InputError, match="no readings later than the sensor's clock, 2025-01-05"):
        lablag.replay(path, PROCESS[:CUT], LAB, folder=tmp_path)
    with pytest.raises(lablag.InputError, match="the sensor needs 'a'"):
        lablag.replay(path, PROCESS.drop(columns="a"), LAB, folder=tmp_path)
    with pytest.raises(lablag.InputError, match="cannot be written"):
        lablag.replay(path, PROCESS, LAB, folder=tmp_path / "absent")
    with pytest.raises(lablag.InputError, match="port"):
        lablag.replay(path, PROCESS, LAB, folder=tmp_path, port=-1)
    assert list(tmp_path.iterdir()) == [path]


@SLOW
def test_the_command_has_a_head_start_and_stops_on_ctrl_c(tmp_path):
    (tmp_path / "y.lablag").write_bytes(saved_sensor())
    PROCESS.to_csv(tmp_path / "process.csv")
    LAB.to_csv(tmp_path / "lab.csv")
    command = [sys.executable, "-m", "lablag", "replay", "y.lablag", "process.csv", "--lab", "lab.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert 80 <= len(get(f"{url}api/sensors/replay/history")["estimates"]) < 400
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
