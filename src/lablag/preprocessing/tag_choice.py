"""Which columns become a sensor's tags, and why the others do not."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import held, varies
from lablag._utils.errors import InputError, suggest
from lablag.options.settings import Settings
from lablag.preprocessing.duplicates import find_duplicates
from lablag.preprocessing.leaks import find_leaks
from lablag.preprocessing.leaks.initial_conditions import screen_initial_conditions
from lablag.preprocessing.spectrum import spectrum_columns
from lablag.timeline.readings import Readings, why_unusable
from lablag.timeline.results import LabResults

MOST_CHANNELS = 3000
_IN_LAB_FILE = "it is a column of the lab file"
_ROUNDED_COUNTER = (
    "it is a counter with more digits than a table of this size keeps (to use it, name it in a formula or with "
    "--include, which doubles the memory that the table takes)"
)


class TagScreening(NamedTuple):
    """The columns that could be tags, and those among them that leak."""

    kept: list[str]
    dropped: dict[str, str]  # as useless, and why
    needed: set[str]  # by an option
    wavelengths: set[str]
    leaks: dict[str, str]  # with the evidence


def screen_tags(
    readings: Readings, lab_columns: Collection[str], results: dict[str, LabResults], settings: Settings
) -> TagScreening:
    """Set aside the columns that are useless or unwanted, and look for leaks among the others."""
    check_names(readings, settings)
    needed = {*check_formulas(readings, settings), *settings.condition_tags, *settings.analyzer.values()}
    needed.update(filter(None, [settings.batch_column]))
    wavelengths = set(spectrum_columns(readings.tags, settings.spectrum)) - set(settings.exclude)
    empty = {
        name for name in (*wavelengths, *settings.analyzer.values()) if np.isnan(readings.only([name]).values).all()
    }
    for name in empty & set(settings.analyzer.values()):
        raise InputError(f"{readings.source}: the analyzer {name!r} has no reading. Export it again, or leave it out.")
    needed.update(wavelengths := wavelengths - empty)
    kept: list[str] = []
    dropped: dict[str, str] = {}
    for tag, column in zip(readings.tags, readings.values.T, strict=True):
        name = tag.name
        if name in settings.target:
            dropped |= {name: "it is a target"} if name in lab_columns else {}
        elif name not in needed and settings.leaves_out(name):
            continue
        elif name not in needed and name in readings.rounded_counters:
            dropped[name] = _ROUNDED_COUNTER
        elif name not in needed and (why := why_unusable(tag, column)):
            dropped[name] = why
        else:
            kept.append(name)
    leaks = {name: _IN_LAB_FILE for name in kept if name in lab_columns and name != settings.batch}
    tested = [name for name in kept if name not in (*wavelengths, settings.batch, settings.phase)]
    initial, early = screen_initial_conditions(readings, tested, results, settings)
    leaks |= early
    for target, own in results.items():
        moving = [name for name in tested if name not in initial]
        leaks |= find_leaks(readings, moving, target, own, in_batches=bool(settings.batch))
    return TagScreening(kept, dropped, needed, wavelengths, leaks)


def choose_tags(
    readings: Readings, lab_columns: Collection[str], results: dict[str, LabResults], settings: Settings
) -> tuple[Readings, dict[str, str], list[str]]:
    """Choose the tags to read, and give the reason for each one dropped and notes on leaks and copies that stay."""
    kept, dropped, needed, wavelengths, leaks = screen_tags(readings, lab_columns, results, settings)
    notes = []
    for name, evidence in leaks.items():
        why = f"it looks like a lab result that was not known at its stamp, since {evidence}"
        if name in (*settings.tags, *settings.include):
            notes.append(f"{name} is kept as asked, but {why}. The backtest may flatter.")
        elif name in needed:
            raise InputError(
                f"{readings.source}: a formula, condition or other option reads {name!r}, but {why}. Take it out of "
                "that, or name it with --include if it is really known so early."
            )
        else:
            kept.remove(name)
            dropped[name] = f"{why} (name it with --include to keep it)"
    asked_for = {*needed, *settings.tags, *settings.include, *settings.signs, *settings.gains, *settings.dead_times}
    with_options = {*asked_for, *settings.stale_after, *settings.frozen_after, *settings.valid_range}
    for name, duplicate in find_duplicates(readings, kept, with_options).items():
        if name in wavelengths:
            continue
        if name in asked_for:
            notes.append(f"{name} is kept since an option names it, but it is {duplicate.words}.")
        else:
            kept.remove(name)
            dropped[name] = f"it is {duplicate.words}"
    chosen = replace(readings.only(kept), spectrum=tuple(name for name in kept if name in wavelengths))
    channels = sum(len(tag.levels) or 1 for tag in chosen.tags if tag.name not in settings.analyzer.values())
    if not channels:
        reasons = "".join(f" {name!r}: {why}." for name, why in list(dropped.items())[:3])
        raise InputError(f"{readings.source}: no tag is left to estimate from.{reasons} Export tags that vary.")
    if channels > MOST_CHANNELS:
        raise InputError(
            f"{readings.source}: {channels:,} tags are past the limit of {MOST_CHANNELS:,}. Choose some with --tag."
        )
    return chosen, dropped, notes


def check_names(readings: Readings, settings: Settings) -> None:
    """Refuse an option that names a tag or target that does not exist."""
    for name in set(settings.include) & {*settings.exclude, *settings.target}:
        raise InputError(f"{name!r} cannot be included, since it is excluded or a target. Take it out of one.")
    tags = [*readings.names, *settings.derived]
    numbers = [*(tag.name for tag in readings.tags if not tag.levels), *settings.derived]
    allowed = dict.fromkeys(
        ("tags", "exclude", "include", "stale_after", "frozen_after", "valid_range", "dead_times"), ("column", tags)
    )
    allowed |= dict.fromkeys(("signs", "gains"), ("numeric tag", numbers)) | {"limits": ("target", settings.target)}
    allowed |= {"analyzer": ("numeric column", [name for name in numbers if name not in settings.derived])}
    for option, (kind, names) in allowed.items():
        given = settings.analyzer.values() if option == "analyzer" else getattr(settings, option)
        for name in set(given) - set(names):
            raise InputError(
                f"{readings.source}: option {option!r} names {name!r}, but there is no such {kind}. "
                + suggest(name, names)
            )


def check_formulas(readings: Readings, settings: Settings) -> set[str]:
    """Refuse a formula that cannot be evaluated, and give the tags that the formulas read."""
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
        columns = {name: held(readings.only([name]).values[:, 0]) for name in formula.tags}
        if not (formula.tags and varies(formula.evaluate(columns, readings.times))):
            raise InputError(
                f"{readings.source}: {formula.name!r} is constant or undefined on every row. Check its formula."
            )
    return {name for formula in settings.formulas for name in formula.tags}
