"""The exported code gives what `predict` gives, through faults, wrong results and restarts."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from controllers import EVERY_CONTROLLER, call_block, calls_for, needs_gcc, needs_matiec
from helpers import SHARED, delayed, linear_plant, needs_shared, slow_if
from lablag.engine.status import STATUS_WORDS
from lablag.plants import simulate_column

pytestmark = needs_gcc
CUT, STEPS = 1500, 4000
EVERY_FUNCTION = "min(abs(c), 2) + max(sqrt(a), 7) ** 2 - exp(-c / 9) * log10(b) + c ** -2 / 1e6"
SENSORS = {
    "plain": {},
    "formulas": {
        "derived": {"mix": "filter(lag(a, '20min') - pct(b, a, 50, 3), '15min')", "odd": EVERY_FUNCTION},
        "include": ["mix", "odd"],
        "keep_when": ["c > -1.8", "tank != C"],
    },
    "averaged": {"period": "30min", "keep_when": "c <= 1.9"},
    "known gains": {"gains": {"b": -1}, "signs": {"a": "+"}, "dead_times": {"a": ("20min", "1h")}},
    "composite on a logarithm": {"target_transform": "log", "sample_window": "50min", "limits": {"y": (8, 13)}},
    "long dead time": {},
}


def troubled(process, lab, random):
    """Fail each meter in each way, cut the power, and make the lab mistype, correct, shift and come out of turn."""
    process, lab, count = process.copy(), lab.copy(), len(process) // 400
    for tag in process.select_dtypes("number"):
        column = process[tag].to_numpy(copy=True)
        for start in random.integers(len(process) - 60, size=count):
            rows = slice(start, start + random.choice([1, 2, 8, 40]))
            column[rows] = random.choice([np.nan, column[start], -9999, 1.3 * column[start] + 5, 0])
        process[tag] = column
    process.iloc[900:906] = np.nan
    outages = [
        start + np.arange(random.choice([1, 3, 30, 300])) for start in random.integers(len(process), size=count // 2)
    ]
    process = process[~np.isin(np.arange(len(process)), np.concatenate(outages))]

    name = lab.columns[0]
    lab["reported"] += pd.to_timedelta(random.choice([0, 0, 0, 0, 0, 90, 600], len(lab)), "min")
    right = lab.sample(frac=0.06, random_state=1)
    lab.loc[right.index, name] *= random.choice([10, 0.1, 1.05, 1, -1e6], len(right))
    for start in range(len(lab) // 5, len(lab), 130):
        lab.iloc[start : start + 25, 0] += 4 * np.ptp(np.quantile(lab[name], [0.1, 0.9]))
    later = lab.index.diff().median() * random.choice([0.3, 2, 9], len(right))
    lab = pd.concat([lab, right.assign(reported=right.reported + later).iloc[::2]]).sort_values("reported")
    # One result comes with a call.
    rows = process.index.searchsorted(lab.reported)
    rows = np.maximum.accumulate(rows - np.arange(len(rows))) + np.arange(len(rows))
    return process, lab[rows < len(process)].assign(reported=process.index[rows[rows < len(process)]])


@cache
def case(name):
    process, lab, _ = linear_plant(steps=STEPS)
    process["tank"] = np.array(list("AABBAABBC"))[np.arange(STEPS) // 47 % 9]
    lab["y"] += 0.8 * (process.tank == "B") + 0.1 * (process.b - 20) ** 2
    if name == "long dead time":
        lab["y"] += 2 * pd.Series(delayed(process.c.to_numpy(), 310), process.index)
    lab["reported"], end = lab.index + pd.Timedelta("1h"), process.index[CUT]
    sensor = lablag.SoftSensor("y", method="compact", model={"steps": 20}, folds=1, **SENSORS[name])
    sensor.fit(process[:end], lab[lab.reported <= end])
    process.loc[process.index[3000:3020], "tank"] = "a new one"
    return sensor, *troubled(process.iloc[CUT + 1 :], lab[lab.reported > end], np.random.default_rng(0))


def assert_agreement(sensor, process, lab, controller, folder):
    """Compare each step, and give the statuses that were met. Power is lost at each gap, and at some other calls."""
    compact = lablag.export(sensor)[0]
    expected, calls = sensor.predict(process, lab), calls_for(compact, process, lab)
    calls["Restart"] = (calls.Clock.diff() > compact.period_s) | (np.arange(len(calls)) % 101 == 0)
    shown = call_block(compact, controller, calls, folder)
    steps = expected.index.intersection(shown.index)
    expected, shown = expected.loc[steps], shown.loc[steps]
    statuses = shown.Status.astype(int).map(STATUS_WORDS.__getitem__)
    assert (statuses == expected.status).all(), expected[statuses != expected.status].head()
    live, deviation = (statuses != "bad") & (expected.status != "bad"), sensor.fitted.backtests[0].results.values.std()
    errors = shown[["Estimate", "Lower", "Upper"]].to_numpy() - expected[["estimate", "lower", "upper"]].to_numpy()
    assert np.abs(errors[live]).max() < 1e-3 * deviation
    return expected


@pytest.mark.parametrize("controller", EVERY_CONTROLLER)
def test_every_dialect_agrees(controller, tmp_path):
    reasons = " ".join(assert_agreement(*case("formulas"), controller, tmp_path).reason.unique())
    for reason in ("frozen", "spiking", "condition not met", "held too long", "distrusted", "shift", "warming up"):
        assert reason in reasons


@pytest.mark.parametrize(
    "name", [slow_if(one in ("plain", "known gains"), one) for one in SENSORS if one != "formulas"]
)
def test_every_kind_of_sensor_agrees(name, tmp_path):
    assert set(assert_agreement(*case(name), "c", tmp_path).status) == set(STATUS_WORDS)
    assert bool(case(name)[0].summary()["targets"]["y"]["long_dead_times"]) == (name == "long dead time")


def test_a_sensor_that_has_run_since_its_fit_is_exported_as_it_stands(tmp_path):
    sensor, process, lab = case("plain")
    sensor, now = copy.deepcopy(sensor), process.index[700]
    sensor.update(process[:now], lab[lab.reported <= now])
    assert_agreement(sensor, process.iloc[701:], lab[lab.reported > now], "c", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("controller", ["c", pytest.param("matiec", marks=needs_matiec)])
@pytest.mark.parametrize("options", [{}, {"period": "15min", "derived": {"ratio": "reflux_flow / feed_flow"}}])
def test_a_simulated_year(controller, options, tmp_path):
    plant = simulate_column(days=425, seed=3)
    lab = plant.lab[["C4"]].assign(reported=plant.lab.index + pd.Timedelta("2h"))
    end = plant.process.index[0] + pd.Timedelta(days=60)
    sensor = lablag.SoftSensor("C4", method="compact", **options).fit(plant.process[:end], lab[lab.reported <= end])
    process, lab = troubled(plant.process[end:].iloc[1:], lab[lab.reported > end], np.random.default_rng(1))
    assert_agreement(sensor, process, lab, controller, tmp_path)


@needs_shared
@pytest.mark.parametrize("controller", ["c", pytest.param("matiec", marks=needs_matiec)])
def test_the_refinerys_compensated_temperatures_and_reflux_ratio_export_as_they_are(controller, tmp_path):
    process, lab = (lablag.read(SHARED / "exports" / "real" / f"refinery_{name}.xlsx") for name in ("process", "lab"))
    lab = lab.dropna().assign(reported=lambda table: table.index + pd.Timedelta("4h"))
    pressure, end = "'Давление верха С-1101' + 1", pd.Timestamp("2023-03-01")  # noqa: RUF001
    derived = {
        "top": f"pct('Температура 2-ой тарелки С-1101', {pressure}, 4.9, 35)",  # noqa: RUF001
        "middle": f"pct('Температура 9-ой тарелки С-1101', {pressure}, 4.9, 38)",  # noqa: RUF001
        "reflux ratio": "'Расход ЛБ на орошение С-1101' / 'Расход ЛБ от С-1101'",  # noqa: RUF001
    }
    sensor = lablag.SoftSensor(lab.columns[0], method="compact", derived=derived, tags=list(derived), folds=1)
    compact = lablag.export(sensor.fit(process[:end], lab[lab.reported <= end]))[0]
    assert [term.tag for term in compact.derived if term.gain] == list(derived)
    assert not any(term.gain for term in compact.terms)
    assert "In2_Temperatura_2_oy_tarelki_S_1101 : REAL" in compact.code()
    process, lab = process[end:].iloc[1:], lab[(lab.reported > end) & (lab.reported < process.index[-1])]
    lab = lab.assign(reported=process.index[process.index.searchsorted(lab.reported)])
    assert_agreement(sensor, process, lab, controller, tmp_path)
