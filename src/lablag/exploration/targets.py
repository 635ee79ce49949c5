"""A target's results, taken from what was read, once its delay and its grades are known."""

from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.exploration.contents import FileContents
from lablag.options.settings import Settings, nanoseconds
from lablag.preprocessing.sources import Sources, unknown_target
from lablag.readers.lab.analyzers import analyzer_results, is_held
from lablag.readers.lab.results import lab_results
from lablag.readers.series.segments import by_tag
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.readings import Tag, grade_key, label
from lablag.timeline.results import LabResults

_NEVER = int(np.iinfo(np.int64).max)


def target_tag(contents: FileContents, name: str) -> Tag:
    """Find a target among the results or else the readings, and refuse one that could not be read."""
    for problem in (one["problem"] for one in contents.choices if one["name"] == name and one["problem"]):
        raise InputError(problem)
    tags = [*(tag for segment in contents.results for tag in segment.tags), *contents.readings.tags]
    if tag := next((tag for tag in tags if tag.name == name), None):
        return tag
    lab_source = ", ".join(one["file"] for one in contents.files if one["role"] == "lab")
    raise unknown_target(name, Sources(contents.readings, {}, contents.lab_columns, lab_source))


def results_of(contents: FileContents, name: str, settings: Settings, until: int | None) -> tuple[LabResults, ...]:
    """Give all of a target's results, and those that a fit has when it trains `until` a time.

    While there is no lab delay, a result without a report time counts as known at once.
    """
    tag = target_tag(contents, name)
    if pieces := by_tag(contents.results).get(name):
        segments = [segment.only([name]) for segment, _ in pieces]
        segments = [replace(one, values=_ranked(one.values, tag, settings)) for one in segments]
        delay, at_report = nanoseconds(settings.lab_delay), settings.stamped_at == "report"
        events = lab_results(segments, set(settings.grades), settings, delay, stamped_at_report=at_report)[0][name]
        events = events[~np.isin(events.sampled, contents.withdrawn.get(name, []))]
        return events, events[: events.count_by(_NEVER if until is None else until)]
    readings = contents.readings.only([name])
    column, count = _ranked(readings.values[:, 0], tag, settings), len(readings.between(None, until))
    held = np.nan if name not in settings.grades and is_held(column[:count]) else None
    return tuple(analyzer_results(readings.times[:stop], column[:stop], held, settings) for stop in (None, count))


def has_report_times(contents: FileContents, name: str) -> bool:
    """Tell whether each of a target's results has a report time."""
    pieces = by_tag(contents.results).get(name, [])
    return bool(pieces) and all(
        one.reported is not None and (np.isnan(one.values[:, column]) | (one.reported != BLANK)).all()
        for one, column in pieces
    )


def _ranked(values: Floats, tag: Tag, settings: Settings) -> Floats:
    """Turn a graded target's words or numbers into ranks from 1, and give any other's numbers as they are."""
    if not (grades := settings.grades.get(tag.name)):
        if tag.levels:
            raise InputError(f"{tag.name!r} holds words. If they are grades, give their order with --grades.")
        return values
    known, ranks = ~np.isnan(values), {grade_key(grade): rank for rank, grade in enumerate(grades, 1)}
    seen, places = np.unique(values[known], return_inverse=True)
    words = [tag.levels[int(value)] if tag.levels else label(value) for value in seen]
    for word in (word for word in words if grade_key(word) not in ranks):
        raise InputError(f"{word[:40]!r} is not a grade of {tag.name!r}. {suggest(word, grades)} Add it to --grades.")
    ranked = np.full(values.shape, np.nan)
    ranked[known] = np.array([ranks[grade_key(word)] for word in words])[places]
    return ranked
