"""Decide what a lab result means, given its sample's earlier entries. Senders repeat and correct themselves."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import takewhile

from lablag.journal.entries import Result
from lablag.live.lab.results import NewResult

OPERATOR, ANALYZER, FIT, HTTP, MQTT, FILE, LIMS = "operator", "analyzer", "fit", "http", "mqtt", "file", "lims"
"""The sources of results. That of a lab file is followed by a space and the file's name, and so is a named LIMS."""


class Disposition(Enum):
    """What an incoming result amounts to, given its sample's earlier entries."""

    NEW = auto()  # a first result, a correction or a withdrawal
    COMMENT = auto()  # the value that stands, with another name or comment
    KNOWN = auto()  # it adds nothing to what stands
    REPEAT = auto()  # it has come before, and has been replaced since
    OUTDATED = auto()  # it was reported before the entry that stands
    OVERRULED = auto()  # an operator rejected or corrected this value
    MISSING_CODE = auto()  # its value is a code for a missing one


def channel(source: str) -> str:
    """Give the way by which a result came, such as HTTP. All files of a lab folder are one."""
    return source.partition(" ")[0]


def is_same(value: float | None, other: float | None) -> bool:
    """Tell whether two values agree, but for the last digits that a spreadsheet may change."""
    return value is other if value is None or other is None else math.isclose(value, other, rel_tol=1e-12)


def originating_entry(history: Sequence[Result]) -> Result:
    """Find the entry that brought the value that stands. Any after it only comment on it."""
    return list(takewhile(lambda one: is_same(one.value, history[-1].value), reversed(history)))[-1]


def overruled(history: Sequence[Result]) -> list[float]:
    """List the values of a sample that an operator has replaced, and that no operator has entered again."""
    values: list[float] = []
    for place, entry in enumerate(history):
        if entry.source == OPERATOR:
            replaced = [one.value for one in history[:place] if one.arrived <= entry.arrived][-1:]
            values = [one for one in (*values, *replaced) if one is not None and not is_same(one, entry.value)]
    return values


def disposition_of(
    new: NewResult, value: float | None, source: str, history: Sequence[Result], resent: bool
) -> Disposition:
    """Decide whether a result is new, a comment, a repeat, outdated or overruled, given its sample's history.

    `value` is the result as a number, and `resent` says that this very message may have come before.
    """

    def adds_nothing_to(entry: Result) -> bool:
        """Tell whether the result has an entry's value, and no other name or comment."""
        return is_same(value, entry.value) and new.who in ("", entry.who) and new.comment in ("", entry.comment)

    if not history:
        return Disposition.NEW
    standing, is_repeat = history[-1], any(map(adds_nothing_to, history))
    order = 0 if new.reported is None else new.reported - standing.reported
    if is_same(value, standing.value):
        is_old = (
            is_repeat and source != OPERATOR and (resent or order < 0 or channel(source) != channel(standing.source))
        )
        return Disposition.KNOWN if is_old or adds_nothing_to(standing) else Disposition.COMMENT
    if source == OPERATOR:
        return Disposition.NEW
    if any(is_same(value, one) for one in overruled(history)):
        return Disposition.OVERRULED
    if order < 0:
        return Disposition.REPEAT if is_repeat else Disposition.OUTDATED
    if order > 0 or not is_repeat:
        return Disposition.NEW
    comes_back = not resent and _may_come_back(value, source, originating_entry(history))
    return Disposition.NEW if comes_back else Disposition.REPEAT


def _may_come_back(value: float | None, source: str, standing: Result) -> bool:
    """Tell whether an earlier value that comes again, with no later report time, is its sender's change of mind."""
    if channel(source) != channel(standing.source):
        return False
    if standing.value is None:  # a broker's queue and an old export may still hold a withdrawn value
        return channel(source) not in (MQTT, FILE)
    return value is not None or source != MQTT  # a withdrawal does not say which value it was meant for
