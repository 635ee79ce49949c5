"""A live service's journal, as the process and lab tables that it amounts to."""

import os
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lablag.errors import InputError, listed, suggest
from lablag.journal.store import ALWAYS, Journal, SensorEntry
from lablag.timeline.clock import to_index

_MAGIC = b"SQLite format 3\0"


def find_journal(part: object) -> tuple[Path, str | None] | None:
    """Its path, and the sensor named after a #, if `part` is a journal."""
    if isinstance(part, str | os.PathLike):
        path, mark, sensor = os.fspath(part).rpartition("#")
        for place, name in ((Path(part), None), *[(Path(path), sensor)] * bool(mark)):
            # A pipe is left alone, since looking would use its first bytes up.
            with suppress(OSError, ValueError):
                if place.is_file():
                    with place.open("rb") as file:
                        return (place, name) if file.read(len(_MAGIC)) == _MAGIC else None
    return None


def journal_tables(
    path: Path, sensor: str | None, targets: Collection[str]
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """One sensor's steps and results, on that sensor's clock. A withdrawn sample is left out."""
    with closing(Journal(path, read_only=True)) as journal:
        entries = journal.sensors()
        fitting = [name for name, one in entries.items() if one.grades.keys() & set(targets)] or list(entries)
        if sensor is None and len(fitting) != 1:
            raise InputError(f"{path}: it holds the sensors {listed(fitting)}. Name one, as in {path}#NAME.")
        if (sensor := sensor or fitting[0]) not in entries:
            raise InputError(f"{path}: it holds no sensor {sensor!r}. {suggest(sensor, entries)}")
        entry, process = entries[sensor], []
        for table in journal.steps(sensor):
            columns: dict[str, Any] = {
                tag.name: pd.Categorical.from_codes(np.nan_to_num(column, nan=-1).astype(int), pd.Index(tag.levels))
                if tag.levels
                else column
                for tag, column in zip(table.tags, table.values.T, strict=True)
            }
            process.append(pd.DataFrame(columns, _on_its_clock(table.times, entry)))
        lab = []
        for target in entry.grades.keys() & set(targets):
            samples, grades = journal.samples(sensor, target, -ALWAYS, ALWAYS, -1), entry.grades[target]
            results = [
                one for words in samples if words[-1].value is not None for one in words if one.value is not None
            ]
            if results:
                reported = [min(one.reported, one.effective or ALWAYS) for one in results]
                values = [grades[int(one.value or 0) - 1] if grades else one.value for one in results]
                table_of = {"reported": _on_its_clock(reported, entry), target: values}
                lab.append(pd.DataFrame(table_of, _on_its_clock([one.sampled for one in results], entry)))
    if not process:
        raise InputError(f"{path}: it holds no steps of {sensor!r} yet. Let the service run, or give other files.")
    return process, lab


def _on_its_clock(times: Any, entry: SensorEntry) -> pd.DatetimeIndex:
    return to_index(np.array(times, np.int64) + entry.shift, entry.zone)
