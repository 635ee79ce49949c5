"""Regression models on windows of readings. Each is a scikit-learn estimator that also works alone."""

from importlib import import_module
from typing import Any

_HOMES = {
    "BoostedTrees": "trees",
    "Forest": "trees",
    "GaussianProcess": "gp.estimator",
    "Lasso": "linear",
    "PartialLeastSquares": "linear",
    "Ridge": "linear",
    "SCINetEncoder": "scinet.encoder",
    "SSCIXGBoost": "ssci_xgboost",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that a linear sensor never waits for JAX or XGBoost."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lablag.models' has no attribute {name!r}")
    return getattr(import_module(f"lablag.models.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
