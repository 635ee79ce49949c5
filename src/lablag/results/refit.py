"""The keys of a refit."""

from typing import TypedDict

from lablag.results.scores import JudgedRun, Scores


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
