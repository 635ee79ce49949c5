"""The one error that users are meant to see."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


class InputError(ValueError):
    """Something in the user's data or options is wrong. The message names the place and the remedy."""


def suggest(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or lists them when none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(by_folded.values(), most=12)}." if by_folded else "There is none to choose from."


def some(words: Sequence[str], most: int, between: str = ", ") -> str:
    return between.join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def listed(names: Iterable[str], most: int = 5) -> str:
    """Quoted names for a message, cut short after `most`."""
    return some([repr(name) for name in names], most)


def first_fault(error: "ValidationError", noun: str) -> tuple["ErrorDetails", str]:
    """The fault of a settings file to report, and its cause in words. `noun` is what the file's keys are called."""
    # A misspelt key also leaves the right one missing, and is the better clue.
    first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    words = {"extra_forbidden": f"there is no such {noun}", "missing": f"this {noun} is needed"}
    return first, words.get(first["type"], first["msg"].removeprefix("Value error, "))
