"""The table of methods: each line joins a window, a limit on tags and a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lablag import models
from lablag.errors import InputError, suggest

if TYPE_CHECKING:
    from lablag.models.base import WindowRegressor

BANDS = (0, 1, 2, 3, 5, 8, 12, 17, 25, 40, 64, 128)  # edges, in steps: sharp for the recent past, filtered beyond
STEPS = tuple(range(17))


@dataclass(frozen=True)
class Method:
    summary: str
    model: str = ""  # a class in lablag.models
    edges: tuple[int, ...] = BANDS
    most_tags: int = 60
    uses_unlabelled: bool = False
    takes_lab_inputs: bool = True
    members: tuple[str, ...] = ()  # a blend of these lines, in place of a model
    tiny: Mapping[str, Any] = field(default_factory=dict)  # settings for the contract tests

    def build(self, settings: Mapping[str, Any], seed: int) -> "WindowRegressor":
        model = getattr(models, self.model)()
        known = model.get_params()
        for name in settings.keys() - known.keys():
            raise InputError(f"The model has no setting {name!r}. {suggest(name, known)}")
        return model.set_params(**({"random_state": seed} if "random_state" in known else {}) | dict(settings))


METHODS = {
    "auto": Method("a blend whose weights follow recent error", members=("pls", "lasso", "xgboost")),
    "pls": Method("partial least squares", "PartialLeastSquares"),
    "lasso": Method("the lasso", "Lasso"),
    "xgboost": Method("boosted trees on a linear fit", "BoostedTrees", tiny={"n_estimators": 8}),
    "forest": Method("a random forest on a linear fit", "Forest", tiny={"n_estimators": 4}),
    "ssci-xgboost": Method(
        "a SCINet encoder feeding XGBoost",
        "SSCIXGBoost",
        STEPS,
        most_tags=12,
        uses_unlabelled=True,
        tiny={"levels": 1, "expansion": 1, "epochs": 1, "n_estimators": 5},
    ),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. {suggest(name, METHODS)}")
    return METHODS[name]
