"""The error that users are meant to see, and helpers that word its messages."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


MOST_ANSWERS = 12


class Answer(TypedDict):
    """One answer to an error's question: the words for its button, and the settings that it stands for."""

    label: str
    options: dict[str, Any]


class InputError(ValueError):
    """An error in the user's data or options, whose message names the place and the remedy.

    It is a `ValueError`. The command line prints its message with no traceback, and exits with status 2.

    Parameters
    ----------
    message : str
        What is wrong, where, and what to do.
    question : str, optional
        If the user can settle the matter, the question to ask them. It shows the evidence, and names no flag.
    answers : list of dict, optional
        Answers to the question, each with a `label` and the `options` that settle it, as a settings file has them.
        A list is to be added to the option's entries, except that `target` is given whole.
    option : str, optional
        The option in which the user may type an answer that is not among `answers`.

    Attributes
    ----------
    question, answers, option
        As given. They are None, an empty list and None for an error that asks nothing.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> try:
    ...     simulate_column(days=0)
    ... except lablag.InputError as error:
    ...     print(error)
    A simulation lasts from 1 to 3,650 days, not 0.
    >>> import pandas as pd
    >>> table = pd.DataFrame({"time": ["01/02/2024 08:00", "01/02/2024 09:00"], "feed": [80.0, 81.0]})
    >>> try:
    ...     lablag.read(table)
    ... except lablag.InputError as error:
    ...     print(error.question, error.answers[0], sep="\\n")
    In the process table, is 01/02/2024 the date 1 February 2024 or 2 January 2024?
    {'label': '1 February 2024 (day first)', 'options': {'date_order': 'dmy'}}
    """

    def __init__(
        self, message: str, *, question: str | None = None, answers: Iterable[Answer] = (), option: str | None = None
    ) -> None:
        super().__init__(message)
        self.question, self.answers, self.option = question, list(answers), option


def choices(option: str, values: Mapping[str, Any]) -> list[Answer]:
    """Make an answer of each of one option's values, which are given by their labels."""
    return [Answer(label=label, options={option: value}) for label, value in values.items()]


def name_choices(option: str, names: Iterable[str], *, in_list: bool = False) -> list[Answer]:
    """Make an answer of each of the first few distinct names, for an option that takes one or, `in_list`, several."""
    return choices(option, {name: [name] if in_list else name for name in names if name})[:MOST_ANSWERS]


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
