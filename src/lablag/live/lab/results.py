"""A lab result as it comes in, and the checks of its parts."""

import math
from typing import NamedTuple

from lablag._utils.errors import InputError, suggest
from lablag.engine.target import Target
from lablag.journal.entries import Value
from lablag.readers.text.values import read_number
from lablag.timeline.readings import grade_key, grade_word
from lablag.timeline.results import LabResults

MOST_CHARACTERS = 1000


class NewResult(NamedTuple):
    """A lab result as a sender gives it, before it is checked and journalled."""

    sampled: int
    value: Value  # None withdraws the sample's result
    target: str | None = None  # needed only if the sensor has several
    reported: int | None = None  # by default, as it arrives
    who: str = ""
    comment: str = ""
    batch: str | None = None  # with it, `sampled` may be BLANK, for the batch's end


def check_text(*texts: str) -> None:
    """Refuse texts that are too long, or that cannot be encoded as UTF-8."""
    if any(len(text) > MOST_CHARACTERS or text.encode(errors="replace").decode() != text for text in texts):
        raise InputError(f"A name or comment must be text of at most {MOST_CHARACTERS:,} characters.")


def check_name(who: str) -> None:
    """Refuse an operator's name that has no letter or digit."""
    if not any(map(str.isalnum, who)):
        raise InputError("Say who you are: a name needs a letter or a digit.")


def find_target(name: str | None, targets: dict[str, Target]) -> Target:
    """Find a sensor's target by name, which may be left out if it has only one."""
    if name is None and len(targets) == 1:
        return next(iter(targets.values()))
    if name not in targets:
        raise InputError(f"Name one of this sensor's targets. {suggest(name or '', targets)}")
    return targets[name]


def as_number(value: Value, target: Target) -> float | None:
    """Convert a result to a number or to its grade's position from 1, and refuse anything else. None stays None."""
    if value is None:
        return None
    if target.grades:
        if grade_key(value) not in (keys := list(map(grade_key, target.grades))):
            raise InputError(
                f"{str(value)[:40]!r} is not a grade of {target.name!r}. {suggest(str(value), target.grades)}"
            )
        return 1.0 + keys.index(grade_key(value))
    if math.isnan(number := read_number(value)):
        raise InputError(f"The result {str(value)[:40]!r} for {target.name!r} is not a number. Use a decimal point.")
    return number


def as_new_results(results: LabResults, target: Target) -> list[NewResult]:
    """Turn results that the readers give into those that the lab desk takes. NaN becomes a withdrawal."""
    values = [None if math.isnan(one) else grade_word(one, target.grades) or one for one in results.values.tolist()]
    times = zip(results.sampled.tolist(), results.reported.tolist(), strict=True)
    return [NewResult(sampled, value, target.name, at) for (sampled, at), value in zip(times, values, strict=True)]
