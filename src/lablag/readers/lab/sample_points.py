"""Keep sample points apart, whether a column or the sheets of a workbook tell them from one another."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError, listed
from lablag.readers.layouts.stretches import Stretch, by_tag
from lablag.readers.layouts.tables import Table
from lablag.readers.text import vocabulary as words
from lablag.readers.text.vocabulary import JOINER, plain

_CODE = re.compile("(code|id|no|nr|number|nummer)$")
_SITE = re.compile("(site|station|ort|lieu|punto|ponto)(name|description|code|id)?")
_VERDICTS = (words.GOOD_QUALITY, words.BAD_QUALITY, words.OFF_SPEC, words.REJECTED, words.CORRECTED)
_EXPLAINED = 0.5  # of a result's variance, by the sample point


def named_point_column(table: Table, columns: list[int], rows: Ints, chosen: str | None) -> int | None:
    """The column that holds the `chosen` sample point or, failing that, is named as one of places."""
    ranked = []
    for column in columns:
        name, worded = plain(table.name(column).partition(" (")[0]), 2 * len(table.cells(column).words) > len(rows)
        place = words.PLACE.search(name) or _SITE.fullmatch(name)
        named = name in words.SAMPLE_POINT or bool(place and (worded or _CODE.search(name)))
        if named or (worded and chosen):
            holds = chosen is not None and plain(chosen) in map(plain, table.cells(column).at(rows).names()[1])
            ranked += [(holds, name in words.SAMPLE_POINT, worded, -column)] * (named or holds)
    return -max(ranked)[-1] if ranked else None


def shown_point_column(
    table: Table, columns: list[int], results: list[int], rows: Ints, times: Times, *, by_level: bool
) -> int | None:
    """A column whose words take turns as sample points do, and share their times or, `by_level`, part the results.

    A grade lasts for a campaign, and an analyst leaves the level of the results as it is.
    """
    order = np.argsort(times, kind="stable")
    for column in columns if results else ():
        name, cells = plain(table.name(column)), table.cells(column).at(rows)
        if cells.filled.mean() < 0.9 or words.NOT_A_PLACE.search(name) or name in words.REPLICATE:
            continue
        codes, texts = cells.names()
        codes, shares = codes[order], np.bincount(codes) / len(codes)
        if not 1 < np.count_nonzero(shares) <= len(rows) / 3 or any(map(_is_verdict, texts)):
            continue
        changes = np.diff(codes) != 0
        if changes.mean() < 0.7 * (1 - shares @ shares):  # against words in random order
            continue
        together = (np.diff(times[order])[changes] == 0).mean() > 0.3
        parted = [_explained(table.cells(at).numbers[rows][order], codes) > _EXPLAINED for at in results]
        if (by_level and any(parted)) or (together and (any(parted) or max(map(len, texts)) > 1)):
            return column
    return None


def _is_verdict(text: str) -> bool:
    return len(text) > 1 and (plain(text) == "pass" or any(pattern.fullmatch(plain(text)) for pattern in _VERDICTS))


def _explained(values: Floats, codes: Ints) -> float:
    """The share of the variance that lies between the groups, adjusted for their number."""
    codes, values = codes[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(codes)
    if len(values) < 2 * np.count_nonzero(counts) + 2 or not np.ptp(values):
        return 0
    residuals = values - (np.bincount(codes, values) / counts.clip(1))[codes]
    return float(1 - residuals @ residuals / (len(values) - np.count_nonzero(counts)) / values.var(ddof=1))


def keep_sheets_apart(
    stretches: list[Stretch], targets: Collection[str], option: str | None, fitted: Collection[str] = ()
) -> list[str]:
    """A name that several sheets of a workbook have for one period is a tag for each. Returns notes.

    A target is refused with `option` named, unless that is None because the user has chosen the sheets.
    """
    renamed = []
    for name, pieces in by_tag([one for one in stretches if one.workbook]).items():
        overlap = any(_differ(*one, *other) for one, other in combinations(pieces, 2))
        if overlap and name in targets and option:
            raise InputError(
                f"{pieces[0][0].workbook}: the sheets {listed(dict.fromkeys(one.sheet for one, _ in pieces))} each "
                f"have {name!r} for the same period, as different sample points would. Choose with {option}."
            )
        for stretch, column in pieces if name not in targets else ():
            if (own := f"{stretch.sheet}{JOINER}{name}") in fitted or (overlap and name not in fitted):
                stretch.tags[column] = replace(stretch.tags[column], name=own)
                renamed.append(own)
    return [f"Sheets that share a name and a period are told apart as {listed(renamed, 8)}."] * bool(renamed)


def _differ(one: Stretch, column: int, other: Stretch, other_column: int) -> bool:
    """Whether two sheets cover much the same period, and are not just copies of one another there."""
    if one.workbook != other.workbook or one.sheet == other.sheet or min(len(one), len(other)) < 2:
        return False
    shared = min(one.times.max(), other.times.max()) - max(one.times.min(), other.times.min())
    if shared <= min(np.ptp(one.times), np.ptp(other.times)) / 2:
        return False
    _, rows, other_rows = np.intersect1d(one.times, other.times, return_indices=True)
    same = np.isclose(one.values[rows, column], other.values[other_rows, other_column], equal_nan=True)
    return bool(2 * same.sum() <= len(rows))
