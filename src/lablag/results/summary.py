"""The keys of a fitted sensor's summary, and of its inputs' health."""

from typing import Any, Literal, TypedDict

from lablag.results.scores import JudgedRun, Scores


class MemberSummary(TypedDict):
    """One member's weight in the blend, and its own error in the backtest."""

    weight: float
    rmse: float | None


class GradeSummary(TypedDict):
    """The scores of a graded target. A confusion matrix has a row for each grade that the lab reported."""

    order: list[str]
    accuracy: dict[str, float]
    confusion: dict[str, list[list[int]]]


class TagResponse(TypedDict):
    """How the estimate answers a step in one tag: its gain, and the times to 10% and 63% of it.

    A category's step is from its lowest level to its highest. A 90% range comes from how the figure changed as each
    fold's fit had more results. A sensor that was saved before there were ranges has None for all that rests on folds.
    """

    tag: str
    gain: float
    effect: float
    dead_time_s: float | None
    response_time_s: float | None
    gain_range: list[float] | None
    fold_gains: list[float] | None  # in each scored fold; 0 where its fit did not use the tag
    held_across_folds: bool | None  # each of those is within 30% of the gain, or differs too little to matter
    dead_time_range_s: list[float] | None
    dead_time_held_across_folds: bool | None  # each fold's is within 30% or two steps


class InputContribution(TypedDict):
    """The kind of link by which a tag or an upstream duty reaches a duty, and its share in what moves that duty."""

    kind: Literal["own", "shared", "recycle", "upstream"]
    share: float


class LSTMSummary(TypedDict):
    """Whether a block kept its LSTM, and its RMSE with it divided by that without it, on the newest training rows."""

    kept: bool
    rmse_ratio: float | None  # None if those rows have no reading of the block's duties


class DutySummary(TypedDict):
    """What moves one duty of a flowsheet. The shares add up to 1, both by input and by kind of link."""

    block: str
    inputs: dict[str, InputContribution]  # largest first
    kinds: dict[str, float]
    lstm: LSTMSummary | None  # None if the sensor was saved by a version that kept every LSTM


class LabSummary(TypedDict):
    """What the backtest shows of the lab. The first four keys are None unless the lab's error is known."""

    error: float | None  # the standard deviation of a result about the true value
    own_error: float | None  # the sensor's RMSE about the true value
    own_error_range: list[float] | None  # its 90% range
    room: float | None  # the share by which a perfect sensor's RMSE would be lower
    sample_time_error_s: float | None  # as given
    suspected_sample_time_error_s: float | None  # if none was given, and the errors show one
    timing_share: float | None  # of the squared errors, that either explains


class AnalyzerSummary(TypedDict):
    """An analyzer's timing, and how it stands to the lab at the end of training."""

    tag: str
    cycle_s: float
    delay_s: float
    bias: float  # its reading less the lab's, at the target's usual level
    span: float  # how far it moves for one unit of the target
    noise: float
    error_ratio: float | None  # the sensor's RMSE with it over that without it, while it was sound


class SisterSummary(TypedDict):
    """The other target that tells most of this one, and the RMSE with all sister results over that without."""

    target: str
    error_ratio: float


class LongDeadTime(TypedDict):
    """A tag that has a window of its own, far back."""

    tag: str
    dead_time_s: float


class LevelSummary(TypedDict):
    """One level of a category: its effect beside the usual mix of levels, and the backtest's errors at it."""

    effect: float
    results: int
    rmse: float | None
    mean_error: float | None  # the estimate less the result


class ForecastSummary(JudgedRun):
    """The backtest of one target's forecasts, beside holding the present estimate and beside the lab alone."""

    ahead_s: float
    scores: dict[str, Scores]  # of "forecast", "present_estimate", "last_result" and "running_mean"
    coverage: float  # the share of results that its interval held
    interval_width: float


class ProgressScores(TypedDict):
    """How well the final result was forecast from one share of the way through a batch."""

    progress: float  # of the batch's true length
    rmse: float
    usual_rmse: float  # of the mean of earlier batches' final results
    coverage: float
    interval_width: float


class EndForecastSummary(TypedDict):
    """The backtest of one target's forecasts of how each batch ends."""

    batches_scored: int
    verdict: str
    by_progress: list[ProgressScores]  # empty if no batch could be scored


class TargetSummary(JudgedRun):
    """One target's backtest, beside the baselines."""

    scores: dict[str, Scores]  # of "sensor" and of each baseline
    members: dict[str, MemberSummary]
    grades: GradeSummary | None
    chains: dict[str, dict[str, Any]]  # diagnostics of each member that was sampled by Monte Carlo
    selection: dict[str, list[str]] | None  # the selected "tags", and the "members" that see only those
    responses: list[TagResponse]
    coverage: float  # the share of results that the interval held
    interval_width: float
    transform: str | None
    lab: LabSummary | None
    analyzer: AnalyzerSummary | None
    sisters: SisterSummary | None  # None unless they help
    long_dead_times: list[LongDeadTime]
    compressed: dict[str, int]  # the number of components, for each member that sees all tags compressed
    levels: dict[str, dict[str, LevelSummary]]  # by category and level
    forecast: ForecastSummary | None  # None unless the sensor was fitted with `ahead`
    end_forecast: EndForecastSummary | None  # None unless it was fitted with `batch`


class AdviceTrust(TypedDict):
    """Whether a plant's advice can be trusted, and the reasons for any doubt."""

    outcome: Literal["trusted", "limited", "untrusted", "no advice"]
    verdict: str
    reasons: list[str]


class PlantSummary(TypedDict):
    """Which handles advice will hold and why, and how well each dependent variable is modelled."""

    held: dict[str, str]
    followers: dict[str, dict[str, Any]]
    trust: AdviceTrust


class FaultPeriod(TypedDict):
    """A period in which a tag had one kind of fault, from the step at which that was found to its last."""

    fault: str
    start: str
    end: str
    steps: int


class InputHealth(TypedDict):
    """One input's health at the latest step, and what is set for it. `SoftSensor.input_health` gives one for each."""

    tag: str
    health: str  # "sound", or the words that the step's reason has for it
    since: str
    treatment: Literal["as read", "corrected", "filtered", "replaced"]
    stand_ins: list[str]  # while it is replaced, the tags that count most in that
    offset: float | None  # what is taken off its readings while it is corrected
    derived: bool
    in_service: bool  # from the next step on
    valid_range: list[float | None] | None  # None for a category
    set_range: list[float | None] | None  # the ends of that which were set, and not learned


class SensorSummary(TypedDict):
    """What `SoftSensor.summary` gives."""

    method: str
    trained_from: str
    trained_until: str
    period: str
    tags: list[str]
    units: dict[str, str]
    descriptions: dict[str, str]
    targets: dict[str, TargetSummary]
    duties: dict[str, DutySummary]  # empty without a flowsheet
    dropped: dict[str, str]  # why each such tag was left out
    faults: dict[str, dict[str, int]]  # each tag's steps at fault, by kind
    fault_periods: dict[str, list[FaultPeriod]]  # each tag's longest
    notes: list[str]
    plant: PlantSummary | None
