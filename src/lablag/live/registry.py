"""The sensors in service: which of them run, which have failed, and which tags each reads."""

import time

from lablag._utils.errors import InputError, suggest
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.runner import Runner


class UnknownSensorError(InputError):
    """A request names a sensor that the settings do not have."""


class SensorRegistry:
    """The service's sensors, by name and by the tags that they read. The service's lock must be held to change it."""

    def __init__(self, config: PlantConfig, clock: PlantClock) -> None:
        self._config, self._clock = config, clock
        self.runners: dict[str, Runner] = {}
        self.failures: dict[str, str] = {}  # by sensor: why it is not running
        self.by_tag: dict[str, list[Runner]] = {}  # those that read the tag as an input
        self.analyzers: dict[str, set[str]] = {}  # by tag: the sensors whose target it was in the process table

    def now(self) -> int:
        """Give the plant's time. A replay that has had no reading yet stands where its sensors do."""
        if self._config.clock == "wall" or not self.runners:
            return time.time_ns()
        return max(self._clock.now(), *(runner.clock for runner in self.runners.values()))

    def runner(self, sensor: str) -> Runner:
        """Give a sensor's runner, or raise an error that says why it has none."""
        if sensor not in (names := self._config.sensors):
            raise UnknownSensorError(f"There is no sensor {sensor[:64]!r}. {suggest(sensor[:64], names)}")
        if sensor not in self.runners:
            raise InputError(f"The sensor {sensor!r} is not running: {self.failures.get(sensor, 'it is starting')}")
        return self.runners[sensor]

    def add(self, runner: Runner) -> None:
        """Register a runner, in place of any earlier one of its name."""
        for tag in self.runners[runner.name].assembly.columns if runner.name in self.runners else ():
            self.by_tag[tag][:] = [one for one in self.by_tag[tag] if one.name != runner.name]
        self.runners[runner.name] = runner
        self.failures.pop(runner.name, None)
        for tag in runner.assembly.columns:
            self.by_tag.setdefault(tag, []).append(runner)
        self.analyzers = {tag: rest for tag, names in self.analyzers.items() if (rest := names - {runner.name})}
        for target in runner.sensor.fitted.held:
            self.analyzers.setdefault(target, set()).add(runner.name)
