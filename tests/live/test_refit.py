import json
from pathlib import Path

import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, linear_plant, rmse
from lablag.live import views
from lablag.live.upkeep import running
from plant_site import CUT, NEW, NEW_LAB, PROCESS, predicted, published, results, rows, wait_until, write_site

LATER, LATER_LAB, LATER_TRUTH = (table[PROCESS.index[CUT] :] for table in linear_plant(steps=1700, seed=1))
CHANGED = 3 * LATER.c  # a tag that did not matter now does
CHANGED_LAB = LATER_LAB.add(CHANGED[LATER_LAB.index], axis=0)


def test_a_journal_is_a_file_like_any_other(run, tmp_path):
    with running(write_site(tmp_path)) as service:
        service.lab.post("y", results(), "test")
        service.post_rows(rows(NEW))
        assert run("fit", "journal.sqlite", "--target", "y", "--method", "lasso", "--folds", 1).code == 0
    replayed = lablag.load("y.lablag").predict("journal.sqlite#y")
    assert_same_estimates(replayed, predicted(tmp_path))
    same = lablag.SoftSensor("y", "1h", "lasso", folds=1).fit(NEW, NEW_LAB)
    assert lablag.load("sensor.lablag").summary()["targets"]["y"]["scores"] == same.summary()["targets"]["y"]["scores"]
    assert "400 rows" in run("inspect", "journal.sqlite").out
    assert "Did you mean 'y'" in run("inspect", "journal.sqlite#yy").err


def test_a_better_challenger_takes_over_without_a_gap_and_can_be_sent_back(run, tmp_path):
    def versions_taken(count):
        return sum(one["kind"] == "version" for one in views.notices(service, "y", 99)) == count

    with running(write_site(tmp_path)) as service:
        first = Path("y.lablag").read_bytes()
        service.lab.post("y", results(CHANGED_LAB), "test")
        service.post_rows(rows(LATER[:800]))
        assert "--promote would replace it" in run("refit", "y.lablag", "journal.sqlite").out
        assert Path("y.lablag").read_bytes() == first
        assert json.loads(run("refit", "y.lablag", "journal.sqlite", "--promote", "--json").out)["promoted"]
        service.post_rows(rows(LATER[800:810]))
        wait_until(lambda: versions_taken(1))
        service.post_rows(rows(LATER[810:1000]))
        assert run("refit", "y.lablag", "--undo").code == 0 and Path("y.lablag").read_bytes() == first
        wait_until(lambda: versions_taken(2))
        service.post_rows(rows(LATER[1000:]))
        found = published(service)
    assert found.index.equals(pd.DatetimeIndex(LATER.index).as_unit("ns"))
    assert rmse(found.estimate[810:1000], LATER_TRUTH + CHANGED) < 0.1 * rmse(
        found.estimate[:800], LATER_TRUTH + CHANGED
    )
    assert_same_estimates(found[1000:], predicted(tmp_path, LATER, CHANGED_LAB)[1000:])


def test_a_challenger_that_is_no_better_is_not_promoted(run, tmp_path):
    write_site(tmp_path)
    first = Path("y.lablag").read_bytes()
    LATER[:400].to_csv("later.csv")
    LATER_LAB.to_csv("lab.csv")
    assert "is unchanged" in run("refit", "y.lablag", "later.csv", "--lab", "lab.csv", "--promote").out
    assert Path("y.lablag").read_bytes() == first and run("refit", "y.lablag", "--undo").code == 2
    with pytest.raises(lablag.InputError, match="Wait for more"):
        lablag.refit(lablag.load("y.lablag"), LATER[:130], LATER_LAB)


def test_the_results_that_judge_a_challenger_never_train_it(tmp_path):
    write_site(tmp_path)
    sensor, spoilt = lablag.load(tmp_path / "y.lablag"), CHANGED_LAB.copy()
    spoilt.iloc[-60:] *= 1.1
    one, other = (lablag.refit(sensor, LATER, lab)[0].summary() for lab in (CHANGED_LAB, spoilt))
    assert one == other
