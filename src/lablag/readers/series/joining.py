"""Join segments on time, into one table with a row for each stamp."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError, choices
from lablag.readers.limits import check_size
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.timestamps.dates import sorted_unique
from lablag.timeline.clock import DAY, format_time
from lablag.timeline.readings import Tag
from lablag.timeline.steps import gather, period_of_own_stamps

CONDENSED_ABOVE = 30_000_000  # cells
_MOSTLY_EMPTY = 0.25
_FAR = 3650 * DAY


def merged_tags(segments: list[Segment]) -> list[Tag]:
    """List each tag once, with the first unit and description that any file gives it."""
    tags = []
    for pieces in by_tag(segments).values():
        first, *others = (segment.tags[column] for segment, column in pieces)
        for other in others:
            first = replace(first, unit=first.unit or other.unit, description=first.description or other.description)
        tags.append(first)
    return tags


def distinct_times(segments: list[Segment]) -> Times:
    """Give every time that any of the segments has, sorted and without repeats."""
    return sorted_unique(np.concatenate([np.empty(0, np.int64), *(segment.times for segment in segments)]))


def check_no_stray_stamp(segments: list[Segment]) -> None:
    """Refuse a few stamps that lie decades from the rest, as a blank date that came out as 1900 or 1970 does.

    The years between would otherwise be filled with steps.
    """
    spans = [(one.times.min(), one.times.max()) for one in segments if len(one)]
    if not spans or max(high for _, high in spans) - min(low for low, _ in spans) < _FAR:
        return
    times = distinct_times(segments)
    last = int(np.diff(times).argmax())
    early = 2 * (last + 1) <= len(times)
    strays, others = (times[: last + 1], times[last + 1 :])[:: 1 if early else -1]
    if times[last + 1] - times[last] > max(_FAR, 3 * np.ptp(others)) and len(strays) <= max(1, len(times) // 20):
        segment = next(one for one in segments if strays[0] in one.times)
        raise InputError(
            f"{segment.place(int((segment.times == strays[0]).argmax()))}: the stamp "
            f"{format_time(strays[0], segment.zone)} lies {(times[last + 1] - times[last]) // (365 * DAY)} years from "
            "the others. Correct it, or remove the row."
        )


def tag_series(pieces: list[tuple[Segment, int]], repeats: str | None) -> tuple[Times, Floats]:
    """Give one tag's readings in order, one for each stamp. `repeats` settles those that share one and disagree."""
    rows = [np.flatnonzero(~np.isnan(segment.values[:, column])) for segment, column in pieces]
    times = np.concatenate([segment.times[some] for (segment, _), some in zip(pieces, rows, strict=True)])
    values = np.concatenate([one.values[some, at] for (one, at), some in zip(pieces, rows, strict=True)])
    if (np.diff(times) > 0).all():
        return times, values
    segment, column = pieces[0]
    if all(one.reported is not None for one, _ in pieces):  # a lab's corrections: the latest report stands
        reports = [one.reported[some] for (one, _), some in zip(pieces, rows, strict=True) if one.reported is not None]
        order, repeats = np.lexsort((np.concatenate(reports), times)), repeats or segment.repeats or "last"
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
        stamp, name = format_time(times[clashes[0]], segment.zone), segment.tags[column].name
        if segment.workbook and (segment.tags[column].levels or 4 * len(clashes) > len(times)):
            remedy = "If that sheet is a list of events, name the others with --sheet. If not, remove one of the rows."
            option, other_way = "sheet", "If that sheet is a list of events, name the other sheets instead."
        else:
            remedy = (
                "If summer time ended here, give --timezone. Otherwise remove one of the rows, or give --repeats last "
                "or --repeats mean."
            )
            option, other_way = "timezone", "If summer time ended here, give the plant's time zone instead."
        rules = {"The later row": "last"} | ({} if segment.tags[column].levels else {"Their mean": "mean"})
        raise InputError(
            f"{second}: the stamp {stamp} is repeated from {first}, and {name!r} disagrees. {remedy}",
            question=f"{name!r} has two values at {stamp}, in {first} and in {second}: which counts? {other_way}",
            answers=choices("repeats", rules),
            option=option,
        )
    if len(clashes) and repeats == "mean" and not segment.tags[column].levels:
        return times[starts], np.add.reduceat(values, starts) / (ends - starts)
    return times[starts], values[ends - 1]


def join(segments: list[Segment], repeats: str | None, source: str) -> tuple[Times, Floats]:
    """Join segments into their distinct times and an array with a column for each tag."""
    if len(segments) == 1:
        pauses = np.diff(segments[0].times)
        if (pauses > 0).all():
            return segments[0].times, segments[0].values
        if (pauses < 0).all():
            return segments[0].times[::-1].copy(), segments[0].values[::-1]
    times, tags = distinct_times(segments), by_tag(segments)
    check_size(source, len(times), len(tags))
    kind = np.result_type(np.float32, *{segment.values.dtype for segment in segments})
    values = np.full((len(times), len(tags)), np.nan, kind, order="F")
    rows = {id(segment): np.searchsorted(times, segment.times) for segment in segments}
    overlaps: dict[tuple[int, ...], bool] = {}
    for place, pieces in enumerate(tags.values()):
        key = tuple(id(segment) for segment, _ in pieces)
        if key not in overlaps:
            overlaps[key] = bool(np.bincount(np.concatenate([rows[one] for one in key])).max(initial=0) > 1)
        if overlaps[key]:
            own_times, own = tag_series(pieces, repeats)
            values[np.searchsorted(times, own_times), place] = own
        else:
            for segment, column in pieces:
                values[rows[id(segment)], place] = segment.values[:, column]
    return times, values


def is_sparse(segments: list[Segment]) -> bool:
    """Tell whether a row for every stamp of every tag would make a large table that is mostly empty."""
    tags = len(by_tag(segments))
    if sum(map(len, segments)) * tags <= CONDENSED_ABOVE:
        return False
    cells = len(distinct_times(segments)) * tags
    return cells > CONDENSED_ABOVE and sum(segment.values.size for segment in segments) < _MOSTLY_EMPTY * cells


def condense(
    segments: list[Segment], period: int | None, resumes: int | None, targets: Collection[str], repeats: str | None
) -> tuple[list[Segment], int]:
    """Reduce each tag to one reading a period, so that resampling these gives the steps that resampling all would.

    Results stay as they are. So do the readings of periods that are only partly here: the last, and that in which a
    sensor `resumes`.
    """
    pieces, times = by_tag(segments), distinct_times(segments)
    period = period or period_of_own_stamps(
        tag_series(some, repeats)[0] for name, some in pieces.items() if name not in targets
    )
    steps = -(-times // period)
    lasts = np.flatnonzero(np.diff(steps, append=steps[-1] + 1))  # so that no reading is stamped before it came
    open_steps = [steps[-1], *([] if resumes is None else [-(-resumes // period)])]
    condensed = []
    for tag, some in zip(merged_tags(segments), pieces.values(), strict=True):
        own_times, values = tag_series(some, repeats)
        if tag.name not in targets:
            own_steps: Ints = -(-own_times // period)
            raw = np.isin(own_steps, open_steps)
            closed, gathered = gather(own_steps[~raw], values[~raw], is_category=bool(tag.levels))
            own_times = np.concatenate([times[lasts[np.searchsorted(steps[lasts], closed)]], own_times[raw]])
            values = np.concatenate([gathered.astype(values.dtype), values[raw]])
        lines = np.zeros(len(values), np.int8)
        condensed.append(Segment([tag], values[:, None], lines, some[0][0].source, times=own_times))
    return condensed, period
