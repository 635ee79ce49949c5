"""The command line and the JSON schema follow the declared options."""

import json
import subprocess
import sys

import pytest

import lablag
from lablag.cli import app
from lablag.options.settings import Settings

SCHEMA = lablag.options_schema()
SOURCES = {"source", "lab_source"}  # tables, which only a settings file can hold


def test_fit_takes_every_option_as_the_schema_spells_it():
    spellings = {one.name: "/".join(one.opts[:1] + one.secondary_opts) for one in app.get_command(None, "fit").params}
    assert spellings.keys() >= Settings.model_fields.keys()
    flags = {name: one.get("x-flag", name) for name, one in SCHEMA["properties"].items() if name not in SOURCES}
    assert flags.items() <= spellings.items()
    assert [spellings[name] for name in ("tags", "derived", "select")] == ["--tag", "--derive", "--select/--no-select"]


def test_the_schema_holds_what_a_form_needs(run):
    assert json.loads(run("schema").out) == SCHEMA and "$ref" not in json.dumps(SCHEMA, allow_nan=False)
    properties = SCHEMA["properties"]
    assert properties.keys() == {*Settings.model_fields, "files", "lab", "output", *SOURCES}
    for one in properties.values():
        assert (
            one["title"] and one["description"].endswith(".") and one["type"] and one["x-group"] in SCHEMA["x-groups"]
        )
    assert (properties["folds"]["minimum"], properties["folds"]["maximum"], properties["folds"]["default"]) == (
        1,
        20,
        3,
    )
    assert properties["date_order"]["enum"] == ["dmy", "mdy", "ymd"] and "pls" in properties["method"]["enum"]


def test_a_sensor_accepts_each_default_and_choice_of_the_schema():
    for name, one in SCHEMA["properties"].items():
        if "default" in one:
            assert lablag.SoftSensor("y").get_params()[name] == one["default"]
        for choice in set(one.get("enum", ())) - {"locgnn"}:
            assert lablag.SoftSensor("y", **{name: choice}).get_params()[name] == choice


@pytest.mark.parametrize("name", app.list_commands(None))
def test_each_command_has_help(run, name):
    done = run(name, "--help")
    assert done.code == 0 and done.out.startswith(f"Usage: lablag {name}")


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "lablag", "fit", "--help"], capture_output=True)
    assert done.returncode == 0 and b"pandas" not in done.stderr and b"numpy" not in done.stderr


def test_an_interrupt_exits_130(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("lablag.sensor.fleets.find_sensors", interrupt)
    assert run("fleet", ".").code == 130
