"""The keys of the dictionaries that lablag's functions give, so that an editor can show and check them.

Each result is a `dict` of plain values, and is what its command prints with `--json`. Times are ISO 8601 texts, and a
key that ends in `_s` is in seconds.
"""

from typing import Any, Literal, TypedDict

Standing = Literal["worse", "same", "unclear", "better"]
"""How one error stands against another. It is better only if the whole 90% range of their ratio lies below 1."""


class Scores(TypedDict):
    """The errors of a run of estimates. R² of a constant and MAPE (in percent) with a zero are None."""

    rmse: float
    mae: float
    r2: float | None
    mape: float | None


class RelativeError(TypedDict):
    """One run's error divided by a rival's, with the 90% range of that ratio."""

    ratio: float
    range: list[float]
    outcome: Standing


class _Judged(TypedDict):
    """The keys shared by every result that judges one run against its rivals."""

    verdict: str
    outcome: Standing
    results_scored: int
    distrusted: int  # results that the scores leave out
    rmse_with_distrusted: float | None
    against: dict[str, RelativeError]  # by rival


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


class ForecastSummary(_Judged):
    """The backtest of one target's forecasts, beside holding the present estimate and beside the lab alone."""

    ahead_s: float
    scores: dict[str, Scores]  # of "forecast", "present_estimate", "last_result" and "running_mean"
    coverage: float  # the share of results that its interval held
    interval_width: float


class TargetSummary(_Judged):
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


class IdentifiedGain(TypedDict):
    """One target's response to one input: first order with dead time, as medians and 90% ranges."""

    target: str
    role: Literal["manipulated", "disturbance"]
    tag: str  # for a category, also the level that is compared with its first
    gain: float
    gain_range: list[float]
    dead_time_s: float
    dead_time_range_s: list[float]
    time_constant_s: float
    time_constant_range_s: list[float]
    step_response: dict[str, list[float]]  # "time_s", "response", "lower" and "upper"
    identified: bool
    doubts: list[str]  # why it is not
    held_across_folds: bool
    fold_gains: list[float]  # in each third of the record


class GainsResult(TypedDict):
    """What `lablag.gains` gives."""

    gains: list[IdentifiedGain]
    dropped: dict[str, str]
    notes: list[str]


class ComparedMethod(Scores):
    """The scores of one method or baseline in a comparison."""

    method: str
    baseline: bool
    seconds: float | None
    accuracy: float | None
    coverage: float | None
    against: dict[str, RelativeError]


class TargetComparison(TypedDict):
    """Every method and baseline for one target, best first."""

    results_scored: int
    left_out: int
    folds: int
    graded: bool
    methods: list[ComparedMethod]


class ComparisonResult(TypedDict):
    """What `lablag.compare` gives."""

    targets: dict[str, TargetComparison]
    dropped: dict[str, str]
    notes: list[str]


class HeldOutScores(Scores):
    """The errors on held-out results, with the share of right grades if the target is graded."""

    accuracy: float | None


class TargetTuning(_Judged):
    """The tuned settings beside the defaults and the baselines, on one target's held-out results."""

    scores: dict[str, HeldOutScores]
    graded: bool


class TuningTrial(TypedDict):
    """One trial of a search. Its score is its error divided by that of the defaults."""

    number: int
    folds: int
    settings: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    score: float | None
    error: str | None
    seconds: float


class TuningResult(TypedDict):
    """What `lablag.tune` gives."""

    targets: dict[str, TargetTuning]
    method: str
    best: dict[str, Any]
    best_trial: int
    options: dict[str, Any]  # those given, with the best found, ready for SoftSensor
    held_out_after: str
    sampler: str
    space: dict[str, dict[str, Any]]
    folds: int
    trials: list[TuningTrial]
    resumed: int
    stopped: Literal["exhausted", "trials", "budget"]
    seconds: float
    dropped: dict[str, str]
    notes: list[str]


class TargetRefit(_Judged):
    """The challenger beside the present sensor, on one target's newest results."""

    scores: dict[str, Scores]  # of "challenger" and "present"
    ratio: float
    range: list[float]


class RefitResult(TypedDict):
    """What `lablag.refit` gives beside the challenger."""

    better: bool
    held_out_after: str
    targets: dict[str, TargetRefit]


class Footprint(TypedDict):
    """What a function block costs a controller: its data in bytes, and about how many statements a call runs."""

    retained_bytes: int
    other_bytes: int
    statements_between_steps: int
    statements_at_a_step: int
    statements_at_a_result: int
    statements_at_most: int


class ExportResult(_Judged):
    """What `lablag.export` gives beside the compact sensor."""

    scores: dict[str, Scores]  # of "compact", each baseline and, if it stands in for another, "sensor"
    target: str
    conditions: list[str]
    footprint: Footprint


class HandleSensitivities(TypedDict):
    """The changes that one unit of a handle makes alone, at the present set points."""

    objective: float
    production: float
    constraints: dict[str, float]


class HandleAdvice(TypedDict):
    """The advised move of one handle, or why it is held."""

    present: float
    advised: float
    move: float
    held: str | None
    sensitivities: HandleSensitivities | None


class _Settled(TypedDict):
    """A quantity at present and once the advice has settled, with an interval."""

    present: float
    advised: float
    lower: float
    upper: float


class ProductionAdvice(_Settled):
    """The production at present and with the advice."""

    tag: str


class ConstraintAdvice(_Settled):
    """A constrained tag at present and with the advice."""

    limits: list[float | None]
    by_model: dict[str, float]
    meter_disputed: bool
    share_beyond_limits: float  # of the recent disturbances, with the advised set points left alone


class AdvisedSaving(_Settled):
    """A saving of energy, cost or emissions. The interval is that of the saving."""

    saving: float


class StageCheck(TypedDict):
    """A tag's steady value without the stages so far, as the model predicts it after them, and as it was found."""

    before: float
    predicted: float
    found: float
    as_predicted: bool


class AdviceStage(TypedDict):
    """Where a move in stages stands, and where it is heading. Savings are in the objective, from before stage 1."""

    number: int  # of the stages advised so far, this one included
    times: list[str]  # of those stages, to be given as `after` next time
    wait_s: float | None  # from the move until the next advice; None if there is nothing to wait for
    origin: dict[str, float]  # the set points before stage 1
    heading: dict[str, float]  # and after the last, if the plant does as predicted
    heading_saving: float
    saved_so_far: dict[str, float] | None  # "saving", "lower" and "upper"
    checks: dict[str, StageCheck]  # of the production and the constrained tags


class AdviceResult(TypedDict):
    """What `SoftSensor.optimize` gives."""

    plant: str
    time: str
    objective: str
    outcome: Literal["saves", "restores", "no saving", "wait", "infeasible", "unsupported"]
    verdict: str
    coverage: float
    stage: AdviceStage
    handles: dict[str, HandleAdvice]
    production: ProductionAdvice
    constraints: dict[str, ConstraintAdvice]
    binding: list[str]
    infeasible: list[str]
    saving: dict[str, AdvisedSaving]  # of "energy", "cost", "co2e" and each gas
    blocks: dict[str, dict[str, AdvisedSaving]]  # of their utilities
    streams: dict[str, dict[str, AdvisedSaving]]  # the "cost" of each priced feed and product
    units: dict[str, str]
    factors: dict[str, str]  # the source of each fuel's emission factors
    notes: list[str]


class CandidateTag(TypedDict):
    """A tag that is likely to matter: how late it acts, what it is worth, and how sure that is."""

    tag: str
    dead_time_s: float
    time_constant_s: float
    worth: float  # its share of the target's variance
    p_value: float


class SelectedTag(CandidateTag):
    """A selected tag, with the same evidence as a candidate, and its CMIM score in nats."""

    score: float


class UnusedTag(TypedDict):
    """What a tag that a sensor does not use explains of its backtest's residuals. `lablag.rank_unused` lists them."""

    tag: str
    dead_time_s: float
    worth: float  # its share of the residuals' variance
    p_value: float  # allowing for every lag and tag that was searched
    likely: bool


class SelectionSummary(TypedDict):
    """What `summary` gives for one target of `lablag.select`."""

    selected: list[SelectedTag]
    candidates: list[CandidateTag]  # likely, but not certain enough to be selected
    classes: dict[str, str]
    stand_ins: dict[str, str]  # for a tag that was left out, the selected one that carries its information


class InspectedPeriod(TypedDict):
    """A gap in the record, or a likely shutdown."""

    start: str
    end: str
    length: str


class DuplicatedTag(TypedDict):
    """The tag that another repeats. The copy reads `gain` times this one, plus `offset`."""

    original: str
    gain: float
    offset: float


class InspectedTag(TypedDict):
    """One tag's kind and range, and how many of its readings the input checks distrust."""

    name: str
    kind: str
    unit: str
    description: str
    readings: int
    min: float | None
    median: float | None
    max: float | None
    levels: list[str]
    unusable: str | None
    interpolated: bool
    suspect: dict[str, int]
    fault_periods: list[FaultPeriod]  # the longest
    duplicates: DuplicatedTag | None


class InspectionResult(TypedDict):
    """What `lablag.inspect` gives."""

    source: str
    rows: int
    start: str
    end: str
    timezone: str | None
    period: str
    period_s: float
    regular: bool
    gap_count: int
    gaps: list[InspectedPeriod]
    shutdowns: list[InspectedPeriod]
    tags: list[InspectedTag]
    notes: list[str]
    files: list[dict[str, Any]]  # how each was read


class FleetRow(TypedDict):
    """What became of one settings file of a fleet, and the paths of its sensor and report."""

    name: str
    settings: str
    sensor: str
    report: str
    outcome: Literal["fitted", "failed"]
    verdict: str | None
    error: str | None


class FleetResult(TypedDict):
    """What `lablag.fleet` gives."""

    sensors: list[FleetRow]
