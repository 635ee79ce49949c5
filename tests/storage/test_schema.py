"""The saved format is free of the code's layout, and changes only on purpose."""

import importlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import pytest
from safetensors import numpy as safetensors

import lablag
from helpers import fit_until, linear_plant
from lablag.storage import migrations, stored
from lablag.storage.archive import pack, unpack

SNAPSHOT = Path(__file__).with_name("schema.json")
RELEASED = Path(__file__).parents[1] / "sensor/saved/format-3"


def schema():
    """Each stored type's version, and its fields with the part of the file that each belongs to."""
    for module in pkgutil.walk_packages(lablag.__path__, "lablag."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return {
        type_id: {
            "version": kind.type_version,
            "fields": {one.name: one.metadata.get("part", "") for one in stored.saved_fields(kind)},
        }
        for type_id, kind in sorted(stored._types.items())
        if kind.__module__.startswith("lablag.")
    }


def python(code, *arguments, path=None):
    environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_stored_types_match_their_snapshot():
    advice = "Raise the type's version, add a migration, and write the snapshot again: see docs/developing.md."
    assert schema() == json.loads(SNAPSHOT.read_text()), advice


def test_every_earlier_version_has_a_migration():
    wanted = {(type_id, version) for type_id, one in schema().items() for version in range(1, one["version"])}
    assert wanted == set(migrations.MIGRATIONS)


def test_every_type_of_a_sensor_is_found_in_a_fresh_process():
    ids = [type_id for type_id in json.loads(SNAPSHOT.read_text()) if not type_id.startswith("service-")]
    code = "import sys, lablag; lablag.load; from lablag.storage.stored import stored_type as find;"
    assert python(code + "print(len([find(one) for one in sys.argv[1:]]))", *ids) == str(len(ids))


def test_old_and_new_files_open_after_a_stored_class_has_moved_and_been_renamed(tmp_path):
    package = shutil.copytree(Path(lablag.__file__).parent, tmp_path / "lablag")
    (package / "engine/bias.py").rename(package / "timeline/elsewhere.py")
    for path in package.rglob("*.py"):
        text = path.read_text(encoding="utf-8").replace("lablag.engine.bias", "lablag.timeline.elsewhere")
        path.write_text(text if path.name == "format_3.py" else text.replace("BiasFilter", "Renamed"), encoding="utf-8")
    sensor, files = lablag.load(RELEASED / "auto.lablag"), [RELEASED / "process.csv", RELEASED / "lab.csv"]
    sensor.save(tmp_path / "new.lablag")
    code = (
        "import sys, lablag; sensors = [lablag.load(path) for path in sys.argv[1:3]];"
        "print(*(one.predict(*sys.argv[3:]).estimate.iloc[-1] for one in sensors),"
        "      type(sensors[0].fitted.engine.estimators[0].members[3].bias))"
    )
    estimate = sensor.predict(*files).estimate.iloc[-1]
    printed = python(code, RELEASED / "auto.lablag", tmp_path / "new.lablag", *files, path=tmp_path)
    assert printed == f"{estimate} {estimate} <class 'lablag.timeline.elsewhere.Renamed'>"


def test_a_migration_brings_an_earlier_version_up_and_a_later_one_is_refused(monkeypatch):
    monkeypatch.setattr(stored, "_types", dict(stored._types))

    @dataclass
    class Valve(stored.Stored, type_id="test-valve"):
        percent: float

    first, earlier = Valve, pack(Valve(50.0))

    @dataclass
    class Valve(stored.Stored, type_id="test-valve", version=2):
        share: float

    monkeypatch.setitem(migrations.MIGRATIONS, ("test-valve", 1), lambda old: {"share": old["percent"] / 100})
    assert unpack(earlier, "file") == Valve(0.5)
    stored._types["test-valve"] = first
    with pytest.raises(lablag.InputError, match=r"version 2 of 'test-valve' by a newer lablag"):
        unpack(pack(Valve(0.5)), "file")


def test_running_changes_only_the_state_in_a_file():
    def parts(sensor):
        with zipfile.ZipFile(BytesIO(pack(sensor.fitted))) as archive:
            content = json.loads(archive.read("sensor.json"))["content"]
            arrays = safetensors.load(archive.read("arrays.safetensors"))
        return {
            part: (tree, {name: array.tobytes() for name, array in arrays.items() if name.startswith(part)})
            for part, tree in content.items()
        }

    process, lab, _ = linear_plant(steps=700)
    sensor = fit_until(500, process, lab, method="auto", period="20min", keep_when="a > 48", derived={"r": "a / b"})
    before = parts(sensor)
    sensor.update(process.iloc[500:], lab)
    sensor.withdraw(lab.index[100])
    assert {part: one == before[part] for part, one in parts(sensor).items()} == {
        "model": True,
        "state": False,
        "report": True,
    }


if __name__ == "__main__":
    lines = ",\n".join(f"{json.dumps(type_id)}: {json.dumps(one)}" for type_id, one in schema().items())
    SNAPSHOT.write_text("{\n" + lines + "\n}\n")
