"""The keys of a comparison of methods or sensors."""

from typing import TypedDict

from lablag.results.scores import RelativeError, Scores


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
