"""Fit the compact sensor that stands in for one of another method."""

import copy
from collections.abc import Collection
from dataclasses import fields, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lablag._utils.errors import InputError
from lablag.control.kept_steps import kept_readings
from lablag.options.settings import BY_TARGET, COMPACT_METHOD
from lablag.preprocessing.sources import Sources, read_sources
from lablag.readers import Source
from lablag.sensor import SoftSensor
from lablag.sensor.fitted import FittedSensor
from lablag.storage.stored import Stored
from lablag.timeline.conditions import split_skip
from lablag.timeline.splits import FEWEST_RESULTS

_BY_TAG = ("tags", "exclude", "include", "stale_after", "frozen_after", "valid_range", "dead_times", "signs", "gains")
_OF_THE_METHOD = ("model", "lab_inputs", "select", "analyzer", "analyzer_delay", "spectrum", "ahead")


def fit_stand_in(
    sensor: SoftSensor, target: str, process: Source | None, lab: Source | None, max_tags: int | None
) -> SoftSensor:
    """Fit a compact sensor of one target with the same options: on the given tables, or else on the kept steps."""
    settings, fitted = sensor.settings, sensor.fitted
    if settings.flowsheet or target in settings.grades:
        raise InputError("Only a sensor of a numeric lab result can be exported, and not one of grades or duties.")
    if settings.spectrum_preprocessing:
        raise InputError(
            "A controller cannot preprocess a spectrum, so this sensor cannot be exported. Serve it instead."
        )
    if process is None and lab is not None:
        raise InputError("Give the process files of the fit with its lab results, or neither.")
    options = {name: value for name, value in settings.model_dump().items() if name not in _OF_THE_METHOD}
    options |= {
        name: {target: options[name][target]} if target in options[name] else {} for name in BY_TARGET & options.keys()
    }
    options |= {"target": target, "method": COMPACT_METHOD, "max_tags": max_tags, "grades": {}}
    options |= {name: _only(options[name], [target]) for name in ("limits", "specification")}
    # The other targets and any analyzer were no inputs of the full sensor either.
    options["exclude"] = [*options["exclude"], *settings.analyzer.values(), *set(settings.target) - {target}]
    sources = _kept_sources(fitted, target) if process is None else read_sources(process, lab, settings)
    assert sources.readings is not None
    names = {*sources.readings.names, *settings.derived}
    options |= {name: _only(options[name], names) for name in _BY_TAG}
    options["skip"] = [entry for entry in settings.skip if split_skip(entry)[0] in (None, target, *names)]
    if process is None:
        options["train_until"] = None  # the kept steps end where the sensor stands
        options["derived"] = {one.name: one.text for one in fitted.engine.inputs.formulas}
        options["period"] = pd.Timedelta(fitted.engine.period) if fitted.engine.resampler else None
    checks = fitted.engine.inputs.checks[0]
    unused = {tag.name for tag in compress(fitted.engine.tags, checks.out_of_service)}
    unused |= {one.name for one in settings.formulas if not unused.isdisjoint(one.tags)}
    options |= {name: _only(options[name], names - unused) for name in (*_BY_TAG[2:], "derived")}
    options["tags"] = [name for name in options["tags"] if name not in unused & set(settings.derived)]
    options["exclude"] = [
        name for name in {*options["exclude"], *unused} if name in (*sources.readings.names, *options["derived"])
    ]
    compact = SoftSensor(**options).fit_to(sources)
    if process is None:
        _take_over(compact.fitted, fitted)
    for tag, ends in zip(fitted.engine.tags, checks.valid.T.tolist(), strict=True):  # as an engineer has set them
        if tag in compact.fitted.engine.tags and np.isfinite(ends).any():
            compact.set_valid_range(tag.name, *(end if np.isfinite(end) else None for end in ends))
    return compact


def _only(option: Any, names: Collection[str]) -> Any:
    """Leave out what an option says of tags that are not at hand."""
    kept = [name for name in option if name in names]
    return {name: option[name] for name in kept} if isinstance(option, dict) else kept


def _kept_sources(fitted: FittedSensor, target: str) -> Sources:
    """Give the steps and the results that a sensor keeps, as if they had been read from files."""
    estimator, readings = fitted.engine.estimator(target), kept_readings(fitted.engine, fitted.zone)
    results = estimator.inbox.heard
    if (count := int(fitted.engine.covers(results.standing_at(fitted.engine.clock).sampled).sum())) < FEWEST_RESULTS:
        raise InputError(f"Only {count} result(s) lie in the steps at hand. Give the files of the fit too.")
    errors = {target: estimator.target.lab_error} if estimator.target.lab_error else {}
    return Sources(readings, {target: results}, lab_errors=errors)


def _take_over(compact: FittedSensor, full: FittedSensor) -> None:
    """Give a sensor that was fitted on kept steps what only raw readings can teach, and how its files are read."""
    places = [full.engine.tags.index(tag) for tag in compact.engine.tags]

    def of_its_tags(stored: Any) -> Any:
        if isinstance(stored, Stored):
            names = [one.name for one in fields(stored) if one.init]  # type: ignore[arg-type]
            return replace(stored, **{name: of_its_tags(getattr(stored, name)) for name in names})  # type: ignore[type-var]
        return stored[..., places] if isinstance(stored, np.ndarray) else stored

    compact.engine.inputs.checks[0] = of_its_tags(full.engine.inputs.checks[0])
    compact.conventions = copy.deepcopy(full.conventions)
    compact.held = {name: value for name, value in full.held.items() if name in compact.engine.targets}
