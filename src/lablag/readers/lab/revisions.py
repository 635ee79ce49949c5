"""Apply the rows of a lab sheet that replace or withdraw other rows of the same sample."""

from typing import NamedTuple

import numpy as np

from lablag.readers.series.segments import Revision, Segment, by_tag
from lablag.readers.text import vocabulary as vocab
from lablag.readers.timestamps.dates import BLANK


def blank_replaced(segments: list[Segment]) -> list[str]:
    """Blank each result that a higher revision or a marked correction replaces, and give notes.

    A correction replaces the replicate that it names, or all of them if it names none.
    """
    notes = []
    for name, pieces in by_tag(segments).items() if any(one.revisions for one in segments) else ():
        reports: dict[tuple[int, int], list[tuple[Revision, Segment, tuple[int, int]]]] = {}
        for segment, column in pieces:
            for row in np.flatnonzero(~np.isnan(segment.values[:, column])).tolist():
                key = segment.times[row], BLANK if segment.reported is None else segment.reported[row]
                version = segment.revisions[row] if segment.revisions else Revision()
                reports.setdefault(key, []).append((version, segment, (row, column)))
        count = 0
        for results in reports.values():
            highest = max(one.revision for one, _, _ in results)
            redone = {one.replicate for one, _, _ in results if one.corrected and one.revision == highest}
            for one, segment, cell in results:
                if one.revision < highest or (not one.corrected and redone & {"", one.replicate}):
                    segment.values[cell] = np.nan
                    count += 1
        if count:
            notes.append(f"{name}: {count:,} result(s) are replaced by a higher revision or a marked correction.")
    return notes


class _ResultRow(NamedTuple):
    """One row of a lab sheet for one target: its report time, its result and its position in a segment."""

    reported: int
    text: str  # of its result
    segment: Segment
    column: int
    row: int


def withdraw_rejected(segments: list[Segment], since: int | None) -> None:
    """Withdraw each result that a rejected row repeats, and leave a retest with another value standing.

    A fitted sensor, whose clock stands at `since`, may have used the result, so it is told by a withdrawal.
    """
    for pieces in by_tag(segments).values() if any(one.rejected for one in segments) else ():
        marked = [one.times[row] for one, column in pieces for row in one.rejected.get(column, ())]
        samples: dict[int, tuple[list[_ResultRow], list[_ResultRow]]] = {time: ([], []) for time in marked}
        for segment, column in pieces if marked else ():
            held, (codes, texts) = segment.rejected.get(column, {}), segment.cells(column).labels()
            for row in np.flatnonzero(np.isin(segment.times, marked)).tolist():
                text = held.get(row, texts[codes[row]])
                text = "" if vocab.means_no_value(text) else text
                if text or row in held:
                    reported = BLANK if segment.reported is None else segment.reported[row]
                    samples[segment.times[row]][row in held].append(_ResultRow(reported, text, segment, column, row))
        for results, rejected in samples.values():
            _withdraw(results, rejected, since)


def _withdraw(results: list[_ResultRow], rejected: list[_ResultRow], since: int | None) -> None:
    """Apply one sample's rejected rows to its results."""

    def repeats(mark: _ResultRow, one: _ResultRow) -> bool:
        """Tell whether a rejected row is about this result."""
        if mark.reported != BLANK and one.reported > mark.reported:  # authorised again
            return False
        return mark.text == one.text if mark.text else mark.reported > one.reported or mark.segment is not one.segment

    gone = [any(repeats(mark, one) for mark in rejected) for one in results]
    latest = max((one.reported for one in results), default=BLANK)
    stands = any(one.reported == latest and not out for one, out in zip(results, gone, strict=True))
    last = max(rejected, key=lambda mark: mark.reported)
    for one, out in zip(results, gone, strict=True):
        if out if stands else since is None or one.reported >= last.reported:
            one.segment.blank(one.row, one.column)
    if since is not None and not stands:
        if last.segment.reported is not None and last.reported == BLANK and latest == BLANK:
            latest = max(since, last.segment.times[last.row])  # its report time was cleared with the rejection
        if last.segment.reported is not None:
            last.segment.reported[last.row] = max(latest, last.reported)
        last.segment.withdrawn.setdefault(last.column, []).append(last.row)
