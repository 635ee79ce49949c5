"""Process readings: tags side by side, one row a stamp."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from lablag._utils.arrays import Flags, Floats, Times, varies
from lablag._utils.errors import InputError, listed, suggest
from lablag.storage.stored import Stored

MOST_LEVELS = 20
UNKNOWN_LEVEL = -1.0
EMPTY, CONSTANT = "it is empty", "it is constant"


@dataclass(frozen=True)
class Tag(Stored, type_id="tag"):
    """One measured thing. A category's readings are positions in its `levels`; a number has no levels."""

    name: str
    levels: tuple[str, ...] = ()
    unit: str = ""
    description: str = ""

    @property
    def kind(self) -> str:
        return "category" if self.levels else "number"


@dataclass(frozen=True)
class Readings:
    times: Times  # strictly increasing
    values: Floats  # (rows, tags); NaN where a tag has no reading at that stamp. Single precision if large
    tags: tuple[Tag, ...]
    zone: str | None = None
    source: str = "the process table"
    notes: tuple[str, ...] = field(default=(), compare=False)
    period: int | None = None  # if the readings are condensed to one, at which they must then be gathered
    interpolated: tuple[str, ...] = ()  # the tags that seem so

    def __len__(self) -> int:
        return len(self.times)

    @property
    def names(self) -> list[str]:
        return [tag.name for tag in self.tags]

    def between(self, after: int | None, until: int | None) -> Self:
        """The rows stamped later than `after` and no later than `until`."""
        first, stop = (None if time is None else np.searchsorted(self.times, time, "right") for time in (after, until))
        return replace(self, times=self.times[first:stop], values=self.values[first:stop])

    def rows(self, kept: Flags) -> Self:
        """Only the rows that are flagged."""
        if kept.all():
            return self
        return replace(self, times=self.times[kept], values=self.values.T.compress(kept, axis=1).T)

    def only(self, names: Sequence[str]) -> Self:
        """Neighbouring tags are not copied, so the values must not be written to."""
        places = {name: place for place, name in enumerate(self.names)}
        columns = [places[name] for name in names]
        in_a_row = columns and columns == list(range(columns[0], columns[-1] + 1))
        values = self.values[:, columns[0] : columns[-1] + 1] if in_a_row else self.values[:, columns]
        return replace(self, values=values, tags=tuple(self.tags[column] for column in columns))

    def as_tags(self, tags: Sequence[Tag]) -> Floats:
        """The values of `tags`, in their order and with their kinds and levels."""
        if tuple(tags) == self.tags:
            return self.values
        wanted, present = [tag.name for tag in tags], set(self.names)
        if absent := [name for name in wanted if name not in present]:
            strangers = sorted(present - set(wanted))
            hint = f" {suggest(absent[0], strangers)}" if strangers else ""
            raise InputError(
                f"{self.source}: the sensor needs {listed(absent)}, but there is no such column.{hint} "
                "Export it too, or add it as an empty column to run without it."
            )
        chosen = self.only(wanted)
        unlike = [column for column, tag in enumerate(tags) if tag.levels != chosen.tags[column].levels]
        values = chosen.values.copy("K") if unlike else chosen.values
        for column in unlike:
            values[:, column] = _recode(values[:, column], chosen.tags[column], tags[column])
        return values


def why_unusable(tag: Tag, column: Floats) -> str | None:
    if not (varies(column[:1000]) or varies(column)):
        return EMPTY if np.isnan(column).all() else CONSTANT
    if len(tag.levels) > MOST_LEVELS:
        return f"it is text with {len(tag.levels):,} different values, and a category may have {MOST_LEVELS}"
    return None


def _recode(values: Floats, have: Tag, want: Tag) -> Floats:
    """A short file may show only some levels of a category, or only a status word where numbers belong."""
    seen, positions = np.unique(values, return_inverse=True)
    labels = [None if np.isnan(value) else have.levels[int(value)] if have.levels else label(value) for value in seen]
    if not want.levels:
        return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)[positions]
    codes: dict[str | None, float] = {level: code for code, level in enumerate(want.levels)}
    return np.array([np.nan if text is None else codes.get(text, UNKNOWN_LEVEL) for text in labels], float)[positions]


def label(number: float) -> str:
    """How a number is spelled when it is the level of a category."""
    return f"{number:.15g}"


def as_category(codes: Floats, levels: Sequence[str]) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), pd.Index(levels))


def grade_word(place: float | None, grades: Sequence[str]) -> str | None:
    """The grade at a place, from 1. None if there is no place, or the target is a number."""
    return grades[int(place) - 1] if grades and place is not None else None


def grade_key(grade: object) -> str:
    """Grades match whatever their case, and 2 matches 2.0."""
    text = str(grade).strip().casefold()
    try:
        return label(float(text))
    except ValueError:
        return text
