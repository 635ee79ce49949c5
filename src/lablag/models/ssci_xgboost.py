"""SSCI-XGBoost: SCINet learns features from all windows, and XGBoost learns the labelled ones from them."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.base import WindowRegressor, chosen_settings
from lablag.models.linear import linear_start
from lablag.models.predictors import LinearPredictor, TreePredictor
from lablag.models.scinet.encoder import SCINetEncoder
from lablag.models.scinet.predictor import EncodedTreePredictor
from lablag.models.trees import grow_trees

_ENCODER = {"levels": 3, "expansion": 3, "kernel": 3, "batch_size": 32, "encoder_learning_rate": 0.01}
# The paper leaves the rest of XGBoost's settings alone, so they are XGBoost's own defaults.
_PAPER = _ENCODER | {"epochs": 100, "max_windows": sys.maxsize, "linear_start": False}
_PAPER |= {"subsample": 1.0, "colsample_bytree": 1.0, "min_child_weight": 1, "max_bin": 256}
# Longer training only sharpens the reconstruction. Slow, shallow, subsampled trees cope with few labels.
_DEFAULT = _ENCODER | {"epochs": 15, "max_windows": 2048, "linear_start": True}
_DEFAULT |= {"subsample": 0.7, "colsample_bytree": 0.4, "min_child_weight": 8, "max_bin": 64}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _DEFAULT | {"n_estimators": 100, "max_depth": 2, "learning_rate": 0.03},
    "paper-debutanizer": _PAPER | {"n_estimators": 100, "max_depth": 2, "learning_rate": 0.08},  # Table 2
    "paper-sulfur": _PAPER | {"n_estimators": 200, "max_depth": 3, "learning_rate": 0.15},  # Table 5
}


@dataclass(eq=False, repr=False)
class SSCIXGBoost(WindowRegressor):
    """Semi-supervised XGBoost on a window and its SCINet code. A setting left at None comes from the preset.

    After `fit`, `settings_` holds the settings in force, and `diagnostics_` the encoder's loss curves and the shares
    of the trees' splits that fall on encoded and on raw features.

    Parameters
    ----------
    preset : "default", "paper-debutanizer" or "paper-sulfur".
    levels, expansion, kernel, epochs, batch_size, max_windows : As in `SCINetEncoder`.
    encoder_learning_rate : The encoder's `learning_rate`.
    n_estimators, max_depth, learning_rate, subsample, colsample_bytree, min_child_weight, max_bin : As in XGBoost.
    linear_start : Boost from a ridge fit of the raw window, since trees cannot extrapolate.
    random_state : Seeds the encoder and the trees.
    """

    preset: str = "default"
    levels: int | None = None
    expansion: int | None = None
    kernel: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    encoder_learning_rate: float | None = None
    max_windows: int | None = None
    n_estimators: int | None = None
    max_depth: int | None = None
    learning_rate: float | None = None
    subsample: float | None = None
    colsample_bytree: float | None = None
    min_child_weight: float | None = None
    max_bin: int | None = None
    linear_start: bool | None = None
    random_state: int = 0

    def _train(self, windows: Floats, y: Floats) -> EncodedTreePredictor:
        self.settings_ = chosen_settings(self, PRESETS)
        settings = dict(self.settings_)

        encoder = SCINetEncoder(
            **{name: settings.pop(name) for name in ("levels", "expansion", "kernel", "epochs", "batch_size")},
            learning_rate=settings.pop("encoder_learning_rate"),
            max_windows=settings.pop("max_windows"),
            random_state=self.random_state,
        ).fit(windows)

        labelled = ~np.isnan(y)
        windows, y = windows[labelled], y[labelled]
        features = encoder.encoding_.beside(windows)
        encoded = features[0].size - windows[0].size
        linear = linear_start(windows, y, enabled=settings.pop("linear_start"))
        start = LinearPredictor(np.concatenate([np.zeros(encoded), linear.coefficients]), linear.intercept)
        trees = grow_trees(features, y, start, settings.pop("n_estimators"), settings)

        self.diagnostics_ = {"curves": encoder.curves_, "split_shares": _split_shares(trees, encoded)}
        return EncodedTreePredictor(encoder.encoding_, trees)


def _split_shares(trees: TreePredictor, encoded: int) -> dict[str, float]:
    """The paper's Figure 8 in two numbers. The first `encoded` features are the code. Both are 0 without a split."""
    splits = {"encoded": 0.0, "raw": 0.0}
    for feature, count in trees.booster.get_score(importance_type="weight").items():
        splits["encoded" if int(feature.removeprefix("f")) < encoded else "raw"] += float(np.sum(count))
    total = sum(splits.values()) or 1.0
    return {kind: count / total for kind, count in splits.items()}
