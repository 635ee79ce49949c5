import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import delayed, fit_until, linear_plant
from lablag.control.compact import Samples
from lablag.control.writing import structured_text
from structured_text import FunctionBlock

PROCESS, _, _ = linear_plant(steps=2400)
ODD = "=b *) Bias := 9.0; (* Ω"
PROCESS = PROCESS.assign(tank=np.where(np.arange(len(PROCESS)) // 71 % 3, "A", "B")).rename(columns={"b": ODD})
SLOW = PROCESS.a.ewm(alpha=-np.expm1(-1 / 6), adjust=False).mean().to_numpy() - 50
TRUTH = 2 * delayed(SLOW, 7) - delayed(PROCESS[ODD].to_numpy() - 20, 19) + 1.5 * (PROCESS.tank == "B")
NOISE = 0.02 * np.random.default_rng(0).normal(size=len(TRUTH))


def fitted(target, **options):
    return fit_until(len(PROCESS), PROCESS, target[3::6].to_frame("y"), **options)


@pytest.fixture(scope="module", params=[False, True], ids=["linear", "logged"])
def exported(request):
    target = np.exp((TRUTH + NOISE) / 4) if request.param else 30 + TRUTH + NOISE
    return request.param, target, *lablag.export(fitted(target))


def test_a_plant_of_the_compact_form_is_recovered(exported):
    logged, _, compact, found = exported
    terms = {term.tag: term for term in compact.terms}
    assert compact.logged == logged
    assert {tag: term[2:4] for tag, term in terms.items()} == {"a": (7, 6), ODD: (19, 0), "tank": (0, 0)}
    gains = np.array([terms["a"].gain, terms[ODD].gain, abs(terms["tank"].gain)]) * (4 if logged else 1)
    assert gains == pytest.approx([2, -1, 1.5], rel=0.01)
    assert found["against"]["sensor"]["outcome"] == "better" and "below that of the full one" in found["verdict"]


def test_the_structured_text_gives_the_compact_sensors_estimates(exported):
    _, target, compact, found = exported
    columns = [PROCESS[term.tag] if term.level is None else PROCESS[term.tag] == term.level for term in compact.terms]
    inputs, at = np.array(columns, float).T[:330], [term.tag for term in compact.terms].index("a")
    inputs[:2, at], inputs[40, at], inputs[60:63, at], inputs[90:130, at] = (
        np.nan,
        inputs[40, at] + 9,
        -9999,
        inputs[90, at],
    )
    inputs[200:220, 0] = np.nan
    taken = np.arange(3, 300, 11)
    samples = Samples(taken, taken + 5 + taken % 4, target.to_numpy()[taken] * np.where(taken == 157, 10, 1.05))
    estimates, statuses, _ = compact.run(inputs, samples)

    block, shown = FunctionBlock(structured_text(compact, found)), []
    names = [name for name in block.values if name.startswith("In")]
    for step, readings in enumerate(inputs):
        given = dict(zip(names, np.nan_to_num(readings), strict=True)) | {"LabNew": step in samples.known}
        given |= {f"Ok{number}": not np.isnan(value) for number, value in enumerate(readings, 1)}
        for row in np.flatnonzero(samples.known == step):
            given |= {"LabValue": samples.values[row], "LabAge": 600 * (step - taken[row]) - 250 * (row % 3)}
        values = block(**given)
        shown.append((values["Estimate"], values["Status"]))
    assert set(statuses) == {0, 1, 2} and [status for _, status in shown] == statuses.tolist()
    np.testing.assert_allclose([estimate for estimate, _ in shown], estimates, rtol=2e-5)


def test_a_sign_that_the_engineer_gave_holds():
    assert "a" not in [term.tag for term in lablag.export(fitted(30 + TRUTH + NOISE, signs={"a": "-"}))[0].terms]


def test_a_valid_range_that_the_engineer_gave_holds():
    process, lab, _ = linear_plant()
    compact, _ = lablag.export(fit_until(1000, process, lab, valid_range={"b": "10:29"}))
    assert [(term.low, term.high) for term in compact.terms if term.tag == "b"] == [(10, 29)]


def test_the_command(run):
    lab = (30 + TRUTH + NOISE)[3::6].to_frame("y")
    fitted(30 + TRUTH + NOISE).save("y.lablag")
    PROCESS.to_csv("process.csv")
    lab.to_csv("lab.csv")
    assert "Compact sensor" in run("export", "y.lablag").out
    found = json.loads(run("export", "y.lablag", "process.csv", "--lab", "lab.csv", "--max-tags", 2, "--json").out)
    rows = list(csv.reader(Path("y.coefficients.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {row[0]: float(row[4]) for row in rows[1:3]} == {"a": 4200, f"'{ODD}": 11400}
    assert len(found["compact"]["terms"]) == 2 and "FUNCTION_BLOCK SoftSensor_y" in Path("y.st").read_text()
    fitted(pd.Series(np.where(TRUTH > 0, "hi", "lo"), TRUTH.index), grades="lo,hi").save("graded.lablag")
    assert "grades" in run("export", "graded.lablag").err


def test_a_sensor_of_derived_tags_alone_is_exported_on_the_tags_that_they_read():
    process, lab, _ = linear_plant()
    sensor = fit_until(1200, process, lab, derived={"balance": "2 * a - b"}, tags=["balance"])
    compact, found = lablag.export(sensor)
    assert {term.tag: round(term.gain) for term in compact.terms} == {"a": 2, "b": -1}
    assert found["against"]["last_result"]["outcome"] == "better"
