"""Figure 11 of the LOCGNN paper, on a plant whose duties are known sums of independent readings."""

import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit

import lablag
from lablag.report.plant.plant_page import render_plant

HOT = "<b>hot</b> & dry"


def stream(flow, **rest):
    return {"flow": {"tag": flow, "unit": "t/h"}, **rest}


def block(*duties, **rest):
    return {"duties": [{"tag": duty, "unit": "kW", "utility": "none"} for duty in duties], **rest}


SHEET = {
    "production": "product",
    "blocks": {"A": block("QA", tags=["ambient"]), "B": block("QB", "QC")},
    "streams": {
        "feed": stream("feed", to="A"),
        "ab": stream("ab", **{"from": "A", "to": "B"}, temperature={"tag": HOT, "unit": "degC"}),
        "back": stream("back", **{"from": "B", "to": "A"}, recycle=True),
        "product": stream("ab", **{"from": "B"}),  # one meter serves two streams
        "vent": {"from": "B"},
    },
    "links": [{"from": "QA", "to": "QB"}],
}
# A gain times its input's standard deviation, over their sum. QA's deviation is 5, and reaches QB by the link alone.
KNOWN = {
    "QA": {
        "feed": ("own", 3 / 7),
        "back": ("recycle", 4 / 7),
        "ambient": ("own", 0),
        "ab": ("own", 0),
        HOT: ("own", 0),
    },
    "QB": {"QA": ("upstream", 0.5), HOT: ("shared", 0.3), "back": ("own", 0.2), "ab": ("shared", 0)},
    "QC": {"QA": ("upstream", 0), HOT: ("shared", 0), "back": ("own", 0.25), "ab": ("shared", 0.75)},
}


def readings(rows=1500):
    random = np.random.default_rng(0)
    moves = pd.DataFrame(random.normal(size=(rows, 5)), columns=["feed", "ambient", "ab", HOT, "back"])
    moves["QA"] = 3 * moves["feed"] + 4 * moves["back"].shift(fill_value=0)
    moves["QB"] = moves["QA"] + 3 * moves[HOT] - 2 * moves["back"]
    moves["QC"] = 3 * moves["ab"] + moves["back"]
    moves[["QA", "QB", "QC"]] += random.normal(0, 0.05, (rows, 3))
    moves["feed"] *= 20  # a tag's unit must not matter
    return (500 + moves).set_axis(pd.date_range("2026-01-01", periods=rows, freq="h", name="time"))


def fitted(process, **model):
    return lablag.SoftSensor(flowsheet=SHEET, model={"epochs": 2, "hidden": 4} | model, folds=1).fit(process)


def drawn(sensor):
    """The texts of the page's flowsheet, without their tooltips."""
    svg = re.search(r'<svg class="flowsheet".*?</svg>', render_plant(sensor).decode(), re.DOTALL)[0]
    assert "<b>" not in svg
    return [unescape(text) for text in re.findall(r">([^<>]*)</text>", svg)]


@pytest.fixture(scope="module")
def sensor():
    return fitted(readings())


@pytest.mark.parametrize("duty", KNOWN)
def test_contributions_are_the_known_ones_by_input_and_by_kind(sensor, duty):
    found, known = sensor.summary()["duties"][duty], KNOWN[duty]
    assert {tag: (one["kind"], pytest.approx(one["share"], abs=0.025)) for tag, one in found["inputs"].items()} == known
    by_kind = {kind: sum(share for own, share in known.values() if own == kind) for kind in found["kinds"]}
    assert found["kinds"] == pytest.approx(by_kind, abs=0.025) and sum(found["kinds"].values()) == pytest.approx(1)
    assert next(iter(found["inputs"])) == max(known, key=lambda tag: known[tag][1])
    assert found["block"] == ("A" if duty == "QA" else "B") and not found["lstm"]["kept"]


def test_the_drawing_has_each_contribution_once_and_names_stay_text(sensor):
    texts, duties = drawn(sensor), sensor.summary()["duties"].values()
    shares = [f"{one['share']:.1%}" for duty in duties for one in duty["inputs"].values()]
    assert sorted(text for text in texts if text.endswith("%")) == sorted(shares)
    assert HOT in texts and texts.count("on another row") == 2 and texts.count("not measured") == 1


def test_an_input_that_was_cut_or_dropped_is_drawn_as_not_used():
    cut = fitted(readings(300).assign(ambient=20.0), without="links")
    duties = cut.summary()["duties"]
    assert "ambient" not in duties["QA"]["inputs"] and duties["QB"]["kinds"]["upstream"] == 0
    assert drawn(cut).count("not used") == 3


def test_the_command_prints_them_and_a_saved_sensor_keeps_them(run):
    readings(300).to_csv("process.csv")
    Path("flowsheet.toml").write_text(tomlkit.dumps(SHEET), encoding="utf-8")
    options = "--model", "epochs=2", "--model", "hidden=4", "--model", "lstms=always", "--folds", 1, "--json"
    printed = json.loads(run("fit", "process.csv", "--flowsheet", "flowsheet.toml", "-o", "plant.lablag", *options).out)
    assert printed["duties"] == lablag.load("plant.lablag").summary()["duties"]
    assert printed["duties"]["QA"]["inputs"]["back"]["kind"] == "recycle" and printed["duties"]["QA"]["lstm"]["kept"]


def test_a_sensor_of_a_released_version_has_them_too():
    old = lablag.load(Path(__file__).parents[1] / "sensor/saved/format-3-energy/locgnn.lablag")
    heater = old.summary()["duties"]["heater_duty"]
    assert heater["inputs"]["preheat_temp"]["kind"] == "shared" and heater["lstm"] is None
    assert f"{heater['inputs']['preheat_temp']['share']:.1%}" in drawn(old)
