"""One tag's value at each of a record's times, whether it was measured or derived."""

from collections.abc import Callable, Mapping

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError, suggest
from lablag.exploration.thinning import TrendLine
from lablag.timeline.formulas import Formula
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling


def tag_named(readings: Readings, name: str, derived: Mapping[str, str]) -> Tag:
    """Find a measured or derived tag, and refuse a name that is neither or both."""
    measured = next((tag for tag in readings.tags if tag.name == name), None)
    if measured and name in derived:
        raise InputError(f"{readings.source}: the derived tag {name!r} has the name of a column. Give it another.")
    if not (measured or name in derived):
        raise InputError(f"{readings.source}: there is no tag {name!r}. {suggest(name, [*readings.names, *derived])}")
    return measured or Tag(name)


def held_between_readings(times: Times, values: Floats) -> Floats:
    """Hold each reading until the next, though no longer than the tag ever rests while its line is unbroken."""
    if (missing := np.isnan(values)).all() or not missing.any():
        return values
    own, readings, breaks = TrendLine.of(times, values)
    longest = np.delete(np.diff(own), breaks).max(initial=0)
    latest = np.cumsum(~missing) - 1
    return np.where((latest >= 0) & (times - own[latest] <= longest), readings[latest], np.nan)


def derive(
    name: str, derived: Mapping[str, str], readings: Readings, times: Times, measured: Callable[[str], Floats]
) -> Floats:
    """Compute a tag at `times`, from what `measured` gives there for each tag of the `readings` that it rests on."""
    gap, done = Sampling.of(times).gap, dict[str, Floats]()

    def values_of(own: str, within: tuple[str, ...]) -> Floats:
        if own in within:
            raise InputError(f"The formula of {own!r} reads itself, directly or through another. Correct it.")
        if tag_named(readings, own, derived).levels and within:
            raise InputError(f"The formula of {within[-1]!r} reads {own!r}, which holds words. Use a numeric tag.")
        if own not in derived:
            return measured(own).astype(float)
        if own not in done:
            formula = Formula(own, derived[own])
            columns = {one: values_of(one, (*within, own)) for one in formula.tags}
            done[own] = np.broadcast_to(formula.evaluate(columns, times, gap=gap), times.shape)
        return done[own]

    return values_of(name, ())
