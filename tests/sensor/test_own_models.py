"""A user's own regressor is a method like any other, and opening its file runs no code."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

import lablag
from helpers import assert_same_estimates, fit_until, rmse
from lablag import InputError, SoftSensor
from lablag.live.upkeep import running
from lablag.models import Lasso
from lablag.storage.archive import pack
from lablag.storage.estimators import _is_known
from plant_site import CUT, LAB, NEW, PROCESS, TRUTH, published, results, rows, write_site

KNOWN = {
    "pipeline": make_pipeline(StandardScaler(), SelectKBest(f_regression, k=40), Ridge(0.1)),
    "lightgbm": LGBMRegressor(n_estimators=40, min_child_samples=3, verbose=-1, n_jobs=1),
    "xgboost": XGBRegressor(n_estimators=20, n_jobs=1),
    "forest": RandomForestRegressor(10),
    "histogram": HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=3),
    "neighbours": KNeighborsRegressor(3, algorithm="kd_tree"),
    "lablag": Lasso(0.01),
}


class HomeMade(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.gains_ = np.linalg.solve(X.T @ X + 0.1 * np.eye(X.shape[1]), X.T @ y)
        return self

    def predict(self, X):
        return X @ self.gains_


HOME_MADE = f"{__name__}.HomeMade"


def fitted(method, **options):
    return fit_until(CUT, PROCESS, LAB, method=method, **options)


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_librarys_regressor_learns_the_plant_and_opens_with_a_plain_load(name, tmp_path):
    sensor = fitted(KNOWN[name])
    estimates = sensor.predict(NEW, LAB)
    assert rmse(estimates.estimate, TRUTH) < 0.8 * TRUTH.std()
    assert not [one for one in vars(KNOWN[name]) if one.endswith("_")]  # the user's own object is not fitted
    sensor.save(tmp_path / "y.lablag")
    loaded = lablag.load(tmp_path / "y.lablag")
    assert_same_estimates(loaded.predict(NEW, LAB), estimates)
    assert json.dumps(loaded.summary()) == json.dumps(sensor.summary())
    assert type(clone(loaded).get_params()["method"]) is type(KNOWN[name])


def test_it_gets_what_the_same_built_in_model_gets_and_works_row_by_row(tmp_path):
    own, built_in = fitted(Lasso(0.01)), fitted("lasso", model={"alpha": 0.01})
    assert_same_estimates(own.predict(NEW, LAB), built_in.predict(NEW, LAB))
    sensor = fitted(KNOWN["pipeline"], model={"ridge__alpha": 0.5})
    assert sensor.fitted.engine.estimators[0].members[0].predictor.estimator[-1].alpha == 0.5
    whole = sensor.predict(NEW[:30], LAB)
    assert_same_estimates(pd.concat([sensor.update(NEW.iloc[[row]], LAB) for row in range(30)]), whole)
    lablag.write_report(sensor, tmp_path / "y.html")
    assert "<b>Ridge</b>" in (tmp_path / "y.html").read_text(encoding="utf-8")


def test_the_regressors_parameters_are_the_sensors_too():
    sensor = SoftSensor("y", "1h", model := Ridge(0.1))
    assert sensor.get_params()["method__alpha"] == 0.1
    assert clone(sensor).set_params(method__alpha=3).settings.method.alpha == 3 and model.alpha == 0.1
    with pytest.raises(InputError, match="does not take 'method__alfa'"):
        sensor.set_params(method__alfa=3)


def test_compare_tells_two_models_of_one_class_apart():
    found = lablag.compare(PROCESS, LAB, target="y", lab_delay="1h", method=["pls", Ridge(0.1), Ridge(1e4)], folds=1)
    errors = {one["method"]: one["rmse"] for one in found["targets"]["y"]["methods"] if not one["baseline"]}
    assert errors.keys() == {"pls", "Ridge", "Ridge 2"} and errors["Ridge"] < errors["Ridge 2"] / 2


def test_a_refit_and_a_search_keep_the_users_model():
    challenger, _ = lablag.refit(fitted(Ridge(0.1)), PROCESS, LAB)
    assert challenger.get_params()["method"].alpha == 0.1
    found = lablag.tune(PROCESS, LAB, target="y", lab_delay="1h", method=Ridge(0.1), trials=2, folds=1)
    assert found["method"] == "Ridge" and SoftSensor(**found["options"]).get_params()["method"].alpha == 0.1


def test_an_unknown_class_needs_trust_in_python_on_the_command_line_and_in_service(run, tmp_path):
    sensor = fitted(HomeMade())
    config = write_site(tmp_path, pack(sensor.fitted), {"trust": [HOME_MADE]})
    with pytest.raises(InputError, match=f"{HOME_MADE}.*trust"):
        lablag.load("y.lablag")
    expected = lablag.load("y.lablag", trust=[HOME_MADE]).predict(NEW, LAB)
    NEW.to_csv("new.csv")
    assert run("predict", "y.lablag", "new.csv").code == 2
    assert run("predict", "y.lablag", "new.csv", "--trust", HOME_MADE).code == 0
    for part in (NEW[:100], NEW[100:]):  # the second start opens a checkpoint
        with running(config) as service:
            service.lab.post("y", results(), "test")
            service.post_rows(rows(part))
            found, notices = published(service), service.journal.notices("y", 9)
    assert_same_estimates(found, expected, 1e-6)
    assert not notices


def test_a_function_in_a_pipeline_is_not_trusted_just_because_a_known_module_imports_it(tmp_path):
    fitted(make_pipeline(FunctionTransformer(np.nan_to_num), Ridge())).save(tmp_path / "y.lablag")
    with pytest.raises(InputError, match="nan_to_num"):
        lablag.load(tmp_path / "y.lablag")
    assert not any(map(_is_known, ["sklearn.metrics._scorer.partial", "lablag.cli.main", "os.system"]))


def test_a_lambda_fits_but_cannot_be_saved_and_a_non_regressor_is_refused(tmp_path):
    sensor = fitted(make_pipeline(FunctionTransformer(lambda x: x), Ridge()))
    with pytest.raises(InputError, match="cannot be saved"):
        sensor.save(tmp_path / "y.lablag")
    assert not list(tmp_path.iterdir())
    for method in (Ridge, StandardScaler(), 3):
        with pytest.raises(InputError, match="regressor"):
            SoftSensor("y", "1h", method)


@pytest.mark.slow
def test_another_package_registers_a_method(tmp_path):
    (tmp_path / "plugged.py").write_text("from sklearn.linear_model import Ridge\nclass Plugged(Ridge): ...\n")
    (info := tmp_path / "plugged-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[lablag.methods]\nplugged = plugged:Plugged\n")
    PROCESS.to_csv(tmp_path / "process.csv")
    LAB.to_csv(tmp_path / "lab.csv")
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    for words in ("fit --target y --lab-delay 1h --method plugged --folds 1 --json", "predict sensor.lablag"):
        command = [sys.executable, "-m", "lablag", *words.split(), "process.csv", "--lab", "lab.csv"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True)
        assert done.returncode == 0, done.stderr
        assert (b'"method": "plugged"' if "fit" in words else b"training period") in done.stdout


def test_lag_features_are_the_means_over_each_band_before_the_sample():
    table = lablag.lag_features(PROCESS, LAB, target="y", lab_delay="1h", dead_times={"b": ("20min", "30min")})
    late = table.index[30:]
    np.testing.assert_array_equal(table.y, LAB.y)
    assert (table.reported - table.index == pd.Timedelta("1h")).all()
    # Windows are kept in single precision.
    np.testing.assert_allclose(table.a_lag_2[late], PROCESS.a.shift(2)[late], rtol=1e-6)
    np.testing.assert_allclose(table.a_lag_15_18[late], PROCESS.a.rolling(4).mean().shift(15)[late], rtol=1e-6)
    assert list(table.filter(like="b_lag")) == ["b_lag_2", "b_lag_3", "b_lag_4", "b_lag_5", "b_lag_6_7"]
    steps = lablag.lag_features(PROCESS, LAB, target="y", lab_delay="1h", at="steps")
    np.testing.assert_allclose(steps.c_lag_0, PROCESS.c, atol=1e-6)
