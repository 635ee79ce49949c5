"""The rows of a journal's tables, whose columns are these classes' fields. Times are nanoseconds since 1970 in UTC."""

from typing import Literal, NamedTuple

type Value = float | str | None
"""A number, a category's word, or None for a bad reading."""


class Reading(NamedTuple):
    """One tag's value at one time, as it arrived."""

    time: int
    tag: str
    value: Value
    held_by: str | None = None  # a connection that resends only changes: the value stands while that is healthy


class Result(NamedTuple):
    """One entry for a lab sample: its first result, a correction, a withdrawal or a comment."""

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
    """One target's estimate at one step, with its interval and status, as it was published."""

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
    # These are None unless the sensor gives forecasts. A bad step has only the first, and a batch's end lacks it.
    forecast_time: int | None = None
    forecast: float | None = None
    forecast_lower: float | None = None
    forecast_upper: float | None = None
    # None while the status is bad. The first needs a specification.
    p_off_specification: float | None = None
    sample_advised: bool | None = None

    def made_bad(self, reason: str) -> Estimate:
        """Give the estimate as it must be shown once it cannot be trusted: held, with no forecast, risk or advice."""
        unknown = dict.fromkeys(
            ("forecast", "forecast_lower", "forecast_upper", "p_off_specification", "sample_advised")
        )
        return self._replace(status="bad", reason=reason, **unknown)  # type: ignore[arg-type]


class Notice(NamedTuple):
    """A line in a sensor's log: an operator's act, a revised result or, with `who` empty, what the service noticed."""

    sensor: str
    time: int
    kind: str
    text: str
    who: str = ""


class Adaptation(NamedTuple):
    """The freeze and the reset that operators have left in force, which a replay needs if a checkpoint is lost."""

    sensor: str
    frozen_after: int | None = None  # the number of the last result before adaptation was frozen
    reset_after: int = 0  # and of the last that a reset forgot

    def after(self, act: str, last_result: int) -> Adaptation:
        """Give what is in force after an operator's act. Results that a freeze holds back outlast a reset."""
        taken = last_result if self.frozen_after is None else self.frozen_after
        if act == "reset":
            return self._replace(reset_after=taken)
        return self._replace(frozen_after={"freeze": taken, "unfreeze": None}.get(act, self.frozen_after))


type TagActKind = Literal["out of service", "in service", "valid range"]


class TagAct(NamedTuple):
    """An engineer's act on one tag of a sensor, as a replay needs it. Its notice says who did it, and why."""

    sensor: str
    after: int  # it holds for the steps later than this
    kind: TagActKind
    tag: str
    low: float | None = None  # the ends of a valid range; None is the learned one
    high: float | None = None


class NoticedHealth(NamedTuple):
    """What the latest notice said of a tag's health, so that a restart neither repeats nor loses one."""

    sensor: str
    tag: str
    health: str
    time: int  # of the step that led to the notice


class InstalledVersion(NamedTuple):
    """What an audit needs to know of one target, as a version of its sensor is put in service."""

    sensor: str
    target: str
    version: str
    after: int  # it holds for the steps later than this
    file: str
    period: int
    stale_after: int
    sample_span: int  # the time before its stamp that a sample may describe
    coverage: float
    unit: str
    lowest: float  # the target's own limits. An open end is infinite, here and in the specification
    highest: float
    specification_low: float
    specification_high: float
    backtest_error: float | None = None  # the RMSE, or the share of wrong grades
    backtest_coverage: float | None = None
    backtest_against_lab: str | None = None  # its outcome beside the lab alone; None for a flowsheet, which has no lab


class Checkpoint(NamedTuple):
    """A running sensor's saved state, from which it resumes after a restart."""

    sensor: str
    version: str
    last_result: int  # the number of the last result that the state has been given
    state: bytes
