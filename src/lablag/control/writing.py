"""A compact sensor as IEC 61131-3 Structured Text, and as a sheet of coefficients."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from lablag._utils.files import without_formula
from lablag._utils.version import __version__
from lablag.control.compact import Compact


def _ascii(text: str) -> str:
    """Strip accents from text, and drop any other characters that are not ASCII."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _identifier(text: str) -> str:
    """Reduce a name to what an IEC 61131-3 identifier allows: letters, digits and single inner underscores."""
    return "_".join(re.findall("[A-Za-z0-9]+", _ascii(text)[:24]))


def _comment(text: str) -> str:
    """Make text safe inside a comment, so that a name cannot end the comment and become code."""
    return re.sub(r"[*(){}/]|[^ -~]", lambda found: {"(": "[", ")": "]", "/": "|"}.get(found[0], "?"), text)


def _real(value: float) -> str:
    """Write a number as a REAL literal of Structured Text."""
    if value and not 1e-3 <= abs(value) < 1e7:
        return np.format_float_scientific(value, 8, trim="0").upper()
    return np.format_float_positional(value, 9, fractional=False, trim="0")


def structured_text(compact: Compact, found: Mapping[str, Any]) -> str:
    """Write a compact sensor as a function block. `found` is the backtest that `export` gave with it."""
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
    """Write a compact sensor's coefficients as CSV, with times in seconds."""
    sheet = io.StringIO()
    response_header = ["input", "unit", "gain", "centre", "dead_time_s", "time_constant_s"]
    rows: list[list[Any]] = [[*response_header, "low", "high", "largest_jump", "frozen_after_s"]]
    for term in compact.terms:
        seconds = (compact.period_s * steps for steps in (term.dead_time, term.time_constant))
        checks = term.low, term.high, term.jump, compact.period_s * term.frozen_after or ""
        rows.append([*map(without_formula, (term.label, term.unit)), term.gain, term.centre, *seconds, *checks])
    rows += [[], ["setting", "value"], ["target", without_formula(compact.target)], ["period_s", compact.period_s]]
    for name in ("logged", "intercept", "bias", "bias_share", "most_error", "low", "high"):
        rows.append([name, getattr(compact, name)])
    rows += [[f"{name}_s", getattr(compact, name) * compact.period_s] for name in ("longest_hold", "memory")]
    csv.writer(sheet).writerows(rows)
    return sheet.getvalue()
