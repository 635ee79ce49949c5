"""Regression models on windows of readings. Each is a scikit-learn estimator that also works alone."""

from typing import TYPE_CHECKING

from lablag._utils.lazy import exported

if TYPE_CHECKING:
    from lablag.models.gp.estimator import GaussianProcess as GaussianProcess
    from lablag.models.graph.estimator import VSLSTGCN as VSLSTGCN
    from lablag.models.linear import Lasso as Lasso
    from lablag.models.linear import PartialLeastSquares as PartialLeastSquares
    from lablag.models.linear import Ridge as Ridge
    from lablag.models.locgnn.estimator import LOCGNN as LOCGNN
    from lablag.models.mixture.classifier import StudentTMixtureClassifier as StudentTMixtureClassifier
    from lablag.models.mixture.regressor import StudentTMixtureRegressor as StudentTMixtureRegressor
    from lablag.models.scinet.encoder import SCINetEncoder as SCINetEncoder
    from lablag.models.ssci_xgboost import SSCIXGBoost as SSCIXGBoost
    from lablag.models.trees import BoostedTrees as BoostedTrees
    from lablag.models.trees import Forest as Forest

__getattr__, __dir__, __all__ = exported(__name__)
