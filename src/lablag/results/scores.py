"""Errors, and how one stands against another, as every workflow gives them."""

from typing import Literal, NotRequired, TypedDict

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


class JudgedRun(TypedDict):
    """The keys shared by every result that judges one run against its rivals."""

    verdict: str
    outcome: Standing
    results_scored: int
    batches: NotRequired[int]  # that those results come from, if the process runs in batches
    distrusted: int  # results that the scores leave out
    rmse_with_distrusted: float | None
    against: dict[str, RelativeError]  # by rival
