"""The one interface of everything that history can be pulled from."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

import pandas as pd
import pyarrow as pa

from lablag._utils.errors import InputError
from lablag.journal.entries import Value
from lablag.options.connections import LoginSection, RelativePath

RECORDED = pa.schema(
    [
        ("time", pa.timestamp("ns", "UTC")),
        ("tag", pa.string()),
        ("value", pa.float64()),  # null for a state or a text
        ("state", pa.string()),  # null for a number
        ("good", pa.bool_()),  # a value that is not good is kept, and read as one of bad quality in a file is
    ]
)
"""The columns in which a source that has tags, and no tables, gives their recorded values."""


class SourceUnavailableError(InputError):
    """A source could not be reached, or broke off. Trying again may help. The message holds no secret."""


class LoginRefusedError(InputError):
    """A source refused the user or the secret. Trying again soon could lock the account."""


class SourceSettings(LoginSection):
    """What every source's settings have: its address, a login, and the authority that vouches for it."""

    url: str
    ca_certificate: RelativePath | None = None

    def tls_context(self) -> ssl.SSLContext:
        """Make a TLS context that checks the server's certificate and name."""
        return self.verifying_context(self.ca_certificate)


@dataclass(frozen=True)
class SourceTag:
    """A tag as its source describes it. `name` is what `read` takes, and what the pulled files call it."""

    name: str
    unit: str = ""
    description: str = ""
    states: tuple[str, ...] = ()


def is_match(words: str, *texts: str) -> bool:
    """Tell whether a tag's name and description have all of some words, or one matches them if they hold * or ?."""
    words, texts = words.casefold(), tuple(text.casefold() for text in texts if text)
    if "*" in words or "?" in words:
        return any(fnmatchcase(text, words.replace("[", "[[]")) for text in texts)
    return all(any(word in text for text in texts) for word in words.split())


class PresentValue(NamedTuple):
    """A tag's newest value and its time or, in `fault`, why there is no good one."""

    value: Value = None
    time: int | None = None
    fault: str | None = None


class DataSource(ABC):
    """A place that holds history. It connects when it is first used, and only ever reads.

    Its methods block, and one thread uses it at a time. They raise `SourceUnavailableError` where trying again may
    help, after which the source can be used again, and `InputError` where it cannot help.
    """

    @abstractmethod
    def search(self, words: str = "", most: int = 1000) -> list[SourceTag]:
        """List the tags whose name or description has all of these words, or matches them if they hold * or ?."""

    @abstractmethod
    def describe(self, tags: Sequence[str]) -> list[SourceTag]:
        """Describe the tags of these names, and refuse a name that the source does not have."""

    @abstractmethod
    def read(self, tags: Sequence[str], since: pd.Timestamp, until: pd.Timestamp) -> Iterator[pa.Table]:
        """Yield the values stamped from `since` to just before `until`, as recorded, in tables of bounded size.

        It yields each value once and all of them, or raises an error. A table's own columns come as they are, so that
        they are read as those of a file would be. Any other source gives those of `RECORDED`.
        """

    @abstractmethod
    def standing(self, tags: Sequence[str], at: pd.Timestamp) -> pa.Table:
        """Give each tag's last value before a time, with its own stamp, in the columns of `read`."""

    @abstractmethod
    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        """Give each tag's newest value. A tag that the source does not have gets a fault, and raises no error."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def recorded_rows(rows: Sequence[tuple[Any, ...]]) -> pa.Table:
    """Make a table of recorded values from rows with the columns of `RECORDED`."""
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=RECORDED) if rows else RECORDED.empty_table()
