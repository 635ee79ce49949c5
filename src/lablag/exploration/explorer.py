"""`explore`, and the `Exploration` that it gives."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import pandas as pd

from lablag._utils.arrays import Floats, evenly
from lablag._utils.errors import InputError
from lablag.exploration.choices import checked
from lablag.exploration.contents import FileContents
from lablag.exploration.moments import Moment, to_nanoseconds
from lablag.exploration.omissions import describe_left_out
from lablag.exploration.overview import summarize
from lablag.exploration.reading import read_contents
from lablag.exploration.recent import RecentValues
from lablag.exploration.relations import association, lags_to_try, readings_at, usable_results
from lablag.exploration.series import derive, held_between_readings, tag_named
from lablag.exploration.targets import results_of
from lablag.exploration.thinning import TrendLine, thinned
from lablag.exploration.usage import DataUsage, WhyLeftOut
from lablag.options.values import as_list
from lablag.preprocessing.exclusions import without_skipped_readings
from lablag.preprocessing.tag_choice import screen_tags
from lablag.readers import Source
from lablag.results.exploration import ExplorationSummary, LeftOut
from lablag.timeline.clock import parse_duration, to_index
from lablag.timeline.readings import Readings, as_category

_MOST_CORRELATED = 10_000  # results; a duty has one at every step
_OF_TRAINING = ("skip", "keep_when", "train_until", "derived")


def explore(process: Source, lab: Source | None = None, **options: Any) -> Exploration:
    """Read the files of a fit once, to look at them before any target or lab delay has been chosen.

    Parameters
    ----------
    process : path, table or list of these
        The process readings, as `fit` takes them.
    lab : path, table or list of these, optional
        The lab's results.
    **options
        Any options of `SoftSensor`. None is needed, unless the files can be read in two ways.

    Returns
    -------
    Exploration
        The data, as a fit would read it.

    Raises
    ------
    InputError
        If a file cannot be read, or is ambiguous, or if a target is not there.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> lablag.explore(plant.process, plant.lab).summary()["target_choices"][0]["name"]
    'C4'
    """
    exploration = Exploration(read_contents(process, lab, options))
    exploration.summary()  # which refuses a target or a flowsheet that does not go with the files
    return exploration


class Exploration:
    """A plant's readings and results as a fit would read them, for looking at. `explore` makes one.

    Each method's `**options` are those of `SoftSensor`, all together, and may lack a target. The options for reading
    files count only in `explore`. Several threads may use one exploration at once.

    Parameters
    ----------
    contents : FileContents
        What was read.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> data = lablag.explore(plant.process, plant.lab)
    >>> day = str(plant.process.index[300].date())
    >>> data.left_out(target="C4", skip=[day])["steps_left_out"]
    288
    """

    def __init__(self, contents: FileContents) -> None:
        self._contents, self._readings = contents, contents.readings
        self._recent = RecentValues()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Keep what was read in a folder, so that `open` need not read the files again.

        Parameters
        ----------
        folder : str or path-like
            It is made if need be, and an earlier exploration in it is replaced.
        """
        self._contents.save(folder)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a saved exploration. Its readings stay on the disk until they are looked at.

        Parameters
        ----------
        folder : str or path-like
            What `save` wrote.

        Returns
        -------
        Exploration
            The same data.

        Raises
        ------
        InputError
            If the folder is missing or incomplete, or is from another version of lablag.
        """
        return cls(FileContents.open(folder))

    def summary(self, **options: Any) -> ExplorationSummary:
        """Say how the files were read, which tags they hold, and what could be the target.

        Parameters
        ----------
        **options
            If any are given, they take the place of those of `explore`, as when a target has been chosen since.

        Returns
        -------
        dict
            Plain JSON. `final_period` suggests a `train_until` that keeps back the newest fifth of the results.
        """
        options = options or self._contents.options
        return summarize(self._usage({name: one for name, one in options.items() if name not in _OF_TRAINING}))

    def trend(
        self, name: str, since: Moment | None = None, until: Moment | None = None, points: int = 2000, **options: Any
    ) -> "pd.Series[float]":
        """Give a tag's readings for a chart, thinned as `thin` does. Those that are skipped are still given.

        Parameters
        ----------
        name : str
            A tag, or a derived tag of the option `derived`.
        since, until : pandas.Timestamp, str or int, optional
            The span to show, as times, ISO 8601 text, or milliseconds since 1970.
        points : int, default 2000
            About the most rows to give.
        **options
            The sensor's options.

        Returns
        -------
        pandas.Series
            Readings by time, with NaN where the line breaks. A category's levels are numbered from 1.
        """
        readings, derived = self._readings, checked(options).derived
        tag, span = tag_named(readings, name, derived), [to_nanoseconds(one, readings.zone) for one in (since, until)]
        key = ("line", name, *(derived.items() if name in derived else ()))
        times, values = thinned(self._recent.get(key, lambda: _line(readings, name, derived)), points, *span)
        return pd.Series(values + bool(tag.levels), to_index(times, readings.zone), name=name)

    def results(self, target: str, /, **options: Any) -> pd.DataFrame:
        """Give a target's results, and say which of them a fit would leave out.

        Parameters
        ----------
        target : str
            One of the summary's `target_choices`, or a flowsheet's duty.
        **options
            The sensor's options.

        Returns
        -------
        pandas.DataFrame
            By sample time, the `value`, with grades counted from 1, and `left_out`. That is empty for a result that
            is used, and else "final period", "rejected", "interpolated", "skipped period", "run condition" or
            "no readings".
        """
        sampled, values, reasons = self._usage(options, target).judged(target)
        words = pd.array([why.words for why in WhyLeftOut], "str").take(reasons)
        return pd.DataFrame({"value": values, "left_out": words}, to_index(sampled, self._readings.zone))

    def left_out(self, **options: Any) -> LeftOut:
        """Count the steps and results that the options leave out of a fit, and say where they lie.

        Parameters
        ----------
        **options
            The sensor's options.

        Returns
        -------
        dict
            Plain JSON. The results are the first target's, and the counts do not take in the final period.

        Raises
        ------
        InputError
            If a fit would refuse a period, a condition, a formula or a tag's name, or if they leave too little.
        """
        return describe_left_out(self._usage(options))

    def lag_profile(self, tag: str, target: str, /, **options: Any) -> "pd.Series[float]":
        """Correlate the results that a fit would use with a tag, at each of many times before their samples.

        Parameters
        ----------
        tag : str
            A tag, or a derived tag.
        target : str
            The target.
        **options
            The sensor's options. The lags reach `max_dead_time`, or else 60 steps or 4 hours if that is longer.

        Returns
        -------
        pandas.Series
            By lag, the rank correlation or, for a category, the correlation ratio. It is NaN with too few pairs.
        """
        usage = self._usage(options, target)
        is_category = bool(tag_named(self._readings, tag, usage.settings.derived).levels)
        (sampled, values), column, lags = usable_results(usage, target), usage.values_of(tag), lags_to_try(usage)
        rows = evenly(len(sampled), _MOST_CORRELATED)
        found = [
            association(readings_at(usage, column, sampled[rows] - lag), values[rows], is_category=is_category)
            for lag in lags
        ]
        return pd.Series(found, pd.to_timedelta(lags).rename("lag"), name=tag)

    def scatter(self, tag: str, target: str, /, lag: str | timedelta = "0s", **options: Any) -> pd.DataFrame:
        """Pair each result that a fit would use with a tag's reading some time before its sample.

        Parameters
        ----------
        tag : str
            A tag, or a derived tag.
        target : str
            The target.
        lag : str or timedelta, default "0s"
            How long before.
        **options
            The sensor's options.

        Returns
        -------
        pandas.DataFrame
            By sample time, the `reading` and the result's `value`. The reading is NaN if it is missing or left out.
        """
        try:
            before = parse_duration(lag).value
        except ValueError as error:
            raise InputError(f"The lag: {error}.") from None
        usage = self._usage(options, target)
        first_level = bool(tag_named(self._readings, tag, usage.settings.derived).levels)
        sampled, values = usable_results(usage, target)
        readings = readings_at(usage, usage.values_of(tag), sampled - before) + first_level
        return pd.DataFrame({"reading": readings, "value": values}, to_index(sampled, self._readings.zone))

    def leaks(self, **options: Any) -> dict[str, str]:
        """Find the tags that show a result before it was reported, as a fit does. It reads every tag, so it is slow.

        Parameters
        ----------
        **options
            The sensor's options.

        Returns
        -------
        dict
            The evidence against each such tag. One that `include` keeps is listed, and one that is excluded is not.
        """
        usage = self._usage(options)
        if (settings := usage.settings).flowsheet:
            return {}
        results = {name: results_of(self._contents, name, settings, usage.until)[1] for name in usage.targets}
        readings, _ = without_skipped_readings(usage.known, settings)
        return screen_tags(readings, self._contents.lab_columns, results, settings).leaks

    def table(self, tags: Sequence[str] | str, until: Moment | None = None) -> pd.DataFrame:
        """Give some tags' readings, in the form that a sensor takes as `process`.

        Parameters
        ----------
        tags : str or list of str
            Measured tags.
        until : pandas.Timestamp, str or int, optional
            The time of the last row to give.

        Returns
        -------
        pandas.DataFrame
            A copy of the readings, by time. A tag of words is categorical.
        """
        names = [tag_named(self._readings, name, {}).name for name in dict.fromkeys(as_list(tags))]
        own = self._readings.between(None, to_nanoseconds(until, self._readings.zone)).only(names)
        columns = {
            tag.name: as_category(column, tag.levels) if tag.levels else column
            for tag, column in zip(own.tags, own.values.T, strict=True)
        }
        return pd.DataFrame(columns, to_index(own.times, own.zone))

    def _usage(self, options: dict[str, Any], target: str | None = None) -> DataUsage:
        """Check the options, and apply them to the data."""
        return DataUsage(self._contents, checked(options, target), self._recent)


def _line(readings: Readings, name: str, derived: dict[str, str]) -> TrendLine:
    """Give the line of a measured or derived tag over the whole record."""
    times = readings.times

    def held(tag: str) -> Floats:
        return held_between_readings(times, readings.only([tag]).values[:, 0])

    values = derive(name, derived, readings, times, held) if name in derived else readings.only([name]).values[:, 0]
    return TrendLine.of(times, values)
