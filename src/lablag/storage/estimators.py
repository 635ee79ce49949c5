"""Save a user's own scikit-learn estimator with skops, and open it without running code from the file."""

import re
from collections.abc import Collection
from importlib import import_module
from typing import Any

from lablag._utils.errors import InputError, listed
from lablag._utils.plugins import registered_methods

# skops itself trusts scikit-learn's estimators. These are the parts that fitted ones hold, and other libraries' models.
_KNOWN = re.compile(
    r"""
    collections\.OrderedDict | numpy\.(dtype|mean|median) | scipy\.interpolate\._bsplines\.BSpline
    | scipy\.[\w.]+\.numpy\._aliases\.asarray
    | sklearn\.(_loss\.(loss|link)|cluster\._(bisect_k_means|kmeans)|ensemble\._hist_gradient_boosting\.predictor
        |feature_selection\._(mutual_info|univariate_selection)|gaussian_process\.kernels
        |metrics\._(dist_metrics|regression|scorer)|model_selection\._split|neighbors\._(ball|kd)_tree
        |neural_network\._stochastic_optimizers|tree\._tree)\.\w+
    | lightgbm\.(basic\.Booster|sklearn\.LGBMRegressor) | xgboost\.(core\.Booster|sklearn\.XGB(RF)?Regressor)
    | catboost\.core\.CatBoostRegressor
    """,
    re.VERBOSE,
)


class NotOpenedError(InputError):
    """A sound file holds an estimator that needs the user's trust, or a library that is not installed."""


def is_estimator(value: object) -> bool:
    """Tell whether a value is an object with scikit-learn's interface of a regressor."""
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("fit", "predict", "get_params"))


def dump_estimator(estimator: Any) -> bytes:
    """Write an estimator in skops's format, which names types and functions but holds no code."""
    import skops.io

    try:
        content: bytes = skops.io.dumps(estimator)
        if local := [name for name in skops.io.get_untrusted_types(data=content) if "<" in name]:
            raise TypeError(f"it holds {listed(local)}, which no other process can import")
    except TypeError as error:
        raise InputError(
            f"This {type(estimator).__name__} cannot be saved: {str(error).rstrip('.')}. Build it from classes and "
            "functions that stand at the top of a module."
        ) from None
    return content


def load_estimator(content: bytes, trust: Collection[str]) -> Any:
    """Open an estimator, if each type and function in it is of a known library or is named in `trust`."""
    import skops.io

    names = skops.io.get_untrusted_types(data=content)
    try:
        if unknown := [name for name in names if name not in trust and not _is_known(name)]:
            raise NotOpenedError(
                f"its model is built from {listed(unknown, most=20)}, which lablag does not know. If you trust the "
                "file, name each with --trust, or in `trust` in Python or in the service's settings."
            )
        return skops.io.loads(content, trusted=names)
    except (ImportError, AttributeError) as error:
        raise NotOpenedError(f"its model needs something that is not installed ({error}). Install that.") from None


def _is_known(name: str) -> bool:
    """Tell whether a name is a known part of a library, or an estimator of lablag or of a package that extends it."""
    from sklearn.base import BaseEstimator

    module, _, attribute = name.rpartition(".")
    packages = {"lablag", *(entry.module.partition(".")[0] for entry in registered_methods().values())}
    if not (_KNOWN.fullmatch(name) or (name.partition(".")[0] in packages and "__" not in module)):
        return False
    found = getattr(import_module(module), attribute)
    # A module also holds what it imports, which may be anything.
    is_its_own = getattr(found, "__module__", None) == module
    return is_its_own and bool(_KNOWN.fullmatch(name) or (isinstance(found, type) and issubclass(found, BaseEstimator)))
