"""The one error that users are meant to see."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """Something in the user's data or options is wrong. The message names the place and the remedy."""


def suggest(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or lists them when none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(by_folded.values(), most=12)}." if by_folded else "There is none to choose from."


def some(words: Sequence[str], most: int) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def listed(names: Iterable[str], most: int = 5) -> str:
    """Quoted names for a message, cut short after `most`."""
    return some([repr(name) for name in names], most)
