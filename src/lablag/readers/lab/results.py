"""Make lab results from segments: find when each was reported, and merge repeats."""

from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError, choices
from lablag.options.settings import ReadingOptions
from lablag.readers.interpolation import check_results
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.clock import format_time
from lablag.timeline.results import LabResults

_USUAL_DELAYS = {"1 hour": "1h", "2 hours": "2h", "4 hours": "4h", "8 hours": "8h", "1 day": "24h"}
_ASK_FOR_DELAY = (
    "a result is unknown until it is reported, and a guess of zero would flatter every figure. Give --lab-delay "
    "(such as 2h), or a column of report times in the lab file, named 'reported' or with --report-column."
)
_FEWEST_REPLICATES, _MISTYPED = 10, 40.0  # samples; and times the median variance
_CLOSE_TO_SPREAD, _CLOSE_TO_SIZE = 0.5, 0.02  # repeats that differ by less tell the same, whichever of them stands


@dataclass(frozen=True)
class LabTable:
    """The results in one command's lab files, with what messages about those files need."""

    results: dict[str, LabResults]  # for each target that it holds
    columns: list[str]  # all that it names
    zones: dict[str, str | None]
    source: str
    errors: dict[str, float]  # of a result, for each target with enough replicates
    rejected: dict[tuple[str, int], set[str]]  # by target and sample time: what the rows that withdraw it held
    waits: bool = False  # some results are left out until their batch has ended


def no_delay(where: str, lack: str) -> InputError:
    """Make the error for results that have neither report times nor a lab delay."""
    return InputError(
        f"{where}: {lack}, but {_ASK_FOR_DELAY}",
        question=f"In {where}, {lack}. How long does it take from drawing a sample until its result is known?",
        answers=choices("lab_delay", _USUAL_DELAYS),
        option="lab_delay",
    )


def lab_results(
    segments: list[Segment], graded: set[str], options: ReadingOptions, delay: int | None, *, stamped_at_report: bool
) -> tuple[dict[str, LabResults], dict[str, float], list[str]]:
    """Give each tag's results, their errors where replicates show those, and notes.

    `delay`, in nanoseconds, serves where there is no report time.
    """
    results, errors, notes = {}, {}, []
    for name, pieces in by_tag(segments).items():
        events, places = LabResults.none(), []
        for segment, column in pieces:
            rows = np.flatnonzero(~np.isnan(segment.values[:, column]))
            sampled = _sample_times(segment, delay, stamped_at_report)[rows]
            reported = _report_times(segment, rows, sampled, delay)
            events = events.followed_by(LabResults(sampled, reported, segment.values[rows, column].astype(float)))
            places += [(segment, row) for row in rows.tolist()]
        repeats = options.repeats or pieces[0][0].repeats
        results[name], count = _without_repeats(name, events, places, repeats, graded=name in graded)
        if count >= _FEWEST_REPLICATES and repeats != "last" and name not in graded:
            errors[name] = _error_of_means(events)
        if count:
            rule = "the last stands" if repeats == "last" else "their mean is used"
            notes.append(f"{name}: {count:,} sample(s) have several results reported at once, and {rule}.")
        if name not in (*graded, *options.not_interpolated):
            book = results[name].collapsed().in_sample_order()
            if check_results(name, book.sampled, book.values, pieces[0][0].source):
                notes.append(f"{name} seems interpolated over a few minutes, so a backtest may flatter.")
        for segment, column in pieces:
            if marked := segment.withdrawn.get(column):
                sampled = _sample_times(segment, delay, stamped_at_report)[marked]
                reported = _report_times(segment, np.array(marked), sampled, delay or 0)
                withdrawals = LabResults(sampled, reported, np.full(len(marked), np.nan))
                results[name] = results[name].followed_by(withdrawals).in_report_order()
    return results, errors, notes


def _error_of_means(events: LabResults) -> float:
    """Give the standard deviation of a merged result, from the scatter of each sample's replicates."""
    replicates = pd.Series(events.values).groupby([events.sampled, events.reported])
    variances, sizes = replicates.var(), replicates.size()
    # A row that is merely repeated shows no scatter, and a mistyped one far too much.
    scatters = pd.concat([variances, variances / (replicates.min() ** 2 + 1e-300)], axis=1)  # absolute and relative
    usable = (variances > 0) & (scatters < _MISTYPED * scatters[variances > 0].median()).any(axis=1)
    pooled = np.average(variances[usable], weights=sizes[usable] - 1)
    return float(np.sqrt(pooled * np.where(variances > 0, 1 / sizes, 1).mean()))


def rejected_results(
    segments: list[Segment], delay: int | None, *, stamped_at_report: bool
) -> dict[tuple[str, int], set[str]]:
    """Collect the texts of rejected results, by target and sample time."""
    found: dict[tuple[str, int], set[str]] = {}
    for segment in segments:
        sampled = _sample_times(segment, delay, stamped_at_report)
        for column, held in segment.rejected.items():
            for row, text in held.items():
                found.setdefault((segment.tags[column].name, int(sampled[row])), set()).add(text)
    return found


def _sample_times(segment: Segment, delay: int | None, stamped_at_report: bool) -> Times:
    """Give a segment's sample times, which lie `delay` before its stamps if those are report times."""
    late = (stamped_at_report or segment.only_reported) and segment.reported is None and segment.stamped is None
    return segment.times - (delay or 0) * late


def _report_times(segment: Segment, rows: Times, sampled: Times, delay: int | None) -> Times:
    """Give the report times of some rows, from their own column or the delay, and check that none is too early."""
    reported = np.full(len(rows), BLANK) if segment.reported is None else segment.reported[rows]
    if (blank := reported == BLANK).any():
        if delay is None:
            where = segment.source if segment.reported is None else segment.place(rows[blank.argmax()])
            raise no_delay(where, "no report time is given")
        drawn = sampled if segment.stamped is None else np.maximum(sampled, segment.stamped[rows])
        reported = np.where(blank, drawn + delay, reported)
    if (early := reported < sampled).any():
        at = int(early.argmax())
        raise InputError(
            f"{segment.place(rows[at])}: the report time {format_time(reported[at], segment.zone)} is before the "
            f"sample time {format_time(sampled[at], segment.zone)}. Correct one, or check that they are not swapped."
        )
    return reported


def _without_repeats(
    name: str, events: LabResults, places: list[tuple[Segment, int]], repeats: str | None, *, graded: bool
) -> tuple[LabResults, int]:
    """Merge the results that share a sample time and a report time, and count the samples whose values differed."""
    if not len(events):
        return events, 0
    order = np.lexsort((events.sampled, events.reported))
    events = events[order]
    starts = np.flatnonzero(np.append(True, (np.diff(events.sampled) != 0) | (np.diff(events.reported) != 0)))
    ends = np.append(starts[1:], len(events))
    widths = np.maximum.reduceat(events.values, starts) - np.minimum.reduceat(events.values, starts)
    means = np.add.reduceat(events.values, starts) / (ends - starts)
    close = np.maximum(_CLOSE_TO_SPREAD * means.std(), _CLOSE_TO_SIZE * np.abs(means)) * (not graded)
    # Where most samples have several results, they are replicates: no lab corrects that many.
    routine = not graded and (widths > 0).sum() >= max(5, len(starts) / 2) and np.median(widths) < means.std()
    if (unclear := widths > close).any() and not routine and (not repeats or (graded and repeats == "mean")):
        start, end = starts[unclear.argmax()], ends[unclear.argmax()]
        (segment, row), (other, later) = places[order[start]], places[order[end - 1]]
        stamp, rules = format_time(events.sampled[start], other.zone), {"The later row corrects the earlier": "last"}
        raise InputError(
            f"{other.place(later)}: the sample time {stamp} is repeated from "
            f"{segment.place(row)}, and {name!r} disagrees. Give --repeats last if the later row corrects the earlier, "
            "or --repeats mean if the test was repeated. A correction may also have its own later report time.",
            question=f"The sample of {stamp} has two different results for {name!r}, in {segment.place(row)} and in "
            f"{other.place(later)}. Why?",
            answers=choices("repeats", rules if graded else rules | {"The test was repeated: use the mean": "mean"}),
        )
    values = np.where((widths > 0) & (repeats != "last"), means, events.values[ends - 1])
    return LabResults(events.sampled[starts], events.reported[starts], values), int((widths > 0).sum())
