"""Read the files of an exploration, which may not have a target yet."""

from typing import Any

import numpy as np

from lablag._utils.errors import InputError
from lablag.exploration.analyses import LabAnalyses, grades_as_levels
from lablag.exploration.choices import NO_TARGET, checked
from lablag.exploration.contents import FileContents
from lablag.options.settings import Settings, nanoseconds
from lablag.readers import Reader, Source
from lablag.readers.accounts import in_words
from lablag.readers.interpolation import check_results
from lablag.readers.series.segments import Segment
from lablag.readers.sources.opening import parts_of
from lablag.readers.timestamps.dates import BLANK
from lablag.results.exploration import ExploredFile, FilePreview, TargetChoice
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings, Tag, label, why_unusable

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 6, 12
_FOR_THE_SUMMARY = {"target", "lab_delay", "stamped_at", "grades", "period", "repeats", "not_interpolated", "flowsheet"}
_FOR_THE_SUMMARY |= {"batch", "batch_when"}


def read_contents(process: Source | None, lab: Source | None, options: dict[str, Any]) -> FileContents:
    """Read the files as a fit with these options would, and with them all else that could be its target."""
    settings, lab = checked(options), lab if parts_of(lab) else None
    if not parts_of(process):
        raise InputError("There are no process readings yet. Choose at least one export of the historian.")
    if settings.flowsheet and lab is not None:
        raise InputError("A flowsheet's duties and qualities are columns of the process files. Leave out --lab.")
    names = [] if settings.flowsheet else [name for name in settings.target if name != NO_TARGET]
    reader = Reader(settings, {name: settings.grades.get(name, []) for name in names}).read(process, lab)
    if reader.batches.lanes:
        reader.notes.append("Batches ran side by side. One lane of them is shown, and a fit learns from them all.")
    if reader.lab:
        reader.lab_table(nanoseconds(settings.lab_delay), stamped_at_report=settings.stamped_at == "report")
    in_lab = {tag.name for segment in reader.lab for tag in segment.tags}
    grades_as_levels(reader.lab, reader.targets)
    grades_as_levels(reader.process, {name: reader.targets[name] for name in names if name not in in_lab})
    readings = reader.readings()
    if len(readings) < 2:
        raise InputError(f"{readings.source}: {len(readings)} row(s) are too few to look at. Export a longer period.")

    analyses = LabAnalyses(reader)
    choices = analyses.read()
    only_in_process = set(readings.names) - {one["name"] for one in choices}
    counts = {
        name: len(column) - int(np.count_nonzero(np.isnan(column)))
        for name, column in zip(readings.names, readings.values.T, strict=True)
    }
    choices += [one for one in _process_choices(readings, counts) if one["name"] in only_in_process]
    dated = [one for one in reader.process if one.reported is not None and (one.reported != BLANK).any()]
    dated_names = {tag.name for one in dated for tag in one.tags} & only_in_process
    results = [*analyses.segments, *(one.only(dated_names) for one in reader.process if dated_names)]
    files = _describe_files(reader, analyses)
    lab_columns = list(dict.fromkeys([*reader.lab_columns, *(one["name"] for one in choices if one["role"] == "lab")]))
    withdrawn = {name: list(map(int, sampled)) for name, sampled in reader.withdrawn.items()}
    return FileContents(readings, results, counts, withdrawn, lab_columns, files, choices, _plain(settings))


def _plain(settings: Settings) -> dict[str, Any]:
    """Give the options that a summary depends on, as JSON."""
    return settings.model_dump(mode="json", include=_FOR_THE_SUMMARY, exclude_defaults=True)


def _process_choices(readings: Readings, counts: dict[str, int]) -> list[TargetChoice]:
    """List the tags that vary, as choices of a target."""
    choices: list[TargetChoice] = []
    for tag, column in zip(readings.tags, readings.values.T, strict=True):
        name, problem = tag.name, None
        try:
            if name in readings.interpolated:
                check_results(name, readings.times, column, readings.source)
        except InputError as error:
            problem = str(error)
        if not why_unusable(tag, column):
            count, levels = counts[name], list(tag.levels)
            choices.append({"name": name, "role": "process", "count": count, "levels": levels, "problem": problem})
    return choices


def _describe_files(reader: Reader, analyses: LabAnalyses) -> list[ExploredFile]:
    """Say how each file was read, and show its first rows."""
    files: list[ExploredFile] = []
    if all(export.is_lab for export in reader.exports):
        how = "A table of tags under an index of times."
        files.append({"file": reader.source, "role": "process", "read_as": how, "preview": _preview(reader.process)})
    for export in reader.exports:
        own = (
            analyses.shown_of(export.source)
            if export.is_lab
            else [one for one in reader.process if one.source == export.source]
        )
        how, preview = in_words(export.account), _preview(own)
        files.append(
            {"file": export.source, "role": "lab" if export.is_lab else "process", "read_as": how, "preview": preview}
        )
    return files


def _preview(segments: list[Segment]) -> FilePreview:
    """Show the first times of a file, in its own order, with the first tags' values and any report time."""
    reports = ["reported"] * any(one.reported is not None for one in segments)
    pieces = [(one, column) for one in segments for column in range(len(one.tags))]
    pieces = pieces[: _PREVIEW_COLUMNS - 1 - len(reports)]
    firsts = sorted(
        (int(one.lines[row]), int(one.times[row])) for one, _ in pieces for row in range(min(len(one), _PREVIEW_ROWS))
    )
    rows = []
    for time in list(dict.fromkeys(time for _, time in firsts))[:_PREVIEW_ROWS]:
        cells, reported, zone = [], "", pieces[0][0].zone
        for segment, column in pieces:
            found = np.flatnonzero(segment.times == time)[:1]
            cells.append("".join(_cell(segment.tags[column], segment.values[row, column]) for row in found))
            if len(found) and segment.reported is not None and segment.reported[found[0]] != BLANK:
                reported = reported or format_time(segment.reported[found[0]], zone)
        rows.append([format_time(time, zone), *[reported] * len(reports), *cells])
    return {"columns": ["time", *reports, *(one.tags[column].name for one, column in pieces)], "rows": rows}


def _cell(tag: Tag, value: np.floating[Any]) -> str:
    """Spell a reading. It goes through its own text, so that single precision's 0.1 is still that."""
    return "" if np.isnan(value) else tag.levels[int(value)] if tag.levels else label(float(str(value)))
