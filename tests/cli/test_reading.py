"""Reading through the commands: what a sensor remembers of its files, and what `inspect` and `convert` write."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, linear_plant
from lablag.options.settings import ReadingOptions

PROCESS, LAB, _ = linear_plant(steps=600)
FIT = ["--target", "y", "--lab-delay", "1h", "--method", "lasso", "--folds", 1]


def save(table, path, units=None):
    header, *rows = table.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y %H:%M").splitlines()
    Path(path).write_text("\n".join([header, *([units] if units else []), *rows]), encoding="utf-8")


def test_a_sensor_keeps_what_its_files_settled(run):
    process = PROCESS.copy()
    process.iloc[[5, 9, 452], 0] = -200
    save(process[:450], "process.csv", ";m³/h;m³/h;bar;bar")
    save(process[450:455], "today.csv")
    save(LAB, "lab.csv", ";ppm")
    assert "-200 is taken" in run("fit", "process.csv", "--lab", "lab.csv", *FIT).err
    assert "--date-order" in run("convert", "today.csv").err
    sensor = lablag.load("sensor.lablag")
    assert_same_estimates(sensor.predict("today.csv"), sensor.predict(process[450:455].replace(-200, np.nan)))
    page = Path("sensor.html").read_text(encoding="utf-8")
    assert "m³/h" in page and "y [ppm]" in page
    run("select", "process.csv", "--lab", "lab.csv", "--target", "y", "-o", "tags.html")
    assert "[m³/h]" in Path("tags.html").read_text(encoding="utf-8")


def test_rows_without_times_follow_the_training_data(run):
    table = PROCESS.join(LAB)
    table[:450].to_csv("old.csv", index=False)
    table[450:].to_csv("new.csv", index=False)
    assert "--period" in run("fit", "old.csv", *FIT).err and "450 rows" in run("inspect", "old.csv").out
    run("fit", "old.csv", *FIT, "--period", "10min")
    estimates = lablag.load("sensor.lablag").predict("new.csv")
    assert len(estimates) == 150 and estimates.index[0] == pd.Timestamp("2000-01-01") + 450 * pd.Timedelta("10min")
    assert estimates.estimate.notna().all()


def test_interpolated_lab_values_are_neither_results_nor_tags(run):
    drawn = LAB.y.reindex(PROCESS.index).interpolate()
    PROCESS.assign(y=drawn).to_csv("process.csv")
    assert "interpolated" in run("fit", "process.csv", *FIT).err
    assert (
        "lab result"
        in lablag.SoftSensor("y", "1h", "lasso").fit(PROCESS.assign(z=drawn), LAB).summary()["dropped"]["z"]
    )


def test_convert_keeps_every_digit_and_writes_names_as_text(run):
    table = PROCESS[:30].rename(columns={"a": "=cmd|x", "b": 'b, "two"'}).assign(pump=["on", "off"] * 15)
    table.to_csv("in.csv")
    Path("read.toml").write_text('files = "in.csv"\ntimezone = "Asia/Tokyo"\ntarget = "y"\n')
    assert json.loads(run("convert", "--settings", "read.toml", "-o", "tidy.csv", "--json").out)["readings"] == 150
    assert "+09:00,'=cmd|x," in Path("tidy.csv").read_text()
    pd.testing.assert_frame_equal(
        *(lablag.read(name, timezone="Asia/Tokyo") for name in ("tidy.csv", "in.csv")), check_exact=True
    )


def test_inspect_draws_gaps_and_shutdowns(run):
    table = (PROCESS + 50).rename(columns={"a": "<b>a</b>"})
    table[200:240] = 0.0
    table.drop(table.index[400:450]).to_csv("in.csv")
    found = json.loads(run("inspect", "in.csv", "-o", "page.html", "--json").out)
    assert [stop["start"] for stop in found["shutdowns"]] == [table.index[200].isoformat()] and found["gap_count"] == 1
    assert "Layout: wide" in found["files"][0]["read_as"]
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Likely shutdown" in page and "<b>a</b>" not in page


@pytest.mark.parametrize(
    "command", ["inspect", "convert", "fit", "select", "compare", "tune", "predict", "explain", "optimize"]
)
def test_every_command_takes_every_reading_option(run, command):
    text = run(command, "--help").out
    assert [name for name in ReadingOptions.model_fields if f"--{name.replace('_', '-')}" not in text] in (
        [],
        ["period"],
    )


def test_help_needs_no_heavy_import():
    subprocess.run([sys.executable, "-c", "import sys, lablag.cli; sys.exit('pandas' in sys.modules)"], check=True)


def test_a_long_file_may_lack_a_tag_that_did_not_change(run):
    sensor = lablag.SoftSensor("y", "1h", "lasso", folds=1).fit(PROCESS[:450], LAB)
    PROCESS[450:].drop(columns="c").melt(var_name="tag", ignore_index=False).to_csv("long.csv")
    assert_same_estimates(sensor.predict("long.csv"), sensor.predict(PROCESS[450:].assign(c=np.nan)))
