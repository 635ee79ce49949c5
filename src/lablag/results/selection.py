"""The keys of a selection of tags, and of a ranking of the unused ones."""

from typing import TypedDict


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
