"""The page that `lablag explain -o` writes, and the words and rows that it shares with the terminal."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.errors import InputError
from lablag.report.batches.overlay import batch_overlay
from lablag.report.figures import BLUE, GREY, INK, ORANGE, Figure, figure, named_rows, vertical_line
from lablag.sensor import SoftSensor
from lablag.sensor.explaining.explanation import BatchExplanation, Explanation
lazy from lablag.report.page import write_page

_MOST_LISTED = 12


class ExplanationTerm(NamedTuple):
    """One of the shares that lead from an explanation's base to its estimate."""

    name: str
    reading: str  # empty unless the term is one tag's
    share: float


def write_explanation(
    found: Explanation | Sequence[Explanation],
    path: str | os.PathLike[str],
    *,
    grades: Mapping[str, Sequence[str]] | None = None,
    sensor: SoftSensor | None = None,
) -> None:
    """Write a page that shows how each tag and the lab's feedback add up to an estimate, or to its change.

    The page is one HTML file that works offline.

    Parameters
    ----------
    found : Explanation or list of Explanation
        The result of `SoftSensor.explanations`. Each one gets a section.
    path : str or path-like
        The file to write. One that exists is replaced only once the new one is whole.
    grades : mapping of str to list of str, optional
        The grades of each target that has them, as in `sensor.settings.grades`. The page then says what the scale is.
    sensor : SoftSensor, optional
        The sensor that gave them. If it follows batches, the page also shows the batch on the envelope of good ones.

    Raises
    ------
    InputError
        If there is no explanation, or the file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "why.html")
    ...     lablag.write_explanation(sensor.explanations(), page)
    ...     print("The estimate of C4, explained" in page.read_text(encoding="utf-8"))
    True
    """
    explanations = [found] if isinstance(found, Explanation) else found
    if not isinstance(explanations, Sequence) or not explanations or not isinstance(explanations[0], Explanation):
        raise InputError("There is no explanation to write. Give the result of sensor.explanations().")
    grades = grades or {}
    sections = [
        {
            "found": one,
            "grades": grades.get(one.target),
            "estimate": estimate_in_words(one, graded=one.target in grades),
            "status": status_in_words(one),
            "rows": explanation_rows(one),
            "plot": _waterfall(one),
            "overlay": _overlay(one, sensor),
        }
        for one in explanations
    ]
    write_page(path, "explanation.html", sections=sections)


def _overlay(found: Explanation, sensor: SoftSensor | None) -> dict[str, Any] | None:
    """Set an explanation's batch among those that the sensor learned from, if it has one."""
    if sensor is None or not isinstance(found, BatchExplanation):
        return None
    for envelope in sensor.fitted.envelopes:
        if list(found.course) == envelope.series and len(found.course[found.target]) == envelope.grid.spans:
            return batch_overlay(envelope, sensor.units, found)
    raise InputError("The explanation is not of this sensor. Give the sensor whose explanations() made it.")


def estimate_in_words(found: Explanation, *, graded: bool) -> str:
    """Say which estimate is explained, and what it is."""
    scale = " on the scale where the first grade is 1" * graded
    return f"{found.target} at {found.time} is {found.estimate:.{_decimals(found)}f}{scale}."


def status_in_words(found: Explanation) -> str:
    """Give an estimate's status with its reason. It is empty if there is no reason."""
    if not found.reason:
        return ""
    remark = f", with the remark: {found.reason}" if found.status == "good" else f" ({found.reason})"
    return f"Its status is {found.status}{remark}. A failed tag's reading is what stood in for it."


def explanation_rows(found: Explanation) -> list[list[str]]:
    """Tabulate an explanation: a header, its base, its terms, and the estimate that they add up to."""
    decimals = _decimals(found)
    start = f"Estimate at {found.since}" if found.since else "With every tag at its usual level"
    return [
        ["", "Reading", found.target],
        [start, "", f"{found.base:.{decimals}f}"],
        *([term.name, term.reading, f"{term.share:+z.{decimals}f}"] for term in _terms(found)),
        ["Estimate", "", f"{found.estimate:.{decimals}f}"],
    ]


def _terms(found: Explanation) -> list[ExplanationTerm]:
    """List the largest tags' shares, then the other tags' as one, and then the shares that are not a tag's."""
    tags = sorted(filter(found.tags.get, found.tags), key=lambda tag: -abs(found.tags[tag]))
    terms = [ExplanationTerm(tag, str(found.readings[tag]), found.tags[tag]) for tag in tags[:_MOST_LISTED]]
    if rest := tags[_MOST_LISTED:]:
        terms.append(ExplanationTerm(f"{len(rest)} other tag(s)", "", sum(found.tags[tag] for tag in rest)))
    return terms + [ExplanationTerm(name, "", share) for name, share in found.others.items()]


def _decimals(found: Explanation) -> int:
    """Count the decimals that give the largest share three significant digits."""
    sizes = [abs(found.estimate) / 1000, *map(abs, (found.tags | found.others).values())]
    return min(max(2 - math.floor(math.log10(max(sizes) or 1)), 0), 15)


def _waterfall(found: Explanation) -> Figure:
    """Plot each term as a bar that starts where the one above it ended, from the base down to the estimate."""
    terms = _terms(found)
    shares = [term.share for term in terms]
    levels = found.base + np.cumsum([0, *shares])
    bars = {
        "type": "bar",
        "orientation": "h",
        "base": levels[:-1].tolist(),
        "x": shares,
        "marker": {"color": [BLUE if share >= 0 else ORANGE for share in shares]},
        "hovertext": [f"{share:+z.{_decimals(found)}f}" for share in shares],
        "hoverinfo": "text",
    }
    spare = 0.05 * (np.ptp(levels) or 1)
    axis = {"range": [levels.min() - spare, levels.max() + spare], "zeroline": False}
    ends = [vertical_line(found.base, GREY), vertical_line(found.estimate, INK)]
    return figure([bars], found.target, "", xaxis=axis, shapes=ends, **named_rows([term.name for term in terms]))
