"""Find what a saved sensor would have published, by replaying exports and lab results through it."""

import numpy as np

from lablag._utils.errors import InputError
from lablag.auditing.record import PublishedRun, SensorRecord, TargetRecord
from lablag.auditing.terms import AuditTerms, given_for
from lablag.auditing.versions import Installation, describe_version
from lablag.engine.status import Status
from lablag.preprocessing.exclusions import without_rejected
from lablag.preprocessing.sources import Sources
from lablag.readers import Source
from lablag.readers.lab.analyzers import column_results
from lablag.sensor import SoftSensor
from lablag.sensor.replay import check_clock, estimates_through, zone_of
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults


def replayed_record(
    sensor: SoftSensor, name: str, version: str, process: Source, lab: Source | None, terms: AuditTerms
) -> SensorRecord:
    """Replay the tables through a copy of the sensor, and give its record after the time at which it was saved."""
    fitted, settings, engine = sensor.fitted, sensor.settings, sensor.fitted.engine
    if settings.flowsheet:
        raise InputError("A flowsheet's sensor has no lab results to be audited on. Audit its journal for its status.")
    terms.check_names({(name, target.name): target.grades for target in engine.targets.values()})
    sources = sensor.read(process, lab)
    check_clock(fitted, sources)
    zone, notes = zone_of(fitted, sources), list(sensor.reading_notes)
    (asked_since, asked_until), saved_at = terms.period(zone), format_time(engine.clock, zone)
    if (readings := sources.readings) is None or not len(readings.between(engine.clock, None)):
        raise InputError(f"The sensor has seen everything up to {saved_at}, so only later readings can audit it.")
    events = {target: _events(sensor, sources, readings, target) for target in settings.target}
    events = {target: without_rejected(one, target, settings, fitted.zone) for target, one in events.items()}
    # As in a backtest, a result with no lab delay comes just after the step that it scores.
    sources.results = events = {target: one.known_after_sampling().in_report_order() for target, one in events.items()}
    if readings.times[0] <= engine.clock:
        notes.append(f"The sensor had seen the readings up to {saved_at}, so those are left out.")
    end = int(readings.times[-1]) + 1
    until = end if asked_until is None else min(end, asked_until)
    # Later results are kept, since the last samples of the period are reported after it.
    sources.readings = readings = readings.between(None, until - 1)
    moved = fitted.moving_copy()
    placed = Installation(name, version, engine.clock, "", engine.gap, settings.specification)
    targets = []
    for target, run in zip(engine.targets.values(), estimates_through(moved, sources, settings), strict=True):
        new = run.times > max(engine.clock, fitted.trained_until)
        # A sensor with a period makes empty steps from where it was saved, and the files say nothing of that time.
        new &= run.times >= readings.times[:1].min(initial=end)
        if not new.any() or (since := max(int(run.times[new][0]), asked_since or -end)) >= until:
            raise InputError(
                f"The period holds no readings that are new to the sensor. Those run from after {saved_at} to "
                f"{format_time(end - 1, zone)}. Check --since and --until."
            )
        shown = (np.where(run.status == Status.BAD, np.nan, one)[new] for one in (run.estimate, run.lower, run.upper))
        texts = moved.engine.reasons_in_words(run)[new], np.array([version], object).repeat(new.sum())
        published = PublishedRun(run.times[new], next(shown), next(shown), next(shown), run.status[new], *texts)
        own = events[target.name][events[target.name].sampled < until]
        results = own.without_withdrawn().collapsed().in_sample_order()
        described = describe_version(fitted, target.name, placed)
        specification = given_for(terms.specifications, name, target.name) or settings.specification.get(target.name)
        lab_side = results, results.reported, _revised(own[own.sampled >= since])
        versions = described, {version: described}
        targets.append(
            TargetRecord(target.name, target.grades, since, until, published, *lab_side, *versions, specification)
        )
    inputs = frozenset(tag.name for tag in engine.tags)
    steps = readings.only([tag for tag in readings.names if tag not in settings.target])
    starts = moved.engine.history.starts
    return SensorRecord(name, zone, targets, [steps], inputs, lambda: iter([(fitted, 0)]), notes=notes, starts=starts)


def _events(sensor: SoftSensor, sources: Sources, readings: Readings, target: str) -> LabResults:
    """Give a target's lab events, from the lab table or from its column of the process table, as `predict` does."""
    if target in sources.results:
        return sources.results[target]
    if target in sensor.fitted.held and sources.has_column(target):
        held = sensor.fitted.held[target]
        rows = readings if held is None else readings.between(sensor.fitted.engine.clock, None)
        return column_results(rows, target, held, sensor.settings)
    if not sources.lab_source:
        raise InputError(f"There are no results of {target!r} to audit the sensor on. Give them with --lab.")
    return LabResults.none()


def _revised(events: LabResults) -> dict[str, int]:
    """Count the samples that stand with another value than they once had, and those that were withdrawn."""
    final = events.collapsed().in_sample_order()
    differs = np.abs(events.values - final.values[final.sampled.searchsorted(events.sampled)]) > 0
    return {"corrected": len(np.unique(events.sampled[differs])), "withdrawn": int(np.isnan(final.values).sum())}
