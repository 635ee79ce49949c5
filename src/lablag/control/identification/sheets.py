"""Identified gains as rows of a table, and as CSV files for a controller's design tool."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from lablag._utils.files import without_formula
from lablag.evaluation.metrics import format_score
from lablag.timeline.clock import format_seconds

_RANGES = {"gain": "gain_range", "dead_time_s": "dead_time_range_s", "time_constant_s": "time_constant_range_s"}


def gain_rows(gains: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """Tabulate one target's gains for people: a header, and then a row for each input."""
    rows = [["Input", "Gain", "90% range", "Dead time", "90% range", "Time constant", "90% range", "Held"]]
    for one in gains:
        cells = [one["tag"] + "*" * (not one["identified"])]
        for (key, ends), write in zip(_RANGES.items(), (format_score, format_seconds, format_seconds), strict=True):
            cells += [write(one[key]), " to ".join(map(write, one[ends]))]
        rows.append([*cells, "yes" if one["held_across_folds"] else "no"])
    return rows


def doubts_in_words(gains: Iterable[Mapping[str, Any]]) -> list[str]:
    """Write a sentence for each gain that the record cannot identify."""
    return [
        f"The record cannot identify the gain of {one['target']} on {one['tag']}: {', and '.join(one['doubts'])}."
        for one in gains
        if one["doubts"]
    ]


def gains_sheet(gains: Iterable[Mapping[str, Any]]) -> str:
    """Write each pair's fit of first order with dead time as CSV."""
    figures = [name for key in _RANGES for name in (key, f"low_{key}", f"high_{key}")]
    rows = (
        [
            *(one[key] for key in ("target", "tag", "role")),
            *(figure for key, ends in _RANGES.items() for figure in (one[key], *one[ends])),
            one["held_across_folds"],
            one["identified"],
            "; ".join(one["doubts"]),
        ]
        for one in gains
    )
    return as_csv([["target", "tag", "role", *figures, "held_across_folds", "identified", "doubts"], *rows])


def step_response_sheet(gains: Iterable[Mapping[str, Any]]) -> str:
    """Write each pair's step response and its band as CSV."""
    rows = (
        [one["target"], one["tag"], *point]
        for one in gains
        for point in zip(*one["step_response"].values(), strict=True)
    )
    return as_csv([["target", "tag", "time_s", "response", "lower", "upper"], *rows])


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Write rows as CSV, with no text that a spreadsheet would take for a formula."""
    sheet = io.StringIO()
    csv.writer(sheet).writerows(map(without_formula, row) for row in rows)
    return sheet.getvalue()
