"""Join stretches on time, into one table with a row a stamp."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.readers.limits import check_size
from lablag.readers.series.segments import Stretch, by_tag
from lablag.readers.timestamps.dates import sorted_once
from lablag.timeline.clock import DAY, format_time
from lablag.timeline.readings import Tag
from lablag.timeline.steps import gather, period_of_own_stamps

CONDENSED_ABOVE = 30_000_000  # cells
_MOSTLY_EMPTY = 0.25
_FAR = 3650 * DAY


def merged_tags(stretches: list[Stretch]) -> list[Tag]:
    """Each tag once, with the first unit and description that any file gives it."""
    tags = []
    for pieces in by_tag(stretches).values():
        first, *others = (stretch.tags[column] for stretch, column in pieces)
        for other in others:
            first = replace(first, unit=first.unit or other.unit, description=first.description or other.description)
        tags.append(first)
    return tags


def distinct_times(stretches: list[Stretch]) -> Times:
    return sorted_once(np.concatenate([np.empty(0, np.int64), *(stretch.times for stretch in stretches)]))


def check_no_stray_stamp(stretches: list[Stretch]) -> None:
    """A blank date often comes out as 1900 or 1970, and the years between would be filled with steps."""
    spans = [(one.times.min(), one.times.max()) for one in stretches if len(one)]
    if not spans or max(high for _, high in spans) - min(low for low, _ in spans) < _FAR:
        return
    times = distinct_times(stretches)
    last = int(np.diff(times).argmax())
    early = 2 * (last + 1) <= len(times)
    strays, others = (times[: last + 1], times[last + 1 :])[:: 1 if early else -1]
    if times[last + 1] - times[last] > max(_FAR, 3 * np.ptp(others)) and len(strays) <= max(1, len(times) // 20):
        stretch = next(one for one in stretches if strays[0] in one.times)
        raise InputError(
            f"{stretch.place(int((stretch.times == strays[0]).argmax()))}: the stamp "
            f"{format_time(strays[0], stretch.zone)} lies {(times[last + 1] - times[last]) // (365 * DAY)} years from "
            "the others. Correct it, or remove the row."
        )


def tag_series(pieces: list[tuple[Stretch, int]], repeats: str | None) -> tuple[Times, Floats]:
    """One tag's readings in order, one a stamp. `repeats` says what to do with those that share one and disagree."""
    rows = [np.flatnonzero(~np.isnan(stretch.values[:, column])) for stretch, column in pieces]
    times = np.concatenate([stretch.times[some] for (stretch, _), some in zip(pieces, rows, strict=True)])
    values = np.concatenate([one.values[some, at] for (one, at), some in zip(pieces, rows, strict=True)])
    if (np.diff(times) > 0).all():
        return times, values
    stretch, column = pieces[0]
    if all(one.reported is not None for one, _ in pieces):  # a lab's corrections: the latest report stands
        reports = [one.reported[some] for (one, _), some in zip(pieces, rows, strict=True) if one.reported is not None]
        order, repeats = np.lexsort((np.concatenate(reports), times)), repeats or stretch.repeats or "last"
    else:
        order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    again = np.diff(times, prepend=times[0] - 1) == 0
    starts = np.flatnonzero(~again)
    ends = np.append(starts[1:], len(times))
    clashes = np.flatnonzero(again & (values != np.roll(values, 1)))
    if len(clashes) and not repeats:
        places = [(one, row) for (one, _), some in zip(pieces, rows, strict=True) for row in some.tolist()]
        first, second = (one.place(row) for one, row in (places[at] for at in order[clashes[0] - 1 : clashes[0] + 1]))
        if stretch.workbook and (stretch.tags[column].levels or 4 * len(clashes) > len(times)):
            remedy = "If that sheet is a list of events, name the others with --sheet. If not, remove one of the rows."
        else:
            remedy = (
                "If summer time ended here, give --timezone. Otherwise remove one of the rows, or give --repeats last "
                "or --repeats mean."
            )
        raise InputError(
            f"{second}: the stamp {format_time(times[clashes[0]], stretch.zone)} is repeated from {first}, and "
            f"{stretch.tags[column].name!r} disagrees. {remedy}"
        )
    if len(clashes) and repeats == "mean" and not stretch.tags[column].levels:
        return times[starts], np.add.reduceat(values, starts) / (ends - starts)
    return times[starts], values[ends - 1]


def join(stretches: list[Stretch], repeats: str | None, source: str) -> tuple[Times, Floats]:
    if len(stretches) == 1:
        pauses = np.diff(stretches[0].times)
        if (pauses > 0).all():
            return stretches[0].times, stretches[0].values
        if (pauses < 0).all():
            return stretches[0].times[::-1].copy(), stretches[0].values[::-1]
    times, tags = distinct_times(stretches), by_tag(stretches)
    check_size(source, len(times), len(tags))
    kind = np.result_type(np.float32, *{stretch.values.dtype for stretch in stretches})
    values = np.full((len(times), len(tags)), np.nan, kind, order="F")
    rows = {id(stretch): np.searchsorted(times, stretch.times) for stretch in stretches}
    overlaps: dict[tuple[int, ...], bool] = {}
    for place, pieces in enumerate(tags.values()):
        key = tuple(id(stretch) for stretch, _ in pieces)
        if key not in overlaps:
            overlaps[key] = np.bincount(np.concatenate([rows[one] for one in key])).max(initial=0) > 1
        if overlaps[key]:
            own_times, own = tag_series(pieces, repeats)
            values[np.searchsorted(times, own_times), place] = own
        else:
            for stretch, column in pieces:
                values[rows[id(stretch)], place] = stretch.values[:, column]
    return times, values


def is_sparse(stretches: list[Stretch]) -> bool:
    """Whether a row for every stamp of every tag would make a large table that is mostly empty."""
    tags = len(by_tag(stretches))
    if sum(map(len, stretches)) * tags <= CONDENSED_ABOVE:
        return False
    cells = len(distinct_times(stretches)) * tags
    return cells > CONDENSED_ABOVE and sum(stretch.values.size for stretch in stretches) < _MOSTLY_EMPTY * cells


def condense(
    stretches: list[Stretch], period: int | None, resumes: int | None, targets: Collection[str], repeats: str | None
) -> tuple[list[Stretch], int]:
    """Give each tag one reading a period, so that gathering these gives the steps that gathering all would.

    Results stay as they are. So do the readings of periods that are only partly here: the last, and that in which a
    sensor `resumes`.
    """
    pieces, times = by_tag(stretches), distinct_times(stretches)
    period = period or period_of_own_stamps(
        tag_series(some, repeats)[0] for name, some in pieces.items() if name not in targets
    )
    steps = -(-times // period)
    lasts = np.flatnonzero(np.diff(steps, append=steps[-1] + 1))  # so that no reading is stamped before it came
    open_steps = [steps[-1], *([] if resumes is None else [-(-resumes // period)])]
    condensed = []
    for tag, some in zip(merged_tags(stretches), pieces.values(), strict=True):
        own_times, values = tag_series(some, repeats)
        if tag.name not in targets:
            own_steps: Ints = -(-own_times // period)
            raw = np.isin(own_steps, open_steps)
            closed, gathered = gather(own_steps[~raw], values[~raw], is_category=bool(tag.levels))
            own_times = np.concatenate([times[lasts[np.searchsorted(steps[lasts], closed)]], own_times[raw]])
            values = np.concatenate([gathered.astype(values.dtype), values[raw]])
        lines = np.zeros(len(values), np.int8)
        condensed.append(Stretch([tag], values[:, None], lines, some[0][0].source, times=own_times))
    return condensed, period
