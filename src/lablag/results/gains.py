"""The keys of a plant's identified gains."""

from typing import Literal, TypedDict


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
