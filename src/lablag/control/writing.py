"""A compact sensor as IEC 61131-3 Structured Text, and as a sheet of coefficients."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from lablag import __version__
from lablag._utils.files import without_formula
from lablag.control.compact import Compact


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _identifier(text: str) -> str:
    """What can be kept of a name: no more than single underscores, and none at an end."""
    return "_".join(re.findall("[A-Za-z0-9]+", _ascii(text)[:24]))


def _comment(text: str) -> str:
    """A name must not be able to end its comment and become code."""
    return re.sub(r"[*(){}/]|[^ -~]", lambda found: {"(": "[", ")": "]", "/": "|"}.get(found[0], "?"), text)


def _real(value: float) -> str:
    return (
        np.format_float_scientific(value, 8, trim="0").upper()
        if value and not 1e-3 <= abs(value) < 1e7
        else np.format_float_positional(value, 9, fractional=False, trim="0")
    )


def structured_text(compact: Compact, found: Mapping[str, Any]) -> str:
    """`found` is the backtest that `export` gave with it."""
    environment = Environment(
        loader=PackageLoader("lablag.control", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"real": _real, "comment": _comment}
    names = [f"In{number}_{_identifier(term.label)}".rstrip("_") for number, term in enumerate(compact.terms, 1)]
    block = f"SoftSensor_{_identifier(compact.target)}".rstrip("_")
    content = {"inputs": list(zip(names, compact.terms, strict=True)), "block": block, "version": __version__}
    return environment.get_template("sensor.st").render(sensor=compact, found=found, **content)


def coefficient_sheet(compact: Compact) -> str:
    sheet = io.StringIO()
    header = [
        "input",
        "unit",
        "gain",
        "centre",
        "dead_time_s",
        "time_constant_s",
        "low",
        "high",
        "largest_jump",
        "frozen_after_s",
    ]
    rows: list[list[Any]] = [header]
    for term in compact.terms:
        seconds = (compact.period_s * steps for steps in (term.dead_time, term.time_constant))
        checks = term.low, term.high, term.jump, compact.period_s * term.frozen_after or ""
        rows.append(
            [without_formula(term.label), without_formula(term.unit), term.gain, term.centre, *seconds, *checks]
        )
    rows += [[], ["setting", "value"], ["target", without_formula(compact.target)], ["period_s", compact.period_s]]
    rows += [
        [name, getattr(compact, name)]
        for name in ("logged", "intercept", "bias", "bias_share", "most_error", "low", "high")
    ]
    rows += [[f"{name}_s", getattr(compact, name) * compact.period_s] for name in ("longest_hold", "memory")]
    csv.writer(sheet).writerows(rows)
    return sheet.getvalue()
