"""The instrument desk, which takes engineers' acts on a sensor's tags and notices changes in their health."""

import copy
from contextlib import suppress

import numpy as np

from lablag._utils.errors import InputError, some
from lablag.journal.entries import Notice, NoticedHealth, TagAct, TagActKind
from lablag.journal.store import JournalError
from lablag.live.clock import PlantClock
from lablag.live.lab.results import check_name, check_text
from lablag.live.recorder import Recorder, log
from lablag.live.registry import SensorRegistry
from lablag.live.runner import Runner, carry_out
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.health import ShownFaults, health_in_words
from lablag.timeline.clock import LONG_AGO

_LASTS, _PAUSE = 6, 30  # periods: before a change is noticed, and between two notices of one tag
_MOST_NAMED = 8
_SOUND = health_in_words(Fault.NONE)
# These pass by themselves, or are no fault of the instrument.
_PASSING = Fault.SPIKING, Fault.JUMPED, Fault.OUTSIDE_THE_TRAINING_REGION, Fault.DISAGREES


class InstrumentDesk:
    """Takes tags out of service, puts them back and sets their valid ranges, and journals their lasting faults."""

    def __init__(self, sensors: SensorRegistry, recorder: Recorder, clock: PlantClock) -> None:
        self._sensors, self._recorder, self._clock, self._journal = sensors, recorder, clock, recorder.journal
        self._noticed: dict[str, dict[str, NoticedHealth]] = {}  # by sensor and tag, as the journal has it
        self._settled: dict[str, ShownFaults] = {}  # by sensor: faults of which there is nothing more to say

    def act(
        self,
        sensor: str,
        kind: TagActKind,
        tag: str,
        who: str,
        comment: str = "",
        ends: tuple[float | None, float | None] = (None, None),
    ) -> None:
        """Journal an engineer's act on a tag, and carry it out from the next step on. `ends` are a valid range's."""
        with self._recorder.lock:
            runner = self._sensors.runner(sensor)
            check_text(tag, who, comment)
            check_name(who)
            if sensor in self._sensors.failures:
                raise InputError(f"The sensor {sensor!r} has failed, and takes no acts until it runs again.")
            act = TagAct(sensor, runner.clock, kind, tag, *ends)
            carry_out(act, copy.deepcopy(runner.engine.inputs))  # so that one which is refused is not journalled
            low, high = ("its learned end" if end is None else f"{end:.12g}" for end in ends)
            text = f"{tag}{f', {low} to {high}' * (kind == 'valid range')}{f': {comment}' * bool(comment)}"
            with self._recorder.writing():
                self._journal.add([act])
                self._journal.add([Notice(sensor, self._sensors.now(), kind, text, who.strip())])
                if kind != "valid range":  # it starts with a clean record, and the act is notice enough of that
                    self._journal.add([NoticedHealth(sensor, tag, _SOUND, LONG_AGO)])
            self._noticed.pop(sensor, None)
            self._settled.pop(sensor, None)
            runner.take_tag_acts(self._journal.tag_acts(sensor, runner.state.last_tag_act))
            self._journal.flush()

    def watch(self, runner: Runner) -> None:
        """Journal one notice for the tags that have come into or out of a lasting fault since their last one."""
        if self._settled.get(runner.name) is runner.shown:
            return
        if runner.name not in self._noticed:
            self._noticed[runner.name] = self._journal.noticed_health(runner.name)
        noticed, shown, now, period = self._noticed[runner.name], runner.shown, runner.last_step, runner.engine.period
        if not (noticed or shown.faults.any()):
            self._settled[runner.name] = shown
            return
        changes: list[NoticedHealth] = []
        groups: dict[tuple[str, int], list[str]] = {}
        for place in np.flatnonzero(shown.since - runner.shift <= now - _LASTS * period).tolist():
            tag, fault = runner.engine.inputs.tags[place].name, int(shown.faults[place])
            health, last = _SOUND if fault in _PASSING else health_in_words(fault), noticed.get(tag)
            is_news = health != last.health and now - last.time >= _PAUSE * period if last else health != _SOUND
            if is_news and fault != Fault.OUT_OF_SERVICE:
                changes.append(NoticedHealth(runner.name, tag, health, now))
                groups.setdefault((health, int(shown.since[place]) - runner.shift), []).append(tag)
        newest = max([int(shown.since.max()) - runner.shift, *(one.time for one in noticed.values())])
        if not changes and now - newest >= _PAUSE * period:
            self._settled[runner.name] = shown
        if changes:
            parts = [
                f"{health} since {self._clock.format(since)}: {some(tags, _MOST_NAMED)}"
                for (health, since), tags in groups.items()
            ]
            text = some(parts, _MOST_NAMED, "; ")
            with suppress(JournalError):
                with self._recorder.writing():
                    self._journal.add(changes)
                    self._journal.add([Notice(runner.name, self._sensors.now(), "input", text)])
                noticed |= {one.tag: one for one in changes}
                log.warning("%s, input: %r", runner.name, text)
