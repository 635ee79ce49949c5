"""Settle what the words among a tag's readings are: missing values, limits of detection, categories or grades."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import Answer, InputError, choices, listed, suggest
from lablag.options.settings import ReadingOptions
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.text.numerals import MARK_NAMES, is_number
from lablag.readers.text.values import BRACKETED, NumberInText, is_missing_text, number_in_text
from lablag.readers.text.vocabulary import means_no_value
from lablag.timeline.readings import grade_key

Targets = Mapping[str, Sequence[str]]
"""Each one's name, and its grades if it has any."""
Pieces = list[tuple[Segment, int]]

_MOST_NUMERIC_LEVELS = 12
_MOST_GRADES_OFFERED = 3  # more have too many orders to choose from
_STRAY_WORDS = 0.05  # for each number; so few are status words, and not levels of a category


def settle_kinds(segments: list[Segment], targets: Targets, options: ReadingOptions) -> list[str]:
    """Turn every word into a number or a level, alike in all of a tag's segments, and give notes."""
    notes: list[str] = []
    missing = set(map(grade_key, options.missing))
    for name, pieces in by_tag(segments).items():
        declared = any(name in segment.categories for segment, _ in pieces)
        if targets.get(name):
            for segment, column in pieces:
                _read_grades(segment, column, targets[name], missing)
        elif declared or any(segment.words.get(column) for segment, column in pieces):
            notes += _read_words(name, pieces, missing, options, declared=declared, is_target=name in targets)
    for segment in segments:
        segment.words = {}
    return notes


def _read_grades(segment: Segment, column: int, grades: Sequence[str], missing: set[str]) -> None:
    """Replace a column's grades with their positions in `grades`, counted from 1, and refuse any other word."""
    codes, texts = segment.cells(column).labels()
    places = dict.fromkeys(missing, np.nan) | {grade_key(grade): 1.0 + at for at, grade in enumerate(grades)}
    for code, text in enumerate(texts):
        if grade_key(text) not in places and not means_no_value(text):
            place, name = segment.place(int((codes == code).argmax())), segment.tags[column].name
            raise InputError(
                f"{place}: {text[:40]!r} is not a grade of {name!r}. {suggest(text, grades)} Correct it, or add it "
                "to --grades.",
                question=f"In {place}, {text[:40]!r} is none of the grades of {name!r}, which are "
                f"{listed(grades, 12)}. Does it mean that there is no result, or is it another grade?",
                answers=_no_result(text),
                option="grades",
            )
    segment.values[:, column] = np.array([places.get(grade_key(text), np.nan) for text in texts])[codes]


def _no_result(word: str) -> list[Answer]:
    """Offer to count a word among the results as a missing one."""
    return choices("missing", {f"{word[:40]!r} means no result": [word]})


def _orders_of_grades(name: str, words: list[str]) -> list[Answer]:
    """Offer each order that a few words could have as a target's grades."""
    distinct = {grade_key(word): word for word in words}.values()
    orders = permutations(distinct) if 2 <= len(distinct) <= _MOST_GRADES_OFFERED else ()
    return choices("grades", {" < ".join(order): {name: list(order)} for order in orders})


def _read_words(
    name: str, pieces: Pieces, missing: set[str], options: ReadingOptions, *, declared: bool, is_target: bool
) -> list[str]:
    """Read a tag that has words as a category or, if it is mostly numbers, as a number. Give notes."""
    counts: Counter[str] = Counter()
    numeric: dict[str, NumberInText] = {}
    firsts: dict[str, tuple[Segment, int, int]] = {}
    for segment, column in pieces:
        words = segment.cells(column).words
        for code, count in enumerate(np.bincount(words.codes, minlength=len(words.texts)).tolist()):
            word = words.texts[code]
            counts[word] += count
            firsts.setdefault(word, (segment, column, code))
            if number := number_in_text(word, segment.mark, options.below_limit, is_target=is_target):
                numeric[word] = number

    def place(word: str) -> str:
        """Name the file and line where a word first stands, for a message."""
        segment, column, code = firsts[word]
        return segment.place(segment.words[column].first_row(code))

    lacking = {word for word in counts if is_missing_text(word, missing)}
    units = {unit for _, _, unit in numeric.values() if unit}
    numeric = {word: one for word, one in numeric.items() if word not in lacking and (len(units) < 2 or not one.unit)}
    others = [word for word in counts if word not in lacking and word not in numeric]
    numbers = [segment.values[:, column] for segment, column in pieces]
    count = sum(int((~np.isnan(column)).sum()) for column in numbers) + sum(counts[word] for word in numeric)
    for word in filter(is_number, others) if count or all(map(is_number, others)) else ():
        raise InputError(
            f"{place(word)}: {word!r} in column {name!r} is no number with a decimal "
            f"{MARK_NAMES[firsts[word][0].mark]}, as the others have. Write all one way, or give --decimal."
        )
    if is_target and others:
        asked = (
            f"In {place(others[0])}, the result {others[0][:40]!r} for {name!r} is not a number. Does it mean that "
            "there is no result?"
            if count
            else f"In {pieces[0][0].source}, the results for {name!r} are the words {listed(others, 12)}. If they are "
            "grades, what is their order, from the lowest?"
        )
        raise InputError(
            f"{place(others[0])}: the result {others[0][:40]!r} for {name!r} is not a number. Replace it with one, or "
            "give it to --missing. If it is a grade, give their order with --grades.",
            question=asked,
            answers=_no_result(others[0]) if count else _orders_of_grades(name, others),
            option=None if count else "grades",
        )
    # PI writes "Shutdown" among any tag's numbers, but among words it may be a state.
    few = sum(counts[word] for word in others if word != "Shutdown" or not count) <= _STRAY_WORDS * count
    if not is_target and (declared or not (few or _many_values(numbers, len(numeric)))):
        _read_levels(pieces, lacking)
        return []
    for segment, column in pieces:
        words = segment.cells(column).words
        values = np.array([numeric[word].value if word in numeric else np.nan for word in words.texts])
        segment.values[words.rows, column] = values[words.codes]
        if len(units) == 1:
            segment.tags[column] = replace(segment.tags[column], unit=segment.tags[column].unit or min(units))
    notes = []
    if lost := [word for word in counts if word not in numeric]:
        notes.append(
            f"{name}: {sum(counts[one] for one in lost):,} cell(s) such as {listed(lost, 3)} count as missing."
        )
    if negatives := list(filter(BRACKETED.fullmatch, numeric)):
        notes.append(f"{name}: numbers in brackets, such as {negatives[0]!r}, count as negative.")
    if limits := [word for word, (_, side, _) in numeric.items() if side]:
        notes.append(
            f"{name}: {sum(map(counts.__getitem__, limits)):,} result(s) lie beyond a limit. "
            f"{limits[0]!r} counts as {numeric[limits[0]].value:g}; see --below-limit.".replace("as nan", "as missing")
        )
    return notes


def _many_values(columns: list[Floats], more: int) -> bool:
    """Tell whether a tag has too many distinct numbers to be a category, counting `more` that stand in texts."""
    numbers = np.concatenate(columns)
    return len(np.unique(numbers[~np.isnan(numbers)])) + more > _MOST_NUMERIC_LEVELS


def _read_levels(pieces: Pieces, lacking: set[str]) -> None:
    """Make a tag a category, whose levels are its distinct cells in order of appearance, apart from the `lacking`."""
    levels: dict[str, int] = {}
    for segment, column in pieces:
        codes, texts = segment.cells(column).labels()
        used, firsts = np.unique(codes, return_index=True)
        for code in used[np.argsort(firsts)]:
            if texts[code] and texts[code] not in lacking:
                levels.setdefault(texts[code], len(levels))
        segment.values[:, column] = np.array([levels.get(text, np.nan) for text in texts])[codes]
    for segment, column in pieces:
        segment.tags[column] = replace(segment.tags[column], levels=tuple(levels))
