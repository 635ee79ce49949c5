"""Decide what a sensor may learn from, and refuse data that cannot give an honest one."""

from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.arrays import varies
from lablag._utils.errors import InputError
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import Settings
from lablag.preprocessing.batches.columns import (
    check_batches,
    in_beheaded_batches,
    with_batch_columns,
    with_counted_batches,
)
from lablag.preprocessing.exclusions import (
    known_in_training,
    notes_on_rejected,
    skip_note,
    without_rejected,
    without_skipped_readings,
)
from lablag.preprocessing.sources import Sources, unknown_target
from lablag.preprocessing.tag_choice import check_names, choose_tags
from lablag.readers.interpolation import interpolated_stretches
from lablag.readers.lab.analyzers import column_results, is_held
from lablag.timeline.batches import names_by_code
from lablag.timeline.clock import format_duration, format_time
from lablag.timeline.conditions import RunConditions, outside, skipped_periods
from lablag.timeline.readings import EMPTY, Readings, why_unusable
from lablag.timeline.results import LabResults
from lablag.timeline.splits import FEWEST_OF_BATCHES, FEWEST_RESULTS
from lablag.timeline.steps import Resampler, Sampling, covered, natural_period

_LONGEST_DEAD_TIME = 20_000  # steps
_FEWEST_OF_A_DUTY = 100


@dataclass
class TrainingData:
    """The steps and results that a fit may learn from, with a record of what was left out and why."""

    steps: Readings
    now: int
    results: dict[str, LabResults] = field(default_factory=dict)
    held: dict[str, float | None] = field(default_factory=dict)  # for each target in the process table
    ignored: list[tuple[str, LabResults]] = field(default_factory=list)  # by target: interpolated or rejected values
    resampler: Resampler | None = None
    conditions: RunConditions | None = None
    dropped: dict[str, str] = field(default_factory=dict)  # tag: why
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # where the "process" and any "lab" table came from
    lab_errors: dict[str, float] = field(default_factory=dict)  # as given, or from replicates
    batch_names: dict[float, str] = field(default_factory=dict)  # by their codes in the steps
    parallel: list[TrainingData] = field(default_factory=list)  # the other lanes, if batches overlap

    @property
    def sampling(self) -> Sampling:
        """The usual period of the steps, and the pause that counts as a gap."""
        return Sampling.of(self.steps.times)

    @property
    def usable_results(self) -> dict[str, LabResults]:
        """The results as they stand at the end, if they were sampled while the process was on record."""
        standing = {name: one.standing_at(self.now) for name, one in self.results.items()}
        return {name: one[covered(one.sampled, self.steps.times, self.sampling)] for name, one in standing.items()}


def prepare(sources: Sources, settings: Settings) -> TrainingData:
    """Find the targets' results, drop useless and leaking tags, resample, and apply the user's exclusions."""
    sources, unseen = known_in_training(sources, settings)
    readings = sources.readings
    if readings is None or len(readings) < FEWEST_RESULTS:
        where = f"{readings.source}: {len(readings)} row(s)" if readings is not None else "No process readings"
        raise InputError(f"{where} are too few. A sensor needs at least {FEWEST_RESULTS}; export a longer period.")
    readings, skipped = without_skipped_readings(with_batch_columns(readings, settings), settings)
    data = TrainingData(readings, int(readings.times[-1]), notes=[*readings.notes, *unseen, *skipped])
    data.files = {"process": readings.source} | ({"lab": sources.lab_source} if sources.lab_source else {})
    if settings.batch and sources.readings and settings.batch in sources.readings.names:
        data.batch_names = names_by_code(sources.readings, settings.batch)
    data.lab_errors = sources.lab_errors | settings.lab_error
    if settings.flowsheet:
        _keep_flowsheet_tags(data, settings.flowsheet, settings)
        return data
    for name in settings.target:
        _find_results(name, sources, readings, data, settings)
    data.steps, data.dropped, kept_leaks = choose_tags(readings, sources.lab_columns, data.results, settings)
    data.notes += kept_leaks
    for name in settings.target:
        if name not in (*settings.grades, *settings.not_interpolated):
            _leave_out_interpolated(name, data)
        _reject_results(name, data, settings)
    _make_steps(data, settings)
    data.steps = with_counted_batches(data.steps, settings)
    _leave_out(data, settings)
    data.notes += check_batches(data.steps, data.usable_results, settings)
    for name, (_, high) in settings.dead_times.items():
        if high.value > min(data.now - data.steps.times[0], _LONGEST_DEAD_TIME * data.sampling.period):
            raise InputError(
                f"The dead time of {name!r} is longer than the data, or than {_LONGEST_DEAD_TIME:,} steps."
            )
    fewest = FEWEST_OF_BATCHES if settings.batch else FEWEST_RESULTS
    for name in settings.target:
        _check_results(name, data, sources.lab_source if name in sources.results else readings.source, fewest)
    data.parallel = [_prepare_lane(one, data, settings) for one in sources.parallel if one.readings]
    if data.parallel:
        data.notes.append(
            f"Up to {len(data.parallel) + 1} batches ran side by side. The models learn from all that had ended, and "
            "the backtest and the counts are of one lane of batches that follow each other."
        )
    return data


def _prepare_lane(sources: Sources, first: TrainingData, settings: Settings) -> TrainingData:
    """Treat another lane of batches as the first was, and give it the same tags."""
    assert sources.readings is not None
    readings = without_skipped_readings(with_batch_columns(sources.readings, settings), settings)[0]
    steps = replace(readings, values=readings.as_tags(first.steps.tags), tags=first.steps.tags)
    if first.resampler:
        steps = Resampler.gathered(first.resampler.period, steps)
    data = TrainingData(steps, int(readings.times[-1]))
    first.batch_names |= names_by_code(sources.readings, str(settings.batch))
    for name in settings.target:
        _find_results(name, sources, readings, data, settings)
        if name not in settings.not_interpolated:
            _leave_out_interpolated(name, data)
        _reject_results(name, data, settings)
    _leave_out(data, settings, fewest=0)
    return data


def _keep_flowsheet_tags(data: TrainingData, sheet: Flowsheet, settings: Settings) -> None:
    """Keep only the tags that a flowsheet names, and take its duties' readings as the targets."""
    readings = data.steps
    sheet.check_tags([tag.name for tag in readings.tags if not tag.levels], readings.source)
    check_names(readings, settings)
    for name in set(settings.condition_tags) - set(sheet.inputs):
        raise InputError(f"With a flowsheet, a condition must be on a tag of a block or stream, and {name!r} is none.")
    data.steps = readings.only(list(sheet.mentions))
    for tag, column in zip(data.steps.tags, data.steps.values.T, strict=True):
        why = why_unusable(tag, column)
        if why == EMPTY or (why and tag.name in sheet.duties):
            raise InputError(
                f"{readings.source}: the flowsheet's {sheet.mentions[tag.name]} needs {tag.name!r}, but {why}. "
                "Export it again, or take it out of the flowsheet."
            )
        data.dropped |= {tag.name: why} if why else {}
    _make_steps(data, settings)
    _leave_out(data, settings)
    for name in sheet.duties:
        rows = ~np.isnan(column := data.steps.only([name]).values[:, 0])
        data.results[name] = LabResults(data.steps.times[rows], data.steps.times[rows], column[rows])
        if rows.sum() < _FEWEST_OF_A_DUTY:
            raise InputError(
                f"{readings.source}: the duty {name!r} has {rows.sum()} reading(s), and needs at least "
                f"{_FEWEST_OF_A_DUTY}. Export a longer period."
            )


def _find_results(name: str, sources: Sources, readings: Readings, data: TrainingData, settings: Settings) -> None:
    """Take one target's results from the lab table, or else from its column of the process table."""
    if name in sources.results:
        data.results[name] = sources.results[name].without_withdrawn()
        return
    if name not in readings.names:
        raise unknown_target(name, sources)
    column = readings.only([name]).values[:, 0]
    held = is_held(column) and name not in settings.grades  # a grade that repeats is still a result
    data.results[name] = results = column_results(readings, name, np.nan if held else None, settings)
    data.held[name] = float(results.values[-1]) if held else None
    if held:
        hint = " If it changes when the result arrives, give --stamped-at report." * (settings.stamped_at == "sample")
        data.notes.append(
            f"{name} is a held value: each of its {len(results):,} changes counts as one result, "
            f"stamped at its {settings.stamped_at} time.{hint}"
        )


def _leave_out_interpolated(name: str, data: TrainingData) -> None:
    """Set aside the values that were filled in between two results, since each leaks the later one."""
    events = data.results[name]
    book = events.standing_at(np.iinfo(np.int64).max).in_sample_order()
    filled = np.isin(events.sampled, book.sampled[interpolated_stretches(book.sampled, book.values)])
    if filled.any():
        data.results[name] = events[~filled]
        data.ignored.append((name, events[filled]))
        data.notes.append(
            f"{filled.sum():,} value(s) of {name} were interpolated between results, and are neither learned from nor "
            "scored. If they were really measured, give --not-interpolated."
        )


def _reject_results(name: str, data: TrainingData, settings: Settings) -> None:
    """Set aside the results that `skip` names by their target."""
    events, zone = data.results[name], data.steps.zone
    data.results[name] = kept = without_rejected(events, name, settings, zone)
    data.ignored.append((name, events[~np.isin(events.sampled, kept.sampled)]))
    data.notes += notes_on_rejected(events, name, settings, zone)


def _make_steps(data: TrainingData, settings: Settings) -> None:
    """Resample the readings to one step a period, if a period was given or the tags have stamps of their own."""
    readings = data.steps
    period = settings.period.value if settings.period else natural_period(readings)
    if period:
        data.resampler = Resampler.start(period, readings)
        times, values = data.resampler.push(readings.times, readings.values, data.now)
        data.steps = replace(readings, times=times, values=values)
        data.notes.append(f"Readings are gathered into one step every {format_duration(period)}.")
        if len(times) < FEWEST_RESULTS:
            raise InputError(
                f"{readings.source}: that period leaves only {len(times)} step(s). Give a shorter --period."
            )


def _leave_out(data: TrainingData, settings: Settings, fewest: int = FEWEST_RESULTS) -> None:
    """Turn the steps that `skip` and `keep_when` leave out into gaps, and drop their results."""
    steps, periods = data.steps, skipped_periods(settings.skip, None)
    if not (periods or settings.keep_when):
        return
    stamps = np.concatenate([steps.times, *(one.sampled for one in data.results.values())])
    data.notes += [skip_note(one, 0, "step or result") for one in periods if outside([one], stamps, steps.zone).all()]
    kept = outside(periods, steps.times, steps.zone)
    if settings.batch and (headless := in_beheaded_batches(steps, kept, settings.batch)).any():
        data.notes.append(
            f"--skip takes the start of a batch, so its other {headless.sum():,} step(s) are left out too."
        )
        kept &= ~headless
    if settings.keep_when:
        data.conditions = RunConditions.of(settings.keep_when, steps.tags)
        kept &= data.conditions.push(steps.values).all(axis=1)
    if kept.sum() < fewest:
        raise InputError(f"{steps.source}: --skip and --keep-when leave only {kept.sum()} step(s). Loosen them.")
    data.steps = steps.rows(kept)
    for name, results in data.results.items():
        at_kept_steps = np.append(kept, True)[np.searchsorted(steps.times, results.sampled, "right") - 1]
        unskipped = outside(periods, results.sampled, steps.zone)
        data.results[name] = results[(at_kept_steps | (results.sampled > data.now)) & unskipped]
    data.notes.append(f"{(~kept).sum():,} of {len(kept):,} steps are left out by --skip or --keep-when.")


def _check_results(name: str, data: TrainingData, source: str | None, fewest: int) -> None:
    """Refuse a target with too few usable results, and note those that the fit cannot use."""
    steps, everything = data.steps, data.results[name].collapsed()
    matched = covered(everything.sampled, steps.times, data.sampling)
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
    if len(usable) < fewest:
        raise InputError(
            f"{source}: too few results. {len(usable)} of {name!r} were sampled and reported while the process was on "
            f"record, and a sensor needs at least {fewest}. Export a longer period, and check any --lab-delay."
        )
    if not varies(usable.values):
        raise InputError(
            f"{source}: every result of {name!r} is the same, so there is nothing to estimate. Check the target's name."
        )
    if later := int((everything.sampled > data.now).sum()):
        data.results[name] = data.results[name][data.results[name].sampled <= data.now]
        data.notes.append(
            f"{later:,} result(s) of {name} were sampled after the last reading, and are left for predict."
        )
    if unmatched := int((~matched & (everything.sampled <= data.now)).sum()):
        data.notes.append(
            f"{unmatched:,} result(s) of {name} were sampled before the readings begin or in a gap, and are not used."
        )
