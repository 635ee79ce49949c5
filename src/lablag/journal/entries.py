"""What a journal holds. Times are nanoseconds since 1970 in UTC, and each class's fields are its table's columns."""

from typing import NamedTuple, TypeAlias

Value: TypeAlias = float | str | None
"""A number, a category's word, or None for a bad reading."""

NOT_A_NUMBER = "the estimate is not a number"


class Reading(NamedTuple):
    time: int
    tag: str
    value: Value
    held_by: str | None = None  # a connection that resends only changes: the value stands while that is healthy


class Result(NamedTuple):
    sensor: str
    target: str
    sampled: int
    value: float | None  # a grade's place, from 1; None withdraws the sample's result
    reported: int
    effective: int | None  # when the sensor takes it in; None if it tells it nothing, or waits for a freeze to end
    arrived: int
    source: str
    who: str
    comment: str


class Estimate(NamedTuple):
    sensor: str
    target: str
    time: int
    estimate: float | None  # while the status is bad, the last that was not
    lower: float | None
    upper: float | None
    status: str
    reason: str
    version: str
    published: int


class Notice(NamedTuple):
    """An operator's act, a revised result, or something that the service noticed, in which case `who` is empty."""

    sensor: str
    time: int
    kind: str
    text: str
    who: str = ""


class Adaptation(NamedTuple):
    """What operators' acts have left in force. It is all that a replay needs of a lost checkpoint."""

    sensor: str
    frozen_after: int | None = None  # the number of the last result before adaptation was frozen
    reset_after: int = 0  # and of the last that a reset forgot

    def after(self, act: str, last_result: int) -> "Adaptation":
        """What an act leaves. Results that a freeze holds back outlast a reset."""
        taken = last_result if self.frozen_after is None else self.frozen_after
        if act == "reset":
            return self._replace(reset_after=taken)
        return self._replace(frozen_after={"freeze": taken, "unfreeze": None}.get(act, self.frozen_after))


class Checkpoint(NamedTuple):
    sensor: str
    version: str
    last_result: int  # the number of the last result that the state has been given
    state: bytes
