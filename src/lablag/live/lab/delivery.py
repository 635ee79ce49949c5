"""Journal one message of lab results, with a notice of each revision and the reason for each result left unused."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lablag._utils.errors import InputError
from lablag.engine.target import Target
from lablag.journal.entries import Notice, Result
from lablag.journal.store import Journal
from lablag.live.clock import PlantClock
from lablag.live.lab import wording
from lablag.live.lab.results import NewResult, as_number, check_name, check_text, find_target
from lablag.live.lab.revisions import (
    ANALYZER,
    FILE,
    FIT,
    LIMS,
    OPERATOR,
    Disposition,
    channel,
    disposition_of,
    is_same,
    originating_entry,
)
from lablag.live.runner import Runner

_MOST_NOTES = 100  # in a reply


def earliest_effective_time(runner: Runner, earliest: int, history: list[Result]) -> int:
    """Give the first time when an entry can count: after the sensor's last step and the sample's earlier entries."""
    return max(runner.clock + 1, earliest, *(one.effective + 1 for one in history if one.effective is not None))


def fit_result_entry(runner: Runner, target: str, sampled: int) -> Result:
    """Make a journal entry of a sample's result in the sensor's fit. It has no value if the fit has none."""
    value, reported = runner.fit_results[target].value(sampled), sampled + runner.targets[target].delay
    return Result(runner.name, target, sampled, value, reported, None, time.time_ns(), FIT, "", "")


@dataclass
class ResultDelivery:
    """Journals one message of lab results for one sensor. It must be used within one transaction."""

    journal: Journal
    clock: PlantClock
    now: Callable[[], int]  # the plant's time
    runner: Runner
    source: str
    redelivered: bool
    entries: list[Result] = field(default_factory=list)  # those that now stand, or stood
    notes: list[str] = field(default_factory=list)  # for the sender

    def take(self, results: Sequence[NewResult]) -> None:
        """Check each result of the message, and journal it or say why it is not used."""
        targets = [find_target(new.target, self.runner.targets) for new in results]
        samples = [(target.name, new.sampled) for target, new in zip(targets, results, strict=True)]
        last = {sample: place for place, sample in enumerate(samples)}
        for place, (new, target) in enumerate(zip(results, targets, strict=True)):
            self._check(new)
            value = as_number(new.value, target)
            # Only a message's last entry for a sample can bring an earlier value back, so it may be sent twice.
            resent = self.redelivered or place != last[samples[place]]
            if not resent and channel(self.source) in (FILE, LIMS):
                resent = not self.journal.record_file_row(self.runner.name, self.source, *samples[place], value)
            self._take(new._replace(who=new.who.strip(), comment=new.comment.strip()), value, target, resent)

    def _check(self, new: NewResult) -> None:
        """Refuse a result with a bad name or comment, or one that was reported before it was sampled."""
        check_text(new.who, new.comment)
        if new.who or self.source == OPERATOR:
            check_name(new.who)
        if new.reported is not None and new.reported < new.sampled:
            raise InputError("A result's report time is before its sample time. Check that they are not swapped.")

    def _take(self, new: NewResult, value: float | None, target: Target, resent: bool) -> None:
        """Compare one result with its sample's earlier entries, and journal it as what it turns out to be."""
        journal, runner = self.journal, self.runner
        history = journal.sample_history(runner.name, target.name, new.sampled)
        now = max(self.now(), new.sampled, *(one.reported + 1 for one in history))
        reported = now if new.reported is None or (history and self.source == OPERATOR) else new.reported
        times = reported, None, time.time_ns()
        entry = Result(runner.name, target.name, new.sampled, value, *times, self.source, new.who, new.comment)
        if not target.grades and value in runner.target_readers[target.name].missing:
            why = wording.unused(entry, Disposition.MISSING_CODE, target, self._when(entry))
            if self.source == OPERATOR:
                raise InputError(why)
            self._tell(why, resent)
            return
        if not history:
            fitted = fit_result_entry(runner, target.name, new.sampled)
            if fitted.value is not None and not is_same(value, fitted.value):
                history = [fitted._replace(reported=min(fitted.reported, reported), arrived=entry.arrived)]
                journal.add(history)
        elif channel(self.source) == channel((standing := originating_entry(history)).source) == FILE:
            # Until the standing result's file is on record, this file may be one that was read before it.
            resent = resent or not journal.has_file_row(runner.name, standing.source, target.name, new.sampled)
        match disposition := disposition_of(new, value, self.source, history, resent):
            case Disposition.NEW:
                self._enter(self._scheduled(entry, new.reported or new.sampled, history), disposition, target, history)
            case Disposition.COMMENT:  # it keeps the value's report time, so that it outranks no correction on its way
                self._enter(entry._replace(reported=history[-1].reported), disposition, target, history)
            case Disposition.REPEAT | Disposition.OUTDATED | Disposition.OVERRULED:
                journal.add([entry] if disposition is Disposition.OUTDATED else [])
                self._tell(wording.unused(entry, disposition, target, self._when(entry)), resent)

    def _scheduled(self, entry: Result, earliest: int, history: list[Result]) -> Result:
        """Set the time at which the sensor takes an entry in. A withdrawal does not wait for a freeze to end."""
        runner, is_value = self.runner, entry.value is not None
        waits = is_value and runner.state.frozen_after is not None
        reasons = {
            wording.METERED: bool(runner.sensor.settings.flowsheet),
            wording.SETTLED: runner.is_too_late(entry.target, entry.sampled),
            wording.FROZEN: waits,
            wording.NOT_COVERED: is_value and not runner.covers(entry.target, entry.sampled),
        }
        if why := next(filter(reasons.get, reasons), None):
            self._note(f"{entry.target} sampled at {self._when(entry)} is recorded, but {why}.")
        return entry if waits else entry._replace(effective=earliest_effective_time(runner, earliest, history))

    def _enter(self, entry: Result, disposition: Disposition, target: Target, history: list[Result]) -> None:
        """Journal an entry that now stands, with a notice if it revises an earlier one."""
        self.journal.add([entry])
        self.entries.append(entry)
        if history:
            before = history[-1] if disposition is Disposition.COMMENT else originating_entry(history)
            self._notice(*wording.revision(before, entry, disposition, target, self._when(entry)), entry.who)

    def _tell(self, why: str, resent: bool) -> None:
        """Say why a result is not used: in the reply and, since a broker or a file gets none, once in a notice."""
        self._note(why)
        if not (resent or self.source == ANALYZER or self.journal.has_notice(self.runner.name, why)):
            self._notice("not used", why, "")

    def _note(self, text: str) -> None:
        """Add a note to the reply for the sender, unless that has very many."""
        if len(self.notes) < _MOST_NOTES:
            self.notes.append(text)

    def _notice(self, kind: str, text: str, who: str) -> None:
        """Journal a notice about the sensor, within the delivery's transaction."""
        self.journal.add([Notice(self.runner.name, self.now(), kind, text, who)])

    def _when(self, entry: Result) -> str:
        """Write an entry's sample time for a message."""
        return self.clock.format(entry.sampled)
