"""What all pages share: rendering a template with its styles and Plotly inlined, and the cells of score tables."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from lablag._utils.arrays import nearest_grade
from lablag._utils.files import write_bytes
from lablag._utils.version import __version__
from lablag.evaluation.metrics import format_score
from lablag.evaluation.verdict import distrusted_in_words, row_titles
from lablag.timeline.clock import format_seconds


def render(template: str, **content: Any) -> bytes:
    """Render a template as a whole HTML page, in UTF-8."""
    environment = Environment(
        loader=PackageLoader("lablag.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_score,
        "percent": "{:.0%}".format,
        "seconds": format_seconds,
        "count": "{:,}".format,
        "row_titles": row_titles,
        "ratio": ratio_cells,
        "distrusted": distrusted_in_words,
        "nearest_grade": _grade_name,
    }
    environment.policies["json.dumps_function"] = _strict_json
    page = environment.get_template(template).render(plotly=Markup(get_plotlyjs()), version=__version__, **content)
    return page.encode()


def _strict_json(content: Any, **options: Any) -> str:
    """Write JSON with null for NaN and Infinity, at which a browser would stop drawing a page's plots."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), **options)


def write_page(path: str | os.PathLike[str], template: str, **content: Any) -> None:
    """Render a template, and write it to a file atomically."""
    write_bytes(path, render(template, **content))


def _grade_name(value: float | None, grades: Sequence[str]) -> str:
    """Name the grade that is nearest to a value on the scale where the first grade is 1."""
    return "n/a" if value is None else grades[int(nearest_grade(np.array(value), len(grades))) - 1]


def score_titles(*, graded: bool) -> list[str]:
    """Give the column titles that go with `score_cells`."""
    return [*["Accuracy"] * graded, "RMSE", "MAE", "R2"]


def score_cells(scores: dict[str, Any], *, graded: bool) -> list[str]:
    """Format a method's scores as table cells: its accuracy if the target is graded, then RMSE, MAE and R²."""
    accuracy = [f"{scores['accuracy']:.1%}"] if graded else []
    return [*accuracy, *(format_score(scores[name]) for name in ("rmse", "mae", "r2"))]


def ratio_cells(against: dict[str, Any]) -> list[str]:
    """Format a ratio of two errors as table cells: their difference in percent, and its confidence range."""
    return [f"{against['ratio'] - 1:+z.0%}", " to ".join(f"{end - 1:+z.0%}" for end in against["range"])]
