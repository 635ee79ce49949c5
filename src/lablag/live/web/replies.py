"""The shapes of the replies, for the OpenAPI description. `views` makes them, and the tests check that they agree."""

from typing import Literal

from pydantic import BaseModel, Field

from lablag.live.messages import Time

NumberOrGrade = float | str | None


class Refusal(BaseModel):
    """The reason why a request was refused."""

    detail: str


class Receipt(BaseModel):
    """The counts of what a request's sender had accepted and ignored. What was accepted is in the journal."""

    accepted: int
    ignored: int
    notes: list[str] = Field([], description="Why something is not used, or not yet. Absent if there are none.")


class ReadingsReceipt(Receipt):
    """The receipt for readings, which also names the tags that no sensor reads."""

    unknown_tags: list[str]


class EstimateReply(BaseModel):
    """One target's estimate at one step, with its interval and status."""

    sensor: str
    target: str
    time: Time
    estimate: NumberOrGrade = Field(description="A number or a grade. While the status is bad, the last that was not.")
    lower: NumberOrGrade
    upper: NumberOrGrade
    true_lower: float | None = Field(None, description="With a known lab error, a bound on the true value.")
    true_upper: float | None = None
    forecast_time: Time | None = Field(None, description="If the sensor looks ahead, the time that `forecast` is for.")
    forecast: float | None = Field(None, description="Without a time, it is for the batch's end. Null while bad.")
    forecast_lower: float | None = None
    forecast_upper: float | None = None
    p_off_specification: float | None = Field(description="Null without a specification, and while the status is bad.")
    sample_advised: bool = Field(description="A sample would be worth taking now.")
    status: Literal["good", "uncertain", "bad"]
    reason: str = Field(description="Why it is not good. A good one may still name tags of little effect.")
    version: str
    published: Time | None


class EntryReply(BaseModel):
    """One entry for a sample: its first result, a correction, a withdrawal or a comment."""

    reported: Time
    value: NumberOrGrade = Field(description="Null if it was withdrawn or rejected.")
    source: str
    who: str
    comment: str


class ResultReply(EntryReply):
    """One sample's lab result as it stands, with what it was before."""

    sampled: Time
    distrusted: bool = Field(description="The sensor has set it aside as an outlier, and does not learn from it.")
    earlier_values: list[NumberOrGrade]
    earlier_entries: list[EntryReply] = Field(description="Oldest first, with their names and comments.")


class ResultCheckReply(BaseModel):
    """What speaks against entering a result, for one moment that its sample time can mean."""

    sampled: Time
    is_known: bool = Field(description="This sample has an entry, which the result would correct.")
    doubts: list[str] = Field(description="Why its value or its time is implausible.")


class HistoryReply(BaseModel):
    """One target's published estimates and lab results over a span of time."""

    target: str
    estimates: list[EstimateReply]
    results: list[ResultReply]


class NoticeReply(BaseModel):
    """A line in a sensor's log: an operator's act, a revised result, or what the service noticed."""

    sensor: str
    time: Time
    kind: str
    text: str
    who: str


class InputReply(BaseModel):
    """One input's health at the sensor's latest step, and what an engineer has set for it."""

    tag: str
    health: str = Field(description="`sound`, or the words that the step's reason has for it, such as `stuck`.")
    since: Time
    treatment: Literal["as read", "corrected", "filtered", "replaced"]
    stand_ins: list[str] = Field(description="While it is replaced, the tags that count most in that.")
    offset: float | None = Field(description="What is taken off its readings while it is corrected.")
    derived: bool = Field(description="It comes from a formula, and takes no acts.")
    in_service: bool = Field(description="From the next step on.")
    valid_range: tuple[float | None, float | None] | None = Field(description="Null for a category.")
    set_range: tuple[float | None, float | None] | None = Field(description="Its ends that were set, and not learned.")


class ErrorRatio(BaseModel):
    """The sensor's error over that of a baseline."""

    ratio: float
    range: tuple[float, float] = Field(description="It holds the true ratio with a chance of 90%.")
    outcome: str


class Accuracy(BaseModel):
    """How well a target's estimates have matched its latest lab results."""

    results: int
    distrusted: int = Field(description="How many more results were left out as lone outliers.")
    outcome: str | None = Field(description="`better` only if it clearly beats both baselines of the lab alone.")
    against: dict[str, ErrorRatio] = Field(
        description="Its error over that of `last_result`, and of `running_mean` or, for batches, `usual_course`."
    )
    error_ratio: float | None = Field(description="Its error over that of holding the last lab result.")
    coverage: float | None
    warnings: list[str]


class TargetReply(EstimateReply):
    """One target's current estimate, with its grades, specification and recent accuracy."""

    grades: list[str]
    coverage: float
    specification: tuple[float | None, float | None]
    health: Accuracy


class SensorReply(BaseModel):
    """One sensor's state, tags and targets."""

    name: str
    failure: str | None
    version: str | None
    frozen: bool
    period_s: float | None
    stale_after_s: float | None
    tags: list[str]
    targets: list[TargetReply]


class OverviewReply(BaseModel):
    """The plant's time, its connections and all its sensors."""

    name: str
    timezone: str
    time: Time
    shadow: bool
    journal_error: str | None
    disk_warning: str | None = Field(description="Set once the journal will fill its disk within 30 days.")
    connections: dict[str, str | None] = Field(description="Each one's fault, or null while it is healthy.")
    sensors: list[SensorReply]


class HealthReply(BaseModel):
    """The service's overall status, and its problems."""

    status: Literal["ok", "degraded", "failing"]
    problems: list[str]
