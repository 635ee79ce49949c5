"""Find the column of a table that names sample points, and keep their rows apart."""

import re

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError, listed, name_choices
from lablag.readers.layouts.tables import TableBody
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.vocabulary import name_key
from lablag.readers.timestamps.dates import ParsedStamps
from lablag.timeline.readings import Tag

_CODE = re.compile("(code|id|no|nr|number|nummer)$")
_SITE = re.compile("(site|station|ort|lieu|punto|ponto)(name|description|code|id)?")
_VERDICTS = (vocab.GOOD_QUALITY, vocab.BAD_QUALITY, vocab.OFF_SPEC, vocab.REJECTED, vocab.CORRECTED)
_EXPLAINED = 0.5  # of a result's variance, by the sample point


def named_point_column(table: TableBody, columns: list[int], rows: Ints, chosen: str | None) -> int | None:
    """Find the column that holds the `chosen` sample point or, failing that, whose name says that it holds places."""
    ranked = []
    for column in columns:
        name, worded = name_key(table.name(column).partition(" (")[0]), 2 * len(table.cells(column).words) > len(rows)
        place = vocab.PLACE.search(name) or _SITE.fullmatch(name)
        named = name in vocab.SAMPLE_POINT or bool(place and (worded or _CODE.search(name)))
        if named or (worded and chosen):
            holds = chosen is not None and name_key(chosen) in map(name_key, table.cells(column, rows).names()[1])
            ranked += [(holds, name in vocab.SAMPLE_POINT, worded, -column)] * (named or holds)
    return -max(ranked)[-1] if ranked else None


def _shown_point_column(
    table: TableBody, columns: list[int], results: list[int], rows: Ints, times: Times, *, by_level: bool
) -> int | None:
    """Find a column whose words alternate as sample points do, and share times or, `by_level`, explain the results.

    A grade lasts for a campaign, and an analyst leaves the level of the results as it is.
    """
    order = np.argsort(times, kind="stable")
    for column in columns if results else ():
        name, cells = name_key(table.name(column)), table.cells(column, rows)
        if cells.filled.mean() < 0.9 or vocab.NOT_A_PLACE.search(name) or name in vocab.REPLICATE:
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
    """Tell whether a word is a status such as Pass or Rejected, and so no sample point."""
    return len(text) > 1 and (
        name_key(text) == "pass" or any(pattern.fullmatch(name_key(text)) for pattern in _VERDICTS)
    )


def _explained(values: Floats, codes: Ints) -> float:
    """Give the share of the variance that lies between groups, adjusted for their number."""
    codes, values = codes[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(codes)
    if len(values) < 2 * np.count_nonzero(counts) + 2:
        return 0
    values = values.clip(*np.quantile(values, [0.05, 0.95]))  # one slipped decimal point would swamp the variance
    if not np.ptp(values):
        return 0
    residuals = values - (np.bincount(codes, values) / counts.clip(1))[codes]
    return float(1 - residuals @ residuals / (len(values) - np.count_nonzero(counts)) / values.var(ddof=1))


def points_of_rows(table: TableBody, column: int, rows: Ints, chosen: str | None) -> tuple[Ints, list[str], Flags]:
    """Give each row's sample point as a code, the points' names, and whether each row is from the `chosen` one."""
    codes, texts = table.cells(column, rows).names()
    firsts: dict[str, int] = {}
    codes = np.array([firsts.setdefault(name_key(text), at) for at, text in enumerate(texts)])[codes]
    return codes, texts, np.array([chosen is None or name_key(text) == name_key(chosen) for text in texts])[codes]


def rows_by_point(
    table: TableBody, stamps: ParsedStamps | None, tags: dict[int, Tag], rows: Ints
) -> tuple[int | None, dict[str, Ints | slice]]:
    """Give a wide table's column of sample points, if any, and the rows of each point by its name.

    Where targets or --sample-point want a single point, its name is empty.
    """
    results = {column: tag.name for column, tag in tags.items() if tag.name in table.context.targets}
    others = [column for column in tags if column not in results]
    times = stamps.in_some_order() if stamps and len(rows) else None
    if times is None or (column := find_point_column(table, others, list(results), rows, times)) is None:
        return None, {"": slice(None)}
    if results or table.context.options.sample_point:
        return column, {"": np.flatnonzero(rows_at_one_point(table, column, results, rows))}
    codes, texts, _ = points_of_rows(table, column, rows, None)
    table.export.note(f"{table.name(column)!r} is taken for the sample point, and each has tags of its own.")
    return column, {texts[code]: np.flatnonzero(codes == code) for code in np.unique(codes)}


def find_point_column(table: TableBody, columns: list[int], results: list[int], rows: Ints, times: Times) -> int | None:
    """Find which of `columns` names sample points, by the fit's conventions, by its name or by its cells.

    In a process table a name is not enough: a tag may well say which stream is lined up.
    """
    named = named_point_column(table, columns, rows, table.context.options.sample_point)
    known = [at for at in columns if results and table.name(at) in table.context.conventions.sample_points]
    if known or (table.export.is_lab and named is not None):
        return known[0] if known else named
    worded = [column for column in columns if 2 * len(table.cells(column).words) > len(rows)]
    by_level = table.export.is_lab or named is not None
    if not by_level and (not worded or table.export.is_sheet_of_events or len(np.unique(times)) > 0.9 * len(times)):
        return None
    results = results or [column for column in columns if column not in (*worded, named)]
    return _shown_point_column(table, worded if named is None else [named], results, rows, times, by_level=by_level)


def rows_at_one_point(table: TableBody, column: int, results: dict[int, str], rows: Ints) -> Flags:
    """Flag the rows from the targets' sample point, and refuse a target that is sampled at several."""
    name, known = table.name(column), table.context.conventions.sample_points
    chosen = table.context.options.sample_point or (known.get(name) if table.context.fitted else None)
    codes, texts, wanted = points_of_rows(table, column, rows, chosen)
    everywhere = set()
    for at, target in results.items():
        points = {texts[code] for code in np.unique(codes[wanted & table.cells(at).filled[rows]])} - {""}
        points |= {known[name]} if points and name in known and not chosen else set()  # as in an earlier file
        if len(set(map(name_key, points))) > 1:
            raise InputError(
                f"{table.export.source}: {target!r} is sampled at {listed(sorted(points))}. Choose one with "
                f"--sample-point or, if these are no sample points, remove the column {name!r}.",
                question=f"In {table.export.source}, {target!r} is sampled at {listed(sorted(points))}. Which sample "
                "point is the sensor for?",
                answers=name_choices("sample_point", sorted(points)),
                option="sample_point",
            )
        everywhere |= points
    if len(set(map(name_key, everywhere))) == 1 and not table.context.fitted:
        known[name] = min(everywhere)
    if not table.context.options.sample_point:
        wanted |= np.array([not text for text in texts])[codes]
        if not wanted.all():
            table.export.note(
                f"{(~wanted).sum():,} row(s) are not from {chosen!r}, as the fit's were, and are not read."
            )
    return wanted
