"""Replay the newest part of a period with fewer and fewer lab results, to show what each sample a day buys."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.auditing.record import SensorRecord, TargetRecord
from lablag.auditing.scoring import ScoredSamples, at_samples, steps_at_samples
from lablag.auditing.terms import FEWEST_REPLAYED
from lablag.engine.core import Engine
from lablag.engine.estimator import NO_HORIZON
from lablag.engine.status import Status
from lablag.evaluation.scoresheet import Scoresheet
from lablag.results.audit import SamplingStudy
from lablag.timeline.clock import DAY, format_time
from lablag.timeline.results import LabResults

_EVERY = (1, 2, 4, 8)
_SETTLING = 30  # results that every replay gets in full, since the saved sensor may be months behind


def study_sampling(sensor: SensorRecord, scored: ScoredSamples, most: int) -> SamplingStudy | str:
    """Give the error on the newest `most` results at each rate of sampling, or say why that cannot be done."""
    if not most:
        return "The study of sampling was left out."
    why = f"A study of sampling needs {FEWEST_REPLAYED} scored results that are new to the sensor."
    sampled = scored.record.results.sampled
    if scored.count < FEWEST_REPLAYED:
        return why
    is_found = False
    for fitted, shift in sensor.saved():
        is_found = True
        rows = np.flatnonzero(scored.sheet.rows & (sampled + shift > fitted.engine.clock))[-most:]
        is_usable = len(rows) >= FEWEST_REPLAYED and scored.record.name in fitted.engine.targets
        if is_usable and (study := _study(sensor, scored, copy.deepcopy(fitted.engine), shift, rows)):
            return study
    return why if is_found else "A study of sampling needs the sensor's file. Put it beside the journal."


def _study(sensor: SensorRecord, scored: ScoredSamples, engine: Engine, shift: int, rows: Ints) -> SamplingStudy | None:
    """Run an engine up to the first of these results, and a copy of it through them at each rate."""
    record, results, name = scored.record, scored.record.results, scored.record.name
    begin, end, saved_at = int(results.sampled[rows[0]]), int(results.sampled[rows[-1]]), engine.clock - shift
    start = int(results.sampled[max(rows[0] - _SETTLING, 0)]) - (engine.reach + 1) * engine.period
    start = max(start - record.described.sample_span, saved_at)
    names = {tag.name for tag in engine.tags}
    tables = [one.between(start, end) for one in sensor.steps if names <= set(one.names)]
    if not (tables := list(filter(len, tables))):
        return None
    times = np.concatenate([table.times for table in tables]) + shift
    readings = np.concatenate([table.as_tags(engine.tags) for table in tables])
    for other in (one for one in sensor.targets if one.name in engine.targets):
        until = begin - 1 if other.name == name else end
        wanted = (other.results.reported > start) & (other.results.sampled <= until)
        engine.accept(other.name, _shifted(other.results[wanted], shift))
    # The last step before the first sample is left to the replays, which are scored on it.
    split = max(int(times.searchsorted(begin + shift - record.described.sample_span - engine.gap)), 0)
    engine.skip_idle_periods(int(times[0]))
    engine.advance(times[:split], readings[:split])
    offered = results[rows[0] : rows[-1] + 1]
    schedules = [_shifted(offered[every - 1 :: every], shift) for every in _EVERY]
    runs = {}
    replays = _replays(engine, record, shift, schedules, times[split:], readings[split:])
    for every, (steps, estimate) in zip(_EVERY, replays, strict=True):
        if not len(steps):
            return None
        runs[str(every)] = at_samples(record, steps - shift, estimate)[rows]
    runs["lab"] = scored.sheet.runs[scored.best_lab][rows]
    batches = None if scored.sheet.batches is None else scored.sheet.batches[rows]
    sheet = Scoresheet(results.values[rows], np.zeros(len(rows), bool), runs, scored.sheet.graded, batches)
    if sheet.rows.sum() < FEWEST_REPLAYED / 2:
        return None
    a_day = (len(offered) - 1) * DAY / (end - begin)
    study: Any = {
        "since": format_time(begin, sensor.zone),
        "until": format_time(end, sensor.zone),
        "results_scored": int(sheet.rows.sum()),
        "lab_error": sheet.error("lab"),
        "rates": [
            {
                "every": every,
                "samples_a_day": a_day / every,
                "error": sheet.error(str(every)),
                "against_all": sheet.compare(str(every), "1"),
                "against_lab": sheet.compare(str(every), "lab"),
            }
            for every in _EVERY
        ],
    }
    return study


def _shifted(results: LabResults, shift: int) -> LabResults:
    """Put results on an engine's clock, in the order in which it takes them."""
    known = results.known_after_sampling()
    return replace(known, sampled=known.sampled + shift, reported=known.reported + shift).in_report_order()


def _replays(
    engine: Engine, record: TargetRecord, shift: int, schedules: list[LabResults], times: Times, readings: Floats
) -> Iterator[tuple[Times, Floats]]:
    """Yield a target's steps and estimates from a copy of the engine, for each schedule of its results.

    Most of a replay's time goes on steps that no sample scores. So the inputs are prepared once, by a whole run, and
    each schedule is estimated only at the samples. A grade and an analyzer need every step.
    """
    name, place, nothing = record.name, list(engine.targets).index(record.name), (times[:0], readings[:0])
    for estimator in engine.estimators:
        estimator.horizon_steps = NO_HORIZON

    def started(given: LabResults) -> Engine:
        own = copy.deepcopy(engine)
        own.accept(name, given)
        return own

    if record.grades or engine.analyzers:
        for given in schedules:
            run = started(given).advance(times, readings)[place]
            yield run.times, np.where(run.status == Status.BAD, np.nan, run.estimate)
        return
    run = (whole := started(schedules[0])).advance(times, readings)[place]
    wanted = (run.status != Status.BAD) & steps_at_samples(record, run.times - shift)
    for given in schedules:
        own, estimate = started(given), np.full(len(run.times), np.nan)
        own.history, own.resampler = whole.history, None
        for estimator, prepared in zip(own.estimators, whole.estimators, strict=True):
            estimator.campaigns = prepared.campaigns
        own.advance(*nothing, until=whole.clock)
        if wanted.any():
            internal = own.estimate_at(place, own.history.step_at(run.times[wanted]))
            estimate[wanted] = own.targets[name].shown(internal)
        yield run.times, estimate
