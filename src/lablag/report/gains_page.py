"""The page and the CSV files that `lablag gains` writes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lablag._utils.files import write_bytes
from lablag.control.identification.sheets import doubts_in_words, gain_rows, gains_sheet, step_response_sheet
from lablag.report.figures import BLUE, GREY, PALE_BLUE, Figure, figure, line
from lablag.report.page import write_page

_UNITS = (("Days", 86_400), ("Hours", 3600), ("Minutes", 60), ("Seconds", 1))


def write_gains(found: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a page with the gain matrix and the step responses, and beside it the same as two CSV files.

    For gains.html these are gains.csv, with a row for each pair, and gains.steps.csv, with the step responses.

    Parameters
    ----------
    found : dict
        The result of `lablag.gains`.
    path : str or path-like
        The page to write. A file that exists is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If a file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> found = lablag.gains(plant.process, plant.lab, target="C4", manipulated="steam_flow")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lablag.write_gains(found, pathlib.Path(folder, "gains.html"))
    ...     sorted(path.name for path in pathlib.Path(folder).iterdir())
    ['gains.csv', 'gains.html', 'gains.steps.csv']
    """
    gains, targets = found["gains"], []
    for name in dict.fromkeys(one["target"] for one in gains):
        own = [one for one in gains if one["target"] == name]
        targets.append({"name": name, "gains": own, "rows": gain_rows(own), "plots": list(map(_step_response, own))})
    write_page(
        path,
        "gains.html",
        targets=targets,
        doubts=doubts_in_words(gains),
        dropped=found["dropped"],
        notes=found["notes"],
    )
    for sheet, text in zip(sheets_beside(path), (gains_sheet(gains), step_response_sheet(gains)), strict=True):
        write_bytes(sheet, text.encode("utf-8-sig"))


def sheets_beside(page: str | os.PathLike[str]) -> list[Path]:
    """Give the paths of the two CSV files that go with a page."""
    return [Path(page).parent / f"{Path(page).stem}{ending}" for ending in (".csv", ".steps.csv")]


def _step_response(one: Mapping[str, Any]) -> Figure:
    """Plot one step response in its 90% band. One that is not identified is grey."""
    steps = one["step_response"]
    unit, seconds = next((pair for pair in _UNITS if steps["time_s"][-1] >= 3 * pair[1]), _UNITS[-1])
    times = [time / seconds for time in steps["time_s"]]
    band = {"x": times + times[::-1], "y": steps["upper"] + steps["lower"][::-1], "fill": "toself", "mode": "none"}
    band |= {"fillcolor": PALE_BLUE if one["identified"] else "#e8ebef", "hoverinfo": "skip"}
    curve = line(times, np.array(steps["response"]), BLUE if one["identified"] else GREY)
    return figure([band, curve], f"{unit} after the step", "", 220)
