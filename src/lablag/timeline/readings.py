"""Process readings: tags side by side, one row a stamp."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Flags, Floats, Times, varies
from lablag._utils.errors import InputError, listed, suggest
from lablag.storage.stored import Stored

MOST_LEVELS = 20
UNKNOWN_LEVEL = -1.0  # the codes of levels that a sensor does not know are this or below
PRESENT_BATCH = "(the present batch)"  # the one level of a tag that names batches
_CODED = "level #"
EMPTY, CONSTANT = "it is empty", "it is constant"


@dataclass(frozen=True)
class Tag(Stored, type_id="tag"):
    """One measured variable of the plant. A category's readings are indices into its `levels`; a number has none."""

    name: str
    levels: tuple[str, ...] = ()
    unit: str = ""
    description: str = ""

    @property
    def kind(self) -> str:
        """Tell whether the tag is a "category" or a "number"."""
        return "category" if self.levels else "number"


@dataclass(frozen=True)
class Readings:
    """A table of process readings, with one row for each time stamp and one column for each tag."""

    times: Times  # strictly increasing
    values: Floats  # (rows, tags); NaN where a tag has no reading at that stamp. Single precision if large
    tags: tuple[Tag, ...]
    zone: str | None = None
    source: str = "the process table"
    notes: tuple[str, ...] = field(default=(), compare=False)
    period: int | None = None  # if the reader has already aggregated them, the period that they must be resampled at
    interpolated: tuple[str, ...] = ()  # the tags that the historian seems to have interpolated
    spectrum: tuple[str, ...] = ()  # the tags that are wavelengths, once the options have said which
    rounded_counters: frozenset[str] = frozenset()  # the tags that lost digits to single precision

    def __len__(self) -> int:
        return len(self.times)

    @property
    def names(self) -> list[str]:
        """List the tags' names, in the order of the columns."""
        return [tag.name for tag in self.tags]

    def between(self, after: int | None, until: int | None) -> Self:
        """Select the rows stamped later than `after` and no later than `until`."""
        first = 0 if after is None else self.times.searchsorted(after, "right")
        stop = len(self) if until is None else self.times.searchsorted(until, "right")
        if stop - first == len(self):
            return self
        return replace(self, times=self.times[first:stop], values=self.values[first:stop])

    def rows(self, kept: Flags) -> Self:
        """Select the rows that are flagged in `kept`."""
        if kept.all():
            return self
        return replace(self, times=self.times[kept], values=self.values.T.compress(kept, axis=1).T)

    def only(self, names: Sequence[str]) -> Self:
        """Select the named tags. Adjacent columns come back as a view, so the values must not be written to."""
        places = {name: place for place, name in enumerate(self.names)}
        columns = [places[name] for name in names]
        contiguous = columns and columns == list(range(columns[0], columns[-1] + 1))
        values = self.values[:, columns[0] : columns[-1] + 1] if contiguous else self.values[:, columns]
        return replace(self, values=values, tags=tuple(self.tags[column] for column in columns))

    def with_levels_seen(self) -> Self:
        """Leave out the levels that a category never has in these rows."""
        tags = tuple(
            replace(tag, levels=tuple(tag.levels[int(code)] for code in np.unique(column[column >= 0])) or tag.levels)
            if tag.levels
            else tag
            for tag, column in zip(self.tags, self.values.T, strict=True)
        )
        return replace(self, values=self.as_tags(tags), tags=tags)

    def as_tags(self, tags: Sequence[Tag]) -> Floats:
        """Give the values of `tags`, in their order and recoded to their kinds and levels."""
        if tuple(tags) == self.tags:
            return self.values
        wanted, present = [tag.name for tag in tags], set(self.names)
        if absent := [name for name in wanted if name not in present]:
            unexpected = sorted(present - set(wanted))
            hint = f" {suggest(absent[0], unexpected)}" if unexpected else ""
            remedy = "Export it too, or add it as an empty column to run without it."
            for tag in (one for one in tags if PRESENT_BATCH in one.levels and one.name in absent):
                remedy = f"Export {tag.name!r} too: it names the batches, and there is no estimate without it."
            raise InputError(
                f"{self.source}: the sensor needs {listed(absent)}, but there is no such column.{hint} {remedy}"
            )
        chosen = self.only(wanted)
        recoded = [column for column, tag in enumerate(tags) if tag.levels != chosen.tags[column].levels]
        values = chosen.values.copy("K") if recoded else chosen.values
        for column in recoded:
            values[:, column] = _recode(values[:, column], chosen.tags[column], tags[column])
        return values


def why_unusable(tag: Tag, column: Floats) -> str | None:
    """Say why a tag cannot be an input (it is empty, constant or has too many levels), or give None if it can."""
    if not (varies(column[:1000]) or varies(column)):
        return EMPTY if np.isnan(column).all() else CONSTANT
    if len(tag.levels) > MOST_LEVELS:
        return f"it is text with {len(tag.levels):,} different values, and a category may have {MOST_LEVELS}"
    return None


def _recode(values: Floats, have: Tag, want: Tag) -> Floats:
    """Convert a column from the kind and levels of the tag `have` to those of `want`.

    A short file may show only some levels of a category, or only a status word where numbers belong.
    """
    seen, positions = np.unique(values, return_inverse=True)
    is_unnamed = (seen < 0) & bool(have.levels)  # a journal holds only the code of a level that was new
    labels = [
        None if np.isnan(value) or unnamed else have.levels[int(value)] if have.levels else label(value)
        for value, unnamed in zip(seen, is_unnamed, strict=True)
    ]
    if not want.levels:
        return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)[positions]
    codes = {level: code for code, level in enumerate(want.levels)}
    recoded = np.array([np.nan if text is None else codes.get(text, new_level(text)) for text in labels], float)
    since_learned = {new_level(level): code for level, code in codes.items()}
    recoded[is_unnamed] = [since_learned.get(code, code) for code in seen[is_unnamed].tolist()]
    return recoded[positions]


def new_level(text: str) -> float:
    """Give the code of a level that a sensor does not know. It is always the same, and exact in float32."""
    if text.startswith(_CODED) and text[len(_CODED) :].isdecimal() and len(text) < 20:
        return -float(text[len(_CODED) :])
    return UNKNOWN_LEVEL - 1 - zlib.crc32(text.encode(errors="replace")) % 2**23


def name_of_code(code: float) -> str:
    """Give a name that has this code, for a level whose own name was not kept."""
    return f"{_CODED}{-code:.0f}"


def label(number: float) -> str:
    """Spell a number as the level of a category."""
    return f"{number:.15g}"


def as_category(codes: Floats, levels: Sequence[str]) -> pd.Categorical[str]:
    """Convert level indices, with NaN for a missing one, to a pandas categorical."""
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).clip(-1).astype(int), pd.Index(levels))


def grade_word(place: float | None, grades: Sequence[str]) -> str | None:
    """Name the grade of rank `place`, counted from 1. Give None if there is no rank or there are no grades."""
    return grades[int(place) - 1] if grades and place is not None else None


def grade_key(grade: object) -> str:
    """Normalise a grade for matching, so that case does not matter and 2 matches 2.0."""
    text = str(grade).strip().casefold()
    try:
        return label(float(text))
    except ValueError:
        return text
