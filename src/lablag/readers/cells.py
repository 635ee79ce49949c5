"""Turn a column's cells into numbers or categories."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lablag.arrays import Floats
from lablag.errors import InputError, listed, suggest
from lablag.timeline.readings import Tag, grade_key, label

# What historians and lab sheets write in place of a value.
_NO_VALUE = frozenset(
    {"", "-", "--", "---", "?", "n/a", "na", "nan", "null", "bad", "bad input", "calc failed", "comm fail", "error"}
    | {"i/o timeout", "no data", "no sample", "not connect", "pt created", "scan off", "#n/a", "#value!", "#div/0!"}
)
Targets = Mapping[str, Sequence[str]]
"""Each one's name, and its grades if it has any."""

_MOST_NUMERIC_LEVELS = 12
_STRAY_WORDS = 0.05  # for each number; so few are status words, and not levels of a category
LARGEST = 1e30  # historians write 3.4e38 and the like for a failed reading


def _finite(numbers: Floats) -> Floats:
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)


def _split(column: "pd.Series[Any]", place: Callable[[int], str]) -> tuple[Floats, "pd.Series[Any]"]:
    """Each cell as a number where it is one, and as a word where it is neither a number nor a lack of one."""
    text = column.astype("string").str.strip()
    folded = text.str.casefold()
    parsed = pd.to_numeric(folded.replace({"true": "1", "false": "0"}), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    words = text.where(np.isnan(parsed) & ~folded.isin(_NO_VALUE))
    if (commas := words.str.fullmatch(r"[-+\u2212]?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?").fillna(False)).any():
        row = int(commas.to_numpy(bool).argmax())
        raise InputError(
            f"{place(row)}: {words.iloc[row]!r} in column {column.name!r} is not a plain number. Write numbers with a "
            "decimal point and no thousands separator, as in 1234.5."
        )
    return _finite(parsed), words


def read_tag(column: "pd.Series[Any]", place: Callable[[int], str]) -> tuple[Tag, Floats, str | None]:
    """The column's tag and values, and a note if words stood among its numbers."""
    name = str(column.name)
    if pd.api.types.is_numeric_dtype(column):
        return Tag(name), _finite(column.to_numpy(float, na_value=np.nan)), None
    numbers, words = _split(column, place)
    is_number = ~np.isnan(numbers)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and (
        words.notna().sum() <= _STRAY_WORDS * is_number.sum()
        or len(np.unique(numbers[is_number])) > _MOST_NUMERIC_LEVELS
    ):
        count = int((column.notna().to_numpy() & ~is_number).sum())
        examples = listed(column[~is_number].dropna().astype(str).unique(), most=3)
        return Tag(name), numbers, f"{name}: {count:,} cell(s) such as {examples} count as missing." if count else None
    words = words.astype(object)
    words[is_number] = [label(number) for number in numbers[is_number]]
    codes, levels = pd.factorize(words)
    return Tag(name, tuple(map(str, levels))), np.where(codes < 0, np.nan, codes), None


def _read_grades(column: "pd.Series[Any]", place: Callable[[int], str], grades: Sequence[str]) -> Floats:
    """Each one's place in `grades`, from 1."""
    codes, cells = pd.factorize(column)
    places = dict.fromkeys(_NO_VALUE, np.nan) | {grade_key(grade): 1.0 + at for at, grade in enumerate(grades)}
    for code, cell in enumerate(cells):
        if grade_key(cell) not in places:
            raise InputError(
                f"{place(int((codes == code).argmax()))}: {str(cell)[:40]!r} is not a grade of {column.name!r}. "
                f"{suggest(str(cell), grades)} Correct it, or add it to --grades."
            )
    return np.array([*(places[grade_key(cell)] for cell in cells), np.nan])[codes]


def read_results(column: "pd.Series[Any]", place: Callable[[int], str], grades: Sequence[str] = ()) -> Floats:
    """Lab values. A word that is no known lack of a value is refused: dropping "<0.5" would bias the sensor."""
    if grades:
        return _read_grades(column, place, grades)
    if pd.api.types.is_numeric_dtype(column):
        return _finite(column.to_numpy(float, na_value=np.nan))
    numbers, words = _split(column, place)
    if words.notna().any():
        row = int(words.notna().argmax())
        raise InputError(
            f"{place(row)}: the result {words.iloc[row][:40]!r} for {column.name!r} is not a number. "
            "Replace it with a number, or leave the cell empty. If it is a grade, give their order with --grades."
        )
    return numbers
