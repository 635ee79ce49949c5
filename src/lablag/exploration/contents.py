"""All that an exploration has read from its files, and the folder in which that is kept."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag._utils.files import replacing, write_bytes
from lablag._utils.version import __version__
from lablag.readers.series.segments import Segment
from lablag.results.exploration import ExploredFile, TargetChoice
from lablag.timeline.readings import Readings, Tag

_INDEX, _TIMES, _VALUES, _RESULTS = "contents.json", "times.npy", "readings.npy", "results.npz"
_SEGMENT_ARRAYS = ("values", "lines", "times", "reported")
_SEGMENT_FACTS = ("source", "row_word", "zone", "only_reported", "repeats")
_AS_THEY_ARE = ("counts", "withdrawn", "lab_columns", "files", "choices", "options")


@dataclass(frozen=True)
class FileContents:
    """The readings, and the results of whatever may become a target. Grades are held as the levels of a category."""

    readings: Readings
    results: list[Segment]  # from lab files, and from process files with report times; no delay is applied yet
    counts: dict[str, int]  # of each tag's readings
    withdrawn: dict[str, list[int]]  # by target: the samples that a journal withdraws
    lab_columns: list[str]
    files: list[ExploredFile]
    choices: list[TargetChoice]
    options: dict[str, Any]  # that they were read with, as JSON

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write them into a folder. Its index comes last, so a folder that was left half written cannot be opened."""
        folder, readings = Path(folder), self.readings
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _INDEX).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be written ({error.strerror}). Choose another place.") from error
        _save_by_column(folder / _VALUES, readings.values)
        with replacing(folder / _TIMES) as file:
            np.save(file, readings.times)
        arrays = {
            f"{name} {place}": array
            for place, segment in enumerate(self.results)
            for name in _SEGMENT_ARRAYS
            if (array := getattr(segment, name)) is not None
        }
        with replacing(folder / _RESULTS) as file:
            np.savez(file, allow_pickle=False, **arrays)
        index = {name: getattr(self, name) for name in _AS_THEY_ARE} | {
            "version": __version__,
            "readings": _facts(readings, ("zone", "source", "notes", "period")),
            "results": [_facts(segment, _SEGMENT_FACTS) for segment in self.results],
        }
        write_bytes(folder / _INDEX, json.dumps(index).encode())

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a folder that `save` wrote. The readings stay on the disk until they are looked at."""
        folder = Path(folder)
        try:
            index = json.loads((folder / _INDEX).read_bytes())
            if index["version"] != __version__:  # another may read the same files differently
                raise ValueError(f"it is from lablag {index['version']}")
            times, values = (np.asarray(np.load(folder / name, mmap_mode="r")) for name in (_TIMES, _VALUES))
            with (folder / _RESULTS).open("rb") as file, np.load(file) as arrays:
                results = [
                    Segment(**_with_tags(facts), **{name: arrays.get(f"{name} {place}") for name in _SEGMENT_ARRAYS})
                    for place, facts in enumerate(index["results"])
                ]
            facts = _with_tags(index["readings"])
            facts |= {"tags": tuple(facts["tags"]), "notes": tuple(facts["notes"])}
            readings = Readings(times, values, **facts)
            return cls(readings, results, **{name: index[name] for name in _AS_THEY_ARE})
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{folder}: this holds no usable exploration ({error}). Read the files again.") from error


def _save_by_column(path: Path, values: Floats) -> None:
    """Write an array with each column in one piece, however it lies in memory, and copy only a column at a time."""
    with replacing(path) as file:
        header = {"descr": values.dtype.str, "fortran_order": True, "shape": values.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for column in values.T:
            file.write(column.tobytes())


def _facts(table: Readings | Segment, names: tuple[str, ...]) -> dict[str, Any]:
    """Give a table's tags and some of its other fields, for JSON."""
    return {name: getattr(table, name) for name in names} | {"tags": list(map(asdict, table.tags))}


def _with_tags(facts: dict[str, Any]) -> dict[str, Any]:
    """Turn the tags among a table's facts from JSON back into objects."""
    return facts | {"tags": [Tag(**tag | {"levels": tuple(tag["levels"])}) for tag in facts["tags"]]}
