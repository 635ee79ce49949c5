"""The record of what a pulled folder holds. Its times are nanoseconds on the source's own clock."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from lablag.historians.tables import DayDigest, Span


class TagGroup(BaseModel):
    """Tags that are fetched together, and share one file a month. No tags means a whole table."""

    number: int
    tags: list[str]
    files: dict[int, int] = Field(default_factory=dict)  # by the start of a month: its count of rows
    days: dict[int, DayDigest] = Field(default_factory=dict)  # of a table, as they were when they were fetched
    covered: Span | None = None  # by the values of any other source
    standing_rows: int = 0
    heard: set[str] = Field(default_factory=set)  # the tags of which such a source has given any value

    def file_name(self, month: int) -> str:
        """Name its file of one month."""
        return f"{np.datetime64(month, 'ns').astype('datetime64[M]')}.part{self.number}.parquet"

    @property
    def standing_name(self) -> str:
        """The name of its file of the values that stood at the start, which sorts before the months."""
        return f"0-standing.part{self.number}.parquet"


class PullManifest(BaseModel):
    """The source of a folder, the time that was asked for, and how far each group of tags has come."""

    format: Literal[1] = 1
    source: dict[str, str]
    scope: Span | None = None
    groups: list[TagGroup] = Field(default_factory=list)

    @property
    def tags(self) -> list[str]:
        """The tags of all its groups."""
        return [name for group in self.groups for name in group.tags]

    @property
    def rows(self) -> int:
        """The count of rows in all its files."""
        return sum(sum(group.files.values()) + group.standing_rows for group in self.groups)

    def add_group(self, tags: list[str]) -> None:
        """Add a group, under a number that no other has."""
        self.groups.append(TagGroup(number=max((one.number for one in self.groups), default=0) + 1, tags=tags))


def month_of(time: int) -> Span:
    """Give the calendar month in which a time lies."""
    month = np.datetime64(time, "ns").astype("datetime64[M]")
    return Span(*np.array([month, month + np.timedelta64(1, "M")], "datetime64[ns]").view(np.int64).tolist())
