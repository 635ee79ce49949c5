"""Regression models on windows of readings. Each is a scikit-learn estimator that also works alone."""

from lablag._utils.lazy import exported

_HOMES = {
    "BoostedTrees": "trees",
    "Forest": "trees",
    "GaussianProcess": "gp.estimator",
    "LOCGNN": "locgnn.estimator",
    "Lasso": "linear",
    "PartialLeastSquares": "linear",
    "Ridge": "linear",
    "SCINetEncoder": "scinet.encoder",
    "SSCIXGBoost": "ssci_xgboost",
    "StudentTMixtureClassifier": "mixture.classifier",
    "StudentTMixtureRegressor": "mixture.regressor",
    "VSLSTGCN": "graph.estimator",
}
__getattr__, __dir__, __all__ = exported(__name__, _HOMES)
