"""Rows of a lab sheet that replace or withdraw others of the same sample."""

from typing import NamedTuple

import numpy as np

from lablag.readers.series.segments import Stretch, Version, by_tag
from lablag.readers.text import vocabulary as words
from lablag.readers.timestamps.dates import BLANK


def blank_replaced(stretches: list[Stretch]) -> list[str]:
    """Leave the highest revision, and let a correction replace its replicate, or all if it names none. Gives notes."""
    notes = []
    for name, pieces in by_tag(stretches).items() if any(one.versions for one in stretches) else ():
        reports: dict[tuple[int, int], list[tuple[Version, Stretch, tuple[int, int]]]] = {}
        for stretch, column in pieces:
            for row in np.flatnonzero(~np.isnan(stretch.values[:, column])).tolist():
                key = stretch.times[row], BLANK if stretch.reported is None else stretch.reported[row]
                version = stretch.versions[row] if stretch.versions else Version()
                reports.setdefault(key, []).append((version, stretch, (row, column)))
        count = 0
        for results in reports.values():
            highest = max(one.revision for one, _, _ in results)
            redone = {one.replicate for one, _, _ in results if one.corrected and one.revision == highest}
            for one, stretch, cell in results:
                if one.revision < highest or (not one.corrected and redone & {"", one.replicate}):
                    stretch.values[cell] = np.nan
                    count += 1
        if count:
            notes.append(f"{name}: {count:,} result(s) are replaced by a higher revision or a marked correction.")
    return notes


class _Row(NamedTuple):
    reported: int
    text: str  # of its result
    stretch: Stretch
    column: int
    row: int


def withdraw_rejected(stretches: list[Stretch], since: int | None) -> None:
    """A rejected row withdraws the result that it repeats, and leaves a retest with another value standing.

    A fitted sensor, whose clock stands at `since`, may have used the result, so it is told by a withdrawal.
    """
    for pieces in by_tag(stretches).values() if any(one.rejected for one in stretches) else ():
        marked = [one.times[row] for one, column in pieces for row in one.rejected.get(column, ())]
        samples: dict[int, tuple[list[_Row], list[_Row]]] = {time: ([], []) for time in marked}
        for stretch, column in pieces if marked else ():
            held, (codes, texts) = stretch.rejected.get(column, {}), stretch.cells(column).labels()
            for row in np.flatnonzero(np.isin(stretch.times, marked)).tolist():
                text = held.get(row, texts[codes[row]])
                text = "" if words.means_no_value(text) else text
                if text or row in held:
                    reported = BLANK if stretch.reported is None else stretch.reported[row]
                    samples[stretch.times[row]][row in held].append(_Row(reported, text, stretch, column, row))
        for results, rejected in samples.values():
            _withdraw(results, rejected, since)


def _withdraw(results: list[_Row], rejected: list[_Row], since: int | None) -> None:
    """Of one sample."""

    def repeats(mark: _Row, one: _Row) -> bool:
        if mark.reported != BLANK and one.reported > mark.reported:  # authorised again
            return False
        return mark.text == one.text if mark.text else mark.reported > one.reported or mark.stretch is not one.stretch

    gone = [any(repeats(mark, one) for mark in rejected) for one in results]
    latest = max((one.reported for one in results), default=BLANK)
    stands = any(one.reported == latest and not out for one, out in zip(results, gone, strict=True))
    last = max(rejected, key=lambda mark: mark.reported)
    for one, out in zip(results, gone, strict=True):
        if out if stands else since is None or one.reported >= last.reported:
            one.stretch.blank(one.row, one.column)
    if since is not None and not stands:
        if last.stretch.reported is not None and last.reported == BLANK and latest == BLANK:
            latest = max(since, last.stretch.times[last.row])  # its report time was cleared with the rejection
        if last.stretch.reported is not None:
            last.stretch.reported[last.row] = max(latest, last.reported)
        last.stretch.withdrawn.setdefault(last.column, []).append(last.row)
