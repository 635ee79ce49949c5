"""The keys of a search for a method's settings."""

from typing import Any, Literal, TypedDict

from lablag.results.scores import JudgedRun, Scores


class HeldOutScores(Scores):
    """The errors on held-out results, with the share of right grades if the target is graded."""

    accuracy: float | None


class TargetTuning(JudgedRun):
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
