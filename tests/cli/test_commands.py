import json
import re
from pathlib import Path

import pandas as pd
import pytest

import lablag
from helpers import NUMBERS, linear_plant, rmse

PROCESS, LAB, TRUTH = linear_plant(steps=600)
FIT = ["fit", "process.csv", "--lab", "lab.csv", "--target", "y", "--lab-delay", "1h", "--method", "lasso"]


@pytest.fixture(autouse=True)
def files(run):
    PROCESS[:450].to_csv("process.csv")
    PROCESS.to_csv("all.csv")
    LAB.to_csv("lab.csv")


@pytest.fixture(scope="module")
def first_fit():
    return {}


@pytest.fixture
def fitted(files, first_fit, run):
    """The sensor and the report that `fit` writes. It runs for the first test that needs them."""
    if not first_fit:
        assert run(*FIT, "--folds", 1).code == 0
        first_fit.update({name: Path(name).read_bytes() for name in ("sensor.lablag", "sensor.html")})
    for name, content in first_fit.items():
        Path(name).write_bytes(content)


def read(path):
    exact = dict.fromkeys(NUMBERS, lambda text: float(text or "nan"))  # pandas 3.0's own parser loses the last digit
    return pd.read_csv(path, index_col="time", parse_dates=True, converters=exact)


def test_fit_then_predict(run):
    fitted = run(*FIT)
    assert fitted.code == 0 and fitted.out.startswith("y: This sensor") and "Final fit" in fitted.err
    assert run("predict", "sensor.lablag", "all.csv", "--lab", "lab.csv", "-o", "out.csv").code == 0
    assert Path("out.csv").read_text().splitlines()[:2] == [
        "time,estimate,lower,upper,status,reason",
        "2025-01-01T00:00:00,,,,bad,training period",
    ]
    estimates = read("out.csv")
    assert rmse(estimates.estimate[450:], TRUTH) < 0.15
    in_python = lablag.load("sensor.lablag").predict(PROCESS, LAB)
    pd.testing.assert_frame_equal(estimates[NUMBERS], in_python[NUMBERS], check_index_type=False, check_exact=True)


def test_a_settings_file_stands_for_options(run):
    Path("sensors").mkdir()
    Path("sensors/y.toml").write_text(
        'files = "../process.csv"\nlab = "../lab.csv"\noutput = "y.lablag"\ntarget = "y"\nlab-delay = "5h"\n'
        'method = "pls"\nexclude = ["c"]\n[model]\nn_components = 3\n'
    )
    summary = json.loads(run("fit", "--settings", "sensors/y.toml", "--lab-delay", "1h", "--json").out)
    settings = lablag.load("sensors/y.lablag").settings
    assert summary["tags"] == ["a", "twin", "b"]
    assert (settings.model, settings.lab_delay) == ({"n_components": 3}, pd.Timedelta("1h"))


def test_times_are_written_with_the_zone_given(run):
    run(*FIT, "--timezone", "America/Chicago")
    assert run("predict", "sensor.lablag", "all.csv").out.splitlines()[1].startswith("2025-01-01T00:00:00-06:00,")


def test_users_text_stays_text(run):
    tag, target = '</script><img src=x onerror="alert(1)">', "=cmd|<b>y</b>"
    PROCESS.rename(columns={"a": tag}).to_csv("process.csv")
    LAB.assign(**{target: LAB.y**2}).to_csv("lab.csv")
    assert run(*FIT, "--target", target).code == 0
    page = Path("sensor.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page and "<b>y</b>" not in page and "&lt;img src=x" in page
    run("predict", "sensor.lablag", "process.csv", "-o", "out.csv")
    assert set(read("out.csv").target) == {"y", f"'{target}"}


def test_the_report_opens_with_the_verdict_and_needs_no_network(run):
    run(*FIT[:-1], "ssci-xgboost", "--folds", 1, "--model", "epochs=3", "--model", "n_estimators=5")
    page = Path("sensor.html").read_text(encoding="utf-8")
    body = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    headings = ["This sensor", "RMSE", "Trend", "Parity", "Residuals", "validation curves", "encoded", "distrusted"]
    assert [body.index(text) for text in headings] == sorted(body.index(text) for text in headings)
    assert "http" not in body and "<script src" not in page and body.count('class="plot"') >= 8


def test_inspect_finds_the_simulated_faults(run):
    run("simulate", "column", "-o", "column")
    found = json.loads(run("inspect", "column/process.csv", "--json").out)
    assert (found["period_s"], found["gap_count"]) == (300, 1)
    suspect = {tag["name"]: tag["suspect"] for tag in found["tags"] if tag["suspect"]}
    planted = {"steam_flow": "missing", "top_pressure": "spiking", "tray_temp": "frozen"}
    assert suspect.keys() == planted.keys() and all(suspect[tag].pop(fault) for tag, fault in planted.items())
    assert sum(sum(others.values()) for others in suspect.values()) < 0.002 * found["rows"]  # false alarms
    assert "Period: 5 min" in run("inspect", "column/process.csv").out


def test_the_demo_tracks_the_true_quality(run):
    assert run("demo").code == 0
    truth = read("lablag-demo/truth.csv")["C4"]
    assert rmse(read("lablag-demo/estimates.csv").estimate, truth) < 0.35 * truth.std()
    assert Path("lablag-demo/sensor.html").exists()


@pytest.mark.parametrize(
    ("lab", "words", "message"),
    [
        (LAB.rename(columns={"y": "Y1"}), [], "lab.csv.*no column 'y'.*Did you mean 'Y1'"),
        (LAB.shift(freq="400D"), [], "lab.csv.*do not overlap.*process.csv"),
        (LAB[:6], [], "lab.csv: too few results.*at least 20"),
        (LAB[:0], [], "lab.csv: too few results"),
        (LAB * 0, [], "nothing to estimate"),
        (LAB.assign(reported=LAB.index - pd.Timedelta("1h")), [], "lab.csv, line 2: the report time"),
        (LAB.tz_localize("UTC"), [], "Mixed time zones.*lab.csv.*process.csv.*--timezone"),
        (LAB, ["--lab-delay", "2"], "no unit"),
        (LAB, ["--method", "laso"], "Did you mean 'lasso'"),
        (LAB, ["--model", "alfa=1"], "Did you mean 'alpha'"),
        (LAB, ["--model", "alpha=much"], "model settings"),
        (LAB, ["--exclude", "twinn"], "Did you mean 'twin'"),
        (LAB, ["--timezone", "Mars"], "not a time zone"),
        (LAB, ["--coverage", "90"], "coverage"),
        (LAB, ["--settings", "lab.csv"], "lab.csv: this is not valid TOML"),
        (LAB, ["absent.csv"], "absent.csv: cannot be opened"),
        (LAB, ["-o", "lab.csv"], "would replace"),
        (LAB, ["-o", "nowhere/sensor.lablag"], "does not exist"),
    ],
)
def test_bad_input_to_fit_exits_2_and_replaces_nothing(run, lab, words, message):
    lab.to_csv("lab.csv")
    for name in ("sensor.lablag", "sensor.html"):
        Path(name).write_text("good")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused = run(*FIT, *words)
    assert refused.code == 2 and refused.out == "" and re.search(message, refused.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_fit_asks_for_the_lab_delay(run):
    refused = run(*FIT[:6])
    assert refused.code == 2 and "--lab-delay" in refused.err


@pytest.mark.parametrize(
    ("process", "lab", "message"),
    [
        (PROCESS.rename(columns={"twin": "Twin"}), LAB, "all.csv: the sensor needs 'twin'.*Did you mean 'Twin'"),
        (PROCESS, LAB.rename(columns={"y": "z"}), "lab.csv: there is no column 'y'"),
        (PROCESS.tz_localize("UTC"), LAB.tz_localize("UTC"), "Mixed time zones"),
    ],
)
def test_bad_input_to_predict_exits_2_and_replaces_nothing(run, fitted, process, lab, message):
    process.to_csv("all.csv")
    lab.to_csv("lab.csv")
    Path("out.csv").write_text("good")
    refused = run("predict", "sensor.lablag", "all.csv", "--lab", "lab.csv", "-o", "out.csv")
    assert refused.code == 2 and re.search(message, refused.err) and Path("out.csv").read_text() == "good"


@pytest.mark.parametrize(
    "words",
    [
        "predict sensor.lablag exports -o exports/jan.csv",
        "inspect exports -o exports/jan.csv",
        "convert exports -o exports/jan.csv",
        "export sensor.lablag exports --lab lab.csv -o exports/jan.csv",
        "refit sensor.lablag exports --lab lab.csv -o exports/jan.csv",
        "select process.csv --lab exports --target y -o exports/jan.csv",
        *(f"{command} --settings y.toml -o y.toml" for command in ("fit", "compare", "select", "inspect", "convert")),
        "convert --settings y.toml -o lab.csv",
        "fit process.csv --flowsheet y.toml -o y.toml",
    ],
)
def test_no_output_replaces_an_input(run, fitted, words):
    Path("exports").mkdir()
    PROCESS.to_csv("exports/jan.csv")
    Path("y.toml").write_text('files = "process.csv"\nlab = "lab.csv"\ntarget = "y"\nlab_delay = "1h"\nmethod = "pls"')
    refused = run(*words.split())
    assert refused.code == 2 and "would replace" in refused.err


def test_a_rerun_may_replace_its_own_files_in_an_input_folder(run):
    Path("exports").mkdir()
    PROCESS.to_csv("exports/jan.csv")
    for _ in range(2):
        assert run("fit", "exports", *FIT[2:], "--folds", 1, "-o", "exports/y.lablag").code == 0
        assert run("export", "exports/y.lablag", "exports", "--lab", "lab.csv").code == 0


@pytest.mark.parametrize("command", ["explain", "export", "refit"])
def test_notes_on_reading_are_printed(run, fitted, command):
    PROCESS.assign(c=PROCESS.c.mask(PROCESS.index == PROCESS.index[500], -9999)).to_csv("all.csv")
    assert "-9999 is taken for a missing code" in run(command, "sensor.lablag", "all.csv", "--lab", "lab.csv").err


def test_a_kept_challenger_has_its_report_and_is_named(run, fitted):
    report, refit = Path("sensor.html").read_bytes(), ["refit", "sensor.lablag", "all.csv", "--lab", "lab.csv"]
    assert "Wrote new.lablag and new.html" in run(*refit, "-o", "new.lablag").out and Path("new.html").exists()
    assert run(*refit, "-o", "sensor.new").code == 0 and Path("sensor.html").read_bytes() == report
    assert "takes only the sensor" in run("refit", "sensor.lablag", "--undo", "-o", "x.lablag").err


def test_convert_writes_no_csv_under_a_parquet_name(run):
    assert run("convert", "process.csv", "-o", "tidy.parquet").code == 2 and not Path("tidy.parquet").exists()


@pytest.mark.parametrize("words", ["simulate column --days 3", "simulate dryer --days 2", "demo"])
def test_a_simulation_leaves_a_users_own_files_alone(run, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(*words.split(), "-o", ".").code == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_simulation_replaces_an_earlier_one(run):
    assert [run("simulate", "column", "--days", 3, "-o", "column").code for _ in range(2)] == [0, 0]


def test_the_package_lists_its_version():
    assert {"__version__", "SoftSensor"} <= set(dir(lablag))
