"""SSCI-XGBoost: SCINet learns features from all windows, and XGBoost learns the labelled ones from them."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.base import WindowRegressor, resolve_preset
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
    """Semi-supervised XGBoost on a window and its SCINet code.

    The encoder learns from all windows, and the trees from the labelled ones. A parameter left at None comes from the
    preset, and the values below are those of the default preset.

    Parameters
    ----------
    preset : {"default", "paper-debutanizer", "paper-sulfur"}, default="default"
        The settings to start from. The last two are the paper's Tables 2 and 5.
    levels : int, optional
        The depth of the encoder's tree of even/odd splits (3).
    expansion : int, optional
        The number of hidden channels of a convolution module, for each tag (3).
    kernel : int, optional
        The width of a module's first convolution, in steps (3).
    epochs : int, optional
        The most passes of the encoder over the windows (15). With 0 it stays untrained.
    batch_size : int, optional
        The number of windows in a step of Adam (32).
    encoder_learning_rate : float, optional
        Adam's first learning rate (0.01).
    max_windows : int, optional
        The most windows that the encoder trains on (2048).
    n_estimators : int, optional
        The number of trees (100).
    max_depth : int, optional
        The greatest depth of a tree (2).
    learning_rate : float, optional
        The factor that shrinks each tree's output (0.03).
    subsample : float, optional
        The share of the rows that each tree sees (0.7).
    colsample_bytree : float, optional
        The share of the features that each tree sees (0.4).
    min_child_weight : float, optional
        The fewest rows in a leaf (8).
    max_bin : int, optional
        The most bins that a feature is cut into (64).
    linear_start : bool, optional
        Whether the trees correct a ridge fit of the raw window, since they cannot extrapolate (True).
    random_state : int, default=0
        The seed of the encoder and the trees.

    Attributes
    ----------
    settings_ : dict
        The settings in force.
    diagnostics_ : dict
        The encoder's loss "curves", and the "split_shares" of the trees that fall on encoded and on raw features.
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import SSCIXGBoost
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
    >>> model = SSCIXGBoost(levels=1, expansion=1, epochs=1, n_estimators=5).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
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
        """Train the encoder on all windows (Section 4.2), and then the trees on the labelled ones (Section 4.3)."""
        self.settings_ = resolve_preset(self, PRESETS)
        settings = dict(self.settings_)

        encoder = SCINetEncoder(
            **{name: settings.pop(name) for name in ("levels", "expansion", "kernel", "epochs", "batch_size")},
            learning_rate=settings.pop("encoder_learning_rate"),
            max_windows=settings.pop("max_windows"),
            random_state=self.random_state,
        ).fit(windows)

        labelled = ~np.isnan(y)
        windows, y = windows[labelled], y[labelled]
        features = encoder.encoding_.code_and_window(windows)
        encoded = features[0].size - windows[0].size
        linear = linear_start(windows, y, enabled=settings.pop("linear_start"))
        start = LinearPredictor(np.concatenate([np.zeros(encoded), linear.coefficients]), linear.intercept)
        trees = grow_trees(features, y, start, settings.pop("n_estimators"), settings)

        self.diagnostics_ = {"curves": encoder.curves_, "split_shares": _split_shares(trees, encoded)}
        return EncodedTreePredictor(encoder.encoding_, trees)


def _split_shares(trees: TreePredictor, encoded: int) -> dict[str, float]:
    """Give the shares of the trees' splits that fall on encoded and on raw features (the paper's Figure 8).

    The first `encoded` features are the code. Both shares are 0 if no tree has a split.
    """
    splits = {"encoded": 0.0, "raw": 0.0}
    for feature, count in trees.booster.get_score(importance_type="weight").items():
        splits["encoded" if int(feature.removeprefix("f")) < encoded else "raw"] += float(np.sum(count))
    total = sum(splits.values()) or 1.0
    return {kind: count / total for kind, count in splits.items()}
