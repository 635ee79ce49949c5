"""The lab's side of the service: results, operators' acts on them, and how well each sensor is doing."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from lablag._utils.errors import InputError
from lablag.journal.entries import Adaptation, Notice, Reading, Result
from lablag.journal.store import ALWAYS, JournalError
from lablag.live.lab.delivery import Delivery, next_chance
from lablag.live.lab.health import judge
from lablag.live.lab.results import NewResult, check_name, check_text, find_target
from lablag.live.lab.revisions import ANALYZER, OPERATOR, author
from lablag.live.runner import Runner
from lablag.options.settings import nanoseconds

if TYPE_CHECKING:
    from lablag.live.service import Service

Act = Literal["freeze", "unfreeze", "reset", "confirm"]


class LabDesk:
    def __init__(self, service: "Service") -> None:
        self._service, self._journal, self._clock = service, service.journal, service.clock
        self.health: dict[tuple[str, str], dict[str, Any]] = {}  # by sensor and target, as `judge` gives it
        self.analyzers: dict[str, set[str]] = {}  # tag: the sensors whose target it was in the process table

    def post(
        self, sensor: str, results: Sequence[NewResult], source: str, *, redelivered: bool = False
    ) -> dict[str, Any]:
        """Take all of the results, or none. The receipt's `notes` say why one that is not known already is not used.

        A message that is known to be `redelivered`, as a broker's retained one is, brings no earlier value back.
        """
        service = self._service
        with service.lock:
            runner = service.runner(sensor)
            self._clock.refuse_the_future(one.sampled for one in results)
            self._clock.refuse_the_future(one.reported for one in results if one.reported and source != ANALYZER)
            delivery = Delivery(service, runner, source, redelivered)
            with service.writing():
                delivery.take(results)
            entries = delivery.entries
            if entries and source != ANALYZER:
                self._journal.flush()
            runner.accept(entries)
            runner.last_result = self._journal.last_result()
            service.counts["results"] += len(entries)
            self.judge(runner, {one.target for one in entries})
        receipt: dict[str, Any] = {"accepted": len(entries), "ignored": len(results) - len(entries)}
        return receipt | ({"notes": delivery.notes} if delivery.notes else {})

    def words(self, sensor: str, target: str, sampled: int) -> list[Result]:
        """All that was said of one sample, the word that stands last."""
        return next(iter(self._journal.samples(sensor, target, sampled, sampled, 1)), [])

    def take_analyzers(self, readings: Iterable[Reading]) -> set[tuple[int, str]]:
        """As in a table: each value of a sparse target is a result, and each change of a held one.

        Gives the stamp and tag of each that was taken. A server's history may hold any of them again.
        """
        taken = set()
        own = [one for one in readings if one.tag in self.analyzers and one.value is not None] if self.analyzers else []
        for stamp, target, value, _ in sorted(own, key=lambda one: one.time):
            for runner in (self._service.runners[name] for name in self.analyzers[target]):
                settings, held = runner.sensor.settings, runner.sensor.fitted.held.get(target)
                sampled = stamp - (delay := nanoseconds(settings.lab_delay)) * (settings.stamped_at == "report")
                if held is not None:
                    trained_until = runner.sensor.fitted.trained_until - runner.shift
                    newest = self._journal.samples(runner.name, target, trained_until + 1, ALWAYS, 1)
                    since, last = newest[0][0][2:4] if newest else (trained_until, held)
                    if value == last or sampled <= since:
                        continue
                with suppress(InputError):  # a status word in place of a value
                    result = NewResult(sampled, value, target, sampled + delay)
                    if self.post(runner.name, [result], ANALYZER, redelivered=True)["accepted"]:
                        taken.add((stamp, target))
        return taken

    def reject(self, sensor: str, sampled: int, target: str | None, who: str, comment: str = "") -> None:
        """An operator withdraws a result, which may be one of the fit. Only an operator can bring its value back."""
        with self._service.lock:
            runner = self._service.runner(sensor)
            name = find_target(target, runner.targets).name
            words = self.words(sensor, name, sampled)
            if (words[-1].value if words else runner.fit_results[name].value(sampled)) is None:
                when = self._clock.format(sampled)
                raise InputError(f"There is no result of {name!r} sampled at {when} to reject. Check the time.")
            self.post(sensor, [NewResult(sampled, None, name, None, who, comment)], OPERATOR)

    def act(self, sensor: str, act: Act, who: str, comment: str = "") -> None:
        """Carry out an operator's act, and journal it.

        Freeze keeps new results from the sensor, unfreeze hands them over, and reset forgets all since the fit. Confirm
        vouches for the results of an unconfirmed shift.
        """
        service = self._service
        with service.lock:
            runner, released = service.runner(sensor), {}
            check_text(who, comment)
            check_name(who)
            if sensor in service.failures:
                raise InputError(f"The sensor {sensor!r} has failed, and takes no acts until it runs again.")
            if act == "confirm" and not runner.confirm_shift():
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
                with service.writing():
                    self._journal.take_effect((one.effective or 0, number) for number, one in released.items())
                    self._journal.add([Notice(sensor, service.now(), act, comment, who.strip())])
                    self._journal.add([adaptation])
                    self._journal.add([runner.checkpoint()])
            except JournalError as error:  # its state is ahead of the journal, so it must start again from there
                service.fail(sensor, str(error))
                raise
            self._journal.flush()

    def _waiting(self, runner: Runner, frozen_after: int) -> dict[int, Result]:
        """The values that a freeze has held back and that still stand, by number, each with its time to count."""
        waiting = {}
        for number, one in self._journal.results(runner.name, frozen_after).items():
            if one.effective is None and one == author(words := self.words(runner.name, one.target, one.sampled)):
                waiting[number] = one._replace(effective=next_chance(runner, one.sampled, words))
        return waiting

    def judge(self, runner: Runner, targets: Iterable[str]) -> None:
        for target in targets:
            earlier = self.health.get((runner.name, target))
            found = judge(self._journal, runner.name, runner.targets[target], runner.gap)
            self.health[runner.name, target] = found
            for kind in found["warnings"].keys() - earlier["warnings"].keys() if earlier else ():
                self._service.notice(runner.name, kind, found["warnings"][kind])
