"""The one look for pages: a template, its styles, and Plotly inlined."""

import json
import os
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from lablag import __version__
from lablag._utils.files import replacing
from lablag.evaluation.metrics import format_score
from lablag.evaluation.verdict import distrusted_in_words
from lablag.timeline.clock import format_seconds


def render(template: str, **content: Any) -> bytes:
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
        "ratio": ratio_cells,
        "distrusted": distrusted_in_words,
    }
    environment.policies["json.dumps_function"] = _strict_json
    page = environment.get_template(template).render(plotly=Markup(get_plotlyjs()), version=__version__, **content)
    return page.encode()


def _strict_json(content: Any, **options: Any) -> str:
    """A browser refuses NaN and Infinity, and would then draw none of a page's later plots."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), **options)


def save(page: bytes, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(page)


def score_cells(scores: dict[str, Any], *, graded: bool) -> list[str]:
    accuracy = [f"{scores['accuracy']:.1%}"] if graded else []
    return [*accuracy, *(format_score(scores[name]) for name in ("rmse", "mae", "r2"))]


def ratio_cells(against: dict[str, Any]) -> list[str]:
    """How much larger one error is than another, and the range of that."""
    return [f"{against['ratio'] - 1:+.0%}", " to ".join(f"{end - 1:+.0%}" for end in against["range"])]
