"""The keys of an export to a control system."""

from typing import TypedDict

from lablag.results.scores import JudgedRun, Scores


class Footprint(TypedDict):
    """What a function block costs a controller: its data in bytes, and about how many statements a call runs."""

    retained_bytes: int
    other_bytes: int
    statements_between_steps: int
    statements_at_a_step: int
    statements_at_a_result: int
    statements_at_most: int


class ExportResult(JudgedRun):
    """What `lablag.export` gives beside the compact sensor."""

    scores: dict[str, Scores]  # of "compact", each baseline and, if it stands in for another, "sensor"
    target: str
    conditions: list[str]
    footprint: Footprint
