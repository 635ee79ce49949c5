"""The public face of a sensor."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any, Self, TypeAlias

import pandas as pd
from pandas.api.types import is_list_like

from lablag._utils.errors import InputError, suggest
from lablag.evaluation.verdict import summarise
from lablag.models.registry import find_method
from lablag.options.settings import ReadingOptions, Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import Sources, read_sources
from lablag.readers import Source
from lablag.readers.conventions import Conventions
from lablag.readers.reading import Resume
from lablag.readers.timestamps.stamps import check_same_clock, read_moment
from lablag.sensor.explanation import Explanation, explain, for_shap
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.fitting import fit_sensor
from lablag.sensor.replay import replay
from lablag.storage.archive import read_archive, write_archive
from lablag.timeline.clock import LONG_AGO, format_duration, format_time
from lablag.training.walk_forward import Progress

Moment: TypeAlias = str | datetime

READING_OPTIONS = ("lab_delay", *(name for name in ReadingOptions.model_fields if name != "period"))


class SoftSensor:
    """A running estimate of one or more lab qualities.

    `options` are those of `lablag fit`, with underscores: see docs/options.md. Tables are DataFrames with times
    in the index or a column, or the paths of exports or their folders, or lists of either.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        lab_delay: str | timedelta | None = None,
        method: str = "auto",
        **options: Any,
    ) -> None:
        self.settings = Settings.checked({"target": target, "lab_delay": lab_delay, "method": method, **options})
        if find_method(self.settings.method).members and self.settings.model:
            raise InputError(
                f"The method {method!r} is a blend, and takes no model settings. Choose one with --method."
            )
        self._fitted: FittedSensor | None = None
        self.reading_notes: list[str] = []  # on how the last tables were read

    def __repr__(self) -> str:
        options = self.settings.model_dump(exclude_defaults=True)
        return f"SoftSensor({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    @property
    def fitted(self) -> FittedSensor:
        """The engine, the backtests and all else that `fit` learned."""
        if self._fitted is None:
            raise InputError("This sensor is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def newest_samples(self) -> dict[str, str]:
        """For each target, the sample time of the newest result taken in."""
        newest = {one.target.name: one.feedback.sampled.max() for one in self.fitted.engine.estimators}
        return {name: format_time(time, self.fitted.zone) for name, time in newest.items() if time > LONG_AGO}

    def fit(self, process: Source, lab: "Source | None" = None, *, progress: Progress | None = None) -> Self:
        """Backtest, then train on everything that was known by the last reading."""
        return self.fit_to(read_sources(process, lab, self.settings), progress)

    def fit_to(self, sources: Sources, progress: Progress | None = None) -> Self:
        data, settled, self.reading_notes = prepare(sources, self.settings), sources.conventions, sources.notes
        del sources  # a large table is not held twice
        self._fitted = fit_sensor(data, self.settings, progress)
        self._fitted.conventions = asdict(settled)
        return self

    @property
    def units(self) -> dict[str, str]:
        """Of the targets and tags whose files gave one."""
        tags = {tag.name: tag.unit for tag in self.fitted.engine.inputs.tags if tag.unit}
        return tags | self.fitted.conventions.get("units", {})

    def read(self, process: "Source | None", lab: "Source | None") -> Sources:
        """New tables, read as those of the fit were."""
        fitted, engine = self.fitted, self.fitted.engine
        conventions = Conventions(**{name: dict(one) for name, one in fitted.conventions.items()})
        resume = Resume(
            engine.clock, engine.resampler.period if engine.resampler else None, fitted.zone, engine.inputs.measured
        )
        sources = read_sources(process, lab, self.settings, conventions, resume)
        self.reading_notes = sources.notes
        return sources

    def predict(self, process: Source, lab: "Source | None" = None) -> pd.DataFrame:
        """Replay from where the sensor stands, without changing it.

        One row a step, indexed by time: estimate, lower, upper, status and reason, and target if there are several.
        A graded target's estimate and bounds are grades. It adds its continuous value, and p_<grade> for each.
        """
        sources = self.read(process, lab)
        return replay(self.fitted.moving_copy(), sources, self.settings, None)

    def update(
        self, process: "Source | None" = None, lab: "Source | None" = None, *, until: str | datetime | None = None
    ) -> pd.DataFrame:
        """Like `predict`, but the sensor moves on, so that the next call or a saved copy resumes from here.

        A result may be given early: it waits for its report time. `until` says that no more readings will come
        stamped at or before that time.
        """
        sources = self.read(process, lab)
        return replay(self.fitted, sources, self.settings, None if until is None else self._moment(until))

    def explain(
        self,
        process: "Source | None" = None,
        lab: "Source | None" = None,
        *,
        at: Moment | Sequence[Moment] | pd.Index | None = None,
        since: Moment | None = None,
        target: str | None = None,
    ) -> Any:
        """Why the estimate `at` a time is what it is or, with `since`, why it moved. The sensor does not change.

        It gives a `shap.Explanation` whose base and values add up to the estimate, with a row for each time if `at` has
        several. By default it explains the last step: of the tables, or with none, of what the sensor has seen.
        """
        found = for_shap(self.explanations(process, lab, at=at, since=since, target=target))
        return found if is_list_like(at) else found[0]

    def explanations(
        self,
        process: "Source | None" = None,
        lab: "Source | None" = None,
        *,
        at: Moment | Sequence[Moment] | pd.Index | None = None,
        since: Moment | None = None,
        target: str | None = None,
    ) -> list[Explanation]:
        """The same as plain data, one for each time, without importing shap."""
        name = self.settings.one_target(target, "explain")
        moments: Any = at if is_list_like(at) else [at]
        if not len(moments):
            raise InputError("Give at least one time to explain.")
        first, *times = (None if time is None else self._moment(time) for time in (since, *moments))
        return explain(self.fitted, self.read(process, lab), self.settings, name, times, first)

    def optimize(
        self,
        process: Source,
        *,
        objective: str = "energy",
        at: Moment | None = None,
        flowsheet: "str | os.PathLike[str] | dict[str, Any] | None" = None,
    ) -> dict[str, Any]:
        """Set points that keep the production and lower the `objective`: energy, cost or co2e. See docs/energy.md.

        The present is the last step of the tables, or the last by `at`. A `flowsheet` given here may have other limits,
        steps, prices and factors than that of the fit.
        """
        from lablag.sensor.advising import advise_from

        sources = self.read(process, None)
        return advise_from(
            self.fitted, sources, self.settings, objective, None if at is None else self._moment(at), flowsheet
        )

    def withdraw(self, sampled: str | datetime, *, at: str | datetime | None = None, target: str | None = None) -> None:
        """Take back the result of one sample, for one target or all, from the time `at` or else from now."""
        engine = self.fitted.engine
        if target is not None and target not in self.settings.target:
            raise InputError(f"This sensor has no target {target!r}. {suggest(target, self.settings.target)}")
        time, arrival = self._moment(sampled), max(engine.clock + 1, engine.clock if at is None else self._moment(at))
        estimators = (one for one in engine.estimators if target in (None, one.target.name))
        if not sum(one.withdraw(time, arrival, engine.clock) for one in estimators):
            raise InputError(
                f"The sensor holds no result sampled at {sampled}. Check the time; an old one needs a new fit."
            )

    def confirm_shift(self, target: str | None = None) -> None:
        """Confirm that the results behind the reason `unconfirmed shift in the lab results` are right.

        Parameters
        ----------
        target : str, optional
            The target whose shift is real. It may be left out if the sensor has only one.
        """
        name, engine = self.settings.one_target(target, "confirm"), self.fitted.engine
        if not engine.estimator(name).confirm_shift():
            raise InputError(f"No shift in the results of {name!r} is waiting to be confirmed.")

    def _moment(self, time: str | datetime) -> int:
        stamps = read_moment(time, self.settings.timezone)
        check_same_clock({"this sensor": self.fitted.zone, repr(str(time)): stamps.zone})
        return int(stamps.times[0])

    def summary(self) -> dict[str, Any]:
        """The verdict, the backtest's scores and what was set aside, as `lablag fit --json` prints them."""
        fitted = self.fitted
        return {
            "method": self.settings.method,
            "trained_from": format_time(fitted.trained_from, fitted.zone),
            "trained_until": format_time(fitted.trained_until, fitted.zone),
            "period": format_duration(fitted.engine.period),
            "tags": [tag.name for tag in fitted.engine.inputs.tags],
            "units": self.units,
            "descriptions": {tag.name: tag.description for tag in fitted.engine.inputs.measured if tag.description},
            "targets": {
                estimator.target.name: summarise(backtest, estimator.target.grades)
                for estimator, backtest in zip(fitted.engine.estimators, fitted.backtests, strict=True)
            },
            "dropped": dict(fitted.dropped),
            "faults": {tag: dict(counts) for tag, counts in fitted.faults.items()},
            "notes": list(fitted.notes),
            "plant": fitted.plant and {"held": dict(fitted.plant.held), "followers": fitted.plant.validation},
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sensor and its present state. A file already there is replaced only by a whole new one."""
        write_archive(path, self.fitted)


def load(path: str | os.PathLike[str], **reading: Any) -> SoftSensor:
    """Open a saved sensor. No code from the file is run.

    If new tables are written differently from those it was fitted on, `reading` may give another `lab_delay`,
    or any reading option but `period`.
    """
    for name in reading.keys() - READING_OPTIONS:
        raise InputError(f"The option {name!r} cannot change after fit. {suggest(name, READING_OPTIONS)}")

    def build(fitted: FittedSensor) -> SoftSensor:
        sensor = SoftSensor(**fitted.settings)
        sensor._fitted = fitted
        return sensor

    sensor = read_archive(path, build)
    if reading:
        sensor.settings = Settings.checked(sensor.settings.model_dump() | reading)
        sensor.fitted.settings = sensor.settings.model_dump()
    return sensor
