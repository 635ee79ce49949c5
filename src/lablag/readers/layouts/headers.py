"""Find where a table begins below its titles, and which rows give its names, units and descriptions."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from lablag._utils.arrays import Ints
from lablag._utils.errors import MOST_ANSWERS, InputError, choices, listed
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.sources.grids import Grid
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.vocabulary import is_time_name, is_unit, name_key

_TAG_LIKE = re.compile(r"(?![<>])\S*[\d_.:\\-]\S*")
_ONLY_A_UNIT = re.compile(r"[a-zл]/|/[a-z]|°|%$|^(pp[mb]|[NF]TU|bar[ag]?|kPa|deg ?[CF])$")
_PATH = re.compile(r"\\\\.* .*\|.*")  # of an attribute in PI, which has a shorter name above it
_TAG_LABELS = (*vocab.TAG, "name", "tags")
_LONGEST_FALSE_START = 3  # rows of a preamble that look like readings


@dataclass(frozen=True)
class Heading:
    """What a header says of one column: its name, unit and description, and any title above it."""

    name: str = ""
    unit: str = ""
    description: str = ""
    group: str = ""  # what stands above several columns, or above one that is named only "Value"


@dataclass(frozen=True)
class TableHeader:
    """A table's column headings, and the row at which its data start."""

    headings: list[Heading]
    start: int = 0  # the first row of data in the grid's head
    lines: dict[str, int] = field(default_factory=dict)  # of the names, units and descriptions
    tag: Heading = field(default_factory=Heading)  # of a file for one tag, if its preamble says
    notes: tuple[str, ...] = ()


class NoTableError(InputError):
    """A file or sheet holds no table, which is no fault if it only lies beside those that do."""


def find_header(grid: Grid, names_line: int | None, option: str) -> TableHeader:
    """Find a grid's header. `names_line` is the line of names that the user gives as `option`, or 0 for none."""
    if grid.names is not None:
        return TableHeader([_with_unit(Heading(name)) for name in grid.names])
    width = max(map(len, grid.head), default=0)
    kinds = np.zeros((len(grid.head), width), np.int8)
    for row, cells in enumerate(grid.head):
        kinds[row, : len(cells)] = list(map(kind_of, cells))
    names_row = None
    if names_line:
        if names_line not in grid.head_lines[: len(grid.head)]:
            above = range(_first_data_row(kinds, grid.head) or 0)[-MOST_ANSWERS + 1 :]
            lines = {
                f"{grid.row_word.capitalize()} {grid.head_lines[row]}: {listed(grid.head[row], 3)}": grid.head_lines[
                    row
                ]
                for row in above
                if kinds[row].any()
            }
            raise InputError(
                f"{grid.source}: there is no {grid.row_word} {names_line} of names. "
                f"Correct --{option.replace('_', '-')}.",
                question=f"{grid.source} has no {grid.row_word} {names_line}. Where are the names of its columns?",
                answers=choices(option, lines | {"It has no names": 0}),
                option=option,
            )
        names_row = list(grid.head_lines).index(names_line)
    top = 0 if names_row is None else names_row + 1
    start = _first_data_row(kinds[top:], grid.head[top:])
    if start is None:
        last = next((cells for cells in reversed(grid.head) if any(cells)), [])
        if len(last) < 2 or (kinds.any(axis=1).sum() > 1 and not any(map(is_time_name, last))):
            raise NoTableError(f"{grid.source}: it holds no table. Export it again, with names above rows of numbers.")
        return TableHeader(list(map(Heading, last)), len(grid.head))
    start += top
    notes: tuple[str, ...] = ()
    if names_line is None and _numbers_its_columns(grid.head[start : start + 2]):
        names_row, start = start, start + 1
        notes = (
            f"{grid.row_word} {grid.head_lines[names_row]} counts the columns, and is taken as their names. "
            "If it is data, give --header 0.",
        )
    if not start and _starts_with_metadata(kinds):
        kinds[0], start = CellKind.EMPTY, 1
        notes = (f"{grid.row_word} {grid.head_lines[0]} is laid out unlike the rows below it, and is not read.",)
    return replace(_read_header(grid, kinds, start, names_row, unnamed=names_line == 0), notes=notes)


def _starts_with_metadata(kinds: Ints) -> bool:
    """Tell whether the first row describes the export itself, with its time and version, as instruments write."""
    first, below = kinds[0], kinds[1:][kinds[1:].any(axis=1)]
    if len(below) < 3 or not (below[0] == CellKind.DATE).any():
        return False
    steady = (below == below[0]).all(axis=0) & np.isin(below[0], (CellKind.NUMBER, CellKind.WORD))
    odd = first[steady & (first != below[0]) & np.isin(first, (CellKind.NUMBER, CellKind.DATE, CellKind.WORD))]
    return len(odd) > 1 or CellKind.DATE in odd


def _first_data_row(kinds: Ints, head: list[list[str]]) -> int | None:
    """Find the first row of readings below any preamble, from the kind of each cell. Give None if there is none."""
    numbers, dates, texts = kinds == CellKind.NUMBER, kinds == CellKind.DATE, kinds == CellKind.WORD
    below_a_date = texts & (dates.cumsum(axis=0) > 0)
    clocks = (dates.sum(axis=0) > numbers.sum(axis=0)) & (3 * dates.sum(axis=0) >= below_a_date.sum(axis=0))
    stamps = dates[:, clocks].sum(axis=1)
    dated = (stamps > 0) & (stamps >= texts[:, clocks].sum(axis=1))
    numbered = numbers.any(axis=1)
    if 2 * (dated & numbered).sum() < numbered.sum() and dated.sum() <= _LONGEST_FALSE_START + 1 < numbered.sum():
        dated[:] = False  # only a preamble has dates
    if not dated.any():
        return _first_row_of_numbers(kinds)
    filled = np.flatnonzero(kinds.any(axis=1))
    runs = [run for run in np.split(filled, np.flatnonzero(np.diff(dated[filled])) + 1) if dated[run[0]]]
    naming = (texts.sum(axis=1) >= min(2, (~clocks).sum())) & ~numbered
    run = runs[-1]
    for this, following in pairwise(runs):
        between = [row for row in range(this[-1] + 1, following[0]) if naming[row] and head[row] not in head[: this[0]]]
        above = filled[filled < this[0]][-3:]
        headed = any(naming[row] and any(map(is_time_name, head[row][:50])) and not dates[row].any() for row in above)
        titles = len(this) <= _LONGEST_FALSE_START and naming[this].all() and numbered[following].any()
        if not (between or titles) or headed or (len(this) > _LONGEST_FALSE_START and numbered[this].any()):
            run = this
            break
    # A row of names or units may have the export's start time in its corner.
    numeric = numbers[run].any(axis=0)
    first = int(run[0])
    is_heading = numeric.any() and texts[first, numeric].all()
    named_above = (texts[:first, numeric].all(axis=1)).any()
    units = is_heading and any(is_unit(head[first][place]) for place in np.flatnonzero(numeric))
    return int(run[1]) if is_heading and len(run) > 1 and (units or not named_above) else first


def _first_row_of_numbers(kinds: Ints) -> int | None:
    """Find the first row of readings in a table without dates."""
    numbers, texts = kinds == CellKind.NUMBER, kinds == CellKind.WORD
    numbered = numbers.any(axis=1)
    if not numbered.any():
        return None
    numeric = numbers[numbered].sum(axis=0) > texts[numbered].sum(axis=0)
    counts = np.count_nonzero(kinds, axis=1)
    is_data = numbered & (numbers[:, numeric].sum(axis=1) > texts[:, numeric].sum(axis=1))
    # Lines such as "Rows, 1440" stand above the names, and the table starts below those.
    naming = np.flatnonzero(~numbered & (texts.sum(axis=1) >= np.median(counts[numbered])))
    below = naming[naming < np.median(np.flatnonzero(numbered))][:1]
    is_data[: below[0] if len(below) and is_data[: below[0]].sum() <= 2 * _LONGEST_FALSE_START else 0] = False
    if not is_data.any():
        return None
    first = int(is_data.argmax())
    # A first row with a stamp in a number's place and nothing but status words is data too.
    while first and numbered[first - 1] and not texts[first - 1, numeric].any() and first - 1 not in below:
        first -= 1
    return first


def _numbers_its_columns(rows: list[list[str]]) -> bool:
    """Tell whether the first of two rows only counts the columns, as 1, 2, 3."""
    first = [re.sub(r"[.,]0*$", "", cell) for cell in rows[0] if cell]
    counts = any(first == [str(origin + place) for place in range(len(first))] for origin in (0, 1))
    return counts and len(first) > 2 and len(rows) > 1 and not all(cell.isdigit() for cell in rows[1])


def _read_header(grid: Grid, kinds: Ints, start: int, names_row: int | None, *, unnamed: bool) -> TableHeader:
    """Choose the rows of names, units and descriptions among those above the data, and make headings of them."""
    body, width = kinds[start:], kinds.shape[1]
    stamps = np.isin(body, (CellKind.DATE, CellKind.TIME_OF_DAY)).sum(axis=0)
    used = body.any(axis=0)
    values = np.flatnonzero(used & (2 * stamps <= np.count_nonzero(body, axis=0))).tolist() or list(range(width))
    rows = {
        row: [vocab.normalize_spaces(cell) for cell in grid.head[row]] + [""] * (width - len(grid.head[row]))
        for row in np.flatnonzero((kinds[:start] % CellKind.STATUS).any(axis=1))[-30:].tolist()
        if not unnamed and name_key(next(filter(None, grid.head[row]))) not in vocab.ROW_COUNT
    }
    labels = {row: name_key(next(filter(None, cells[: max(values[0], 1)]), "")) for row, cells in rows.items()}

    def share(row: int, test: re.Pattern[str] | None = None) -> float:
        """Give the share of a row's cells above values that are units, or that match `test`."""
        cells = [rows[row][place] for place in values if rows[row][place]]
        return sum(bool(test.fullmatch(cell) if test else is_unit(cell)) for cell in cells) / max(len(cells), 1)

    def has_units(row: int) -> bool:
        """Tell whether a row has a cell such as mg/L that can only be a unit, unlike pH or T."""
        return any(is_unit(rows[row][place]) and _ONLY_A_UNIT.search(rows[row][place]) for place in values)

    def coverage(row: int) -> float:
        """Give the share of the value columns in which a row is filled."""
        return sum(bool(rows[row][place]) for place in values) / len(values)

    def score(row: int) -> tuple[float, int]:
        """Rate how much a row looks like the row of names. A tie goes to the lower row."""
        cells = [rows[row][place] for place in values if rows[row][place]]
        if cells and all(name_key(cell) in (*vocab.VALUE, *vocab.QUALITY, *vocab.TAG, *vocab.UNIT) for cell in cells):
            return 10 * coverage(row), row
        figures = np.isin(kinds[row, values], (CellKind.NUMBER, CellKind.DATE)).mean()
        # Units such as Pt-Co look like tags, but repeat.
        tag_like = sum(count == 1 and bool(_TAG_LIKE.fullmatch(cell)) for cell, count in Counter(cells).items())
        points = (2 * len(set(cells)) + 1.2 * tag_like) / len(values) - 2 * figures
        points += any(map(is_time_name, rows[row][:50])) + 1.5 * (labels[row] in _TAG_LABELS) * coverage(row)
        points -= 0.2 * share(row, _PATH)
        points -= 0 < figures < 0.5  # a stray number, unlike a row of wavelengths
        points -= 2 * (share(row) > 0.5 or has_units(row)) + 3 * (labels[row] in (*vocab.UNIT, *vocab.DESCRIPTION))
        return round(float(points), 1), row

    if names_row is None:
        candidates = [row for row in rows if coverage(row) >= 0.5 or any(map(is_time_name, rows[row][:50]))]
        # Names may stand above the columns of times, where each tag has its own.
        candidates = candidates or [row for row in rows if sum(map(bool, rows[row])) >= max(len(values), 2)]
        if grid.separator == "spaces":  # which cut a title into cells too
            candidates = [row for row in candidates if len(grid.head[row]) == len(grid.head[start])]
        names_row = max(candidates, key=score, default=None)
    if names_row is None or names_row not in rows:
        usual = np.bincount([len(cells) for cells in grid.head[start:] if any(cells)]).argmax()
        return TableHeader([Heading()] * int(usual), start, tag=_stated_tag(grid.head[:start]))

    near = [row for row in rows if row != names_row and (row > names_row or kinds[row:names_row].any(axis=1).all())]
    near.sort(key=lambda row: (row < names_row, abs(row - names_row)))
    placed = [row for row in near if row > names_row or coverage(row) > 0.5]
    unit_like = [row for row in placed if share(row) >= 0.5 or has_units(row)]
    units_row = next((row for row in near if labels[row] in vocab.UNIT or row in unit_like), None)
    worded = [row for row in near if row != units_row and (kinds[row, values] == CellKind.WORD).mean() > 0.5]
    worded = [row for row in worded if len(values) > 1 or row > names_row or labels[row] in ("", *vocab.DESCRIPTION)]
    about_row = min(worded, key=lambda row: labels[row] not in vocab.DESCRIPTION, default=None)
    blank = [""] * width
    units = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in (blank if units_row is None else rows[units_row])]
    about = blank if about_row is None else [cell * (kind_of(cell) == CellKind.WORD) for cell in rows[about_row]]
    above = [row for row in rows if row < names_row and sum(kinds[row] == CellKind.WORD) > 0]
    group_row = max(above, key=lambda row: (len(set(filter(_TAG_LIKE.fullmatch, rows[row]))), row), default=None)
    # A time column's name may stand in another row than the tags'.
    names = list(rows[names_row])
    for place in set(range(width)) - set(values):
        if name_key(names[place]) in ("", *_TAG_LABELS):
            names[place] = next((cells[place] for cells in rows.values() if is_time_name(cells[place])), "")
    titles = blank if group_row is None else rows[group_row]
    headings = _headings(names, units, about, titles, (about_row or 0) > names_row)
    found = {"names": names_row, "units": units_row, "descriptions": about_row}
    lines = {role: grid.head_lines[row] for role, row in found.items() if row is not None}
    count = max(len(grid.head[row]) for row in found.values() if row is not None)
    if not any(names[place] for place in values):  # each name stands above its tag's times
        count = min(width, count + 1)
    return TableHeader(headings[:count], start, lines, _stated_tag(grid.head[:start]))


def _headings(
    names: list[str], units: list[str], about: list[str], above: list[str], about_below: bool
) -> list[Heading]:
    """Combine the rows of names, units, descriptions and titles into a heading for each column."""
    headings, group, title = [], "", ""
    for place, name in enumerate(names):
        title = above[place] or title
        spans = about_below and place + 1 < len(names) and not names[place + 1] and about[place] and about[place + 1]
        group = name if name and spans else "" if name else group
        if about[place] and (spans or not name):
            headings.append(Heading(about[place], units[place], group=group))
        else:
            headings.append(Heading(name, units[place], about[place], title))
    return list(map(_with_unit, headings))


def _with_unit(heading: Heading) -> Heading:
    """Take a heading's unit from brackets after its name. The name stays whole, as users see it in their file."""
    found = re.search(r"[\[(]([^\[(]{1,24})[\])]$", heading.name)
    if not found or heading.unit:
        return heading
    stated = found[0][0] == "[" or (is_unit(found[1]) and not re.fullmatch(r"[A-Z]{2,3}|\d+", found[1]))
    return replace(heading, unit=found[1]) if stated else heading


def _stated_tag(preamble: list[list[str]]) -> Heading:
    """Read a tag's name, unit and description from lines of a preamble such as "Tag name: TI-101"."""
    entries = {}
    for row in preamble:
        cells = [cell for cell in row if cell]
        pair = re.split("[:=]", cells[0], maxsplit=1) if len(cells) == 1 else cells
        if len(pair) == 2 and not is_time_name(pair[1]):
            entries[name_key(pair[0])] = pair[1].strip()
    name, unit, description = (
        next((entries[key] for key in keys if key in entries), "")
        for keys in (_TAG_LABELS, vocab.UNIT, vocab.DESCRIPTION)
    )
    return Heading(name, unit, description)
