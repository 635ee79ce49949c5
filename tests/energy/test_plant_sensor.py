"""A flowsheet's sensor from end to end, on the simulated dryer, whose truth is known."""

import copy
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lablag
from helpers import assert_same_estimates
from lablag.energy.present_values import estimate_disturbance
from lablag.energy.support import Support
from lablag.flowsheet.accounts import Accounts, DutyRates
from lablag.models.registry import METHODS
from lablag.plants import simulate_dryer, simulate_vcm
from lablag.report import render_report

RUN, CUT = simulate_dryer(days=46, seed=3), 1000
TABLE, NEW = tomllib.loads(RUN.flowsheet), RUN.process.iloc[CUT:]
DUTIES = ["preheater_duty", "heater_duty", "dryer_duty"]
CALM = [row for row in range(CUT, len(RUN.process)) if (RUN.set_points.iloc[row - 5 : row + 1].nunique() == 1).all()]


def fit(process=RUN.process[:CUT], table=TABLE):
    return lablag.SoftSensor(flowsheet=table, model=METHODS["locgnn"].tiny, folds=1).fit(process)


def with_entry(kind, name, **entry):
    table = copy.deepcopy(TABLE)
    table[kind][name] |= entry
    return table


def advice(sensor, row=CALM[0], **options):
    return sensor.optimize(RUN.process, at=RUN.process.index[row], **options)


@pytest.fixture(scope="module")
def sensor():
    return fit()


def test_it_learns_the_duties_and_its_intervals_hold(sensor):
    estimates = sensor.predict(NEW)
    for duty in DUTIES:
        own = estimates[estimates.target == duty]
        assert (own.estimate - RUN.truth[duty][CUT:]).std() < 0.15 * RUN.truth[duty].std()
        assert 0.7 < NEW[duty].between(own.lower, own.upper).mean() < 1
    assert set(sensor.summary()["targets"]["heater_duty"]["scores"]) == {"sensor", "ridge"}


def test_measured_duties_change_no_estimate_or_interval(sensor):
    estimates = sensor.predict(NEW)
    pd.testing.assert_frame_equal(estimates, sensor.predict(NEW.drop(columns=DUTIES)))
    pd.testing.assert_frame_equal(estimates, sensor.predict(NEW.assign(heater_duty=-NEW.heater_duty)))


def test_nor_do_they_within_a_fold_of_the_backtest(sensor):
    process = RUN.process[:CUT].copy()
    process.loc[process.index[500:], "preheater_duty"] *= 1.3
    assert_same_estimates(sensor.predict(process[400:]), fit(process).predict(process[400:]), 0)


def test_row_by_row_through_a_saved_file_equals_all_at_once(sensor, tmp_path):
    moving = copy.deepcopy(sensor)
    parts = [moving.update(NEW[row : row + 1]) for row in range(5)]
    moving.save(tmp_path / "plant.lablag")
    loaded = lablag.load(tmp_path / "plant.lablag")
    assert len({id(one.members[0].predictor.plant) for one in loaded.fitted.engine.estimators}) == 1
    assert_same_estimates(sensor.predict(NEW), pd.concat([*parts, loaded.update(NEW[5:])]), 1e-6)
    assert advice(loaded) == advice(sensor)


def test_an_explanation_adds_up_and_credits_no_unconnected_tag(sensor):
    found, estimates = sensor.explanations(NEW, target="preheater_duty")[0], sensor.predict(NEW)
    assert found.base + sum(found.tags.values()) == pytest.approx(estimates.estimate.iloc[-3])
    assert found.tags["slurry_flow"] == pytest.approx(0, abs=1e-9) and abs(found.tags["preheat_temp"]) > 0.01


@pytest.mark.parametrize("objective", ["energy", "cost", "co2e"])
def test_advice_holds_on_the_simulator(sensor, objective):
    rates = pd.Series(Accounts.of(sensor.settings.flowsheet).total[objective])
    for row in CALM[::20]:
        found, before = advice(sensor, row, objective=objective), RUN.steady_state(row)
        moves = pd.Series({name: one["move"] for name, one in found["handles"].items()})
        after, saving = RUN.steady_state(row, dict(RUN.set_points.iloc[row] + moves)), found["saving"][objective]
        assert found["outcome"] == "saves"
        assert (before - after)[rates.index] @ rates == pytest.approx(
            saving["saving"], abs=saving["upper"] - saving["lower"]
        )
        assert after.powder_flow == pytest.approx(before.powder_flow, rel=0.005) and after.powder_moisture < 3
        assert all(abs(moves[name]) <= one["step"] + 1e-9 for name, one in TABLE["handles"].items())
        parts = [one[objective] for one in (found["blocks"] | found["streams"]).values() if objective in one]
        assert sum(one["saving"] for one in parts) == pytest.approx(saving["saving"])


def test_sensitivities_are_the_simulators(sensor):
    row, rates = CALM[0], DutyRates.of(sensor.settings.flowsheet).energy
    for name, one in advice(sensor)["handles"].items():
        if name in ("air_flow", "inlet_air_temp"):
            change = RUN.steady_state(row, {name: RUN.set_points[name].iloc[row] + 1}) - RUN.steady_state(row)
            assert one["sensitivities"]["objective"] == pytest.approx(change[DUTIES] @ rates, rel=0.1)
            assert one["sensitivities"]["constraints"]["powder_moisture"] == pytest.approx(
                change.powder_moisture, rel=0.2
            )


def test_a_limit_out_of_reach_is_named_and_one_within_reach_is_restored(sensor):
    moisture = RUN.steady_state(CALM[0]).powder_moisture
    found = advice(sensor, flowsheet=with_entry("constraints", "powder_moisture", limits=[0, 0.2]))
    assert found["infeasible"] == ["the upper limit of powder_moisture"] and "powder_moisture" in found["verdict"]
    assert not any(one["move"] for one in found["handles"].values())
    found = advice(sensor, flowsheet=with_entry("constraints", "powder_moisture", limits=[0, 0.9 * moisture]))
    after = RUN.steady_state(CALM[0], {name: one["advised"] for name, one in found["handles"].items()})
    assert found["outcome"] in ("restores", "saves") and after.powder_moisture < 0.9 * moisture


def misread(factor):
    return NEW.assign(powder_moisture=factor * NEW.powder_moisture)


def settled(row, found):
    return RUN.steady_state(row, set_points(found))


def test_a_meter_that_reads_low_is_named_and_breaks_no_upper_limit(sensor):
    for row in CALM[20::10]:
        found = sensor.optimize(misread(0.85), at=RUN.process.index[row])
        moisture, truth = found["constraints"]["powder_moisture"], settled(row, found).powder_moisture
        assert found["outcome"] == "saves" and moisture["lower"] < truth < 3
        assert moisture["by_model"]["advised"] == pytest.approx(truth, rel=0.05)
        assert moisture["meter_disputed"] and "by its meter" in found["notes"][-1]
    assert not advice(sensor)["constraints"]["powder_moisture"]["meter_disputed"]


def test_a_meter_that_reads_high_breaks_no_lower_limit(sensor):
    row = CALM[-1]
    least = 1.05 * RUN.steady_state(row).powder_moisture
    table = with_entry("constraints", "powder_moisture", limits=[least, np.inf])
    for handle in table["handles"].values():
        handle["step"] /= 100  # too small to get there
    assert sensor.optimize(misread(1.15), at=RUN.process.index[row], flowsheet=table)["outcome"] == "infeasible"


def test_prices_given_to_optimize_decide_between_fuel_and_raw_material(sensor):
    def slurry_used(price):
        table = with_entry("streams", "L-201", price=price)
        found = advice(sensor, objective="cost", flowsheet=table)
        cost = found["streams"]["L-201"]["cost"]
        assert cost["present"] == pytest.approx(float(price.split()[0]) * found["handles"]["slurry_flow"]["present"])
        return found["handles"]["slurry_flow"]["advised"]

    # If it is paid to take slurry, it would rather blow more of the powder out with the exhaust.
    assert slurry_used("400 USD/t") < slurry_used("-4000 USD/t") - 0.1


def test_advice_on_fuel_says_when_it_costs_more(sensor):
    assert "--objective cost" not in str(advice(sensor)["notes"])
    dearer = advice(sensor, flowsheet=with_entry("streams", "L-201", price="-4000 USD/t"))
    assert "--objective cost" in dearer["notes"][-1]


def test_it_says_how_often_the_usual_disturbances_would_break_a_limit(sensor):
    row = CALM[0]
    found = advice(sensor, row)
    truth = np.mean([settled(earlier, found).powder_moisture > 3 for earlier in range(row - 340, row, 4)])
    assert found["constraints"]["powder_moisture"]["share_beyond_limits"] == pytest.approx(truth, abs=0.05)
    assert truth > 0.05 and "powder_moisture beyond its limit" in found["notes"][0]
    looser = advice(sensor, row, flowsheet=with_entry("constraints", "powder_moisture", limits=[0, 30]))
    assert looser["constraints"]["powder_moisture"]["share_beyond_limits"] == 0 and not looser["notes"]


@pytest.mark.slow
def test_an_impurity_that_overshoots_stays_inside_its_limit_on_the_way():
    run = simulate_vcm(days=50, seed=1, faults=False)
    table = tomllib.loads(run.flowsheet)
    limit = table["constraints"]["edc_in_vcm"]["limits"][1] = 1.5 * run.steady_state(-1).edc_in_vcm
    sensor, run = fit(run.process, table), run.moved(-1, {}, 24, drift=False)
    found = sensor.optimize(run.process)
    path = run.moved(-1, set_points(found), 24, drift=False).truth.edc_in_vcm[-24:]
    assert "the overshoot of edc_in_vcm" in found["binding"] and 1.1 * path.iloc[-1] < path.max() < limit


def set_points(found):
    return {name: one["advised"] for name, one in found["handles"].items()}


def after_first_stage(sensor, hours=None):
    first = advice(sensor)
    return first, RUN.moved(CALM[0], set_points(first), hours or round(first["stage"]["wait_s"] / 3600), drift=False)


def test_stages_go_further_within_one_step_and_then_end(sensor):
    fuel, before = DutyRates.of(sensor.settings.flowsheet).energy, RUN.steady_state(CALM[0])
    found, run = after_first_stage(sensor)
    first, savings = found, []
    while found["outcome"] == "saves":
        state = run.steady_state(-1)
        savings.append((before - state)[DUTIES] @ fuel)
        assert found["stage"]["number"] == len(savings) and f"stage {len(savings)}" in found["verdict"]
        assert state.powder_moisture < 3 and state.powder_flow == pytest.approx(before.powder_flow, rel=0.005)
        for name, one in TABLE["handles"].items():
            assert abs(state[name] - first["handles"][name]["present"]) < 1.05 * one["step"]
        found = sensor.optimize(run.process, after=found["stage"]["times"])
        check, so_far = found["stage"]["checks"]["powder_moisture"], found["stage"]["saved_so_far"]
        assert check["as_predicted"] and check["found"] == pytest.approx(state.powder_moisture, rel=0.04)
        assert so_far["saving"] == pytest.approx(savings[-1], abs=so_far["upper"] - so_far["lower"])
        run = run.moved(-1, set_points(found), 30, drift=False)
    assert "The move is complete" in found["verdict"] and found["stage"]["wait_s"] is None
    assert 1 < len(savings) <= 3 and savings[-1] > savings[0]
    assert first["stage"]["heading_saving"] == pytest.approx(savings[-1], rel=0.1)


def test_a_stage_is_not_checked_before_it_has_settled(sensor):
    first, run = after_first_stage(sensor, hours=5)
    found = sensor.optimize(run.process, after=first["time"])
    assert found["outcome"] == "wait" and found["stage"]["times"] == [first["time"]]
    assert not any(one["move"] for one in found["handles"].values())


@pytest.mark.parametrize(("factor", "outcome"), [(0.8, "no saving"), (1.2, "restores")])
def test_a_plant_that_does_not_do_as_predicted_goes_no_further(sensor, factor, outcome):
    first, run = after_first_stage(sensor)
    run.process.loc[run.process.index[CALM[0] + 1 :], "powder_moisture"] *= factor
    found = sensor.optimize(run.process, after=first["time"])
    check = found["stage"]["checks"]["powder_moisture"]
    assert (
        found["outcome"] == outcome and not check["as_predicted"] and "where the model predicts" in found["notes"][-1]
    )
    assert check["found"] == pytest.approx(factor * run.steady_state(-1).powder_moisture, rel=0.04)
    assert found["constraints"]["powder_moisture"]["advised"] < 3


def test_a_simulated_move_that_changes_nothing_repeats_the_truth():
    row = next(row for row in CALM if row + 5 in CALM)
    moved = RUN.moved(row, {}, 5)
    pd.testing.assert_frame_equal(moved.truth, RUN.truth[: row + 6], rtol=1e-6, check_freq=False)
    pd.testing.assert_frame_equal(moved.process[: row + 1], RUN.process[: row + 1], check_freq=False)


@pytest.mark.parametrize("drift", [0.03, 0.1])
def test_a_disturbance_is_known_better_than_by_its_last_reading(drift):
    random = np.random.default_rng(0)
    truth = lfilter([drift], [1, -1.5, 0.55], random.normal(size=(300, 200)))
    estimates, stds = np.array([estimate_disturbance(one) for one in truth + random.normal(0, 0.2, truth.shape)]).T
    error = (estimates - truth[:, -1]).std()
    assert error < 0.17 and stds.mean() == pytest.approx(error, rel=0.2)


def test_a_saving_within_model_error_is_not_advised(sensor):
    table = copy.deepcopy(TABLE)
    for handle in table["handles"].values():
        handle["step"] = 1e-3
    found = advice(sensor, flowsheet=table)
    assert found["outcome"] == "no saving" and found["saving"]["energy"]["saving"] == pytest.approx(0, abs=1e-9)


def test_far_from_the_data_there_is_no_advice(sensor):
    assert sensor.optimize(NEW.assign(ambient_temp=NEW.ambient_temp + 35))["outcome"] == "unsupported"


def test_support_follows_the_joint_data_and_not_each_range():
    random = np.random.default_rng(0)
    along = random.uniform(-2, 2, 500)
    depths = Support.learn(along[:, None] + 0.1 * random.normal(size=(500, 2))).margin(np.array([[1, 1], [1, -1]]))
    assert depths[0] > 0 > depths[1]


def test_handles_that_never_moved_alone_are_held_and_named():
    process, noise = RUN.process[:CUT].copy(), np.random.default_rng(0).normal(0, 0.2, (2, CUT))
    process["idle"], process["twin"], process["fixed"] = 50 + noise[0], process.preheat_temp + noise[1], 3.0
    extra = {name: {"limits": [0, 200]} for name in ("idle", "twin", "fixed")}
    sensor = fit(process, TABLE | {"handles": TABLE["handles"] | extra})
    handles = sensor.optimize(process)["handles"]
    held = {name for name, one in handles.items() if one["held"]}
    assert held == {*extra, "preheat_temp"} and not any(handles[name]["move"] for name in held)

    trust = sensor.summary()["plant"]["trust"]
    assert trust["outcome"] == "limited" and {reason.split()[3][:-1] for reason in trust["reasons"]} == held

    moved = sensor.optimize(process.assign(fixed=4.0))
    assert moved["outcome"] == "unsupported" and moved["handles"]["fixed"]["present"] == 4
    assert "fixed stood at 3 throughout the fit, and is now 4." in moved["notes"]


def test_with_every_handle_held_there_is_no_saving():
    process = RUN.process[:CUT].assign(idle=np.random.default_rng(0).normal(50, 0.2, CUT))
    sensor = fit(process, TABLE | {"handles": {"idle": {"limits": [0, 200]}}})
    assert sensor.optimize(process)["outcome"] == "no saving"
    assert sensor.summary()["plant"]["trust"]["outcome"] == "no advice"


def test_advice_is_not_trusted_if_a_constraint_follows_something_unmeasured(sensor):
    assert sensor.summary()["plant"]["trust"]["outcome"] == "trusted"
    process = RUN.process[:CUT].assign(powder_moisture=RUN.process.powder_moisture[:CUT].to_numpy()[::-1])
    blind = fit(process)
    trust = blind.summary()["plant"]["trust"]
    assert trust["outcome"] == "untrusted" and "changes in powder_moisture" in trust["reasons"][0]
    assert "cannot be trusted" in blind.optimize(process)["notes"][0]


def test_the_fits_page_has_the_mean_accounts_by_block(sensor):
    page, means = render_report(sensor).decode(), RUN.truth[:CUT].mean()
    cells = re.search(r"<th>heater</th>(.*?)</tr>", page)[1]
    fuel = means.heater_duty / 0.88
    assert list(map(float, re.findall(r">([\d.]+)<", cells.replace(",", "")))) == pytest.approx(
        [fuel, 8 * fuel, 50.34 * fuel], rel=0.01
    )
    assert "Stream L-201" in page and "Its advice can be trusted," in page


def test_a_quality_from_the_lab_may_stand_on_few_rows():
    process = RUN.process.assign(powder_moisture=RUN.process.powder_moisture[::8])
    found = fit(process[:CUT]).optimize(process[: CALM[0] + 1])
    after = RUN.steady_state(CALM[0], {name: one["advised"] for name, one in found["handles"].items()})
    assert found["outcome"] == "saves" and after.powder_moisture < 3


def test_bad_input_is_refused(sensor):
    for call, words in [
        (lambda: fit(RUN.process.drop(columns="exhaust_temp")), "stream .* names the tag 'exhaust_temp'"),
        (lambda: lablag.SoftSensor(method="locgnn"), "--flowsheet"),
        (lambda: lablag.SoftSensor("heater_duty", flowsheet=TABLE), "Leave out --target"),
        (lambda: advice(sensor, objective="money"), "no objective 'money'"),
        (lambda: sensor.optimize(NEW, at="2020-01-01"), "no step at 2020"),
        (lambda: sensor.optimize(NEW, after=RUN.process.index[500]), "needs the readings from before the first"),
        (lambda: sensor.optimize(NEW, after=NEW.index[-1]), "no readings after the stage of"),
        (lambda: sensor.optimize(NEW.assign(air_flow=np.nan)), "'air_flow' is missing"),
        (lambda: advice(sensor, flowsheet=TABLE | {"disturbances": []}), "differ from those of the fit"),
    ]:
        with pytest.raises(lablag.InputError, match=words):
            call()


def test_the_commands(run):
    run("simulate", "dryer", "-o", ".")
    Path("flowsheet.toml").write_text(RUN.flowsheet.replace('name = "', 'name = "<b>'), encoding="utf-8")
    tiny = "--model", "epochs=2", "--model", "hidden=4", "--folds", 1
    assert run("tune", "process.csv", "--flowsheet", "flowsheet.toml", "--trials", 2, *tiny).code == 0
    assert "ridge regression" in run("fit", "--settings", "tuned.toml", "-o", "plant.lablag").out
    page = Path("plant.html").read_text(encoding="utf-8")
    assert "Energy model of &lt;b&gt;" in page and "Mass balances" in page
    assert "Whole plant" in run("optimize", "plant.lablag", "process.csv").out
    assert json.loads(run("optimize", "plant.lablag", "process.csv", "--json").out)["saving"]["co2e"]["lower"] > 0
    asked = "optimize", "plant.lablag", "process.csv"
    shown = run(*asked, "--at", "2026-02-09T12:00", "-o", "advice.html").out
    page = Path("advice.html").read_text(encoding="utf-8")
    assert "--after 2026-02-09T12:00:00" in shown and "--after 2026-02-09T12:00:00" in page
    assert "Advice for &lt;b&gt;" in page and "More is prevented by" in page and "Stream L-204" in page
    later = json.loads(run(*asked, "--after", "2026-02-09T12:00:00", "--json", "-o", "advice.html").out)
    assert later["stage"]["times"][0] == "2026-02-09T12:00:00" and later["stage"]["saved_so_far"]
    assert "would replace" in run(*asked, "-o", "process.csv").err


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["vcm", "dryer"])
def test_advice_from_many_starts(plant):
    from benchmarks.locgnn.advice import SEEDS, summary, trial

    found = summary(pd.concat([trial(plant, seed, ["held"]) for seed in SEEDS]))
    assert found["starts"] == 144 and found["limits broken at any stage"] == 0
    assert found["share of hours beyond a limit"] < 0.001
    assert found["share of the possible saving"] >= 0.85 and found["worst production error at any stage"] <= 0.0125
    assert found["energy rose at the first stage"] == 0 and 0.8 <= found["first stage inside the 90% interval"] <= 0.99
