"""Read what a sensor did from its journal, without changing the journal or holding up its service."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError
from lablag.auditing.record import PublishedRun, SensorRecord, TargetRecord
from lablag.auditing.terms import AuditTerms, given_for
from lablag.auditing.versions import UNBOUNDED, Installation, describe_version, files_by_version
from lablag.engine.status import STATUS_WORDS, Status
from lablag.journal.entries import InstalledVersion, Result
from lablag.journal.store import ALWAYS, Journal
from lablag.options.settings import Settings
from lablag.sensor import SoftSensor, load
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.batches import batch_starts, names_batches
from lablag.timeline.clock import DAY, SECOND, format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling

_LEAD_IN = 90 * DAY  # of readings before the period, from which the PLS baseline learns and a replay starts


@dataclass
class JournalReader:
    """Reads the records of a journal's sensors, one at a time."""

    journal: Journal
    terms: AuditTerms
    zone: str
    trust: str | Sequence[str]
    _opened: dict[str, SoftSensor | None] = field(default_factory=dict)  # by version, for the sensor being read

    @cached_property
    def _newest(self) -> int:
        """The time of the plant's newest estimate. A sensor that fell silent earlier was without one until then."""
        targets = ((sensor, name) for sensor, entry in self.journal.sensors().items() for name in entry.grades)
        return max((span[1] for key in targets if (span := self.journal.estimated_span(*key))), default=0)

    @cached_property
    def _beside(self) -> dict[str, Path]:
        """The sensors' files in the journal's folder, by version. They serve an old journal, and one that has moved."""
        return files_by_version(sorted(self.journal.path.parent.glob("*.lablag")))

    def record(self, sensor: str) -> SensorRecord | None:
        """Read one sensor's record, or give None if it was not yet in service in the period."""
        journal, self._opened = self.journal, {}
        notes: list[str] = []
        with journal.reading():
            entry = journal.sensors()[sensor]
            found = (self._target(sensor, name, tuple(grades), notes) for name, grades in entry.grades.items())
            if not (targets := list(filter(None, found))):
                return None
            since, until = min(one.since for one in targets), max(one.until for one in targets)
            steps = journal.steps(sensor, since - _LEAD_IN, until=until)
            last = ALWAYS if self.terms.until is None else until  # an act may come after the newest estimate
            notices = [one for one in journal.notices(sensor, -1)[::-1] if since <= one.time < last]

        def saved() -> Iterator[tuple[FittedSensor, int]]:
            """Open the versions that ran in the period, newest first."""
            for version in dict.fromkeys(targets[0].published.versions[::-1]):
                known = targets[0].versions.get(version)
                if opened := self._open(version, known.file if known else "", notes):
                    yield opened.fitted, 0 if opened.fitted.zone else entry.shift

        inputs = frozenset(name for table in steps for name in table.names)
        return SensorRecord(sensor, self.zone, targets, steps, inputs, saved, notices, notes, _batch_starts(steps))

    def _target(self, sensor: str, name: str, grades: tuple[str, ...], notes: list[str]) -> TargetRecord | None:
        """Read one target's record, or give None if the period ends before its oldest estimate."""
        journal, (asked_since, asked_until) = self.journal, self.terms.period(self.zone)
        if not (span := journal.estimated_span(sensor, name)):
            return None
        since = span[0] if asked_since is None else max(span[0], asked_since)
        # A service that was down at the period's end must not shorten it, but the future is no outage.
        until = self._newest + 1 if asked_until is None else min(asked_until, max(self._newest + 1, time.time_ns()))
        if since >= until:
            return None
        if asked_since is not None and asked_since < since:
            notes.append(
                f"The journal's oldest estimate is of {format_time(since, self.zone)}, so the audit starts there."
            )
        entries = journal.versions(sensor, name)
        before = journal.estimates(
            sensor, name, -ALWAYS, since - max((one.sample_span for one in entries), default=0), 1
        )
        published = self._published(sensor, name, before[0].time if before else span[0], until - 1)
        versions = {one.version: one for one in entries} | {
            one.version: one for one in entries if one.after < until - 1
        }
        for version in set(published.versions) - versions.keys():
            if opened := self._open(version, "", notes):
                placed = Installation(
                    sensor, version, since, "", opened.fitted.engine.gap, opened.settings.specification
                )
                versions[version] = describe_version(opened.fitted, name, placed)
        if not (described := versions.get(published.versions[-1])):
            described = _assumed(sensor, name, published)
            notes.append(
                f"The journal does not describe version {described.version}, and its file is not beside the journal. "
                f"So its backtest is unknown, and its interval is taken to be one of {described.coverage:.0%}."
            )
        if until - span[1] > max(described.stale_after, described.period) + 1:
            notes.append(f"Its newest estimate is of {format_time(span[1], self.zone)}. It has had none since.")
        ran = [one for one in entries if one.after < until - 1]
        in_force = [one for one in ran if one.after < since][-1:] + [one for one in ran if one.after >= since]
        recorded = [(one.specification_low, one.specification_high) for one in (described, *entries[-1:])]
        given = given_for(self.terms.specifications, sensor, name)
        if not given and len({(one.specification_low, one.specification_high) for one in in_force}) > 1:
            notes.append(f"The specification of {name} changed in the period. The latest is applied to all of it.")
        specification = given or next((ends for ends in recorded if ends != UNBOUNDED), None)
        samples = journal.samples(sensor, name, until=until - 1)
        results, told = _standing(samples)
        revised = _revised([one for one in samples if one[0].sampled >= since])
        return TargetRecord(
            name, grades, since, until, published, results, told, revised, described, versions, specification
        )

    def _published(self, sensor: str, name: str, first: int, last: int) -> PublishedRun:
        """Read a target's estimates a block at a time, with each text held once, so that years of them fit."""
        blocks, codes = [], {word: code for code, word in enumerate(STATUS_WORDS)}
        for block in self.journal.estimate_blocks(sensor, name, first, last):
            times, *numbers, words, reasons, versions = zip(*block, strict=True)
            status = np.array([codes[word] for word in words], np.int8)
            shown = np.where(status == Status.BAD, np.nan, np.array(numbers, float))
            texts = (np.array(list(map(sys.intern, column)), object) for column in (reasons, versions))
            blocks.append((np.array(times, np.int64), *shown, status, *texts))
        return PublishedRun(*map(np.concatenate, zip(*blocks, strict=True)))

    def _open(self, version: str, file: str, notes: list[str]) -> SoftSensor | None:
        """Open a version's file, from where it was installed or from beside the journal, if it is still there."""
        if version not in self._opened:
            self._opened[version], places = None, []
            with suppress(ValueError):  # a path of another operating system may have no name here
                places = [Path(file), Path(file).with_suffix(f".previous{Path(file).suffix}")]
            if path := files_by_version(places).get(version) or self._beside.get(version):
                try:
                    self._opened[version] = load(path, trust=self.trust)
                except InputError as error:
                    notes.append(str(error))
        return self._opened[version]


def _batch_starts(tables: list[Readings]) -> Times | None:
    """Find when each batch on record began, or give None for a continuous process."""
    columns = [table.only([tag.name]) for table in tables for tag in table.tags if names_batches(tag)]
    if not columns:
        return None
    times, values = np.concatenate([one.times for one in columns]), np.concatenate([one.values for one in columns])
    return batch_starts(Readings(times, values, columns[0].tags), columns[0].names[0], SECOND)


def _assumed(sensor: str, name: str, published: PublishedRun) -> InstalledVersion:
    """Describe a version of which nothing is known but its estimates."""
    pace = Sampling.of(published.times) if len(published.times) > 1 else Sampling(SECOND, SECOND)
    coverage, version = Settings.model_fields["coverage"].default, published.versions[-1]
    return InstalledVersion(
        sensor, name, version, 0, "", pace.period, pace.gap, 0, coverage, "", *UNBOUNDED, *UNBOUNDED
    )


def _standing(samples: list[list[Result]]) -> tuple[LabResults, Times]:
    """Give the result that stands for each sample, and the first time when the sensor can have known a value of it."""
    kept = [[one for one in entries if one.value is not None] for entries in samples if entries[-1].value is not None]
    results = LabResults(
        np.array([entries[0].sampled for entries in kept], np.int64),
        np.array([entries[0].reported for entries in kept], np.int64),
        np.array([entries[-1].value for entries in kept], float),
    )
    told = [min(one.effective or one.reported for one in entries) for entries in kept]
    return results, np.array(told, np.int64)


def _revised(samples: list[list[Result]]) -> dict[str, int]:
    """Count the samples that stand with another value than they once had, and those that were withdrawn."""
    values = [[one.value for one in entries] for entries in samples]
    return {
        "corrected": sum(one[-1] is not None and len(set(one) - {None}) > 1 for one in values),
        "withdrawn": sum(one[-1] is None for one in values),
    }
