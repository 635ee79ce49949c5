"""The keys of an audit. An `error` is the RMSE or, for a graded target, the share of wrong grades."""

from typing import Literal, TypedDict

from lablag.results.scores import RelativeError, Scores, Standing

AuditAction = Literal["keep", "refit", "retire", "wait"]
"""What to do with a sensor. It is `wait` while there are too few results to judge."""


class Recommendation(TypedDict):
    """What to do, and why."""

    action: AuditAction
    headline: str
    reasons: list[str]


class BacktestPromise(TypedDict):
    """What a sensor's backtest led its user to expect."""

    error: float
    coverage: float
    against_lab: str | None  # its outcome beside the lab alone


class StatusCause(TypedDict):
    """One reason for a status, and how long it stood."""

    cause: str
    time_s: float


class StatusTime(TypedDict):
    """The time in one status, and its leading causes. Several may have held at once."""

    time_s: float
    share: float
    causes: list[StatusCause]


class ErrorGroup(TypedDict):
    """The errors in one month, shift or level of a category."""

    name: str
    results: int
    error: float
    lab_error: float  # of the lab alone
    mean_error: float  # the estimate less the result
    coverage: float


class ControlChart(TypedDict):
    """An individuals chart of the residuals, which is centred on zero."""

    limit: float  # three standard deviations, from the mean moving range
    beyond_limits: int
    long_runs: int  # of nine or more results on one side


class Excursion(TypedDict):
    """A run of lab results beyond one limit of the specification."""

    sampled: str  # the first of them
    results: int
    worst: float
    lead_s: float | None  # how long before the lab's first report the sensor showed it; None if it did not
    distrusted: bool  # it may be no more than a wrong result


class ExcursionSummary(TypedDict):
    """The lab's excursions, beside the sensor's warnings."""

    count: int
    seen: int
    missed: int
    median_lead_s: float | None  # of those that were seen
    false_alarms: int  # warnings during which every sample was within that limit
    unchecked_alarms: int  # warnings during which no sample was taken
    each: list[Excursion]


class MarginSummary(TypedDict):
    """Distances of the mean result from the limit, in the target's units."""

    risk: float  # the share of results beyond the limit
    present: float
    by_lab: float  # what that risk needs when steering by the lab alone
    by_sensor: float
    nearer: float  # the sensor's own gain; 0 unless it beats the lab alone


class WorthSummary(TypedDict):
    """How the product stood against its specification, and what the sensor could add."""

    specification: list[float | None]
    limit: float  # the end that the plant runs against
    give_away: float  # the mean distance of results inside that limit, with 0 for those beyond it
    results: int
    results_off: int
    off_by_lab_s: float  # with each result held until the next sample
    off_by_sensor_s: float  # while the estimate was off specification
    off_expected_s: float  # with each estimate's time weighted by its probability of being off
    excursions: ExcursionSummary
    margin: MarginSummary | None  # None with too few results
    price: float | None
    earnings: float | None  # in the period
    earnings_a_year: float | None
    assumptions: list[str]


class SamplingRate(TypedDict):
    """The error of a replay that was given one result in `every`."""

    every: int
    samples_a_day: float
    error: float
    against_all: RelativeError  # beside the replay with every result
    against_lab: RelativeError  # beside the lab alone with every result


class SamplingStudy(TypedDict):
    """Replays with fewer results. Each is scored on all the results, also those that it was not given."""

    since: str
    until: str
    results_scored: int
    lab_error: float
    rates: list[SamplingRate]


class VersionSummary(TypedDict):
    """One spell of service of one version."""

    version: str
    since: str
    results: int
    error: float | None
    promise: BacktestPromise | None


class AuditedAct(TypedDict):
    """An operator's act, or a revision of a result."""

    time: str
    kind: str
    who: str
    text: str


class AuditedSamples(TypedDict):
    """Each result of the period beside what was published for it, as columns. A grade is its place, from 1."""

    sampled: list[str]
    result: list[float]
    estimate: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    scored: list[bool]
    distrusted: list[bool]


class AuditedGrades(TypedDict):
    """A graded target's grades, and the share of them that each run got right."""

    order: list[str]
    accuracy: dict[str, float]


class TargetAudit(TypedDict):
    """One target's audit. With fewer than three scored results, the scores are empty or None."""

    sensor: str
    target: str
    unit: str
    since: str
    until: str
    recommendation: Recommendation
    results: int
    without_estimate: int  # results that were sampled while the status was bad, or there was no estimate
    corrected: int
    withdrawn: int
    verdict: str
    outcome: Standing | None
    results_scored: int
    distrusted: int
    scores: dict[str, Scores]  # of "sensor" and of each baseline
    against: dict[str, RelativeError]
    rmse_with_distrusted: float | None
    coverage: float | None
    interval_width: float | None
    grades: AuditedGrades | None
    nominal_coverage: float
    promise: BacktestPromise | None  # of the version that ran last
    status: dict[str, StatusTime]  # "good", "uncertain", "bad" and "no estimate"
    by_month: list[ErrorGroup]
    by_shift: list[ErrorGroup]
    by_grade: dict[str, list[ErrorGroup]]  # by category
    control_chart: ControlChart | None
    worth: WorthSummary | None  # None without a specification
    sampling: SamplingStudy | None  # if None, a note says why
    versions: list[VersionSummary]
    acts: list[AuditedAct]  # on the whole sensor
    notices: dict[str, int]  # how many of each kind the sensor had
    samples: AuditedSamples
    notes: list[str]


class AuditResult(TypedDict):
    """The audit of one sensor or of a whole plant."""

    source: Literal["journal", "replay"]
    since: str
    until: str
    recommendation: Recommendation  # the most urgent of the targets'
    targets: dict[str, TargetAudit]  # by name, or by SENSOR/TARGET where two sensors have a target of one name
    notes: list[str]
