"""Which columns become a sensor's tags, and why the others do not."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from lablag.arrays import Floats, Times, varies
from lablag.errors import InputError, suggest
from lablag.readers.interpolation import at_corners
from lablag.sensor.sources import news
from lablag.settings import Settings
from lablag.timeline.readings import Readings, why_unusable
from lablag.timeline.results import LabResults
from lablag.timeline.splits import FEWEST_RESULTS

MOST_CHANNELS = 3000
_LAB_VALUE = "it looks like a lab result, which is not known at its sample time (name it with --tag to keep it)"


def choose_tags(
    readings: Readings, lab_columns: Collection[str], results: dict[str, LabResults], settings: Settings
) -> tuple[Readings, dict[str, str]]:
    """The tags to read, and the reason for each one dropped."""
    check_names(readings, settings)
    in_formulas = _check_formulas(readings, settings)
    kept: list[str] = []
    dropped: dict[str, str] = {}
    for tag, column in zip(readings.tags, readings.values.T, strict=True):
        name = tag.name
        if name in settings.target:
            dropped |= {name: "it is a target"} if name in lab_columns else {}
        elif name in (*in_formulas, *settings.condition_tags):
            kept.append(name)
        elif settings.leaves_out(name):
            continue
        elif why := why_unusable(tag, column):
            dropped[name] = why
        elif name not in (*settings.tags, *settings.include) and (
            name in lab_columns
            or _comes_with_results(column, readings.times, results)
            or (name in readings.interpolated and _bends_at_samples(column, readings.times, results))
        ):
            dropped[name] = _LAB_VALUE
        else:
            kept.append(name)
    chosen = readings.only(kept)
    channels = sum(len(tag.levels) or 1 for tag in chosen.tags)
    if not channels:
        reasons = "".join(f" {name!r}: {why}." for name, why in list(dropped.items())[:3])
        raise InputError(f"{readings.source}: no tag is left to estimate from.{reasons} Export tags that vary.")
    if channels > MOST_CHANNELS:
        raise InputError(
            f"{readings.source}: {channels:,} tags are past the limit of {MOST_CHANNELS:,}. Choose some with --tag."
        )
    return chosen, dropped


def check_names(readings: Readings, settings: Settings) -> None:
    for name in set(settings.include) & {*settings.exclude, *settings.target}:
        raise InputError(f"{name!r} cannot be included, since it is excluded or a target. Take it out of one.")
    tags = [*readings.names, *settings.derived]
    numbers = [*(tag.name for tag in readings.tags if not tag.levels), *settings.derived]
    allowed = dict.fromkeys(
        ("tags", "exclude", "include", "stale_after", "frozen_after", "dead_times"), ("column", tags)
    )
    allowed |= {"signs": ("numeric tag", numbers), "limits": ("target", settings.target)}
    for option, (kind, names) in allowed.items():
        for name in set(getattr(settings, option)) - set(names):
            raise InputError(
                f"{readings.source}: option {option!r} names {name!r}, but there is no such {kind}. "
                + suggest(name, names)
            )


def _check_formulas(readings: Readings, settings: Settings) -> set[str]:
    """The tags that formulas read."""
    numbers = [tag.name for tag in readings.tags if not tag.levels and tag.name not in settings.target]
    for formula in settings.formulas:
        if formula.name in (*readings.names, *settings.target):
            raise InputError(
                f"{readings.source}: the derived tag {formula.name!r} has the name of a column. Give it another."
            )
        for name in set(formula.tags) - set(numbers):
            raise InputError(
                f"{readings.source}: the formula of {formula.name!r} reads {name!r}, which is not a numeric tag. "
                + suggest(name, numbers)
            )
        held = pd.DataFrame(readings.only(formula.tags).values).ffill().to_numpy()
        if not (formula.tags and varies(formula.evaluate(dict(zip(formula.tags, held.T, strict=True))))):
            raise InputError(
                f"{readings.source}: {formula.name!r} is constant or undefined on every row. Check its formula."
            )
    return {name for formula in settings.formulas for name in formula.tags}


def _comes_with_results(column: Floats, times: Times, results: dict[str, LabResults]) -> bool:
    """Whether a tag changes only when a sample is taken: another analysis of it, stamped before it was known."""
    most = 3 * max(map(len, results.values()), default=0)
    if news(column[: 4 * most]).sum() > most:  # which spares most tags a pass over the whole column
        return False
    changed = news(column)
    if not FEWEST_RESULTS / 2 <= changed.sum() < len(times) / 2:
        return False
    for one in results.values():
        # A copy may stand on the row either side of the sample, unless samples are so dense that every row is one.
        after = np.searchsorted(times, one.sampled)
        rows = np.union1d(after, np.searchsorted(times, one.sampled, "right") - 1)
        if (
            len(rows) < len(times) / 2
            and len(one) < 4 * changed.sum()
            and np.isin(changed.nonzero(), rows).mean() > 0.9
        ):
            return True
    return False


def _bends_at_samples(column: Floats, times: Times, results: dict[str, LabResults]) -> bool:
    """Whether an interpolated tag is drawn from one sample to the next, and so shows each result ahead of time."""
    times, values = times[~np.isnan(column)], column[~np.isnan(column)].astype(float)
    corners = np.flatnonzero(at_corners(times, values)) + 1
    for one in results.values():
        rows = np.unique(np.searchsorted(times, one.sampled)[:, None] + np.array([-1, 0]))
        if len(corners) and len(rows) < 0.7 * len(times) and np.isin(corners, rows).mean() > 0.9:
            return True
    return False
