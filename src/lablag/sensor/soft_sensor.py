"""The soft sensor that users hold: its options, and how it is fitted, moved on, summed up and saved."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd

from lablag._utils.errors import InputError, suggest
from lablag.energy.trust import summarise_plant
from lablag.evaluation.batch_ends import summarise_end_forecast
from lablag.evaluation.forecasts import summarise_forecast
from lablag.evaluation.verdict import summarise
from lablag.flowsheet.description import Flowsheet
from lablag.inspection.contributions import describe_duties
from lablag.models.registry import method_name
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import Sources, read_sources
from lablag.readers import Source
from lablag.readers.conventions import Conventions
from lablag.readers.layouts.plain_frames import RowReader
from lablag.readers.reading import Resume
from lablag.results import SensorSummary
from lablag.results.display import displayed, render_view
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.fitting import fit_sensor
from lablag.sensor.instruments import SensorInstruments
from lablag.sensor.parameters import SensorParameters
from lablag.sensor.questions import SensorQuestions
from lablag.sensor.replay import replay
from lablag.storage.archive import write_archive
from lablag.timeline.clock import LONG_AGO, format_duration, format_time, to_index
from lablag.training.walk_forward import Progress

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type _GradeList = str | Sequence[str | float]


@dataclass(eq=False, repr=False)
class SoftSensor(SensorParameters, SensorInstruments, SensorQuestions):
    """A running estimate of one or more lab qualities, with an interval and a status.

    The options are those of `lablag fit`, and are checked at once. A duration is a `timedelta` or a text such as
    "45min". `get_params`, `set_params` and `sklearn.base.clone` work as for scikit-learn's estimators.

    Parameters
    ----------
    target : str or list of str
        The qualities to estimate. With a `flowsheet`, leave it out.
    lab_delay : str or timedelta, optional
        The time from sample to report, such as "2h". It is needed unless the lab's table has report times.
    method : str or regressor, default "auto"
        The kind of model, such as "pls", "gp" or "xgboost". The default is a blend whose weights follow recent error.
        Any scikit-learn regressor or pipeline gets the same lags, checks, lab feedback, intervals and backtest.

    Other Parameters
    ----------------
    model : dict, optional
        A setting of the method's model. For example: {"alpha": 0.1}.
    lab_inputs : bool, optional
        Give a model with a bias update the latest results too. Default: if that helps.
    ahead : str or timedelta, optional
        Also forecast the target this long after each step, such as 1h.
    grades : dict, optional
        The target is a grade. These are its grades, lowest first. For example: ["low", "high"].
    relearn : bool, default True
        Relearn a Gaussian process's settings as results arrive.
    grade_rule : {"likeliest", "round"}, default "likeliest"
        How a grade is picked.
    coverage : float, default 0.9
        The share of results that the interval should hold.
    folds : int, default 3
        The number of scored folds in the backtest.
    seed : int, default 0
        The seed of methods that draw at random.
    flowsheet : path or dict, optional
        Blocks, streams and set points, for locgnn. Its duties are the targets.
    period : str or timedelta, optional
        Gather readings into one step each period, or space rows that have no times.
    tags : str or list, optional
        Use only the tags so named.
    exclude : str or list, optional
        Leave a tag out.
    skip : str or list, optional
        Leave a period out of the fit: all of it, or after NAME= only one tag's readings or one target's results.
    train_until : str, optional
        Learn only from what was known by this time, and leave later data unseen for predict and audit.
    keep_when : str or list, optional
        Use only steps where a condition holds, such as 'feed > 80'.
    batch : str, optional
        The column that names each row's batch.
    batch_table : path or DataFrame, optional
        A table of batches: each one's name, start and end, and any initial conditions.
    batch_when : str or list, optional
        A batch is each unbroken run in which a condition holds, such as 'level > 5'.
    batch_per_file : bool, optional
        Each process file is a batch, and is named for it.
    phase : str, optional
        The column that names the phase of the batch, in words or numbers.
    sample_window : str or timedelta, optional
        A composite sample's span, which ends at its stamp.
    stamped_at : {"sample", "report"}, default "sample"
        What a result's only stamp marks.
    stale_after : dict, optional
        How long a tag's reading may be held. For example: {"feed": "1h"}.
    frozen_after : dict, optional
        How long a tag may repeat one value. For example: {"feed": "3h"}.
    valid_range : dict, optional
        The readings that a tag's instrument can truly give. An end that is empty is learned. For example: {"feed": (0,
        200)}.
    include : str or list, optional
        Keep a tag, whatever selection says.
    select : bool, optional
        Use only the tags that selection finds. Default: if that helps.
    max_dead_time : str or timedelta, optional
        How far back to search for dead times. Default: 20,000 steps.
    max_tags : int, optional
        The most tags that selection picks. Default: 30, or 8 for compact.
    false_discovery_rate : float, default 0.01
        The share of selected tags that may be there by chance.
    signs : dict, optional
        The sign of a tag's gain. For example: {"steam": "-"}.
    gains : dict, optional
        Bounds on a tag's steady gain. One number fixes it. For example: {"steam": (-0.6, -0.4)}.
    dead_times : dict, optional
        Bounds on a tag's dead time. For example: {"steam": ("20min", "1h")}.
    limits : dict, optional
        Clip the estimate and its interval. An end may be empty. For example: {"C4": (0, None)}.
    specification : dict, optional
        The product's specification. An end may be empty. For example: {"C4": (None, 1.5)}.
    derived : dict, optional
        A derived tag, such as ratio=steam/feed. For example: {"ratio": "steam / feed"}.
    analyzer : dict, optional
        A tag that measures the target too: often, but late and with a bias.
    analyzer_delay : dict, optional
        The time from the analyzer's sample to its reading. Default: learned.
    lab_error : dict, optional
        The standard deviation of a lab result about the true value. Default: from replicates, if any.
    sample_time_error : str or timedelta, optional
        How long before its stamp a sample may have been drawn.
    target_transform : dict, optional
        The scale on which to model the target, such as log or 'y ** 1.25'. Default: log, if that helps.
    spectrum : str or list, optional
        The columns of a spectrum, as a range or a pattern such as 'nir_*'.
    spectrum_preprocessing : str or list, optional
        A step that each spectrum goes through, in the order given.
    timezone : str, optional
        The zone of stamps that have none, and of the output, such as Europe/Berlin.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read dates such as 01/02/24, if the files do not show it.
    averages_stamped : {"start", "end"}, default "end"
        Where process averages are stamped. Those stamped at their start move to their end.
    decimal : {"point", "comma"}, optional
        The decimal mark, if the files do not show it.
    missing : str or list, optional
        A number or word that means no value. With 'none', none is guessed.
    good_quality : str or list, optional
        What a quality column shows for a good reading.
    below_limit : {"half", "limit", "zero", "missing"}, default "half"
        What a result such as <0.5 counts as.
    repeats : {"mean", "last"}, optional
        What to make of values that share a stamp and disagree.
    not_interpolated : str or list, optional
        A tag or target whose values were measured, though they lie on straight lines.
    encoding : str, optional
        The encoding of text files, such as cp1250, if names come out garbled.
    sheet : str or list, optional
        A sheet of the process workbooks to read. Default: all that hold a table.
    lab_sheet : str or list, optional
        A sheet of the lab workbooks to read. Default: all that hold a table.
    header : int, optional
        The line or row of names in process files, or 0 if there is none.
    lab_header : int, optional
        The line or row of names in lab files, or 0 if there is none.
    time_column : str, optional
        The column of times.
    report_column : str, optional
        The lab file's column of report times.
    tag_column : str, optional
        A long table's column of tags or analyses.
    value_column : str, optional
        A long table's column of values.
    quality_column : str, optional
        The column of qualities.
    sample_point : str, optional
        Read only this sample point of a lab table.
    unit : str, optional
        Read only one of several parallel units: the rows and results with this value in this column.

    Attributes
    ----------
    settings : Settings
        The options in their checked form.
    units : dict
        The units of the targets and tags whose files gave one.
    newest_samples : dict
        The sample time of each target's newest result.
    reading_notes : list of str
        Notes on how the last tables were read.

    Raises
    ------
    InputError
        If an option is unknown or wrong.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> list(sensor.predict(plant.process["2026-01-11":], plant.lab).columns)
    ['estimate', 'lower', 'upper', 'status', 'reason']
    """

    target: str | Sequence[str] | None = None
    lab_delay: str | timedelta | None = None
    method: "str | BaseEstimator" = "auto"
    _: KW_ONLY
    # scripts/generate_options.py writes these fields, and "Other Parameters" above, from options/settings.py.
    model: Mapping[str, Any] | None = None
    lab_inputs: bool | None = None
    ahead: str | timedelta | None = None
    grades: _GradeList | Mapping[str, _GradeList] | None = None
    relearn: bool = True
    grade_rule: Literal["likeliest", "round"] = "likeliest"
    coverage: float = 0.9
    folds: int = 3
    seed: int = 0
    flowsheet: str | os.PathLike[str] | dict[str, Any] | Flowsheet | None = None
    period: str | timedelta | None = None
    tags: Sequence[str] | str | None = None
    exclude: Sequence[str] | str | None = None
    skip: Sequence[str] | str | None = None
    train_until: str | date | None = None
    keep_when: Sequence[str] | str | None = None
    batch: str | None = None
    batch_table: str | os.PathLike[str] | pd.DataFrame | None = None
    batch_when: Sequence[str] | str | None = None
    batch_per_file: bool | None = None
    phase: str | None = None
    sample_window: str | timedelta | None = None
    stamped_at: Literal["sample", "report"] = "sample"
    stale_after: Mapping[str, str | timedelta] | None = None
    frozen_after: Mapping[str, str | timedelta] | None = None
    valid_range: Mapping[str, Sequence[float | None] | str] | None = None
    include: Sequence[str] | str | None = None
    select: bool | None = None
    max_dead_time: str | timedelta | None = None
    max_tags: int | None = None
    false_discovery_rate: float = 0.01
    signs: Mapping[str, Literal["+", "-"]] | None = None
    gains: Mapping[str, Sequence[float | None] | str | float] | None = None
    dead_times: Mapping[str, Sequence[str | timedelta] | str] | None = None
    limits: Mapping[str, Sequence[float | None] | str] | None = None
    specification: Mapping[str, Sequence[float | None] | str] | None = None
    derived: Mapping[str, str] | None = None
    analyzer: str | Mapping[str, str] | None = None
    analyzer_delay: str | Mapping[str, str | timedelta] | None = None
    lab_error: float | Mapping[str, float] | None = None
    sample_time_error: str | timedelta | None = None
    target_transform: str | Mapping[str, str] | None = None
    spectrum: Sequence[str] | str | None = None
    spectrum_preprocessing: Sequence[str] | str | None = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    averages_stamped: Literal["start", "end"] = "end"
    decimal: Literal["point", "comma", ".", ","] | None = None
    missing: Sequence[str | float] | str | float | None = None
    good_quality: Sequence[str | float] | str | float | None = None
    below_limit: Literal["half", "limit", "zero", "missing"] = "half"
    repeats: Literal["mean", "last"] | None = None
    not_interpolated: Sequence[str] | str | None = None
    encoding: str | None = None
    sheet: Sequence[str | float] | str | float | None = None
    lab_sheet: Sequence[str | float] | str | float | None = None
    header: int | None = None
    lab_header: int | None = None
    time_column: str | None = None
    report_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    sample_point: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fitted: FittedSensor | None = None
        self._last_row_reader: RowReader | None = None
        self._fitted_settings: Settings | None = None
        self.reading_notes: list[str] = []

    def __repr__(self) -> str:
        options = self._requested.model_dump(exclude_defaults=True)
        return f"SoftSensor({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    def _repr_html_(self) -> str:
        options = {name: getattr(self, name) for name in self._requested.model_dump(exclude_defaults=True)}
        if sheet := self._requested.flowsheet:
            options |= {"target": self._requested.target, "method": self._requested.method, "flowsheet": sheet.name}
        return render_view("sensor", options, self._fitted and self.summary())

    @property
    def settings(self) -> Settings:
        """The checked options that the sensor was fitted with or, before a fit, will be."""
        return self._fitted_settings or self._requested

    @property
    def fitted(self) -> FittedSensor:
        """The engine, the backtests and all else that `fit` learned."""
        if self._fitted is None:
            raise InputError("This sensor is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def newest_samples(self) -> dict[str, str]:
        """The sample time of the newest result that each target has taken in."""
        newest = {one.target.name: one.feedback.sampled.max() for one in self.fitted.engine.estimators}
        return {name: format_time(time, self.fitted.zone) for name, time in newest.items() if time > LONG_AGO}

    def fit(self, process: Source, lab: Source | None = None, *, progress: Progress | None = None) -> Self:
        """Backtest the sensor, and then train it on everything that was known by the last reading.

        Parameters
        ----------
        process : DataFrame, path or list of these
            The process readings: tables with times in the index or a column, exports, or folders of exports.
        lab : DataFrame, Series, path or list of these, optional
            The lab results, by sample time. Without them, the target is a column of `process`.
        progress : callable, optional
            It is called before each stage with the number of stages done, their total, and the stage's name.

        Returns
        -------
        SoftSensor
            This sensor, which now stands at the last reading.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
        >>> sensor.summary()["period"]
        '5 min'
        """
        return self.fit_to(read_sources(process, lab, self._requested), progress)

    def fit_to(self, sources: Sources, progress: Progress | None = None) -> Self:
        """Fit the sensor to tables that have been read already. `fit` and `refit` call this."""
        data, settled, self.reading_notes = prepare(sources, self._requested), sources.conventions, sources.notes
        del sources  # a large table is not held twice
        self._fitted = fit_sensor(data, self._requested, progress)
        self._fitted.conventions, self._fitted_settings = asdict(settled), self._requested
        return self

    @property
    def units(self) -> dict[str, str]:
        """The units of the targets and tags whose files gave one."""
        tags = {tag.name: tag.unit for tag in self.fitted.engine.inputs.tags if tag.unit}
        return tags | self.fitted.conventions.get("units", {})

    def read(self, process: Source | None, lab: Source | None, *, parallel: bool = False) -> Sources:
        """Read new tables as those of the fit were read. New batches may overlap only if `parallel` is set."""
        fitted, engine = self.fitted, self.fitted.engine
        if lab is None and (row := self._row_reader.read(process)):
            self.reading_notes = []
            return Sources(row, zones={row.source: row.zone})
        conventions = Conventions(**{name: dict(one) for name, one in fitted.conventions.items()})
        resume = Resume(
            engine.clock, engine.resampler.period if engine.resampler else None, fitted.zone, engine.inputs.measured
        )
        sources = read_sources(process, lab, self.settings, conventions, resume)
        self.reading_notes = sources.notes
        return sources if parallel else sources.on_one_unit(engine.clock)

    @property
    def _row_reader(self) -> RowReader:
        """The reader of single rows, for the present fit and options."""
        tags, settings, reader = self.fitted.engine.tags, self.settings, self._last_row_reader
        if reader is None or reader.tags is not tags or reader.options is not settings:
            codes = self.fitted.conventions.get("missing_codes", {})
            reader = self._last_row_reader = RowReader(tags, settings, settings.target, codes)
        return reader

    def predict(
        self,
        process: Source,
        lab: Source | None = None,
        *,
        specification: Mapping[str, Sequence[float | None] | str] | None = None,
    ) -> pd.DataFrame:
        """Estimate the targets over new readings, from where the sensor stands and without changing it.

        Parameters
        ----------
        process : DataFrame, path or list of these
            New process readings, which are read as those of the fit were.
        lab : DataFrame, Series, path or list of these, optional
            Lab results. Those that the sensor has already taken in are skipped.
        specification : dict, optional
            Limits for some targets, such as {"C4": (None, 1.5)}, in place of any that the sensor was fitted with.

        Returns
        -------
        DataFrame
            One row a step, indexed by time: `estimate`, `lower`, `upper`, `status` and `reason`, and `target` if there
            are several. A graded target's estimate and bounds are grades. It adds its continuous value, and
            `p_<grade>` for each grade. With a known lab error, `true_lower` and `true_upper` bound the true value.
            With `ahead`, the columns `forecast`, `forecast_lower` and `forecast_upper` are for that long after the row.
            With `batch`, they are for the end of the row's batch. If batches overlap, the column `batch` names it.
            With a specification, `p_off_specification` is the probability that a lab result would lie outside it.
            Rows of the training period have the backtest's estimate or none.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> estimates = sensor.predict(plant.process["2026-01-11":], plant.lab)
        >>> str(estimates.index[0])
        '2026-01-11 00:00:00'
        """
        settings = self.settings
        if specification is not None:
            given = Settings.checked(
                {"target": settings.target, "grades": settings.grades, "specification": specification}
            )
            settings = settings.model_copy(update={"specification": given.specification})
        sources = self.read(process, lab, parallel=True)
        return replay(self.fitted.moving_copy(), sources, settings, None)

    def update(
        self, process: Source | None = None, lab: Source | None = None, *, until: str | datetime | None = None
    ) -> pd.DataFrame:
        """Estimate as `predict` does, and move the sensor on, so that the next call or a saved copy resumes from here.

        Parameters
        ----------
        process : DataFrame, path or list of these, optional
            New process readings, which are read as those of the fit were.
        lab : DataFrame, Series, path or list of these, optional
            Lab results. Those that the sensor has already taken in are skipped.
            A result may be given early: it waits for its report time.
        until : str or datetime, optional
            A time at or before which no more readings will be stamped.

        Returns
        -------
        DataFrame
            The estimates of the new steps, as from `predict`.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> len(sensor.update(plant.process.loc["2026-01-11"], plant.lab))
        288
        """
        sources = self.read(process, lab)
        return replay(self.fitted, sources, self.settings, None if until is None else self._parse_time(until))

    def withdraw(self, sampled: str | datetime, *, at: str | datetime | None = None, target: str | None = None) -> None:
        """Take back the lab result of one sample, so that later estimates do not rest on it.

        Parameters
        ----------
        sampled : str or datetime
            The sample's time.
        at : str or datetime, optional
            When the withdrawal takes effect. By default it is the next step.
        target : str, optional
            The target whose result is wrong. By default the sample's results are withdrawn for all targets.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> sensor.withdraw(sensor.newest_samples["C4"])
        """
        engine = self.fitted.engine
        if target is not None and target not in self.settings.target:
            raise InputError(f"This sensor has no target {target!r}. {suggest(target, self.settings.target)}")
        time = self._parse_time(sampled)
        arrival = max(engine.clock + 1, engine.clock if at is None else self._parse_time(at))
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

        Raises
        ------
        InputError
            If no shift is waiting to be confirmed.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> latest = sensor.update(plant.process["2026-01-11":], plant.lab).iloc[-1]
        >>> if "unconfirmed shift in the lab results" in latest["reason"]:
        ...     sensor.confirm_shift()
        """
        name, engine = self.settings.one_target(target, "confirm"), self.fitted.engine
        if not engine.estimator(name).confirm_shift(engine.clock):
            raise InputError(f"No shift in the results of {name!r} is waiting to be confirmed.")

    def summary(self) -> SensorSummary:
        """Give the verdict, the backtest's scores and what was set aside.

        Returns
        -------
        SensorSummary
            The dictionary that `lablag fit --json` prints.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> list(sensor.summary()["targets"]["C4"]["scores"]["sensor"])
        ['rmse', 'mae', 'r2', 'mape']
        """
        fitted, sheet = self.fitted, self.settings.flowsheet
        summary = {
            "method": method_name(self.settings.method),
            "trained_from": format_time(fitted.trained_from, fitted.zone),
            "trained_until": format_time(fitted.trained_until, fitted.zone),
            "period": format_duration(fitted.engine.period),
            "tags": [tag.name for tag in fitted.engine.inputs.tags],
            "units": self.units,
            "descriptions": {tag.name: tag.description for tag in fitted.engine.inputs.measured if tag.description},
            "targets": {
                estimator.target.name: summarise(backtest, estimator.target.grades)
                | {"forecast": summarise_forecast(backtest), "end_forecast": summarise_end_forecast(backtest)}
                for estimator, backtest in zip(fitted.engine.estimators, fitted.backtests, strict=True)
            },
            "duties": describe_duties(sheet, fitted.backtests) if sheet else {},
            "dropped": dict(fitted.dropped),
            "faults": {tag: dict(counts) for tag, counts in fitted.faults.items()},
            "fault_periods": {tag: list(map(dict, periods)) for tag, periods in fitted.fault_periods.items()},
            "notes": list(fitted.notes),
            "plant": summarise_plant(fitted.plant, self.settings.flowsheet),
        }
        return displayed("summary", summary)

    def backtest(self, target: str | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the backtest's estimates, each of which was made out of sample, and the results beside them.

        Parameters
        ----------
        target : str, optional
            The target, or a flowsheet's duty. It may be left out if the sensor has only one.

        Returns
        -------
        steps : DataFrame
            One row a step of the scored folds, indexed by time: `estimate`, `lower` and `upper`. A grade is given as
            its place, where the first is 1.
        results : DataFrame
            One row a result, indexed by sample time: the `result`, the `estimate` that it is scored against, and
            whether it is `distrusted`. A result from before the first scored fold has no estimate.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
        >>> steps, results = sensor.backtest()
        >>> list(steps), list(results)
        (['estimate', 'lower', 'upper'], ['result', 'estimate', 'distrusted'])
        """
        fitted, name = self.fitted, self.settings.one_target(target, "see its backtest")
        own = fitted.backtests[self.settings.target.index(name)]
        steps = {"estimate": own.estimate, "lower": own.lower, "upper": own.upper}
        results = {"result": own.results.values.astype(float), "estimate": own.at_samples["estimate"]}
        return (
            pd.DataFrame(steps, to_index(own.times, fitted.zone), dtype=float, copy=True),
            pd.DataFrame(results | {"distrusted": own.outlier}, to_index(own.results.sampled, fitted.zone), copy=True),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sensor and its present state to a file, which `load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, such as "c4.lablag". One that is already there is replaced only by a whole new one.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sensor.save(f"{folder}/c4.lablag")
        """
        write_archive(path, self.fitted)
