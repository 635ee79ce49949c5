"""Every model is a well-behaved scikit-learn estimator."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from helpers import slow_if
from lablag import models

# Small enough to be quick, large enough to pass the check that a regressor learns.
SMALL = {
    "BoostedTrees": {"n_estimators": 5},
    "GaussianProcess": {"steps": 2},
    "Forest": {"n_estimators": 3},
    "StudentTMixtureClassifier": {"inference": "variational", "max_components": 3},
    "StudentTMixtureRegressor": {"inference": "variational", "max_components": 2},
    "VSLSTGCN": {"epochs": 0, "blocks": 1, "heads": 1, "channels": 1},
    "SCINetEncoder": {"levels": 1, "expansion": 1, "kernel": 1, "epochs": 1},
    "SSCIXGBoost": {"levels": 1, "expansion": 1, "kernel": 1, "epochs": 1, "n_estimators": 3},
}
NETWORKS = ("SCINetEncoder", "SSCIXGBoost", "VSLSTGCN")  # each is compiled for every shape that the checks try


# LOCGNN cannot take a table of any width, since its flowsheet fixes its inputs and outputs.
@pytest.mark.parametrize("name", [slow_if(name in NETWORKS, name) for name in models.__all__ if name != "LOCGNN"])
def test_passes_every_scikit_learn_check(name):
    results = check_estimator(getattr(models, name)(**SMALL.get(name, {})), on_skip=None, on_fail=None)
    assert len(results) > 30
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
