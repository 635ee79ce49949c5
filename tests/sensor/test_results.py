"""Real results have the keys that their types state, are plain JSON, and display safely in a notebook."""

import copy
import json
import pickle
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pandas as pd
import pytest

import lablag
from helpers import linear_plant
from lablag import results
from lablag.plants import simulate_dryer

TAG, TARGET = '<img src=x onerror="alert(1)">', "<b>y</b> & co"
PROCESS, LAB, _ = linear_plant(steps=900)
PROCESS, LAB = PROCESS.rename(columns={"a": TAG}).assign(**{f"{TAG}!": 1.0}), LAB.rename(columns={"y": TARGET})
GRADED = pd.cut(LAB[TARGET], [-99, 9, 11, 99], labels=["low", "middle", "high"]).astype(str).to_frame()
QUICK = {"target": TARGET, "lab_delay": "1h", "select": False, "lab_inputs": False, "folds": 1}
GRADES = {"grades": "low,middle,high"}
KINDS = {
    "summary": results.SensorSummary,
    "graded summary": results.SensorSummary,
    "plant summary": results.SensorSummary,
    "compare": results.ComparisonResult,
    "graded compare": results.ComparisonResult,
    "tune": results.TuningResult,
    "graded tune": results.TuningResult,
    "refit": results.RefitResult,
    "export": results.ExportResult,
    "optimize": results.AdviceResult,
    "select": results.SelectionSummary,
    "inspect": results.InspectionResult,
    "fleet": results.FleetResult,
    "input health": dict[str, results.InputHealth],
}


def mismatches(value, kind, place="result"):
    """List the places at which a value is not of its stated type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return min((mismatches(value, one, place) for one in arguments), key=len)
    if kind is Any or (origin is Literal and value in arguments):
        return []
    plain = dict if is_typeddict(kind) else int | float if kind is float else origin or kind
    if origin is Literal or not isinstance(value, plain):
        return [f"{place} is {value!r}, and no {kind}"]
    if is_typeddict(kind):
        kinds = get_type_hints(kind)
        if not kind.__required_keys__ <= value.keys() <= kinds.keys():
            return [f"{place} differs in the keys {value.keys() ^ kinds.keys()}"]
        return [one for key in value for one in mismatches(value[key], kinds[key], f"{place}.{key}")]
    items = value.items() if origin is dict else enumerate(value) if origin is list else ()
    return [one for key, item in items for one in mismatches(item, arguments[-1], f"{place}.{key}")]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    sensor = lablag.SoftSensor(method="lasso", **QUICK).fit(PROCESS[:500], LAB)
    plant = lablag.load(Path(__file__).parent / "saved/format-3-energy/locgnn.lablag")
    selections = lablag.select(PROCESS, LAB, target=TARGET, max_dead_time="1h")
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "broken.toml").write_text("target = ")
    return {
        "unfitted": lablag.SoftSensor(**QUICK, exclude=TAG),
        "sensor": sensor,
        "summary": sensor.summary(),
        "graded summary": lablag.SoftSensor(method="pls", **QUICK, **GRADES).fit(PROCESS, GRADED).summary(),
        "plant summary": plant.summary(),
        "compare": lablag.compare(PROCESS, LAB, method="pls,lasso", **QUICK),
        "graded compare": lablag.compare(PROCESS, GRADED, method="pls", **QUICK, **GRADES),
        "tune": lablag.tune(PROCESS, LAB, method="lasso", trials=4, **QUICK),
        "graded tune": lablag.tune(PROCESS, GRADED, method="pls", trials=2, **QUICK, **GRADES),
        "refit": lablag.refit(sensor, PROCESS, LAB)[1],
        "export": lablag.export(sensor)[1],
        "optimize": plant.optimize(simulate_dryer(days=4, faults=False).process),
        "selections": selections,
        "selection": selections[TARGET],
        "select": selections[TARGET].summary(),
        "inspect": lablag.inspect(
            PROCESS.drop(PROCESS.index[300:400]).assign(mode=["on", "off"] * 400, copy=PROCESS.b)
        ),
        "fleet": lablag.fleet(folder),
        "input health": sensor.input_health(),
    }


@pytest.mark.parametrize("name", KINDS)
def test_a_result_matches_its_type_and_is_plain_data(found, name):
    result = found[name]
    assert mismatches(result, KINDS[name]) == []
    assert json.loads(json.dumps(result)) == result == copy.deepcopy(result) == pickle.loads(pickle.dumps(result))
    assert repr(result) == repr(dict(result))


@pytest.mark.parametrize("name", [*KINDS, "unfitted", "sensor", "selections", "selection"])
def test_a_notebook_gets_a_table_in_which_names_stay_text(found, name):
    page = found[name]._repr_html_()
    assert "<table" in page and "<img" not in page and "<b>" not in page
    assert "&lt;" in page or name in ("plant summary", "optimize", "fleet")


def test_a_fitted_sensor_shows_its_verdict_and_scores(found):
    page, target = found["sensor"]._repr_html_(), found["summary"]["targets"][TARGET]
    assert target["verdict"][:20] in page and f"{target['scores']['sensor']['rmse']:#.3g}" in page
    assert "not fitted" in found["unfitted"]._repr_html_() and "not fitted" not in page
