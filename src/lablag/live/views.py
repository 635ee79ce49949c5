"""Answer queries about the service, as JSON with ISO 8601 times. A graded target's values are its grades' names."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from lablag._utils.errors import InputError
from lablag.engine.target import Target
from lablag.journal.entries import Estimate, Result, Value
from lablag.journal.store import ALWAYS
from lablag.live.lab.delivery import fit_result_entry
from lablag.live.lab.plausibility import doubts_about
from lablag.live.lab.results import as_number, find_target
from lablag.live.lab.revisions import is_same
from lablag.live.runner import Runner
from lablag.live.service import Service
from lablag.preprocessing.health import input_health
from lablag.preprocessing.sources import Sources
from lablag.sensor.explaining.explanation import explain
from lablag.timeline.clock import SECOND, format_index, to_index
from lablag.timeline.readings import grade_word


def _value(number: float | None, target: Target) -> float | str | None:
    """Give a target's value as JSON shows it: the name of its grade, or else the number."""
    return grade_word(number, target.grades) or number


def _times(service: Service, stamps: list[int]) -> list[str]:
    """Write many times in the plant's zone at once, which is far quicker than one by one."""
    return format_index(to_index(np.array(stamps, np.int64), service.config.timezone)) if stamps else []


def time_span(since: int | None, until: int | None) -> tuple[int, int]:
    """Give the span between two times, of which either may be left open."""
    return -ALWAYS if since is None else since, ALWAYS if until is None else until


def estimates_json(service: Service, estimates: Sequence[Estimate]) -> list[dict[str, Any]]:
    """Convert estimates to JSON."""
    times = _times(service, [one.time for one in estimates])
    published = _times(service, [one.published for one in estimates])
    forecast_times = iter(_times(service, [one.forecast_time for one in estimates if one.forecast_time is not None]))
    found = []
    for one, time, sent in zip(estimates, times, published, strict=True):
        target = service.runners[one.sensor].targets[one.target]
        values: dict[str, Any] = {name: _value(getattr(one, name), target) for name in ("estimate", "lower", "upper")}
        if target.lab_error and one.estimate is not None:
            bounds = target.true_interval(np.array(one.estimate), np.array([one.lower, one.upper], float))
            values |= zip(("true_lower", "true_upper"), bounds.tolist(), strict=True)
        values["sample_advised"] = bool(one.sample_advised)
        shown = one._asdict() | values | {"time": time, "published": sent if one.published else None}
        if one.forecast_time is not None:
            found.append(shown | {"forecast_time": next(forecast_times)})
        else:
            absent = "forecast_time" if service.runners[one.sensor].engine.inputs.batches else "forecast"
            found.append({name: value for name, value in shown.items() if not name.startswith(absent)})
    return found


def overview(service: Service) -> dict[str, Any]:
    """Describe the plant, its connections, and each sensor with its current estimates and health."""
    with service.lock:
        current = {(one["sensor"], one["target"]): one for one in estimates_json(service, service.current())}
        sensors = []
        for name in service.config.sensors:
            runner, targets = service.runners.get(name), []
            for target in runner.targets.values() if runner else ():
                limits = runner.specifications.get(target.name, [math.inf] * 2) if runner else []
                health = service.lab.health[name, target.name]
                about = {
                    "grades": list(target.grades),
                    "coverage": target.coverage,
                    "specification": [end if math.isfinite(end) else None for end in limits],
                    "health": health | {"warnings": list(health["warnings"].values())},
                }
                targets.append(current[name, target.name] | about)
            sensors.append({"name": name, "failure": service.failures.get(name), **_about(runner), "targets": targets})
        return {
            "name": service.config.name,
            "timezone": service.config.timezone,
            "shadow": service.config.shadow,
            "journal_error": service.recorder.error,
            "disk_warning": service.recorder.disk_alarm,
            "time": service.clock.format(service.sensors.now()),
            "connections": dict(service.links.faults),
            "sensors": sensors,
        }


def _about(runner: Runner | None) -> dict[str, Any]:
    """Describe a sensor's version, timing and tags, which are empty if it is not running."""
    return {
        "version": runner and runner.version,
        "frozen": bool(runner and runner.state.frozen_after is not None),
        "period_s": runner and runner.assembly.period / SECOND,
        "stale_after_s": runner and runner.stale_after / SECOND,
        "tags": list(runner.assembly.columns) if runner else [],
    }


def health(service: Service) -> dict[str, Any]:
    """List the service's problems. It is failing when no sensor can publish, and degraded when it has any other."""
    with service.lock:
        problems = list(filter(None, [service.recorder.error, service.recorder.disk_alarm]))
        faults = *service.links.faults.items(), *service.failures.items()
        problems += [f"{name}: {why}" for name, why in faults if why]
        for one in service.current():
            if one.status == "bad" and one.sensor not in service.failures and not service.recorder.error:
                problems.append(f"{one.sensor}: {one.reason}")
            warnings = service.lab.health[one.sensor, one.target]["warnings"]
            problems += [f"{one.sensor}: {why}" for why in warnings.values()]
        failing = service.recorder.error or service.runners.keys() <= service.failures.keys()
    return {"status": "failing" if failing else "degraded" if problems else "ok", "problems": problems}


def inputs(service: Service, sensor: str) -> list[dict[str, Any]]:
    """Give the health of a sensor's inputs at its latest step, as `SoftSensor.input_health` does."""
    with service.lock:
        runner = service.sensors.runner(sensor)
        found = input_health(runner.engine.inputs, runner.shown)
    times = _times(service, [one["since"] - runner.shift for one in found])
    return [one | {"since": since} for one, since in zip(found, times, strict=True)]


def results(
    service: Service,
    sensor: str,
    target: str | None,
    most: int,
    span: tuple[int, int] = (-ALWAYS, ALWAYS),
    *,
    fit: bool = False,
) -> list[dict[str, Any]]:
    """Give the newest `most` samples in a span of time, with those of the `fit` if asked.

    A withdrawn sample has no value.
    """
    with service.lock:
        runner, (start, end) = service.sensors.runner(sensor), span
        found = find_target(target, runner.targets)
        samples = service.journal.samples(sensor, found.name, start, end, most)
        distrusted = set(runner.engine.estimator(found.name).feedback.outlier_samples.tolist())
        distrusted -= set(runner.engine.pending(found.name).sampled.tolist())  # a correction has yet to be judged
    if fit:
        fitted = runner.fit_results[found.name].sampled
        newest = set(fitted[(start <= fitted) & (fitted <= end)][-most:].tolist())
        newest -= {revisions[0].sampled for revisions in samples}
        samples += [[fit_result_entry(runner, found.name, sampled)] for sampled in newest]
        samples = sorted(samples, key=lambda revisions: revisions[0].sampled)[-most:]
    sampled = _times(service, [revisions[-1].sampled for revisions in samples])
    reported = iter(_times(service, [one.reported for revisions in samples for one in revisions]))

    def entry(one: Result) -> dict[str, Any]:
        """Convert the next of the samples' entries to JSON."""
        said = {"source": one.source, "who": one.who, "comment": one.comment}
        return {"reported": next(reported), "value": _value(one.value, found)} | said

    def is_distrusted(one: Result) -> bool:
        """Tell whether the sensor has set this result aside as an outlier."""
        return one.value is not None and runner.on_its_clock(found.name, one.sampled) in distrusted

    entries = [list(map(entry, revisions)) for revisions in samples]
    return [
        {
            "sampled": sampled[place],
            **entries[place][-1],
            "distrusted": is_distrusted(revisions[-1]),
            "earlier_entries": entries[place][:-1],
            "earlier_values": [
                _value(one.value, found) for one, after in pairwise(revisions) if not is_same(one.value, after.value)
            ],
        }
        for place, revisions in enumerate(samples)
    ]


def result_check(service: Service, sensor: str, target: str | None, sampled: str, value: Value) -> list[dict[str, Any]]:
    """Look over a result before it is entered, for each moment that its sample time can mean."""
    with service.lock:
        runner, now = service.sensors.runner(sensor), service.sensors.now()
        found = find_target(target, runner.targets)
        number = as_number(value, found)
        if not (moments := [one for one in service.clock.meanings(sampled) if one <= now]):
            plant_time = service.clock.format(now)[:19].replace("T", " ")
            raise InputError(f"The plant's time is only {plant_time}. Check the sample time.")
        return [
            {
                "sampled": service.clock.format(moment),
                "is_known": bool(results(service, sensor, found.name, 1, (moment, moment), fit=True)),
                "doubts": doubts_about(service.journal, runner, found, moment, number, now),
            }
            for moment in moments
        ]


def history(
    service: Service, sensor: str, target: str | None, since: int | None, until: int | None, most: int
) -> dict[str, Any]:
    """Give a target's newest `most` estimates and samples between two times."""
    span = time_span(since, until)
    with service.lock:
        name = find_target(target, service.sensors.runner(sensor).targets).name
        estimates = service.journal.estimates(sensor, name, *span, most)
    samples = results(service, sensor, name, most, span)
    return {"target": name, "estimates": estimates_json(service, estimates), "results": samples}


def notices(service: Service, sensor: str, most: int) -> list[dict[str, Any]]:
    """Give a sensor's newest `most` notices, even if it is not running."""
    with service.lock:
        if sensor not in service.config.sensors:
            service.sensors.runner(sensor)
        found = service.journal.notices(sensor, most)
    return [one._asdict() | {"time": service.clock.format(one.time)} for one in found]


def explanation(service: Service, sensor: str, target: str | None, at: int | None, since: int | None) -> dict[str, Any]:
    """Explain an estimate before any ramp or hold, as `lablag explain --json` does. By default it is the last."""
    with service.lock:
        runner = service.sensors.runner(sensor)
        name = find_target(target, runner.targets).name
        if name not in runner.latest:
            raise InputError(f"The sensor {sensor!r} has given no estimate yet, so there is nothing to explain.")
        fitted, last_step = runner.sensor.fitted.moving_copy(), runner.last_step  # the service moves on meanwhile
    at = (last_step if at is None else at) + runner.shift
    [found] = explain(
        fitted, Sources(None), runner.sensor.settings, name, [at], None if since is None else since + runner.shift
    )

    def plant_time(text: str | None) -> str | None:
        """Rewrite a time on the sensor's own clock in the plant's zone."""
        return text and service.clock.format(service.clock.parse(text if fitted.zone else f"{text}Z") - runner.shift)

    return asdict(found) | {"time": plant_time(found.time), "since": plant_time(found.since)}
