"""Find and blank the numbers, such as -9999, that stand for no reading."""

import re
from collections.abc import Collection

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import listed
from lablag.options.settings import ReadingOptions
from lablag.readers.conventions import ReadingContext
from lablag.readers.series.segments import Segment, by_tag
from lablag.timeline.readings import grade_key

NO_GUESSES = "none"
_ALWAYS = (-999.25, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0, -9999999.0, -32768.0)
_NINES = re.compile(r"-?(9{3,}(\.9+)?|3276[78]|65535|214748364[78])|-99(\.9+)?")
_ROUND = re.compile(r"-([1-9]00+|(\d)\2{2,})")
_FEWEST_OTHERS = 12  # values; a set point that moves between a few round ones has no code among them


def _common_codes(options: ReadingOptions) -> tuple[list[float], tuple[float, ...]]:
    """Give the missing codes that hold for every tag: the user's, and the usual ones."""
    given = [
        float(code.replace(",", ".")) for code in options.missing if re.fullmatch(r"-?\d+([.,]\d+)?([eE]\d+)?", code)
    ]
    return given, () if NO_GUESSES in options.missing else _ALWAYS


def missing_values(name: str, options: ReadingOptions, known: dict[str, list[float]]) -> frozenset[float | str]:
    """Give all that stands for no value of a fitted tag: its codes, also in single precision, and the user's words."""
    given, usual = _common_codes(options)
    codes = [*given, *usual, *known.get(name, ())]
    with np.errstate(over="ignore"):
        return frozenset([*codes, *np.array(codes, np.float32).tolist(), *map(grade_key, options.missing)])


def blank_codes(segments: list[Segment], graded: Collection[str], context: ReadingContext) -> list[str]:
    """Blank the user's missing codes, the usual ones and each tag's known ones, and give notes.

    At a fit it also guesses more, which join the conventions. A fitted sensor does not guess, so that a row reads the
    same alone as in a year of them.
    """
    (given, usual), known, guess = _common_codes(context.options), context.conventions.missing_codes, not context.fitted
    lowest = (np.fmin.reduce(one.values, None, initial=0) for one in segments)
    if not (given or known or guess) and all(low > max(_ALWAYS) for low in lowest):
        return []
    hits: dict[float, dict[str, int]] = {}
    for name, pieces in by_tag(segments).items():
        if pieces[0][0].tags[pieces[0][1]].levels or name in graded:
            continue
        columns = [segment.values[:, column] for segment, column in pieces]
        low, high = _extremes(columns)
        codes = [code for code in (*given, *usual, *known.get(name, ())) if low <= code + 0.01 and code - 0.01 <= high]
        for code in dict.fromkeys(codes):
            if (count := _blank(columns, code)) and code not in given:
                hits.setdefault(code, {})[name] = count
        for code in (_extremes(columns) if codes else (low, high)) if guess and usual else ():
            if _is_isolated_code(code := float(f"{code:.10g}"), columns):
                known.setdefault(name, []).append(code)
                hits.setdefault(code, {})[name] = _blank(columns, code)
    return [
        f"{code:g} is taken for a missing code: {sum(counts.values()):,} cell(s) of {listed(counts, 3)} count as "
        f"missing. If it is a real reading, give --missing {NO_GUESSES}."
        for code, counts in hits.items()
    ]


def _extremes(columns: list[Floats]) -> tuple[float, float]:
    """Give a tag's lowest and highest value, read through their text so that single precision's -99.9 is still that."""
    low = min(np.fmin.reduce(column, initial=np.inf) for column in columns)
    return float(str(low)), float(str(max(np.fmax.reduce(column, initial=-np.inf) for column in columns)))


def _blank(columns: list[Floats], code: float) -> int:
    """Set the cells that equal a code to NaN, and count them."""
    count = 0
    for column in columns:
        column[hit := column == code] = np.nan
        count += int(hit.sum())
    return count


def _is_isolated_code(code: float, columns: list[Floats]) -> bool:
    """Tell whether a tag's lowest or highest value is spelled like a code, and lies far from all its others."""
    nines = _NINES.fullmatch(text := f"{code:.10g}")
    if not (nines or _ROUND.fullmatch(text)):
        return False
    values = np.concatenate(columns)
    others = np.unique(values[(values != code) & ~np.isnan(values)])
    if not len(others):
        return bool(nines) and code <= -999
    if code > 0 and not others.any():  # a switch, between zero and full scale
        return False
    if not nines and (len(others) < _FEWEST_OTHERS or (values == code).sum() < 2):
        return False
    gap, span = np.abs(others - code).min(), np.ptp(others)
    if code < 0:
        return bool(gap > 0.5 * -code and (gap > span or (others[0] > 0.1 * code and gap > 0.02 * span)))
    return bool(gap > max(span, 0.5 * code) and (len(others) > 2 or code > 999))
