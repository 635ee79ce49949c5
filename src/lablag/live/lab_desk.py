"""The lab's side of the service: results, operators' acts on them, and how well each sensor is doing."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from lablag.errors import InputError
from lablag.journal.entries import Notice, Reading, Result
from lablag.journal.store import ALWAYS, JournalError
from lablag.live.health import judge
from lablag.live.results import NewResult, as_number, check_text, find_target, is_repeat
from lablag.live.runner import Runner
from lablag.settings import nanoseconds

if TYPE_CHECKING:
    from lablag.live.service import Service

Act = Literal["freeze", "unfreeze", "reset"]

_ANALYZER = "analyzer"


class LabDesk:
    def __init__(self, service: "Service") -> None:
        self._service, self._journal, self._clock = service, service.journal, service.clock
        self.health: dict[tuple[str, str], dict[str, Any]] = {}  # by sensor and target, as `judge` gives it
        self.analyzers: dict[str, set[str]] = {}  # tag: the sensors whose target it was in the process table

    def post(self, sensor: str, results: Sequence[NewResult], source: str) -> dict[str, Any]:
        """Repeats and missing codes are ignored. A result with a report time still to come waits for it."""
        service, entries = self._service, []
        with service.lock:
            runner = service.runner(sensor)
            self._clock.refuse_the_future(one.sampled for one in results)
            self._clock.refuse_the_future(one.reported for one in results if one.reported and source != _ANALYZER)
            last = {(new.target, new.sampled): place for place, new in enumerate(results)}
            with service.writing():
                for place, new in enumerate(results):
                    if entry := self._entry(runner, new, source, is_last=place == last[new.target, new.sampled]):
                        self._journal.add([entry])
                        entries.append(entry)
            runner.accept(entries)
            runner.last_result = self._journal.last_result()
            service.counts["results"] += len(entries)
            self.judge(runner, {one.target for one in entries})
        return {"accepted": len(entries), "ignored": len(results) - len(entries)}

    def _entry(self, runner: Runner, new: NewResult, source: str, *, is_last: bool) -> Result | None:
        target = find_target(new.target, runner.targets)
        check_text(new.who, new.comment)
        if new.reported is not None and new.reported < new.sampled:
            raise InputError("A result's report time is before its sample time. Check that they are not swapped.")
        value, earlier = as_number(new.value, target), self.words(runner.name, target.name, new.sampled)
        if value in runner.missing[target.name] or is_repeat(value, new.reported, earlier, is_last=is_last):
            return None
        now = max(self._clock.now(), new.sampled, *(one.reported + 1 for one in earlier))
        reported = now if new.reported is None else new.reported
        outdated = bool(earlier) and reported < earlier[-1].reported
        waits = outdated or (runner.state.frozen_after is not None and value is not None)
        effective = None if waits else _next_chance(runner, new.reported or new.sampled, earlier)
        times = reported, effective, time.time_ns()
        return Result(runner.name, target.name, new.sampled, value, *times, source, new.who, new.comment)

    def words(self, sensor: str, target: str, sampled: int) -> list[Result]:
        """All that was said of one sample, the word that stands last."""
        return next(iter(self._journal.samples(sensor, target, sampled, sampled, 1)), [])

    def take_analyzers(self, readings: Iterable[Reading]) -> None:
        """As in a table: each value of a sparse target is a result, and each change of a held one."""
        own = [one for one in readings if one.tag in self.analyzers and one.value is not None] if self.analyzers else []
        for stamp, target, value, _ in sorted(own, key=lambda one: one.time):
            for runner in (self._service.runners[name] for name in self.analyzers[target]):
                settings, held = runner.sensor.settings, runner.sensor.fitted.held.get(target)
                sampled = stamp - (delay := nanoseconds(settings.lab_delay)) * (settings.stamped_at == "report")
                if held is not None:
                    newest = self._journal.samples(runner.name, target, -ALWAYS, ALWAYS, 1)
                    since, last = (
                        newest[0][0][2:4] if newest else (runner.sensor.fitted.trained_until - runner.shift, held)
                    )
                    if value == last or sampled <= since:
                        continue
                with suppress(InputError):  # a status word in place of a value
                    self.post(runner.name, [NewResult(sampled, value, target, sampled + delay)], _ANALYZER)

    def reject(self, sensor: str, sampled: int, target: str | None, who: str, comment: str = "") -> None:
        """An operator withdraws a sample's result. Sending the same value again does not bring it back."""
        with self._service.lock:
            name, when = find_target(target, self._service.runner(sensor).targets).name, self._clock.format(sampled)
            _check_operator(who, comment)
            if not (words := self.words(sensor, name, sampled)) or words[-1].value is None:
                raise InputError(f"There is no result of {name!r} sampled at {when} to reject. Check the time.")
            reported = max(self._clock.now(), words[-1].reported + 1)
            self.post(sensor, [NewResult(sampled, None, name, reported, who, comment)], "operator")
            self._service.notice(
                sensor, "reject", f"Rejected the result of {name} sampled at {when}. {comment}".strip(), who
            )

    def act(self, sensor: str, act: Act, who: str, comment: str = "") -> None:
        """Freeze keeps new results from the sensor, unfreeze hands them over, and reset forgets all since the fit."""
        service = self._service
        with service.lock:
            runner, released = service.runner(sensor), {}
            _check_operator(who, comment)
            if sensor in service.failures:
                raise InputError(f"The sensor {sensor!r} has failed, and takes no acts until it runs again.")
            if act == "reset":
                runner.reset()
            elif act == "freeze" and runner.state.frozen_after is None:
                runner.state.frozen_after = runner.last_result
            elif act == "unfreeze" and runner.state.frozen_after is not None:
                for number, one in self._journal.results(sensor, runner.state.frozen_after).items():
                    if one.effective is None and one == (words := self.words(sensor, one.target, one.sampled))[-1]:
                        released[number] = one._replace(effective=_next_chance(runner, one.sampled, words))
                runner.accept(released.values())
                runner.state.frozen_after = None
            try:
                with service.writing():
                    self._journal.take_effect((one.effective or 0, number) for number, one in released.items())
                    self._journal.add([Notice(sensor, time.time_ns(), act, comment, who)])
                    self._journal.add([runner.checkpoint()])
            except JournalError as error:  # its state is ahead of the journal, so it must start again from there
                service.fail(sensor, str(error))
                raise

    def judge(self, runner: Runner, targets: Iterable[str]) -> None:
        for target in targets:
            earlier = self.health.get((runner.name, target))
            found = judge(self._journal, runner.name, runner.targets[target], runner.engine.history.pace.gap)
            self.health[runner.name, target] = found
            for kind in found["warnings"].keys() - earlier["warnings"].keys() if earlier else ():
                self._service.notice(runner.name, kind, found["warnings"][kind])


def _next_chance(runner: Runner, earliest: int, words: list[Result]) -> int:
    """After the sensor's last step, and after every earlier word on the sample."""
    return max(runner.clock + 1, earliest, *(one.effective + 1 for one in words if one.effective is not None))


def _check_operator(who: str, comment: str) -> None:
    check_text(who, comment)
    if not who.strip():
        raise InputError("Say who you are: every act is journalled with a name.")
