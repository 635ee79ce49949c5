"""One sensor for batches that run side by side."""

import numpy as np
import pandas as pd
import pytest

import lablag
from kettle import HOUR, STEP, TABLE, sensor, two_units
from lablag import InputError

PROCESS, LAB, LISTED = two_units(2 * HOUR)
CUT = TABLE.start[9] + 20 * STEP
RUNNING = PROCESS.dropna(subset="batch")


def fit(process=PROCESS, lab=LAB, **options):
    return sensor(**{"batch": "batch", "exclude": "reactor"} | options).fit(process, lab)


@pytest.fixture(scope="module")
def fitted():
    return fit(PROCESS[:CUT], batch_table=LISTED.drop(columns="reactor"))


def later(estimates):
    return estimates[estimates.index > CUT].set_index("batch", append=True).sort_index()


def test_each_row_has_the_estimate_of_its_own_batch(fitted):
    estimates = fitted.predict(PROCESS, LAB)
    assert sorted(zip(estimates.index, estimates.batch, strict=True)) == sorted(RUNNING.batch.items())
    results = LAB[LAB.time > CUT].set_index(["time", "batch"]).titre
    errors = later(estimates).estimate[results.index] - results
    assert {name[0] for name in results.index.levels[1]} == {"B", "C"}
    assert errors.abs().max() < 0.1 * results.std()  # also in the batches that were running at the cut
    assert estimates.estimate[(estimates.index <= CUT) & (estimates.batch == "C5")].isna().all()


def test_it_learns_from_the_batches_that_had_ended(fitted):
    ended = LISTED[(LISTED.end < CUT - HOUR) & (LISTED.reactor == "R2")]
    assert len(fitted.fitted.engine.history.starts) == 10 + len(ended)
    assert set(ended.batch) <= set(fitted.fitted.envelopes[0].names)


@pytest.mark.parametrize("hours", [1, 9])
def test_no_estimate_knows_what_came_later(fitted, hours):
    now = CUT + hours * HOUR
    known = later(fitted.predict(PROCESS[:now], LAB[LAB.time + HOUR <= now]))
    pd.testing.assert_frame_equal(known, later(fitted.predict(PROCESS, LAB)).loc[known.index])


def test_the_backtest_knows_nothing_that_another_unit_did_later():
    now = TABLE.start[9]
    process = PROCESS.assign(feed=PROCESS.feed.mask((PROCESS.index > now) & (PROCESS.reactor == "R2"), 2.0))
    lab = LAB.assign(titre=LAB.titre.mask((LAB.time + HOUR > now) & LAB.batch.str.startswith("C"), 9.0))
    plain, changed = fit(folds=3).backtest()[0], fit(process, lab, folds=3).backtest()[0]
    pd.testing.assert_frame_equal(plain[:now], changed[:now])
    assert len(plain[:now]) > 50
    assert not plain.equals(changed)


@pytest.mark.parametrize("offset", ["0min", "3min"])
def test_rows_of_two_batches_are_never_averaged(offset):
    process, lab, _ = two_units(pd.Timedelta(offset))
    estimates = fit(process[:CUT], lab, period="20min", repeats="mean").predict(process, lab)
    ends = later(estimates).estimate.groupby("batch").last()
    finals = lab.groupby("batch").titre.last()[ends.index]
    assert np.abs(ends - finals).median() < 0.25 * finals.std()


def test_a_file_each_and_results_without_times(tmp_path):
    for name, rows in RUNNING.groupby("batch"):
        rows[["feed", "level"]].to_csv(tmp_path / f"{name}.csv")
    lab = LAB.assign(time=LAB.time.mask(LAB.index % 4 == 3))
    by_file = sensor(batch_per_file=True, train_until=CUT).fit(tmp_path, lab).predict(tmp_path, lab)
    by_column = fit(train_until=CUT).predict(PROCESS, lab)
    pd.testing.assert_frame_equal(later(by_file), later(by_column))


def test_what_follows_one_batch_asks_for_a_unit(tmp_path):
    fit(PROCESS[:CUT], exclude=None).save(tmp_path / "s.lablag")
    new, at = PROCESS[TABLE.start[11] :], LISTED.end.iloc[-2]
    with pytest.raises(InputError, match=r"side by side.*--unit"):
        lablag.load(tmp_path / "s.lablag").update(new, LAB)
    for unit in ("reactor=R2", "batch=C13"):
        estimates = lablag.load(tmp_path / "s.lablag", unit=unit).update(new, LAB)
        assert estimates.estimate[at] == pytest.approx(LAB.titre.iloc[-5], rel=0.1)


def test_a_result_without_a_batch_and_a_mistyped_name_are_refused():
    with pytest.raises(InputError, match="names no batch, and several ran at once"):
        fit(lab=LAB.drop(columns="batch"))
    slip = (PROCESS.index == TABLE.start[3] + HOUR) & (PROCESS.reactor == "R1")
    with pytest.raises(InputError, match="'B44' overlap"):
        fit(PROCESS.assign(batch=PROCESS.batch.mask(slip, "B44")))
