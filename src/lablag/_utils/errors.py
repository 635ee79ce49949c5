"""The error that users are meant to see, and helpers that word its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


class InputError(ValueError):
    """An error in the user's data or options, whose message names the place and the remedy.

    It is a `ValueError`. The command line prints its message with no traceback, and exits with status 2.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> try:
    ...     simulate_column(days=0)
    ... except lablag.InputError as error:
    ...     print(error)
    A simulation lasts from 1 to 3,650 days, not 0.
    """


def suggest(name: str, names: Iterable[str]) -> str:
    """Write a sentence that offers the nearest of `names`, or that lists them when none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(by_folded.values(), most=12)}." if by_folded else "There is none to choose from."


def some(words: Sequence[str], most: int, between: str = ", ") -> str:
    """Join the first `most` words, and say how many more there are."""
    return between.join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def listed(names: Iterable[str], most: int = 5) -> str:
    """Quote and join names for a message, cut short after `most`."""
    return some([repr(name) for name in names], most)


def first_error(errors: Sequence[Any]) -> str:
    """Say where a message is wrong, and how, from the first of pydantic's errors."""
    return f"{'.'.join(str(part)[:40] for part in errors[0]['loc']) or 'JSON'}: {errors[0]['msg']}."


def first_fault(error: "ValidationError", noun: str) -> "tuple[ErrorDetails, str]":
    """Pick the validation error of a settings file to report, and word its cause. `noun` names the file's keys."""
    # A misspelt key also leaves the right one missing, and is the better clue.
    first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    words = {"extra_forbidden": f"there is no such {noun}", "missing": f"this {noun} is needed"}
    return first, words.get(first["type"], first["msg"].removeprefix("Value error, "))
