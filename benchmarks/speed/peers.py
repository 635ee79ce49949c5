"""What a data scientist would write in place of each command, with pandas, scikit-learn and shap.

It has no input checks, interval, status or report. It runs in a folder that `lablag simulate column` wrote.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

LAGS, DELAY, BIAS_SHARE = (0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 19, 24, 32, 48, 72), pd.Timedelta("2h"), 0.3


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(f"{name}.csv", engine="pyarrow", index_col="time")


def lagged(lags=LAGS) -> tuple[pd.DataFrame, pd.Series]:
    tags = pd.get_dummies(read("process"), dtype=float).ffill().bfill()
    return pd.concat([tags.shift(lag).add_suffix(f"@{lag}") for lag in lags], axis=1).bfill(), read("lab").C4.dropna()


def with_bias(model, x: pd.DataFrame, y: pd.Series) -> pd.Series:
    raw = pd.Series(model.predict(x.to_numpy()).ravel(), x.index)
    bias = (y - raw.reindex(y.index, method="ffill")).ewm(alpha=BIAS_SHARE).mean().shift(freq=DELAY)
    return raw + bias.reindex(x.index, method="ffill").fillna(0)


def backtested(model, grid: dict):
    """The same five trainings as a fit: a warm-up fold, three scored ones, and all the data."""
    from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    (x, y), search = lagged(), Pipeline([("scale", StandardScaler()), ("model", model)])
    if grid:
        search = GridSearchCV(search, {f"model__{name}": one for name, one in grid.items()}, cv=TimeSeriesSplit(3))
    for share in (0.25, 0.4, 0.6, 0.8, 1):
        known = y[: round(share * len(y))]
        search.fit(x.reindex(known.index, method="ffill").to_numpy(), known)
        estimates = with_bias(search, x[known.index[-1] :].iloc[: len(x) // 5], y)
        print(np.sqrt(((estimates - y) ** 2).mean()))
    return search


def inspect() -> None:
    process = read("process")
    print(process.describe(include="all"), process.index.to_series().diff().nlargest(20))


def convert() -> None:
    read("process").stack().dropna().to_csv("peer.csv")


def select() -> None:
    """One pass over every tag and lag, with no test of significance or of redundancy."""
    from sklearn.feature_selection import mutual_info_regression

    x, y = lagged(range(61))
    scores = mutual_info_regression(x.reindex(y.index, method="ffill"), y, n_jobs=-1)
    print(pd.Series(scores, x.columns).nlargest(10))


def pls() -> None:
    from sklearn.cross_decomposition import PLSRegression

    Path("peer.pickle").write_bytes(pickle.dumps(backtested(PLSRegression(), {"n_components": range(1, 11)})))


def lasso() -> None:
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import TimeSeriesSplit

    backtested(LassoCV(alphas=np.geomspace(0.5, 3e-4, 22), cv=TimeSeriesSplit(3), max_iter=200), {})


def xgboost() -> None:
    from xgboost import XGBRegressor

    backtested(XGBRegressor(n_estimators=150, max_depth=3, learning_rate=0.04, subsample=0.7, colsample_bytree=0.4), {})


def fit() -> None:
    """One Gaussian process with one length scale, where the default sensor has three, and a scale for each input."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel

    kernel = 0.01 * DotProduct() + 0.5 * Matern(10.0) + WhiteKernel(0.1)
    backtested(GaussianProcessRegressor(kernel, normalize_y=True), {})


def predict() -> None:
    with_bias(pickle.loads(Path("peer.pickle").read_bytes()), *lagged()).to_csv("peer.csv")


def explain() -> None:
    import shap

    model, x = pickle.loads(Path("peer.pickle").read_bytes()), lagged()[0].to_numpy()
    print(shap.KernelExplainer(model.predict, x.mean(axis=0, keepdims=True)).shap_values(x[-1], nsamples=1024))


def fit_wide() -> None:
    """A lasso on every tag of the plant-year at a few lags, with no backtest."""
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import TimeSeriesSplit
    from sklearn.preprocessing import scale

    process, lab = read("process"), read("lab").quality
    rows = process.index.searchsorted(lab[: process.index[-1]].index)
    x = np.hstack([process.iloc[rows - lag] for lag in (0, 5, 15, 30, 60)])
    LassoCV(alphas=20, cv=TimeSeriesSplit(3)).fit(scale(x), lab[: len(rows)])
