"""What the options `train_until` and `skip` keep from a fit, and the notes that say so."""

from dataclasses import replace

import numpy as np

from lablag._utils.errors import InputError, suggest
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources
from lablag.timeline.clock import format_time
from lablag.timeline.conditions import outside, period_ends, skipped_periods, split_skip
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import FEWEST_RESULTS


def known_in_training(sources: Sources, settings: Settings) -> tuple[Sources, list[str]]:
    """Give what was known by `train_until`, and a note on what stays unseen."""
    if settings.train_until is None or not (whole := sources.readings):
        return sources, []
    until = period_ends(settings.train_until, whole.zone)[1]
    known = sources.known_by(until)
    if not known.readings or len(known.readings) < FEWEST_RESULTS:
        raise InputError(
            f"{whole.source}: too few readings are stamped by {settings.train_until}, since they begin at "
            f"{format_time(whole.times[0], whole.zone)}. Give a later --train-until."
        )
    if not (unseen := len(whole) - len(known.readings)):
        return known, [f"--train-until {settings.train_until} leaves no reading unseen, since none is later."]
    note = f"--train-until {settings.train_until} leaves {unseen:,} later row(s) unseen, for predict and audit."
    return replace(known, readings=known.readings.with_levels_seen()), [note]


def without_skipped_readings(readings: Readings, settings: Settings) -> tuple[Readings, list[str]]:
    """Blank the readings that `skip` names by their tag, and note what each such entry matched."""
    values, notes = readings.values, []
    for entry in settings.skip:
        name, period = split_skip(entry)
        # A flowsheet's duties are readings, and no lab's results.
        if name is None or (name in settings.target and not settings.flowsheet):
            continue
        if name in settings.derived:
            raise InputError(f"--skip {entry} names a derived tag. Name a tag that its formula reads.")
        if name not in readings.names:
            raise InputError(
                f"{readings.source}: option 'skip' names {name!r}, but there is no such tag or target. "
                + suggest(name, [*readings.names, *settings.target])
            )
        column, inside = readings.names.index(name), ~outside([period], readings.times, readings.zone)
        if count := int((~np.isnan(readings.values[inside, column])).sum()):
            values = values.copy("K") if values is readings.values else values
            values[inside, column] = np.nan
        notes.append(skip_note(entry, count, "reading"))
    return readings if values is readings.values else replace(readings, values=values).with_levels_seen(), notes


def without_rejected(results: LabResults, target: str, settings: Settings, zone: str | None) -> LabResults:
    """Leave out the results that `skip` rejects by their target's name."""
    periods = skipped_periods(settings.skip, target)
    return results[outside(periods, results.sampled, zone)] if periods and len(results) else results


def notes_on_rejected(results: LabResults, target: str, settings: Settings, zone: str | None) -> list[str]:
    """Note how many of a target's results each entry of `skip` rejects."""
    sampled = np.unique(results.sampled)
    return [
        skip_note(f"{target}={period}", int((~outside([period], sampled, zone)).sum()), "result")
        for period in skipped_periods(settings.skip, target)
    ]


def skip_note(entry: str, count: int, noun: str) -> str:
    """Say what one entry of `skip` left out, or that it matched nothing."""
    if count:
        return f"--skip {entry} leaves out {count:,} {noun}(s)."
    return f"--skip {entry} matches no {noun} of the training period."
