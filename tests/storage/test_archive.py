import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import lablag
from helpers import fit_until, linear_plant
from lablag import InputError


@pytest.fixture(scope="module")
def sensor():
    return fit_until(400, *linear_plant(steps=500)[:2], method="pls")


@pytest.fixture
def path(sensor, tmp_path):
    sensor.save(tmp_path / "y.lablag")
    return tmp_path / "y.lablag"


def edit(path, change):
    with zipfile.ZipFile(path) as archive:
        document, arrays = json.loads(archive.read("sensor.json")), archive.read("arrays.safetensors")
    change(document)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sensor.json", json.dumps(document))
        archive.writestr("arrays.safetensors", arrays)


def test_a_loaded_sensor_has_the_same_settings_and_summary(sensor, path):
    loaded = lablag.load(path)
    assert (loaded.settings, loaded.summary()) == (sensor.settings, sensor.summary())


def test_damage_anywhere_is_noticed_or_harmless(sensor, path):
    whole, noticed = path.read_bytes(), 0
    places = np.random.default_rng(0).integers(len(whole), size=30)
    for content in [
        b"",
        whole[: len(whole) // 2],
        *(whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :] for at in places),
    ]:
        path.write_bytes(content)
        try:
            assert lablag.load(path).summary() == sensor.summary()
        except InputError as error:
            noticed += "damaged" in str(error)
    assert noticed >= 30


def test_a_newer_format_asks_for_an_upgrade(path):
    edit(path, lambda document: document.update(format=99))
    with pytest.raises(InputError, match=r"format 99 by a newer lablag.*Upgrade"):
        lablag.load(path)


@pytest.mark.parametrize("kind", ["pathlib.Path", "sensor.archive.Callable", "cli.main", "__main__.main"])
def test_a_file_can_build_nothing_but_parts_of_a_sensor(path, kind):
    edit(path, lambda document: document.update(content={"model": {"type": kind, "version": 1, "fields": {}}}))
    with pytest.raises(InputError, match="not a part of a sensor"):
        lablag.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(sensor, path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        sensor.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_linear_sensor_predicts_without_the_heavy_libraries(path):
    linear_plant(steps=500)[0].to_csv(path.with_name("process.csv"))
    code = (
        "import sys, lablag; lablag.load(sys.argv[1]).predict(sys.argv[2]);"
        "print({'jax', 'xgboost', 'sklearn', 'plotly'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, path, path.with_name("process.csv")], capture_output=True, text=True
    )
    assert done.stdout.strip() == "set()"
