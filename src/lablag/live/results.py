"""Decide what a lab result that comes in means. It may be late, repeated, out of order, corrected or withdrawn."""

import math
from typing import NamedTuple

from lablag.engine.target import Target
from lablag.errors import InputError, suggest
from lablag.journal.entries import Result, Value
from lablag.readers.cells import LARGEST
from lablag.timeline.readings import grade_key

MOST_CHARACTERS = 1000


class NewResult(NamedTuple):
    sampled: int
    value: Value  # None withdraws the sample's result
    target: str | None = None  # needed only if the sensor has several
    reported: int | None = None  # by default, as it arrives
    who: str = ""
    comment: str = ""


def check_text(*texts: str) -> None:
    if any(len(text) > MOST_CHARACTERS or text.encode(errors="replace").decode() != text for text in texts):
        raise InputError(f"A name or comment must be text of at most {MOST_CHARACTERS:,} characters.")


def find_target(name: str | None, targets: dict[str, Target]) -> Target:
    if name is None and len(targets) == 1:
        return next(iter(targets.values()))
    if name not in targets:
        raise InputError(f"Name one of this sensor's targets. {suggest(name or '', targets)}")
    return targets[name]


def as_number(value: Value, target: Target) -> float | None:
    if value is None:
        return None
    if target.grades:
        if grade_key(value) not in (keys := list(map(grade_key, target.grades))):
            raise InputError(
                f"{str(value)[:40]!r} is not a grade of {target.name!r}. {suggest(str(value), target.grades)}"
            )
        return 1.0 + keys.index(grade_key(value))
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) < LARGEST:
        raise InputError(f"The result {str(value)[:40]!r} for {target.name!r} is not a number. Use a decimal point.")
    return number


def is_repeat(value: float | None, reported: int | None, earlier: list[Result], *, is_last: bool) -> bool:
    """Whether it says nothing new. Without a later report time, a value that was once corrected cannot come back.

    A withdrawal can, if it `is_last` of its message's words on that sample: so a list sent twice still does no harm.
    """
    if earlier and (value is None and is_last if reported is None else reported > earlier[-1].reported):
        return value == earlier[-1].value
    return any(one.value == value for one in earlier)
