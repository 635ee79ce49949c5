"""Decide what a sensor may learn from, and refuse data that cannot give an honest one."""

from dataclasses import dataclass, field, replace

import numpy as np

from lablag.arrays import Floats, Times, varies
from lablag.errors import InputError, suggest
from lablag.sensor.sources import Sources, column_results, is_held, news, unknown_target
from lablag.settings import Settings
from lablag.timeline.clock import format_duration, format_time
from lablag.timeline.readings import Readings, why_unusable
from lablag.timeline.results import LabResults
from lablag.timeline.splits import FEWEST_RESULTS
from lablag.timeline.steps import Gatherer, Pace, covered, natural_period

MOST_CHANNELS = 3000


@dataclass
class TrainingData:
    steps: Readings
    now: int
    results: dict[str, LabResults] = field(default_factory=dict)
    held: dict[str, float | None] = field(default_factory=dict)  # for each target in the process table
    gatherer: Gatherer | None = None
    dropped: dict[str, str] = field(default_factory=dict)  # tag: why
    notes: list[str] = field(default_factory=list)

    @property
    def pace(self) -> Pace:
        return Pace.of(self.steps.times)


def prepare(sources: Sources, settings: Settings) -> TrainingData:
    readings = sources.readings
    if readings is None or len(readings) < FEWEST_RESULTS:
        where = f"{readings.source}: {len(readings)} row(s)" if readings is not None else "No process readings"
        raise InputError(f"{where} are too few. A sensor needs at least {FEWEST_RESULTS}; export a longer period.")
    data = TrainingData(readings, int(readings.times[-1]), notes=list(readings.notes))
    for name in settings.target:
        _find_results(name, sources, readings, data, settings)
    _choose_tags(readings, sources, data, settings)
    _make_steps(data, settings)
    for name in settings.target:
        _check_results(name, data, sources.lab_source if name in sources.results else readings.source)
    return data


def _find_results(name: str, sources: Sources, readings: Readings, data: TrainingData, settings: Settings) -> None:
    if name in sources.results:
        data.results[name] = sources.results[name]
        return
    if name not in readings.names:
        raise unknown_target(name, sources)
    column = readings.only([name]).values[:, 0]
    held = is_held(column)
    data.results[name] = results = column_results(readings, name, np.nan if held else None, settings)
    data.held[name] = float(results.values[-1]) if held else None
    if held:
        hint = " If it changes when the result arrives, give --stamped-at report." * (settings.stamped_at == "sample")
        data.notes.append(
            f"{name} is a held value: each of its {len(results):,} changes counts as one result, "
            f"stamped at its {settings.stamped_at} time.{hint}"
        )


def _choose_tags(readings: Readings, sources: Sources, data: TrainingData, settings: Settings) -> None:
    for option in ("tags", "exclude", "stale_after", "frozen_after"):
        for name in set(getattr(settings, option)) - set(readings.names):
            raise InputError(
                f"{readings.source}: option {option!r} names {name!r}, but there is no such column. "
                + suggest(name, readings.names)
            )
    for tag, column in zip(readings.tags, readings.values.T, strict=True):
        if tag.name in settings.target:
            if tag.name in sources.results:
                data.dropped[tag.name] = "it is a target"
        elif tag.name not in settings.exclude and tag.name in (settings.tags or [tag.name]):
            why = why_unusable(tag, column)
            if (
                not why
                and tag.name not in settings.tags
                and (tag.name in sources.lab_columns or _comes_with_results(column, readings.times, data))
            ):
                why = (
                    "it looks like a lab result, which is not known at its sample time (name it with --tag to keep it)"
                )
            if why:
                data.dropped[tag.name] = why
    unwanted = {*data.dropped, *settings.target, *settings.exclude}
    data.steps = readings.only([name for name in settings.tags or readings.names if name not in unwanted])
    channels = sum(len(tag.levels) or 1 for tag in data.steps.tags)
    if not channels:
        reasons = "".join(f" {name!r}: {why}." for name, why in list(data.dropped.items())[:3])
        raise InputError(f"{readings.source}: no tag is left to estimate from.{reasons} Export tags that vary.")
    if channels > MOST_CHANNELS:
        raise InputError(
            f"{readings.source}: {channels:,} tags are past the limit of {MOST_CHANNELS:,}. Choose some with --tag."
        )


def _comes_with_results(column: Floats, times: Times, data: TrainingData) -> bool:
    """Whether a tag changes only when a sample is taken: another analysis of it, stamped before it was known."""
    changes = times[news(column)]
    if not FEWEST_RESULTS / 2 <= len(changes) < len(times) / 2:
        return False
    return any(
        len(results) < len(times) / 2
        and len(changes) > len(results) / 4
        and np.isin(changes, results.sampled).mean() > 0.9
        for results in data.results.values()
    )


def _make_steps(data: TrainingData, settings: Settings) -> None:
    readings = data.steps
    period = settings.period.value if settings.period else natural_period(readings)
    if period:
        data.gatherer = Gatherer.start(period, readings)
        times, values = data.gatherer.push(readings.times, readings.values, data.now)
        data.steps = replace(readings, times=times, values=values)
        data.notes.append(f"Readings are gathered into one step every {format_duration(period)}.")
        if len(times) < FEWEST_RESULTS:
            raise InputError(
                f"{readings.source}: that period leaves only {len(times)} step(s). Give a shorter --period."
            )


def _check_results(name: str, data: TrainingData, source: str | None) -> None:
    steps, everything = data.steps, data.results[name].collapsed()
    matched = covered(everything.sampled, steps.times, data.pace)
    if len(everything) and not matched.any():
        lab_span, process_span = (
            " to ".join(format_time(time, steps.zone) for time in (times.min(), times.max()))
            for times in (everything.sampled, steps.times)
        )
        raise InputError(
            f"{source}: the results of {name!r} ({lab_span}) do not overlap the readings in {steps.source} "
            f"({process_span}). Export both for the same period."
        )
    usable = everything[matched & (everything.reported <= data.now)]
    if len(usable) < FEWEST_RESULTS:
        raise InputError(
            f"{source}: too few results. {len(usable)} of {name!r} were sampled and reported while the process was on "
            f"record, and a sensor needs at least {FEWEST_RESULTS}. Export a longer period, and check --lab-delay."
        )
    if not varies(usable.values):
        raise InputError(
            f"{source}: every result of {name!r} is {usable.values[0]:g}, so there is nothing to estimate. "
            "Check the target's name."
        )
    if unmatched := int((~matched & (everything.sampled <= data.now)).sum()):
        data.notes.append(
            f"{unmatched:,} result(s) of {name} were sampled before the readings begin or in a gap, and are not used."
        )
