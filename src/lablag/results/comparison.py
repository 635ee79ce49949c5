"""The keys of a comparison of methods or sensors, and of a challenger with the present sensor."""

from typing import TypedDict

from lablag.results.scores import JudgedRun, RelativeError, Scores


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


class TargetRefit(JudgedRun):
    """The challenger beside the present sensor, on one target's newest results."""

    scores: dict[str, Scores]  # of "challenger" and "present"
    ratio: float
    range: list[float]


class RefitResult(TypedDict):
    """What `lablag.refit` gives beside the challenger."""

    better: bool
    held_out_after: str
    targets: dict[str, TargetRefit]
