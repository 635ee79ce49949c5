"""What the service can be asked, as JSON with ISO 8601 times. A graded target's values are its grades' words."""

import copy
import math
from dataclasses import asdict, replace
from typing import Any

from lablag.engine.target import Target
from lablag.errors import InputError
from lablag.journal.entries import Estimate
from lablag.journal.store import ALWAYS
from lablag.live.results import find_target
from lablag.live.service import Service
from lablag.sensor.explanation import explain
from lablag.sensor.sources import Sources
from lablag.timeline.clock import SECOND


def _value(number: float | None, target: Target) -> float | str | None:
    return target.grades[int(number) - 1] if target.grades and number is not None else number


def shown(service: Service, one: Estimate) -> dict[str, Any]:
    target = service.runners[one.sensor].targets[one.target]
    values = {name: _value(getattr(one, name), target) for name in ("estimate", "lower", "upper")}
    times = {
        "time": service.clock.format(one.time),
        "published": service.clock.format(one.published) if one.published else None,
    }
    return one._asdict() | values | times


def overview(service: Service) -> dict[str, Any]:
    """Every sensor at a glance."""
    with service.lock:
        current = {(one.sensor, one.target): one for one in service.current()}
        sensors = []
        for name, config in service.config.sensors.items():
            runner, targets = service.runners.get(name), []
            for target in runner.targets.values() if runner else ():
                limits = [
                    end if math.isfinite(end) else None for end in config.specification.get(target.name, [math.inf] * 2)
                ]
                health = service.health[name, target.name]
                about = {"grades": list(target.grades), "coverage": target.coverage, "specification": limits}
                targets.append(
                    shown(service, current[name, target.name])
                    | about
                    | {"health": health | {"warnings": list(health["warnings"].values())}}
                )
            sensors.append(
                {
                    "name": name,
                    "failure": service.failures.get(name),
                    "version": runner and runner.version,
                    "frozen": bool(runner and runner.state.frozen_after is not None),
                    "period_s": runner and runner.assembly.period / SECOND,
                    "tags": list(runner.assembly.columns) if runner else [],
                    "targets": targets,
                }
            )
        plant = {
            "name": service.config.name,
            "timezone": service.config.timezone,
            "journal_error": service.journal_error,
        }
        now = max(service.clock.now(), *(runner.clock for runner in service.runners.values()))
        return plant | {"time": service.clock.format(now), "connections": dict(service.connections), "sensors": sensors}


def history(
    service: Service, sensor: str, target: str | None, since: int | None, until: int | None, most: int
) -> dict[str, Any]:
    """The newest `most` estimates and samples between two times. A withdrawn sample's `value` is None."""
    with service.lock:
        found = find_target(target, service.runner(sensor).targets)
        span = sensor, found.name, -ALWAYS if since is None else since, ALWAYS if until is None else until, most
        estimates, samples = service.journal.estimates(*span), service.journal.samples(*span)
    results = [
        {
            "sampled": service.clock.format(words[-1].sampled),
            "reported": service.clock.format(words[-1].reported),
            "value": _value(words[-1].value, found),
            "earlier_values": [_value(one.value, found) for one in words[:-1]],
            **{name: getattr(words[-1], name) for name in ("source", "who", "comment")},
        }
        for words in samples
    ]
    return {"target": found.name, "estimates": [shown(service, one) for one in estimates], "results": results}


def notices(service: Service, sensor: str, most: int) -> list[dict[str, Any]]:
    with service.lock:
        if sensor not in service.config.sensors:
            service.runner(sensor)
        return [
            one._asdict() | {"time": service.clock.format(one.time)} for one in service.journal.notices(sensor, most)
        ]


def explanation(service: Service, sensor: str, target: str | None, at: int | None, since: int | None) -> dict[str, Any]:
    """As `lablag explain --json`, of the engine's estimate before any ramp or hold. By default, of the last step."""
    with service.lock:
        runner = service.runner(sensor)
        name = find_target(target, runner.targets).name
        if name not in runner.latest:
            raise InputError(f"The sensor {sensor!r} has given no estimate yet, so there is nothing to explain.")
        fitted = replace(runner.sensor.fitted, engine=copy.deepcopy(runner.engine))
    at = int(fitted.engine.history.times[-1]) if at is None else at + runner.shift
    [found] = explain(
        fitted, Sources(None), runner.sensor.settings, name, [at], None if since is None else since + runner.shift
    )

    def plant_time(text: str | None) -> str | None:
        return text and service.clock.format(service.clock.parse(text if fitted.zone else f"{text}Z") - runner.shift)

    return asdict(found) | {"time": plant_time(found.time), "since": plant_time(found.since)}
