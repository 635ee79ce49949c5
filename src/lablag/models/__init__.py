"""Regression models on windows of readings. Each is a scikit-learn estimator that also works alone."""

lazy from lablag.models.gp.estimator import GaussianProcess as GaussianProcess
lazy from lablag.models.graph.estimator import VSLSTGCN as VSLSTGCN
lazy from lablag.models.linear import Lasso as Lasso
lazy from lablag.models.linear import PartialLeastSquares as PartialLeastSquares
lazy from lablag.models.linear import Ridge as Ridge
lazy from lablag.models.locgnn.estimator import LOCGNN as LOCGNN
lazy from lablag.models.mixture.classifier import StudentTMixtureClassifier as StudentTMixtureClassifier
lazy from lablag.models.mixture.regressor import StudentTMixtureRegressor as StudentTMixtureRegressor
lazy from lablag.models.scinet.encoder import SCINetEncoder as SCINetEncoder
lazy from lablag.models.ssci_xgboost import SSCIXGBoost as SSCIXGBoost
lazy from lablag.models.trees import BoostedTrees as BoostedTrees
lazy from lablag.models.trees import Forest as Forest

__all__ = [name for name in dir() if not name.startswith("_")]
