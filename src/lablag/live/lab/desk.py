"""The lab desk, through which every result and every act of an operator reaches a sensor."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from lablag._utils.errors import InputError
from lablag.journal.entries import Adaptation, Notice, Reading, Result
from lablag.journal.store import JournalError
from lablag.live.clock import PlantClock
from lablag.live.lab.batches import batch_log, in_its_batch
from lablag.live.lab.delivery import ResultDelivery, earliest_effective_time
from lablag.live.lab.health import assess_health
from lablag.live.lab.results import NewResult, as_new_results, as_number, check_name, check_text, find_target
from lablag.live.lab.revisions import ANALYZER, OPERATOR, originating_entry
from lablag.live.recorder import Recorder
from lablag.live.registry import SensorRegistry
from lablag.live.runner import Runner
from lablag.readers.lab.analyzers import analyzer_results
from lablag.timeline.clock import LONG_AGO

Act = Literal["freeze", "unfreeze", "reset", "confirm"]


class LabDesk:
    """Takes lab results and operators' acts for the running sensors, and keeps track of each sensor's health."""

    def __init__(self, sensors: SensorRegistry, recorder: Recorder, clock: PlantClock) -> None:
        self.sensors, self.recorder, self.clock, self._journal = sensors, recorder, clock, recorder.journal
        self.health: dict[tuple[str, str], dict[str, Any]] = {}  # by sensor and target, as `assess_health` gives it

    def post(
        self, sensor: str, results: Sequence[NewResult], source: str, *, redelivered: bool = False
    ) -> dict[str, Any]:
        """Take all of the results, or none. The receipt's `notes` say why one that is not known already is not used.

        A message that is known to be `redelivered`, as a broker's retained one is, brings no earlier value back.
        """
        with self.recorder.lock:
            runner = self.sensors.runner(sensor)
            if any(one.batch is not None for one in results):
                log = batch_log(runner, self._journal)
                results = [in_its_batch(one, log) for one in results]
            self.clock.check_not_future(one.sampled for one in results)
            self.clock.check_not_future(one.reported for one in results if one.reported and source != ANALYZER)
            delivery = ResultDelivery(self._journal, self.clock, self.sensors.now, runner, source, redelivered)
            with self.recorder.writing():
                delivery.take(results)
            entries = delivery.entries
            if entries and source != ANALYZER:
                self._journal.flush()
            runner.accept(entries)
            runner.last_result = self._journal.last_result()
            self.recorder.counts["results"] += len(entries)
            self.update_health(runner, {one.target for one in entries})
        receipt: dict[str, Any] = {"accepted": len(entries), "ignored": len(results) - len(entries)}
        return receipt | ({"notes": delivery.notes} if delivery.notes else {})

    def take_analyzers(self, readings: Iterable[Reading]) -> set[tuple[int, str]]:
        """Post the results among readings of analyzers, and give the stamp and tag of each that was taken.

        As in a table, each value of a sparse target is a result, and each change of a held one. A server's history may
        hold any of them again.
        """
        taken = set()
        own = [one for one in readings if one.tag in self.sensors.analyzers and one.value is not None]
        for reading in sorted(own, key=lambda one: one.time):
            for name in self.sensors.analyzers[reading.tag]:
                with suppress(InputError):  # such as a status word in place of a grade
                    results = self._analyzer_results(self.sensors.runners[name], reading)
                    if results and self.post(name, results, ANALYZER, redelivered=True)["accepted"]:
                        taken.add((reading.time, reading.tag))
        return taken

    def _analyzer_results(self, runner: Runner, reading: Reading) -> list[NewResult]:
        """Give the result that an analyzer's reading brings, if any, by the readers' rule for a column of results."""
        target, fitted = runner.targets[reading.tag], runner.sensor.fitted
        reader, held, since = runner.target_readers[target.name], fitted.held.get(target.name), LONG_AGO
        number = as_number(reading.value, target) if target.grades else reader.read(reading.value)
        if held is not None:
            since = fitted.trained_until - runner.shift
            for first, *_ in self._journal.samples(runner.name, target.name, since + 1, most=1):
                since, held = first.sampled, math.nan if first.value is None else first.value
        found = analyzer_results(np.array([reading.time]), np.array([number]), held, runner.sensor.settings)
        return as_new_results(found[found.sampled > since], target)

    def reject(self, sensor: str, sampled: int, target: str | None, who: str, comment: str = "") -> None:
        """Withdraw a result for an operator, even one of the fit. Only an operator can bring its value back."""
        with self.recorder.lock:
            runner = self.sensors.runner(sensor)
            name = find_target(target, runner.targets).name
            revisions = self._journal.sample_history(sensor, name, sampled)
            if (revisions[-1].value if revisions else runner.fit_results[name].value(sampled)) is None:
                when = self.clock.format(sampled)
                raise InputError(f"There is no result of {name!r} sampled at {when} to reject. Check the time.")
            self.post(sensor, [NewResult(sampled, None, name, None, who, comment)], OPERATOR)

    def act(self, sensor: str, act: Act, who: str, comment: str = "") -> None:
        """Carry out an operator's act, and journal it.

        Freeze keeps new results from the sensor, unfreeze hands them over, and reset forgets all since the fit. Confirm
        vouches for the results of an unconfirmed shift.
        """
        with self.recorder.lock:
            runner, released = self.sensors.runner(sensor), {}
            check_text(who, comment)
            check_name(who)
            if sensor in self.sensors.failures:
                raise InputError(f"The sensor {sensor!r} has failed, and takes no acts until it runs again.")
            if act == "confirm" and not runner.engine.confirm_shifts():
                raise InputError(f"No shift in the results of {sensor!r} is waiting to be confirmed.")
            state = runner.state
            if act == "unfreeze" and state.frozen_after is not None:
                released = self._waiting(runner, state.frozen_after)
                runner.accept(released.values())
            adaptation = Adaptation(sensor, state.frozen_after, state.reset_after).after(act, runner.last_result)
            state.frozen_after, state.reset_after = adaptation.frozen_after, adaptation.reset_after
            if act == "reset":
                runner.reset(self._journal)
            try:
                with self.recorder.writing():
                    self._journal.take_effect((one.effective or 0, number) for number, one in released.items())
                    self._journal.add([Notice(sensor, self.sensors.now(), act, comment, who.strip())])
                    self._journal.add([adaptation])
                    self._journal.add([runner.checkpoint()])
            except JournalError as error:  # its state is ahead of the journal, so it must start again from there
                self.recorder.fail(sensor, str(error))
                raise
            self._journal.flush()

    def _waiting(self, runner: Runner, frozen_after: int) -> dict[int, Result]:
        """Give the results that a freeze has held back and that still stand, by number, with their effective times."""
        waiting = {}
        for number, one in self._journal.results(runner.name, frozen_after).items():
            revisions = self._journal.sample_history(runner.name, one.target, one.sampled)
            if one.effective is None and one == originating_entry(revisions):
                waiting[number] = one._replace(effective=earliest_effective_time(runner, one.sampled, revisions))
        return waiting

    def update_health(self, runner: Runner, targets: Iterable[str]) -> None:
        """Assess these targets of a sensor again, and journal a notice of each new warning."""
        for target in targets:
            earlier = self.health.get((runner.name, target))
            gap, starts = runner.engine.gap, runner.engine.history.starts
            found = assess_health(self._journal, runner.name, runner.targets[target], gap, starts)
            self.health[runner.name, target] = found
            for kind in found["warnings"].keys() - earlier["warnings"].keys() if earlier else ():
                self.recorder.notice(runner.name, kind, found["warnings"][kind])
