"""Settle decimal marks and the order of dates, from all the files of a command together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lablag._utils.arrays import Times
from lablag._utils.errors import Answer, InputError, choices
from lablag.readers.conventions import Conventions, ReadingContext
from lablag.readers.layouts.tables import Export
from lablag.readers.sources.files import naming_errors
from lablag.readers.text.numerals import MARK_NAMES, marks_shown, matching
from lablag.readers.timestamps.dates import BLANK, MixedOrdersError, ParsedStamps, sorted_unique
from lablag.readers.timestamps.spellings import ANY_ORDER, ORDERS
from lablag.timeline.clock import DAY

_FIRST_CELLS = 100_000
_MONTHLY = 20 * DAY
_RUNS_ON = "the only order in which time runs on"


def _agreed(choices: Iterable[str | None]) -> str | None:
    """Give the one choice that all who have one share, or None."""
    distinct = {choice for choice in choices if choice}
    return distinct.pop() if len(distinct) == 1 else None


def _from_others(export: Export, shown: list[tuple[Export, str | None]], earlier: dict[str, str]) -> str | None:
    """Give the convention that the other files, or those of the fit, agree on.

    Files of the same kind count first, since the lab's system is not the historian.
    """
    same_kind = _agreed(choice for other, choice in shown if other.is_lab == export.is_lab)
    return same_kind or earlier.get(export.role) or _agreed([*(choice for _, choice in shown), *earlier.values()])


def _remember(settled: list[tuple[Export, str | None]], into: dict[str, str]) -> None:
    """Record the convention of the process files and that of the lab files, where each kind agrees on one."""
    for role in {export.role for export, _ in settled}:
        if choice := _agreed(choice for export, choice in settled if export.role == role):
            into[role] = choice


def settle_marks(exports: list[Export], context: ReadingContext) -> None:
    """Set each file's decimal mark: as given, as its own numbers show, or as the other files have it."""
    given, conventions = context.options.decimal, context.conventions
    seen = [(given, None) if given else _mark_shown(export) for export in exports]
    shown = [(export, mark) for export, (mark, _) in zip(exports, seen, strict=True)]
    for export, (mark, ambiguous) in zip(exports, seen, strict=True):
        mark = mark or _from_others(export, shown, conventions.decimal)
        if ambiguous and not mark:
            place, text, mark = ambiguous
            if not mark:
                raise InputError(
                    f"{place}: {text!r} may have a decimal mark or a thousands separator, and no other number shows "
                    "which. Give --decimal point or --decimal comma.",
                    question=f"In {place}, does {text} have a decimal mark or a thousands separator?",
                    answers=_mark_answers(text),
                )
        export.mark = mark or "."
        if export.grid.separator:
            export.account["decimal"] = MARK_NAMES[export.mark]
    _remember(shown, conventions.decimal)


def _mark_answers(text: str) -> list[Answer]:
    """Offer the two readings of a number such as 1,234."""
    own, other = (",", ".") if "," in text else (".", ",")
    labels = f"A decimal {MARK_NAMES[own]}", f"A thousands separator: it is {text.replace(own, '').strip()}"
    return choices("decimal", dict(zip(labels, (MARK_NAMES[own], MARK_NAMES[other]), strict=True)))


def _mark_shown(export: Export) -> tuple[str | None, tuple[str, str, str | None] | None]:
    """Find the decimal mark that a file's own numbers show.

    Failing that, the second item describes an ambiguous number: its place, its text and the usual mark for such a file.
    """
    if export.grid.names is not None and not any("," in cell for row in export.grid.head for cell in row):
        return None, None
    with naming_errors(export.source), export.blocks() as blocks:
        parse = next(blocks, None)
        block = parse() if parse else None
    texts = [block.columns[at] for at in export.value_columns if block.columns[at].type == pa.string()] if block else []
    if not block or not texts:
        return None, None
    for count in (_FIRST_CELLS // len(texts) + 1, len(block.lines)):
        mark, ambiguous_cell = marks_shown(cells := pa.concat_arrays([text[:count] for text in texts]))
        if mark or count >= len(block.lines):
            break
    if ambiguous_cell is None:
        return mark, None
    row = ambiguous_cell % len(block.lines)
    text, separator = cells[ambiguous_cell].as_py(), export.grid.separator
    mark = "," if "," in text else "."
    if mark == "." and separator == ",":
        return mark, None
    # One tag may well run in thousands, but several that all end in three digits were written with three decimals.
    fixed = sum(matching(one, "[.,]").any() and not matching(one, r"^\s*-?\d+\s*$").any() for one in texts)
    usual = fixed >= 3 or (mark == ("," if separator == ";" else ".") and (fixed == 2 or separator in ("", "spaces")))
    return None, (export.place(export.first_line + block.lines[row]), text, mark if usual else None)


@dataclass
class _FileDates:
    """The dates of one file, while it is being settled whether they have the day or the month first."""

    export: Export
    stamps: list[ParsedStamps]
    times: dict[str, Times]  # its distinct times in each order that it allows
    shown: str | None  # the order that the file itself shows


def settle_orders(exports: list[Export], stamps: list[list[ParsedStamps]], context: ReadingContext) -> list[str]:
    """Settle the order of day, month and year in each file. All of a file's time columns share one."""
    given, files = context.options.date_order, []
    for export, own in zip(exports, stamps, strict=True):
        times = _candidate_orders(own, given)
        order, why = (
            (next(iter(times)), "the only order that fits") if len(times) == 1 else (_continuous_order(times), _RUNS_ON)
        )
        files.append(_FileDates(export, own, times, order))
        if order:
            export.account["date_order"] = f"{ORDERS[order]}: {'as given' if given else why}"
    orders = [_inferred_order(one, files, context.conventions) if one.shown is None else one.shown for one in files]
    _remember(list(zip(exports, orders, strict=True)), context.conventions.date_order)
    return [next(iter(one.times)) if order is None else order for one, order in zip(files, orders, strict=True)]


def _inferred_order(file: _FileDates, files: list[_FileDates], conventions: Conventions) -> str | None:
    """Infer the date order of a file that does not show its own, or refuse it if the order matters."""
    order, why = _order_from_context(file, files, conventions)
    if order:
        file.export.account["date_order"] = f"{ORDERS[order]}: {why}"
    elif _differ(likely := _likely_orders(file.times)):
        text, dates = _telling_date(file.stamps, list(likely))
        raise InputError(
            f"{next(one.ambiguous for one in file.stamps if one.ambiguous)} is ambiguous: it may be "
            f"{' or '.join(ORDERS[order] for order in likely)}, and nothing in the files shows which. "
            f"Give {' or '.join(f'--date-order {order}' for order in likely)}.",
            question=f"In {file.export.source}, is {text} the date {' or '.join(dict.fromkeys(dates.values()))}?",
            answers=choices("date_order", {f"{day} ({ORDERS[order]})": order for order, day in dates.items()}),
        )
    return order


def _telling_date(stamps: list[ParsedStamps], orders: list[str]) -> tuple[str, dict[str, str]]:
    """Pick the date that best tells these orders apart, and give its text and, in words, the day that each makes it."""
    spelled = (item for one in stamps for item in one.days.items())
    text, days = max(spelled, key=lambda item: len({item[1][order] for order in orders}))
    return text, {order: f"{days[order].day} {days[order]:%B %Y}" for order in orders}


def _candidate_orders(stamps: list[ParsedStamps], given: str | None) -> dict[str, Times]:
    """Give a file's distinct times in each date order that all its stamps allow."""
    order_dependent = [one for one in stamps if ANY_ORDER not in one.by_order]
    if not order_dependent:
        return {ANY_ORDER: np.concatenate([one.by_order[ANY_ORDER] for one in stamps] or [np.empty(0, np.int64)])}
    refusals = {order: why for one in order_dependent for order, why in one.refusals.items()}
    if given in refusals:
        raise InputError(
            f"{refusals[given]} cannot be {ORDERS[given]}. Correct --date-order, or leave it out.",
            question=f"In {refusals[given]} cannot be {ORDERS[given]}. In which order are the dates?",
            answers=choices("date_order", {ORDERS[one].capitalize(): one for one in ORDERS if one not in refusals}),
        )
    orders = [given] if given else [order for order in ORDERS if order not in refusals]
    if not orders:
        raise MixedOrdersError(refusals)
    return {order: _distinct([one.by_order[order] for one in order_dependent]) for order in orders}


def _distinct(parts: list[Times]) -> Times:
    """Merge arrays of times into one sorted array, without repeats or blanks."""
    times = np.concatenate([np.empty(0, np.int64), *parts])
    return sorted_unique(times[times != BLANK])


def _likely_orders(times: dict[str, Times]) -> dict[str, Times]:
    """Drop the order with a two-digit year first, which is rare, unless it makes the record shortest."""
    others = {order: one for order, one in times.items() if order != "ymd"}
    return times if "ymd" in times and all(np.ptp(times["ymd"]) < np.ptp(one) for one in others.values()) else others


def _differ(times: dict[str, Times]) -> bool:
    """Tell whether the candidate date orders would give any row a different time."""
    first, *others = times.values()
    return any(not np.array_equal(first, other) for other in others) or (len(others) > 0 and _order_matters(first))


def _order_matters(times: Times) -> bool:
    """Tell whether some day differs from its month. 1 February and 2 January swap, though their set stays the same."""
    days = np.unique(times // DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return bool(((days - months).astype(int) != months.astype(int) % 12).any())


def _continuous_order(times: dict[str, Times]) -> str | None:
    """Find the date order that avoids the jumps of a month or a year that the others make at midnight."""
    times = _likely_orders(times)
    pauses = {order: np.diff(one) for order, one in times.items()}
    best, *others = sorted(times, key=lambda order: (pauses[order] > _MONTHLY).sum())
    if not others:
        return best
    fewer = min((pauses[order] > _MONTHLY).sum() for order in others) - (pauses[best] > _MONTHLY).sum()
    overnight = np.diff(times[best] // DAY) > 0
    if best == "ymd" and fewer >= 3:
        return best
    if fewer < 1 or overnight.all():  # one row a day may as well be one a month
        return None
    seamless = pauses[best][overnight].min() <= 3 * np.quantile(pauses[best][~overnight], 0.99)
    return best if seamless or fewer >= 3 else None


def _order_from_context(file: _FileDates, files: list[_FileDates], conventions: Conventions) -> tuple[str | None, str]:
    """Take a file's date order from the other files, the fit or its dots, and say how it is known."""
    export, stamps, times = file.export, file.stamps, file.times
    known = [one.times[one.shown] for one in files if one.shown is not None and not one.export.is_lab]
    if export.is_lab and len(record := _distinct(known)):
        inside = {order: np.mean((record[0] - DAY <= one) & (one <= record[-1] + DAY)) for order, one in times.items()}
        fitting = [order for order, share in inside.items() if share > 0.5]
        if len(fitting) == 1 and inside[fitting[0]] >= 0.9:
            return fitting[0], "the only order that puts the samples among the readings"
    if (order := _from_others(export, [(one.export, one.shown) for one in files], conventions.date_order)) in times:
        return order, "as in the other files, or those of the fit"
    peers = [one.times for one in files if one.shown is None and one.times.keys() == times.keys()]
    if len(peers) > 1 and (
        order := _continuous_order({one: _distinct([peer[one] for peer in peers]) for one in times})
    ):
        return order, f"{_RUNS_ON} from file to file"
    dotted = all(one.dotted or ANY_ORDER in one.by_order for one in stamps)
    if dotted and "dmy" in times and "ymd" not in _likely_orders(times):
        return "dmy", "as dates with dots are"
    return None, ""
