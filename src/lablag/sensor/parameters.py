"""Hold a sensor's options as scikit-learn's estimators hold their parameters, without importing scikit-learn."""

from collections.abc import Iterable, Iterator
from functools import cache
from inspect import getfullargspec
from typing import Any, Self

from lablag._utils.errors import InputError, listed, suggest
from lablag.models.registry import find_method, method_name
from lablag.options.declaration import declared_options
from lablag.options.settings import Settings

OPTIONS = declared_options(Settings)


def checked_settings(options: dict[str, Any]) -> Settings:
    """Check a sensor's options, each alone and against its method."""
    settings = Settings.checked(options)
    if find_method(settings.method).members and settings.model:
        raise InputError(
            f"The method {settings.method!r} is a blend, and takes no model settings. Choose one with --method."
        )
    return settings


def _check_names(names: Iterable[str]) -> None:
    """Check that each name is that of an option."""
    for name in names:
        if name not in OPTIONS:
            raise InputError(f"There is no option {name!r}. {suggest(name, OPTIONS)}")


def _with_parameters(method: Any, parameters: dict[str, Any]) -> Any:
    """Give a copy of a regressor with other `parameters`, whose names start with `method__`."""
    from sklearn.base import clone

    try:
        return clone(method).set_params(**{name.removeprefix("method__"): one for name, one in parameters.items()})
    except TypeError, ValueError:
        raise InputError(f"The method {method_name(method)!r} does not take {listed(parameters)}.") from None


_arguments = cache(getfullargspec)  # a service opens a thousand sensors


class SensorParameters:
    """The base of `SoftSensor`, which keeps each option as it was given and checks it whenever it is set."""

    _requested: Settings  # the options in their checked form, which the next fit will use

    def __new__(cls, *_: Any, **options: Any) -> Self:
        """Refuse a misspelt option with the nearest name, where Python itself would raise a bare TypeError."""
        if not (spec := _arguments(cls.__init__)).varkw:
            _check_names(options.keys() - {*spec.args, *spec.kwonlyargs})  # a subclass may have options of its own
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self.set_params()

    def __setattr__(self, name: str, value: Any) -> None:
        """Check an option that is assigned, as `set_params` does."""
        if name in OPTIONS and hasattr(self, "_requested"):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give every option as it was given, as scikit-learn's estimators do.

        Parameters
        ----------
        deep : bool, default True
            Also give the parameters of a regressor that is the `method`, as `method__<name>`.

        Returns
        -------
        dict
            The arguments with which `SoftSensor` builds an unfitted copy.

        Examples
        --------
        >>> from lablag import SoftSensor
        >>> SoftSensor("C4", "2h").get_params()["lab_delay"]
        '2h'
        """
        options = {name: getattr(self, name) for name in OPTIONS}
        if deep and not isinstance(method := options["method"], str):
            options |= {f"method__{name}": value for name, value in method.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Change options for the next `fit`. Until then a fitted sensor runs on as it was fitted.

        Parameters
        ----------
        **options
            Any options of `SoftSensor`, or `method__<name>` for a parameter of a regressor that is the `method`.

        Returns
        -------
        SoftSensor
            This sensor.

        Raises
        ------
        InputError
            If an option is unknown or wrong. Nothing is then changed.

        Examples
        --------
        >>> from lablag import SoftSensor
        >>> SoftSensor("C4").set_params(method="pls", folds=5)
        SoftSensor(target=['C4'], method='pls', folds=5)
        """
        own = {name: options.pop(name) for name in list(options) if name.startswith("method__")}
        _check_names(options)
        if own:
            options["method"] = _with_parameters(options.get("method", vars(self)["method"]), own)
        # Options are read again at each change, and an iterator can be read only once.
        given = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in (self.get_params(deep=False) | options).items()
        }
        changed = {name: value for name, value in given.items() if value is not OPTIONS[name].default}
        self._requested = checked_settings(changed)
        vars(self).update(given)
        return self
