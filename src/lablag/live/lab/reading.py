"""Read a table in service as the fit's files were read, leaving out each row that cannot be read."""

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from lablag._utils.errors import InputError
from lablag.engine.target import Target
from lablag.live.lab.results import as_number
from lablag.options.settings import Settings, nanoseconds
from lablag.readers import Reader
from lablag.readers.batches.finding import BatchFinder
from lablag.readers.batches.results import UNKNOWN_BATCHES
from lablag.readers.conventions import Conventions
from lablag.readers.lab.results import LabTable
from lablag.readers.reading import Resume
from lablag.readers.timestamps.dates import MixedOrdersError
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.batch_log import BatchLog

_MOST_BAD_ROWS = 200  # each costs another reading of the table

_FRAME_ROW = re.compile(r"the (?:lab|process) table, row (\d+)")  # a DataFrame's, as the readers' messages give it


def read_around_bad_rows[T](
    read: Callable[[set[str]], T], table: Path | pd.DataFrame, date_order: str = ""
) -> tuple[T, list[str], set[str]]:
    """Call `read` with the places of the rows to leave out, until it blames no more.

    Gives what it read, what is wrong with those rows, and their places. A fault of no one row is raised.
    """
    is_file = isinstance(table, Path)
    places = re.compile(rf"{re.escape(str(table))}(?:[/,].*?)??, (?:line|row) \d+") if is_file else _FRAME_ROW
    left_out: set[str] = set()
    faults: list[str] = []
    while True:
        try:
            return read(left_out), faults, left_out
        except InputError as error:
            blamed = error.refusals.get(date_order, "") if isinstance(error, MixedOrdersError) else str(error)
            rows = {found[0] for found in places.finditer(blamed)} - left_out
            if not rows or len(faults) == _MOST_BAD_ROWS:
                raise InputError(f"{error} No row of the {'file' if is_file else 'table'} was used.") from error
            left_out |= rows
            faults.append(str(error))


def name_rows_by_stamp(faults: list[str], stamps: pd.Series[Any]) -> list[str]:
    """Name a DataFrame's rows in messages by their times, since a database's rows have no numbers."""
    return [_FRAME_ROW.sub(lambda row: f"the row of {stamps.iloc[int(row[1]) - 1]}", fault) for fault in faults]


def readable_results(
    fitted: FittedSensor, settings: Settings, table: Path | pd.DataFrame, batches: BatchLog | None = None
) -> tuple[LabTable, list[str], set[str]]:
    """Give the results in a lab's table, what is wrong with the rows that were left out, and their places."""
    targets = {name: settings.grades.get(name, []) for name in settings.target}
    order = fitted.conventions.get("date_order", {}).get("lab", "")

    def read(left_out: set[str]) -> tuple[LabTable, list[str]]:
        """Give the results of all other rows, and the reader's notes."""
        # The rows that would show another order may be those that were left out.
        options = settings.model_copy(update={"date_order": order}) if left_out and order else settings
        conventions = Conventions(**copy.deepcopy(fitted.conventions))
        reader = Reader(
            options,
            targets,
            conventions,
            Resume(0, None, fitted.zone),
            left_out=left_out,
            batches=BatchFinder(batches or BatchLog()),
        )
        is_late = settings.stamped_at == "report"
        return reader.read(None, table).lab_table(
            nanoseconds(settings.lab_delay), stamped_at_report=is_late
        ), reader.notes

    (results, notes), faults, left_out = read_around_bad_rows(read, table, order)
    return results, faults + [note for note in notes if note.endswith("not read.") or UNKNOWN_BATCHES in note], left_out


def rejected_values(table: LabTable, analysis: str, sampled: int, target: Target) -> list[float]:
    """List the values in the rows that reject a sample's result."""
    values = []
    for text in table.rejected[analysis, sampled]:
        with suppress(InputError):
            values.append(as_number(text, target) or 0)
    return values


def is_rejected(standing: float | None, values: list[float]) -> bool:
    """Tell whether rejected rows with these values are about the result that stands, which may be their mean."""
    return standing is not None and (not values or min(values) <= standing <= max(values))
