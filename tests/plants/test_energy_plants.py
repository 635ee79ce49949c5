import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from lablag._utils.errors import InputError
from lablag.plants import PLANTS, simulate_dryer, simulate_vcm
from lablag.plants.balances import STEPS_PER_HOUR

DAYS = 8


@pytest.fixture(scope="module", params=["vcm", "dryer"])
def simulate(request):
    return PLANTS[request.param]


@pytest.fixture(scope="module")
def plant(simulate):
    return simulate(DAYS, faults=False)


def duties(layout):
    return [duty for block in layout["blocks"].values() for duty in block["duties"]]


def at_position(plant, position):
    return {handle: plant.plant.value(handle, position) for handle in plant.set_points}


@pytest.mark.parametrize(
    ("simulate", "rows", "inputs", "duty_count", "blocks"),
    [(simulate_vcm, 2000, 22, 9, 7), (simulate_dryer, 1000, 11, 3, 3)],
)
def test_the_default_record_has_the_papers_size_and_is_usually_on_specification(
    simulate, rows, inputs, duty_count, blocks
):
    plant = simulate()
    layout = tomllib.loads(plant.flowsheet)
    assert (len(duties(layout)), len(layout["blocks"])) == (duty_count, blocks)
    assert plant.process.shape == (rows, inputs + duty_count + len(layout["constraints"]))
    assert all(tag in plant.flowsheet for tag in plant.process)
    on_specification = [plant.truth[tag].between(*rule["limits"]) for tag, rule in layout["constraints"].items()]
    assert 0.7 < np.all(on_specification, axis=0).mean() < 0.99
    for tag, handle in layout["handles"].items():
        assert plant.set_points[tag].between(*handle["limits"]).all()
        assert np.ptp(plant.set_points[tag]) > 0.7 * np.ptp(handle["limits"])


@pytest.mark.parametrize("conserved", ["mass", "energy"])
def test_balances_close_at_steady_state_and_with_accumulation(plant, conserved):
    tuning_data = plant.given.loc[plant.given.index.repeat(STEPS_PER_HOUR)].to_dict("records")
    followed = plant.balances.follow(plant.balances.settle(tuning_data[0]), tuning_data)
    entering, leaving, held = np.array([getattr(balance, conserved) for _, balance in followed]).T
    assert entering[0] == pytest.approx(leaving[0], rel=1e-9)
    gained = (entering - leaving)[:-1] / STEPS_PER_HOUR
    assert np.ptp(held) > 1
    # Exact, but for the dryer's heat: it holds a product of two states, which Euler's method follows to first order.
    np.testing.assert_allclose(gained.cumsum(), held[1:] - held[0], atol=3e-3 * np.ptp(held))


def test_blocks_with_every_flow_metered_balance_in_the_readings(plant):
    layout, steady, checked = plant.plant.layout, plant.steady_state(50), 0
    for block in layout["blocks"]:
        sides = [
            [stream for stream in layout["streams"].values() if stream.get(end) == block] for end in ("to", "from")
        ]
        if all("flow" in stream for side in sides for stream in side):
            entering, leaving = (sum(steady[stream["flow"]["tag"]] for stream in side) for side in sides)
            assert entering == pytest.approx(leaving, rel=1e-9)
            checked += 1
    assert checked >= 2


def test_a_trial_keeps_the_record_and_settles_on_the_steady_state(simulate, plant):
    moves = at_position(plant, 0.2)
    record, trial = simulate(DAYS), simulate(DAYS, set_points=moves)
    pd.testing.assert_frame_equal(trial.process.iloc[:-48], record.process, check_exact=True)
    assert trial.set_points.iloc[-1].to_dict() == moves
    # The EDC recycle is the slowest to settle: its time constant is about six hours.
    np.testing.assert_allclose(trial.truth.iloc[-1], record.steady_state(-1, moves), rtol=2e-3)


def test_the_steady_state_is_smooth(plant):
    states = np.array([plant.steady_state(50, at_position(plant, 1e-6 * step)) for step in range(5)])
    assert np.abs(np.diff(states, 2, axis=0) / states[0]).max() < 1e-9


def test_the_least_fuel_is_not_at_a_corner_and_a_quality_binds(plant):
    layout, handles = plant.plant.layout, list(plant.set_points)
    production = layout["streams"][layout["production"]]["flow"]["tag"]
    bought = [duty for duty in duties(layout) if duty["utility"] != "none"]

    def steady(positions):
        return plant.steady_state(
            50, dict(zip(handles, map(plant.plant.value, handles, positions, strict=True), strict=True))
        )

    def fuel(positions):
        state = steady(positions)
        return sum(state[duty["tag"]] / layout["utilities"][duty["utility"]]["efficiency"] for duty in bought)

    def margins(positions):
        state = steady(positions)
        return np.log([rule["limits"][1] / state[tag] for tag, rule in layout["constraints"].items()])

    middle = np.zeros(len(handles))
    made = steady(middle)[production]
    best = minimize(
        fuel,
        middle,
        method="SLSQP",
        bounds=[(-1, 1)] * len(handles),
        constraints=[{"type": "eq", "fun": lambda x: steady(x)[production] - made}, {"type": "ineq", "fun": margins}],
        options={"eps": 1e-6, "ftol": 1e-4},
    )
    assert best.success
    assert margins(best.x).min() == pytest.approx(0, abs=1e-3)
    # Production and the binding quality pin two handles. A third lies inside by a trade-off alone.
    assert (np.abs(best.x) < 0.95).sum() >= 3


def test_a_seed_fixes_the_data_and_faults_are_few(simulate, plant):
    pd.testing.assert_frame_equal(simulate(DAYS, faults=False).process, plant.process, check_exact=True)
    assert not simulate(DAYS, seed=1).truth.equals(plant.truth)
    faulty = simulate(DAYS).process
    assert faulty.isna().any().sum() == 1
    assert 5 < (faulty != plant.process).sum(axis=None).sum() < 20


def test_mismatch_changes_the_physics_and_spread_the_moves(simulate, plant):
    wrong = simulate(DAYS, mismatch=0.15)
    assert wrong.given.equals(plant.given)
    assert 0.005 < (wrong.truth / plant.truth - 1).filter(like="duty").abs().max(axis=None) < 1
    wide = simulate(DAYS, spread=2)
    assert (wide.set_points.std() > 1.5 * plant.set_points.std()).all()
    assert np.isfinite(wide.truth).all(axis=None)


def test_simulate_writes_a_flowsheet_and_names_the_next_command(run):
    outcome = run("simulate", "vcm", "-o", ".", "--days", 2)
    assert "lablag fit process.csv --method locgnn --flowsheet flowsheet.toml -o plant.lablag" in outcome.out
    assert len(pd.read_csv("process.csv")) == len(pd.read_csv("truth.csv")) == 48
    assert tomllib.loads(Path("flowsheet.toml").read_text())["name"] == "Vinyl chloride plant"


def test_simulate_tries_set_points(run):
    words = ("simulate", "dryer", "-o", ".", "--set", "air_flow=150", "--set", "inlet_air_temp=345")
    assert "powder_moisture" in run(*words).out
    trial = json.loads(run(*words, "--json").out)
    assert trial["after"]["heater_duty"] > trial["before"]["heater_duty"]
    assert trial["after"]["powder_moisture"] < trial["before"]["powder_moisture"]
    assert len(pd.read_csv(trial["process"])) == 1048


@pytest.mark.parametrize(
    ("plant_name", "move", "remedy"),
    [
        ("dryer", "airflow=130", "Did you mean 'air_flow'"),
        ("dryer", "air_flow=1e6", "can be simulated from"),
        ("dryer", "air_flow=nan", "can be simulated from"),
        ("dryer", "air_flow", "TAG=VALUE"),
        ("column", "feed_flow=1", "no set points"),
    ],
)
def test_a_bad_set_point_is_refused(run, plant_name, move, remedy):
    outcome = run("simulate", plant_name, "-o", ".", "--set", move)
    assert outcome.code == 2
    assert remedy in outcome.err


@pytest.mark.parametrize("option", ["spread", "mismatch"])
def test_absurd_options_are_refused(option):
    with pytest.raises(InputError, match=option):
        simulate_dryer(**{option: 9})
