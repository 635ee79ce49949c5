"""The forecast of a batch's end, on a kettle whose final quality is known from its feed and from its own offset."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, rmse
from lablag.live import views
from lablag.live.upkeep import running
from lablag.report.sensor_page import render_report
from lablag.storage.archive import pack
from plant_site import results, rows, write_site

FORECAST = ["forecast", "forecast_lower", "forecast_upper"]
STEPS, IDLE = 25, 4


def kettle(batches=36):
    """The quality is twice what has been fed, plus an offset that only an assay shows. Lengths vary by a step."""
    random, parts = np.random.default_rng(0), []
    for number in range(batches):
        length = STEPS + number % 2
        feed = random.uniform(2, 4) + 0.05 * random.normal(size=length)
        quality = 2 * feed.cumsum() / 6 + random.normal()
        rest = {"jacket": 80 + random.normal(size=length), "step": range(length), "final": quality[-1]}
        batch = pd.DataFrame(
            {"lot": f"L{number}", "feed": feed, "y": quality + 0.03 * random.normal(size=length), **rest}
        )
        parts += [batch, pd.DataFrame({"feed": [0.0] * IDLE, "jacket": 20 + random.normal(size=IDLE)})]
    table = pd.concat(parts)
    return table.set_axis(pd.date_range("2025-01-01", periods=len(table), freq="20min", name="time"))


TABLE = kettle()
PROCESS = TABLE[["lot", "feed", "jacket"]]
IS_LAST = TABLE.lot.notna() & TABLE.lot.shift(-1).isna()
LABS = {
    "dense": TABLE.loc[IS_LAST | (TABLE.step % 2 == 0), ["y"]],
    "assays": TABLE.loc[IS_LAST | TABLE.step.isin([6, 14]), ["y"]],
    "one": TABLE.loc[IS_LAST, ["y"]],
}
STARTS = TABLE.index[TABLE.step == 0]
CUT = STARTS[24]
NEW, LAB = PROCESS[CUT:], LABS["assays"]


@cache
def _fitted(lab, batches):
    until = STARTS[batches] - pd.Timedelta("20min")
    return lablag.SoftSensor("y", "1h", batch="lot", method="pls", include="feed", folds=2).fit(
        PROCESS[:until], LABS[lab][:until]
    )


def fitted(lab="assays", batches=24):
    return copy.deepcopy(_fitted(lab, batches))


def at_step(given, step):
    return given.join(TABLE).query("step == @step")


def test_the_feed_tells_most_of_the_end_and_an_assay_the_rest():
    given = fitted().predict(NEW, LAB)
    early, late = at_step(given, 4), at_step(given, 18)
    # The final value varies by 5, of which the offset leaves 1 until it is assayed, and the unknown length 0.5.
    assert rmse(early.forecast, early.final) < 1.7
    assert rmse(late.forecast, late.final) < 0.8
    widths = (given.forecast_upper - given.forecast_lower).groupby(TABLE.lot)
    assert (widths.diff().dropna() < 1e-9).all()
    assert (widths.last() < 0.7 * widths.first()).all()
    assert given.join(TABLE).dropna().eval("forecast_lower < final < forecast_upper").mean() > 0.8
    assert given.forecast.isna().equals(given.status == "bad")
    assert given.forecast[NEW.lot.isna()].isna().all()


def test_with_one_result_a_batch_the_end_is_forecast_but_an_early_estimate_is_not_good():
    given = fitted("one").predict(NEW, LABS["one"])
    early = at_step(given, 8)
    assert rmse(early.forecast, early.final) < 1.7
    assert (early.status == "uncertain").all()
    assert early.reason.str.contains("no batch has had a lab result this early").all()
    assert not at_step(given, 24).reason.str.contains("this early").any()


def test_three_batches_give_the_usual_change_with_a_wide_interval_and_later_ones_teach_it():
    given = fitted("dense", 3).predict(PROCESS[STARTS[3] :], LABS["dense"])
    first, rises = given.loc[STARTS[3]], LABS["one"].y.iloc[:3].to_numpy() - TABLE.y[STARTS[:3]].to_numpy()
    assert first.forecast - first.estimate == pytest.approx(rises.mean(), abs=0.05)
    # Student's interval for a new value is 2.92 * sqrt(4 / 3) deviations each way.
    assert first.forecast_upper - first.forecast > 3.37 * rises.std(ddof=1)
    late = at_step(given[CUT:], 18)
    assert rmse(late.forecast, late.final) < 1


@pytest.mark.parametrize("batches", [3, 24])
def test_the_forecast_meets_the_estimate_at_an_age_by_which_all_batches_had_ended(batches):
    own = PROCESS[STARTS[batches] :].iloc[:STEPS]
    overdue = own.iloc[np.minimum(np.arange(STEPS + 6), STEPS - 1)].set_axis(PROCESS[own.index[0] :].index[: STEPS + 6])
    given = fitted("dense", batches).predict(overdue, LABS["dense"][: own.index[-1]])
    assert given.forecast.iloc[2] > given.estimate.iloc[2] + 10
    assert given.forecast.iloc[-1] == pytest.approx(given.estimate.iloc[-1], abs=0.01)


def test_an_estimate_far_from_any_age_that_is_sampled_is_not_leant_on():
    forecaster = fitted().fitted.engine.forecasters[0]
    gains = np.interp(np.array([3, 10, 19, 25]) * 20 * 60e9, forecaster.ages, forecaster.model.estimate_gain)
    assert (gains > 0).tolist() == [False, False, False, True]  # the assays are at the steps 6 and 14, and at the end
    assert not fitted("one").fitted.engine.forecasters[0].model.estimate_gain.any()


def test_no_forecast_uses_the_future_or_depends_on_blocks_or_a_restart(tmp_path):
    sensor = fitted()
    at_once = sensor.predict(NEW[:100], LAB)
    parts = [sensor.update(NEW[:20], LAB[: NEW.index[19]])]
    parts += [sensor.update(NEW[row : row + 1], LAB[: NEW.index[row]]) for row in range(20, 45)]
    sensor.save(tmp_path / "y.lablag")
    parts.append(lablag.load(tmp_path / "y.lablag").update(NEW[45:100], LAB))
    assert_same_estimates(at_once[FORECAST], pd.concat(parts)[FORECAST], 1e-6)


def test_a_corrected_final_result_is_learned_as_if_it_had_been_right():
    right = LAB.assign(reported=LAB.index + HOUR)
    wrong, sample = right.copy(), LABS["one"].index[25]
    wrong.loc[sample, "y"] += 0.3
    mended = pd.concat([wrong, right.loc[[sample]].assign(reported=STARTS[28] - HOUR)])
    with_error, without = (fitted().predict(NEW, lab)[FORECAST] for lab in (mended, right))
    assert (with_error - without).abs().max().max() > 1e-4
    assert_same_estimates(with_error[STARTS[28] :], without[STARTS[28] :], 1e-6)


def test_a_reset_forgets_the_batches_since_training():
    taught, untaught = fitted(), fitted()
    taught.update(NEW[: STARTS[30]], LAB[: STARTS[30]])
    untaught.update(NEW[: STARTS[30]], LAB[: STARTS[30]] + 0.2)
    for sensor in (taught, untaught):
        sensor.fitted.reset_feedback()
    assert_same_estimates(*(one.update(NEW[STARTS[30] :][1:20])[FORECAST] for one in (taught, untaught)), 1e-6)


def test_the_summary_scores_the_forecasts_that_the_backtest_gave():
    sensor = fitted()
    target = sensor.summary()["targets"]["y"]
    scores, given = target["end_forecast"], sensor.predict(PROCESS[:CUT][:-1])
    finals = LABS["one"].y
    scored = finals[:CUT].iloc[-scores["batches_scored"] :]
    assert [row["progress"] for row in scores["by_progress"]] == [0.1, 0.25, 0.5, 0.75, 0.9, 1.0]
    assert scores["by_progress"][-1]["rmse"] == pytest.approx(rmse(given.forecast[scored.index], scored))
    usual = finals.expanding().mean().shift()[scored.index]
    assert scores["by_progress"][0]["usual_rmse"] == pytest.approx(rmse(usual, scored))
    assert "beats the usual final value from" in scores["verdict"]
    assert target["forecast"] is None
    assert "Forecast of the batch's end" in render_report(sensor).decode()


def test_the_service_publishes_the_forecast_without_a_time(tmp_path):
    config = write_site(tmp_path, pack(fitted().fitted))
    for part in (NEW[:15], NEW[15:45]):
        with running(config) as service:
            service.lab.post("y", results(LAB[CUT:]), "test")
            service.post_rows(
                [(time, {tag: one for tag, one in row.items() if pd.notna(one)}) for time, row in rows(part)]
            )
            found = pd.DataFrame(views.history(service, "y", None, None, None, 1000)["estimates"])
    assert "forecast_time" not in found
    np.testing.assert_allclose(found[FORECAST], fitted().predict(NEW[:45], LAB)[FORECAST], atol=1e-4)
