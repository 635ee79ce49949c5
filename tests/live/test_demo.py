import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest
from asyncua import Client, ua
from live_links import event_loop

from lablag import SoftSensor
from lablag.live.config import PlantConfig
from lablag.live.opcua.settings import OpcUaSection
from lablag.plants import simulate_column
from plant_site import saved_sensor, wait_until

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")

# Only the last steps are played, and the server stays until the test has seen it.
SHORT = """
import asyncio, os, pandas, lablag.live.demo.service as demo
demo._HEAD_START, demo.STEP_S, stop = pandas.Timedelta("237h"), 0.02, demo.PlantServer.stop
async def stop_when_told(server):
    while not os.path.exists({signal!r}):
        await asyncio.sleep(0.05)
    await stop(server)
demo.PlantServer.stop = stop_when_told
"""


@contextmanager
def demo(folder, before=""):
    """Gives a function that waits for a pattern in what it has printed."""
    # A process started in the background inherits an order to ignore Ctrl-C.
    script = (
        f"import signal; signal.signal(2, signal.default_int_handler)\n{before}\nfrom lablag.cli import main; main()"
    )
    log = folder / "printed.txt"

    def printed(pattern):
        wait_until(lambda: re.search(pattern, log.read_text()) or process.poll() is not None, 300)
        return re.search(pattern, log.read_text()) or pytest.fail(log.read_text())

    command = [sys.executable, "-W", "error", "-c", script, "demo", "--live", "-o", folder]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield printed
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()


def get(printed, path):
    with build_opener(ProxyHandler({})).open(printed(r"Dashboard: (\S+)\n")[1] + path) as reply:
        return json.load(reply)


def butane(printed):
    return get(printed, "api/sensors")["sensors"][0]["targets"][0]


async def read_back(url):
    async with Client(url) as client:
        return await client.get_node(ua.NodeId.from_string("ns=2;s=C4.status")).read_value()


@needs_signals
def test_it_reuses_the_sensor_writes_back_and_says_when_it_ends(tmp_path):
    run = simulate_column(60)
    cut = run.process.index[0] + (run.process.index[-1] - run.process.index[0]) * 50 / 60
    SoftSensor("C4", "2h", "pls", folds=1).fit(run.process[:cut], run.lab).save(tmp_path / "sensor.lablag")
    own = dict.fromkeys(("plant.toml", "journal.sqlite", "lab.csv"), b"mine")
    for name, content in own.items():
        (tmp_path / name).write_bytes(content)
    own["sensor.lablag"] = (tmp_path / "sensor.lablag").read_bytes()
    with demo(tmp_path, SHORT.format(signal=str(tmp_path / "end"))) as printed, event_loop() as call:
        wait_until(lambda: butane(printed)["status"] != "bad")
        assert butane(printed)["specification"] == [None, 1.8] and butane(printed)["estimate"] > 0
        wait_until(lambda: call(read_back(printed(r"opc.tcp://[\d.:]+")[0])) in ("good", "uncertain"))
        (tmp_path / "end").touch()
        printed("The simulation has ended")
        wait_until(lambda: butane(printed)["status"] == "bad")
    assert {name: (tmp_path / name).read_bytes() for name in own} == own


@pytest.mark.slow
@needs_signals
def test_it_runs_twice_from_an_empty_folder(tmp_path):
    for _ in range(2):
        with demo(tmp_path) as printed:
            wait_until(lambda printed=printed: butane(printed)["status"] != "bad", 60)
    assert PlantConfig.read(tmp_path / "plant.toml").section("opcua", OpcUaSection).write


def test_another_sensor_is_left_alone(run, tmp_path):
    (tmp_path / "sensor.lablag").write_bytes(saved_sensor())
    outcome = run("demo", "--live", "-o", tmp_path)
    assert outcome.code == 2 and "not the demo's sensor" in outcome.err
    assert (tmp_path / "sensor.lablag").read_bytes() == saved_sensor()
    assert run("demo", "--live", "--json").code == 2
