"""Rank the tags that a fitted sensor does not use, by what they explain of its backtest's residuals."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, held
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import TrainingData, prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.results import UnusedTag
from lablag.selection.dead_times import refine_effect
from lablag.selection.effects import AdditiveModel, Effect
from lablag.selection.samples import SelectionData, standard_series
from lablag.selection.scan import LagScanner
from lablag.selection.worth import variance_shares
from lablag.sensor.replay import check_clock
from lablag.sensor.soft_sensor import SoftSensor
from lablag.timeline.clock import SECOND
from lablag.timeline.conditions import outside, skipped_periods
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import covered
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.selecting import selection_data

_LIKELY = 0.05  # the chance that any of the tags is called likely, if none matters
_FEWEST_RESIDUALS = 15
_CHANNELS_AT_ONCE = 32  # which bounds the memory that a long record takes
_BY_TAG = ("signs", "gains", "dead_times", "stale_after", "frozen_after", "valid_range")


def rank_unused(
    sensor: SoftSensor, process: Source, lab: Source | None = None, *, target: str | None = None
) -> list[UnusedTag]:
    """Rank the tags that a sensor's models do not use, by how much of its backtest's residuals each explains.

    Those are the tags that selection, `tags` or `exclude` left out. Leaks and duplicates are not listed. The sensor's
    `skip`, `keep_when` and `train_until` hold.

    Parameters
    ----------
    sensor : SoftSensor
        The fitted sensor. It does not change.
    process : DataFrame, path or list of these
        The process readings of the fit, with any further tags.
    lab : DataFrame, Series, path or list of these, optional
        The lab results of the fit, against which leaks are screened. By default those of the backtest serve.
    target : str, optional
        The target whose residuals are searched. It may be left out if the sensor has only one.

    Returns
    -------
    list of dict
        For each `tag`, its best `dead_time_s` and its `worth`, the share of the residuals' variance that it explains
        there, largest first. The `p_value` allows for the search over lags and tags, and for serial correlation.
        A tag is `likely` if that is below 0.05.

    Raises
    ------
    InputError
        If the sensor has a flowsheet, or too few of its scored results lie in the readings.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1, exclude="steam_flow")
    >>> sensor = sensor.fit(plant.process, plant.lab)
    >>> [one["tag"] for one in lablag.rank_unused(sensor, plant.process, plant.lab)]
    ['steam_flow']
    """
    target = sensor.settings.one_target(target, "rank the unused tags for")
    if sensor.settings.flowsheet:
        raise InputError("A flowsheet says which tags each duty sees, so none is unused. Add a tag to its block.")
    used = _used_tags(sensor, target)
    settings = sensor.settings.model_copy(
        update={"tags": [], "exclude": [], "include": []} | {name: {} for name in _BY_TAG}
    )
    data = _with_every_tag(sensor, process, lab, settings, used)
    steps, sampling = data.steps, data.sampling
    backtest = sensor.fitted.backtests[settings.target.index(target)]
    sampled, residuals = backtest.results.sampled, backtest.results.values - backtest.at_samples["estimate"]
    rows = ~np.isnan(residuals) & ~backtest.outlier & covered(sampled, steps.times, sampling)
    if rows.sum() < _FEWEST_RESIDUALS:
        raise InputError(
            f"{steps.source}: only {rows.sum()} scored result(s) of {target!r} lie in these readings, and ranking "
            f"needs {_FEWEST_RESIDUALS}. Give the files of the fit, or fit on a longer period."
        )
    unused = [tag for tag in steps.tags if tag.name not in used]
    channels = [(tag.name, level) for tag in unused for level in range(len(tag.levels)) or [None]]
    found: list[UnusedTag] = []
    with one_blas_thread(with_scipy=True):
        for batch in batched(channels, _CHANNELS_AT_ONCE, strict=False):
            names = [name for name, _ in batch]
            series = standard_series(np.array([_channel(steps, *one, settings) for one in batch]).T)
            knowledge = ProcessKnowledge.of(list(map(Tag, names)), sampling.period, settings)
            samples = selection_data(steps.times, series, sampling, knowledge, sampled[rows], residuals[rows], settings)
            found += _weighed(samples, names, sampling.period, len(channels))
    # A category counts as its most telling level.
    by_tag = {one["tag"]: one for one in sorted(found, key=lambda one: (-one["p_value"], one["worth"]))}
    return sorted(by_tag.values(), key=lambda one: -one["worth"])


def _used_tags(sensor: SoftSensor, target: str) -> set[str]:
    """Name the tags that reach one target's estimate, also through a formula, or that the options insist on."""
    engine, settings = sensor.fitted.engine, sensor.settings
    estimator, inputs = engine.estimator(target), engine.inputs
    channels = {channel for member in estimator.members for channel in estimator.lag_specs[member.lag_spec].channels}
    used = {inputs.tags[inputs.channels.tag[channel]].name for channel in channels}
    used |= {*settings.include, *settings.signs, *settings.gains, *settings.analyzer.values()}
    used.update(filter(None, [settings.batch]))
    return used.union(*(formula.tags for formula in (*settings.formulas, *inputs.formulas) if formula.name in used))


def _with_every_tag(
    sensor: SoftSensor, process: Source, lab: Source | None, settings: Settings, used: set[str]
) -> TrainingData:
    """Prepare the training period as a fit would, if no option had chosen among the tags."""
    fitted = sensor.fitted
    sources = read_sources(process, lab, sensor.settings)
    check_clock(fitted, sources)
    names = sources.readings.names if sources.readings else []
    of_backtests = {
        name: backtest.results.in_report_order()
        for name, backtest in zip(settings.target, fitted.backtests, strict=True)
        if lab is None and not sources.has_column(name)
    }
    sources = replace(sources, results=of_backtests | sources.results)
    # An included tag is the original of its duplicates, and is not refused as a leak that a formula or condition reads.
    needed = {*settings.condition_tags, *(name for formula in settings.formulas for name in formula.tags)}
    include = (used | (needed & set(sensor.settings.tags))) & set(names)
    period = pd.Timedelta(fitted.engine.period) if fitted.engine.resampler else None
    settings = settings.model_copy(update={"include": list(include), "period": period})
    return prepare(sources.known_by(fitted.trained_until), settings)


def _channel(steps: Readings, name: str, level: int | None, settings: Settings) -> Floats:
    """Give a tag's held readings or, for a category, whether it is at one level. Skipped periods stay missing."""
    column = held(steps.only([name]).values[:, 0])
    is_known = outside(skipped_periods(settings.skip, name), steps.times, steps.zone) & ~np.isnan(column)
    return np.where(is_known, column if level is None else column == level, np.float32("nan"))


def _weighed(samples: SelectionData, names: list[str], period: int, searched: int) -> Iterator[UnusedTag]:
    """Give each channel's evidence at its best lag, with Bonferroni's correction for all that are `searched`."""
    empty, scanner = AdditiveModel.empty(samples), LagScanner(samples)
    inputs = scanner.scan(empty)[0]
    p_values = np.exp(np.minimum(scanner.test(empty, inputs) + np.log(searched), 0)).tolist()
    for name, lagged, p_value in zip(names, inputs, p_values, strict=True):
        effect, likely = Effect((lagged,)), p_value < _LIKELY
        if likely:  # a finer search would only fit the others to the noise
            effect = refine_effect(empty, effect, scanner.stride)[0]
        yield {
            "tag": name,
            "dead_time_s": effect.inputs[0].lag * period / SECOND,
            "worth": variance_shares(empty.with_effects([effect]), [lagged.tag])[lagged.tag],
            "p_value": p_value,
            "likely": likely,
        }
