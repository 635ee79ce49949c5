"""Keep apart the tags that several sheets of a workbook have under one name."""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from lablag._utils.errors import InputError, listed, name_choices
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.text.vocabulary import JOINER


def keep_sheets_apart(
    segments: list[Segment], targets: Collection[str], option: str | None, fitted: Collection[str] = ()
) -> list[str]:
    """Make a tag for each sheet of a name that several sheets of a workbook have for one period, and give notes.

    A target is refused with `option` named, unless that is None because the user has chosen the sheets.
    """
    renamed = []
    for name, pieces in by_tag([one for one in segments if one.workbook]).items():
        overlap = any(_differ(*one, *other) for one, other in combinations(pieces, 2))
        if overlap and name in targets and option:
            workbook, sheets = pieces[0][0].workbook, dict.fromkeys(one.sheet for one, _ in pieces)
            clash = f"the sheets {listed(sheets)} each have {name!r} for the same period"
            raise InputError(
                f"{workbook}: {clash}, as different sample points would. Choose with --{option.replace('_', '-')}.",
                question=f"In {workbook}, {clash}. Which is to be read?",
                answers=name_choices(option, sheets, in_list=True),
                option=option,
            )
        for segment, column in pieces if name not in targets else ():
            if (own := f"{segment.sheet}{JOINER}{name}") in fitted or (overlap and name not in fitted):
                segment.tags[column] = replace(segment.tags[column], name=own)
                renamed.append(own)
    return [f"Sheets that share a name and a period are told apart as {listed(renamed, 8)}."] * bool(renamed)


def _differ(one: Segment, column: int, other: Segment, other_column: int) -> bool:
    """Tell whether two sheets cover much the same period, and are not just copies of one another there."""
    if one.workbook != other.workbook or one.sheet == other.sheet or min(len(one), len(other)) < 2:
        return False
    shared = min(one.times.max(), other.times.max()) - max(one.times.min(), other.times.min())
    if shared <= min(np.ptp(one.times), np.ptp(other.times)) / 2:
        return False
    _, rows, other_rows = np.intersect1d(one.times, other.times, return_indices=True)
    same = np.isclose(one.values[rows, column], other.values[other_rows, other_column], equal_nan=True)
    return bool(2 * same.sum() <= len(rows))
