"""The table of methods: each line joins a window, a limit on tags and a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from lablag._utils.errors import InputError, suggest
from lablag._utils.plugins import registered_methods

if TYPE_CHECKING:
    from lablag.models.base import WindowRegressor

# Edges of lag bands, in steps: sharp for the recent past, and filtered beyond.
BANDS = (0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 19, 24, 32, 48, 72, 128)
STEPS = tuple(range(17))
MOST_TAGS = 40

Selects = Literal["by trial", "if screened", "by pruning", "never"]
"""When a method sees only the selected tags, if a trial favours that. A model that learns each tag's relevance has no
need to, until there are more tags than it can be shown. Pruning is VSL-STGCN's own selection, by SHAP."""


@dataclass(frozen=True)
class SearchRange:
    """A range of a setting for `tune` to search. Whole ends mean whole numbers."""

    low: float
    high: float
    log: bool = False


Space = Mapping[str, SearchRange | tuple[bool | int, ...]]
"""For each setting of a model or option of a sensor, a range or a few choices. A network's shapes get only choices,
since each compiles anew. Settings in a method's `brief` are not searched, since folds would not show their worth."""

_EITHER = (False, True)
_INPUTS: Space = {"select": _EITHER, "lab_inputs": _EITHER}
_TREES: Space = {
    "subsample": SearchRange(0.4, 1.0),
    "min_child_weight": SearchRange(1, 30, log=True),
    "linear_start": _EITHER,
}
_BOOSTING: Space = {
    "n_estimators": SearchRange(30, 400, log=True),
    "max_depth": SearchRange(1, 6),
    "learning_rate": SearchRange(0.01, 0.3, log=True),
    "colsample_bytree": SearchRange(0.1, 1.0),
    **_TREES,
}
_PROCESS: Space = {
    **dict.fromkeys(("curved", "warped", "smooth_lags", "baseline", "select"), _EITHER),
    "memory": (256, 768, 1536),
}


@dataclass(frozen=True)
class Method:
    """One line of the table of methods: a model, the lags and tags that it sees, and how it uses lab results."""

    summary: str
    model: str = ""  # its module in lablag.models, and its class
    settings: Mapping[str, Any] = field(default_factory=dict)  # of that class
    tiny: Mapping[str, Any] = field(default_factory=dict)  # settings for the contract tests
    brief: Mapping[str, Any] = field(default_factory=dict)  # a shorter schedule, for the backtest's folds
    brief_alone: bool = True  # False if that schedule misstates its error unless a blend averages it out
    final_only: tuple[str, ...] = ()  # settings that serve only the report, so the folds go without them
    feedback: Literal["bias update", "conditioning", "kalman filter", "by mode", "change", "lab only", "none"] = (
        "bias update"
    )
    edges: tuple[int, ...] = BANDS
    most_tags: int = MOST_TAGS
    selects: Selects = "by trial"
    # It sees all tags compressed, if a trial of that has under this share of the mean square error with the strongest.
    compresses: float = 0.7
    uses_unlabelled: bool = False
    lab_inputs: bool | None = None  # None leaves it to the user, or to a trial
    members: tuple[str, ...] = ()  # a blend of these lines, in place of a model
    challenger: str = ""  # in a blend, a line of several modes that takes this one's place where the plant has them
    listed: bool = True  # False for a line that exists to be blended
    search: Space = field(default_factory=dict)  # what `tune` tries
    regressor: Any = None  # a user's own estimator, in place of `model`

    def build(self, settings: Mapping[str, Any], seed: int) -> "WindowRegressor":
        """Make the model, with `settings` over the method's own, and seeded unless those say otherwise."""
        from sklearn.base import clone

        from lablag.models.base import WindowRegressor
        from lablag.models.external import ExternalRegressor

        if self.regressor is None:
            module, _, name = self.model.rpartition(".")
            model = getattr(import_module(f"lablag.models.{module}"), name)(**self.settings)
        else:
            model = clone(self.regressor)
        known = model.get_params()
        for name in settings.keys() - known.keys():
            raise InputError(f"The model has no setting {name!r}. {suggest(name, known)}")
        unseeded = (name for name in known if self.regressor is None or known[name] is None)
        seeds = {name: seed for name in unseeded if name.rpartition("__")[2] == "random_state"}
        model.set_params(**seeds | dict(settings))
        return model if self.regressor is None or isinstance(model, WindowRegressor) else ExternalRegressor(model)


def _process(
    summary: str, *, listed: bool, selects: Selects = "if screened", compresses: float = 0.7, **settings: Any
) -> Method:
    """Make the line of a Gaussian process."""
    tiny, brief = {"steps": 8, "memory": 72}, {"steps": 30, "block": 256}
    return Method(
        summary,
        "gp.estimator.GaussianProcess",
        settings,
        tiny,
        brief,
        brief_alone=False,
        feedback="conditioning",
        selects=selects,
        compresses=compresses,
        lab_inputs=False,
        listed=listed,
        search=_PROCESS if listed else {},
    )


METHODS = {
    "auto": Method(
        "a blend whose weights follow recent error",
        members=("gp", "gp-linear", "gp-warped", "arx", "filtered-lab"),
        search={**_INPUTS, "max_tags": (5, 30)},
    ),
    "gp": _process("a nonlinear Gaussian process with drifting gains", listed=True),
    "compact": Method(
        "a few inputs whose gains and bias follow the lab in a Kalman filter, which a control system can run exactly",
        "gp.estimator.GaussianProcess",
        tiny={"steps": 8},
        brief={"steps": 30, "block": 256},
        feedback="kalman filter",
        lab_inputs=False,
        search={**dict.fromkeys(("curved", "warped", "smooth_lags", "baseline"), _EITHER), "max_tags": (4, 8)},
    ),
    "pls": Method(
        "partial least squares", "linear.PartialLeastSquares", search={"n_components": SearchRange(1, 24), **_INPUTS}
    ),
    "lasso": Method("the lasso", "linear.Lasso", search={"alpha": SearchRange(1e-4, 0.5, log=True), **_INPUTS}),
    "xgboost": Method(
        "boosted trees on a linear fit", "trees.BoostedTrees", tiny={"n_estimators": 8}, search={**_BOOSTING, **_INPUTS}
    ),
    "forest": Method(
        "a random forest on a linear fit",
        "trees.Forest",
        tiny={"n_estimators": 4},
        search={
            "max_depth": SearchRange(2, 10),
            "colsample_bynode": SearchRange(0.05, 0.8, log=True),
            **_TREES,
            **_INPUTS,
        },
    ),
    "ssci-xgboost": Method(
        "a SCINet encoder feeding XGBoost",
        "ssci_xgboost.SSCIXGBoost",
        tiny={"levels": 1, "expansion": 1, "epochs": 1, "n_estimators": 5},
        brief={"epochs": 4},
        edges=STEPS,
        most_tags=12,
        compresses=0,
        uses_unlabelled=True,
        search={"levels": (2, 3), **_BOOSTING, "lab_inputs": _EITHER},
    ),
    "vsl-stgcn": Method(
        "a graph network that learns how tags relate, on the tags that SHAP keeps",
        "graph.estimator.VSLSTGCN",
        tiny={"epochs": 2, "blocks": 1, "heads": 1, "channels": 2},
        brief={"epochs": 24},
        final_only=("seeds",),
        most_tags=26,
        compresses=0,
        selects="by pruning",
        uses_unlabelled=True,
        search={
            "learning_rate": SearchRange(3e-4, 0.03, log=True),
            "channels": (3, 6),
            "blocks": (1, 2),
            "linear_start": _EITHER,
        },
    ),
    "vmstmr": Method(
        "a Student-t mixture with a regression for each operating mode",
        "mixture.regressor.StudentTMixtureRegressor",
        {"forward": True, "max_components": 5},
        tiny={"inference": "variational", "max_components": 2},
        brief={"inference": "variational"},
        feedback="by mode",
        uses_unlabelled=True,
        search={"max_components": SearchRange(1, 8), "max_features": SearchRange(2, 16), "forward": _EITHER, **_INPUTS},
    ),
    "locgnn": Method(
        "an LSTM for each block, wired as the flowsheet is",
        "locgnn.estimator.LOCGNN",
        tiny={"epochs": 2, "hidden": 4},
        feedback="none",
        edges=(0, 1, 2, 3, 4, 6, 8, 12),
        selects="never",
        lab_inputs=False,
        search={
            "hidden": (10, 16, 24),
            "learning_rate": SearchRange(1e-4, 0.1, log=True),
            "penalty": SearchRange(1e-7, 1.0, log=True),
        },
    ),
    "gp-linear": _process(
        "a linear Gaussian process", listed=False, selects="never", compresses=1, curved=False, warped=False
    ),
    "gp-warped": _process(
        "a linear Gaussian process on a transformed target", listed=False, curved=False, baseline=False
    ),
    "analyzer": _process("the model of an analyzer's readings", listed=False, selects="never"),
    "arx": Method("ridge regression", "linear.Ridge", lab_inputs=True, challenger="modes", listed=False),
    "modes": Method(
        "VMSTMR's mixture, by variational Bayes",
        "mixture.regressor.StudentTMixtureRegressor",
        {"forward": True, "max_components": 4, "inference": "variational"},
        feedback="by mode",
        selects="never",
        listed=False,
    ),
    "filtered-lab": Method(
        "a moving average of the lab's results",
        feedback="lab only",
        selects="never",
        compresses=0,
        lab_inputs=False,
        listed=False,
    ),
}
_BATCH_PROCESS = _process("a Gaussian process with terms of each batch", listed=False, warped=False)
BATCH_METHODS = {
    "gp": _BATCH_PROCESS,
    "change": Method("the lasso on the change since the last result", "linear.Lasso", feedback="change", listed=False),
    "change-gp": replace(_BATCH_PROCESS, summary="a Gaussian process of that change", feedback="change"),
    # Started from a line, the trees would err as the lasso does, and add nothing to the blend.
    "change-trees": Method(
        "boosted trees on that change",
        "trees.BoostedTrees",
        feedback="change",
        listed=False,
        settings={"linear_start": False, "min_child_weight": 2, "n_estimators": 250},
    ),
}
"""The members of the default blend, for a process that runs in batches."""

LISTED = [name for name, method in METHODS.items() if method.listed]
LAB_METHODS = [name for name in LISTED if METHODS[name].feedback != "none"]


def find_method(method: Any) -> Method:
    """Find a method by its name, also among those that other packages register, or make one of a user's regressor."""
    if isinstance(method, str):
        if method in METHODS:
            return METHODS[method]
        if method not in registered_methods():
            raise InputError(f"There is no method {method!r}. {suggest(method, [*LISTED, *registered_methods()])}")
        method = registered_methods()[method].load()()
    return Method(f"the regressor {type(method).__name__}", regressor=method, search=_INPUTS)


def method_name(method: Any) -> str:
    """Give a method's name. That of a user's regressor is its class's, and that of a pipeline is its last step's."""
    return method if isinstance(method, str) else type(getattr(method, "steps", [("", method)])[-1][1]).__name__
