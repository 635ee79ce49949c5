"""Read a sensor's files, and tell its targets from its tags."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

import numpy as np

from lablag._utils.errors import InputError, suggest
from lablag.options.settings import Settings
from lablag.readers import Reader, Source
from lablag.readers.batches.finding import BatchFinder
from lablag.readers.conventions import Conventions
from lablag.readers.lab.analyzers import is_held
from lablag.readers.layouts.naming import target_choices
from lablag.readers.reading import Resume
from lablag.readers.series.segments import by_tag
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults


@dataclass
class Sources:
    readings: Readings | None  # with any target's column still in it
    results: dict[str, LabResults] = field(default_factory=dict)  # from the lab table, or with report times
    lab_columns: Sequence[str] = ()
    lab_source: str | None = None
    zones: dict[str, str | None] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)
    notes: list[str] = field(default_factory=list)  # on how the files were read
    lab_errors: dict[str, float] = field(default_factory=dict)  # from replicates
    targets: Sequence[str] = ()  # that were looked for
    parallel: list[Sources] = field(default_factory=list)  # the other lanes, if batches overlap

    def known_by(self, moment: int) -> Sources:
        results = {name: one[: one.count_by(moment)] for name, one in self.results.items()}
        readings, parallel = self.readings and self.readings.between(None, moment), self.parallel
        return replace(self, readings=readings, results=results, parallel=[one.known_by(moment) for one in parallel])

    def on_one_unit(self, clock: int) -> Sources:
        """Give the first lane alone, unless another has rows after `clock`."""
        for other in (one.readings for one in self.parallel if one.readings and one.readings.times[-1] > clock):
            raise InputError(
                f"{other.source}: batches run side by side, and this follows one at a time. Choose a unit with --unit "
                "COLUMN=VALUE, which may also be a batch's column and its name. Only predict and refit take them all."
            )
        return replace(self, parallel=[])

    def has_column(self, target: str) -> bool:
        return self.readings is not None and target in self.readings.names


def read_sources(
    process: Source | None,
    lab: Source | None,
    settings: Settings,
    conventions: Conventions | None = None,
    resume: Resume | None = None,
) -> Sources:
    """A fitted sensor gives the `conventions` of its fit, and where to `resume`."""
    targets = {name: settings.grades.get(name, []) for name in settings.target}
    if settings.flowsheet:
        if lab is not None:
            raise InputError("A flowsheet's duties and qualities are columns of the process files. Leave out --lab.")
        targets = {}
    reading = Reader(settings, targets, conventions or Conventions(), resume)
    before = copy.deepcopy(reading.conventions) if settings.batch else reading.conventions
    sources = _read_lane(reading, process, lab, settings)
    for lane in range(1, reading.batches.lane_count):
        other = Reader(settings, targets, copy.deepcopy(before), resume, batches=BatchFinder(lane=lane))
        sources.parallel.append(_read_lane(other, process, lab, settings))
        sources.notes += [note for note in other.notes if note not in sources.notes]
    return sources


def _read_lane(reading: Reader, process: Source | None, lab: Source | None, settings: Settings) -> Sources:
    """Read the files or, if their batches overlap, the rows and results of the reader's lane."""
    targets, resume = reading.read(process, lab).targets, reading.resume
    sources = Sources(None, conventions=reading.conventions)
    delay, at_report = None if settings.lab_delay is None else settings.lab_delay.value, settings.stamped_at == "report"
    if lab is not None or reading.lab:  # a journal brings its own results
        table = reading.lab_table(delay, stamped_at_report=at_report)
        sources = Sources(None, table.results, table.columns, table.source, table.zones, reading.conventions)
        sources.lab_errors = table.errors
    if process is not None:
        sources.readings = reading.readings()
        if len(sources.readings):
            sources.zones = {sources.readings.source: sources.readings.zone} | sources.zones
        in_process = [name for name in targets if name not in sources.results and sources.has_column(name)]
        if resume is None:
            _find_reported_targets(reading, sources.readings, in_process)
        if reported := [name for name in in_process if name in reading.conventions.reported_targets]:
            sources.results |= reading.process_results(reported, delay, stamped_at_report=at_report)
            sources.lab_source = sources.lab_source or sources.readings.source
    for name, withdrawn in reading.withdrawn.items():
        if (results := sources.results.get(name)) is not None:
            sources.results[name] = results[~np.isin(results.sampled, withdrawn)]
    sources.notes, sources.targets = reading.notes, list(targets)
    if resume is None:
        tags = (tag for stretch in (*reading.process, *reading.lab) for tag in stretch.tags)
        sources.conventions.units = {tag.name: tag.unit for tag in tags if tag.name in targets and tag.unit}
    return sources


def _find_reported_targets(reading: Reader, readings: Readings, targets: list[str]) -> None:
    """Note which of the process table's `targets` have report times beside them."""
    dated = by_tag([one for one in reading.process if one.reported is not None and (one.reported != BLANK).any()])
    for name in filter(dated.__contains__, targets):
        if not reading.targets[name] and is_held(readings.only([name]).values[:, 0]):
            raise InputError(
                f"{readings.source}: {name!r} is held from row to row, so it is not clear which sample a report time "
                "belongs to. Give the results with --lab, a row for each, or remove the report times and give "
                "--lab-delay."
            )
        reading.conventions.reported_targets[name] = True


def unknown_target(name: str, sources: Sources) -> InputError:
    places = dict.fromkeys([sources.lab_source, sources.readings.source if sources.readings else None])
    files = " and ".join(filter(None, places))
    columns = [*sources.lab_columns, *(sources.readings.names if sources.readings else ())]
    hint = "" if sources.lab_source else " If the results are in another file, give it with --lab."
    message = f"{files}: there is no column {name!r} for the target. {suggest(name, columns)}{hint}"
    if name not in sources.targets:  # a fitted sensor's target, or a flowsheet's duty, cannot be chosen anew
        return InputError(message)
    likely = sources.lab_columns or columns
    likely = sorted(likely, key=lambda column: -SequenceMatcher(None, name.casefold(), column.casefold()).ratio())
    return InputError(
        message,
        question=f"There is no column {name!r} in {files}. Which is the quality to estimate?",
        answers=target_choices(name, sources.targets, likely),
        option="target",
    )
