"""Split a sensor's errors by month, shift, grade and version, and chart its residuals."""

import numpy as np

from lablag._utils.arrays import Flags, Times, held, runs_of
from lablag.auditing.record import SensorRecord, Words
from lablag.auditing.scoring import ScoredSamples
from lablag.results.audit import ControlChart, ErrorGroup
from lablag.timeline.clock import to_index
from lablag.timeline.readings import MOST_LEVELS, Readings

_MOVING_RANGE = 1.128  # its mean for two normal values, in standard deviations
_RUN = 9  # results on one side of the centre, by Nelson's second rule
_UNKNOWN_LEVEL, _NO_LEVEL = "(new to the sensor)", "(not recorded)"


def error_group(scored: ScoredSamples, name: str, rows: Flags) -> ErrorGroup:
    """Give the errors of those scored results that are flagged, of which there must be one."""
    part = scored.among(rows)
    sheet = part.sheet
    return {
        "name": name,
        "results": part.count,
        "error": sheet.error("sensor"),
        "lab_error": sheet.error(scored.best_lab),
        "mean_error": float((sheet.runs["sensor"] - sheet.measured)[sheet.rows].mean()),
        "coverage": part.coverage,
    }


def _groups(scored: ScoredSamples, labels: Words) -> list[ErrorGroup]:
    """Give the errors under each label that a scored result has, in the labels' order."""
    return [error_group(scored, name, labels == name) for name in sorted(set(labels[scored.sheet.rows]))]


def by_month(scored: ScoredSamples, zone: str | None) -> list[ErrorGroup]:
    """Give the errors in each month of the plant's calendar."""
    local = to_index(scored.record.results.sampled, zone).tz_localize(None)
    return _groups(scored, local.to_numpy().astype("datetime64[M]").astype(str).astype(object))


def by_shift(scored: ScoredSamples, zone: str | None, starts: list[int]) -> list[ErrorGroup]:
    """Give the errors in each shift, by the wall clock as the sample was taken. The last runs over midnight."""
    local = to_index(scored.record.results.sampled, zone)
    clock = [f"{start // 60:02}:{start % 60:02}" for start in starts]
    names = np.array([f"{start} to {end}" for start, end in zip(clock, clock[1:] + clock[:1], strict=True)], object)
    return _groups(scored, names[np.searchsorted(starts, 60 * local.hour + local.minute, "right") - 1])


def by_grade(scored: ScoredSamples, sensor: SensorRecord) -> dict[str, list[ErrorGroup]]:
    """Give the errors at each level of each category, such as the product's grade or the feed's tank."""
    tags = (tag for table in sensor.steps for tag in table.tags if 0 < len(tag.levels) <= MOST_LEVELS)
    sampled = scored.record.results.sampled
    names = dict.fromkeys(tag.name for tag in tags) if scored.count else {}
    return {name: _groups(scored, _levels_at(sensor.steps, name, sampled)) for name in names}


def _levels_at(tables: list[Readings], name: str, sampled: Times) -> Words:
    """Give a category's last recorded level at each sample."""
    found = np.full(len(sampled), _NO_LEVEL, object)
    for table in filter(len, tables):
        found[later := sampled >= table.times[0]] = _NO_LEVEL
        if name in table.names and (levels := (own := table.only([name])).tags[0].levels):
            codes = held(own.values[:, 0])[table.times.searchsorted(sampled[later], "right") - 1]
            words = np.array([*levels, _NO_LEVEL, _UNKNOWN_LEVEL], object)
            found[later] = words[np.nan_to_num(codes.clip(-1), nan=-2).astype(int)]
    return found


def control_chart(scored: ScoredSamples) -> ControlChart | None:
    """Give an individuals chart of the residuals, centred on zero, or None for grades and for too few results."""
    sheet = scored.sheet
    if sheet.graded or scored.count < _RUN:
        return None
    residuals = (sheet.measured - sheet.runs["sensor"])[sheet.rows]
    limit = 3 * float(np.abs(np.diff(residuals)).mean()) / _MOVING_RANGE
    runs = [run for side in (residuals > 0, residuals < 0) for run in runs_of(side) if run.stop - run.start >= _RUN]
    return {"limit": limit, "beyond_limits": int((np.abs(residuals) > limit).sum()), "long_runs": len(runs)}
