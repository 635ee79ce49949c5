import numpy as np
import pytest
from sklearn import cross_decomposition, linear_model
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lablag.models import BoostedTrees, Forest, Lasso, PartialLeastSquares, Ridge

RANDOM = np.random.default_rng(0)
X = StandardScaler().fit_transform(RANDOM.normal(size=(200, 6)) @ RANDOM.normal(size=(6, 6)))
Y = X @ [1, -2, 0, 0, 0.5, 0] + 0.3 * RANDOM.normal(size=200)
Y /= Y.std()


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (PartialLeastSquares(3), cross_decomposition.PLSRegression(3), 1e-9),
        (Ridge(0.1), linear_model.Ridge(0.1 * len(X)), 1e-9),
        (Lasso(0.05), linear_model.Lasso(0.05, tol=1e-10), 0.005),  # ours stops at a duality gap of 1e-5
    ],
)
def test_linear_models_match_scikit_learn(ours, theirs, tolerance):
    np.testing.assert_allclose(ours.fit(X, Y).predict(X), theirs.fit(X, Y).predict(X), atol=tolerance)


@pytest.mark.parametrize("model", [Ridge(), Lasso(), PartialLeastSquares(), BoostedTrees(10), Forest(5)])
def test_unlabelled_rows_are_skipped_and_short_windows_padded(model):
    windows, gaps = X.reshape(200, 3, 2), np.where(np.arange(200) % 4, Y, np.nan)
    labelled = model.fit(windows[~np.isnan(gaps)], gaps[~np.isnan(gaps)]).predict(windows)
    np.testing.assert_allclose(model.fit(windows, gaps).predict(windows), labelled)
    np.testing.assert_allclose(model.predict(windows[:, -1]), model.predict(windows[:, [-1, -1, -1]]))


@pytest.mark.parametrize("model", [BoostedTrees, Forest])
def test_trees_extrapolate_only_from_a_linear_start(model):
    x = RANDOM.uniform(size=(300, 1))
    far = [model(linear_start=flag).fit(x, 2 * x[:, 0]).predict([[5.0]]).item() for flag in (True, False)]
    assert far[0] == pytest.approx(10, abs=0.05) and far[1] < 2.1


def test_models_work_in_a_grid_search():
    search = GridSearchCV(make_pipeline(StandardScaler(), Lasso()), {"lasso__alpha": [5, 0.01]}, cv=TimeSeriesSplit(3))
    assert search.fit(X, Y).best_params_ == {"lasso__alpha": 0.01}
