"""The keys of what a pull gives."""

from typing import TypedDict


class PullResult(TypedDict):
    """What `lablag.pull` gives. `tags`, `since` and `until` describe the whole folder."""

    folder: str
    rows_fetched: int  # by this run
    rows: int
    tags: list[str]  # empty if a table was pulled whole
    since: str | None  # None if it has no limit
    until: str | None
    notes: list[str]
