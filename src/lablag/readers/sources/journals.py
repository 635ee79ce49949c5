"""Read a live service's journal as the process and lab tables that it amounts to."""

import os
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError, listed, suggest
from lablag.timeline.batches import BATCH_LEVELS
from lablag.timeline.clock import local_to_utc, to_index
from lablag.timeline.readings import Tag, as_category, grade_word, name_of_code
from lablag.timeline.steps import Sampling
from lablag.timeline.stray_names import MOST_STRAY_STEPS, without_stray_names
lazy from lablag.journal.store import ALWAYS, Journal, SensorEntry

_MAGIC = b"SQLite format 3\0"


def find_journal(part: object) -> tuple[Path, str | None] | None:
    """Give a journal's path and the sensor named after a #, or None if this part of a source is no journal."""
    if isinstance(part, str | os.PathLike):
        path, mark, sensor = os.fspath(part).rpartition("#")
        for place, name in ((Path(part), None), *[(Path(path), sensor)] * bool(mark)):
            # A pipe is left alone, since looking would use its first bytes up.
            with suppress(OSError, ValueError):
                if place.is_file():
                    with place.open("rb") as file:
                        return (place, name) if file.read(len(_MAGIC)) == _MAGIC else None
    return None


class JournalRecord(NamedTuple):
    """One sensor's steps and results from a journal, as DataFrames on that sensor's clock."""

    process: "list[pd.DataFrame]"
    lab: "list[pd.DataFrame]"
    withdrawn: dict[str, list[int]]  # by target: the sample times, which an export may still have
    entry: "SensorEntry"
    plant_zone: str | None

    def clock_offset(self, local: Times) -> Times:
        """Give how far the sensor's clock is ahead of each of an export's `local` times.

        A clock without a zone ignores summer time. Before its first step the readings come from exports too, so nothing
        moves.
        """
        if self.entry.zone or not self.plant_zone:
            return np.zeros(len(local), np.int64)
        own = local_to_utc(local, self.plant_zone) + self.entry.shift
        return np.where(own >= self.process[0].index[0].value, own - local, 0)


def split_journals(parts: list[Any], targets: Collection[str]) -> tuple[list[Any], list[JournalRecord]]:
    """Separate the journals among a source's parts from the rest, and read each journal's record."""
    journals = list(map(find_journal, parts))
    others = [part for part, found in zip(parts, journals, strict=True) if not found]
    return others, [_read_journal(*found, targets) for found in journals if found]


def _choose_sensor(journal: Journal, sensor: str | None, targets: Collection[str]) -> str:
    """Choose a journal's sensor: the one that is named, or else the only one with these targets."""
    entries, path = journal.sensors(), journal.path
    fitting = [name for name, one in entries.items() if one.grades.keys() & set(targets)] or list(entries)
    if sensor is None and len(fitting) != 1:
        raise InputError(f"{path}: it holds the sensors {listed(fitting)}. Name one, as in {path}#NAME.")
    if (sensor := sensor or fitting[0]) not in entries:
        raise InputError(f"{path}: it holds no sensor {sensor!r}. {suggest(sensor, entries)}")
    return sensor


def _sample_times(journal: Journal, sensor: str, times: list[int]) -> pd.DatetimeIndex:
    """Put sample times on the sensor's clock or, before its first step, in local time, as the exports of then are."""
    entry, plant_zone, utc = journal.sensors()[sensor], journal.timezone(), np.array(times, np.int64)
    own = _on_its_clock(utc, entry)
    if entry.zone or not plant_zone:
        return own
    return own.where(utc >= (journal.first_step(sensor) or ALWAYS), to_index(utc, plant_zone).tz_localize(None))


def _read_journal(path: Path, sensor: str | None, targets: Collection[str]) -> JournalRecord:
    """Read one sensor's steps and results from a journal. Withdrawn samples are left out, and listed apart."""
    with closing(Journal(path, read_only=True)) as journal:
        sensor = _choose_sensor(journal, sensor, targets)
        entry, plant_zone, process = journal.sensors()[sensor], journal.timezone(), []
        for table in journal.steps(sensor):
            columns: dict[str, Any] = {
                tag.name: _as_column(tag, table.times, column)
                for tag, column in zip(table.tags, table.values.T, strict=True)
            }
            process.append(pd.DataFrame(columns, _on_its_clock(table.times, entry)))
        if not process:
            raise InputError(f"{path}: it holds no steps of {sensor!r} yet. Let the service run, or give other files.")

        lab, withdrawn = [], {}
        for target in targets:
            samples = journal.samples(sensor, target)
            gone = [history[0].sampled for history in samples if history[-1].value is None]
            withdrawn[target] = _sample_times(journal, sensor, gone).as_unit("ns").to_numpy("int64").tolist()
            standing = [history for history in samples if history[-1].value is not None and target in entry.grades]
            if results := [one for history in standing for one in history if one.value is not None]:
                sampled = _sample_times(journal, sensor, [one.sampled for one in results])
                waited = pd.to_timedelta([min(one.reported, one.effective or ALWAYS) - one.sampled for one in results])
                values = [grade_word(one.value, entry.grades[target]) or one.value for one in results]
                lab.append(pd.DataFrame({"reported": sampled + waited, target: values}, sampled))
    return JournalRecord(process, lab, withdrawn, entry, plant_zone)


def _as_column(tag: Tag, times: Times, values: Floats) -> Any:
    """Give a tag's steps as a column. Of a batch's name only the code is kept, so it gets one with that code."""
    if tag.levels == BATCH_LEVELS:
        if len(times) > 1:  # the service got over a wrong name that was soon put right
            values = without_stray_names(times, values, MOST_STRAY_STEPS * Sampling.of(times).period)
        return pd.Categorical(values).rename_categories(name_of_code)
    return as_category(values, tag.levels) if tag.levels else values


def _on_its_clock(times: Any, entry: SensorEntry) -> pd.DatetimeIndex:
    """Turn times in UTC into an index on the sensor's own clock."""
    return to_index(np.array(times, np.int64) + entry.shift, entry.zone)
