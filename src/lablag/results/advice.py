"""The keys of advice on set points."""

from typing import Literal, TypedDict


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
