"""The one look for pages: a template, its styles, and Plotly inlined."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from lablag import __version__
from lablag.evaluation.metrics import format_score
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
    }
    page = environment.get_template(template).render(plotly=Markup(get_plotlyjs()), version=__version__, **content)
    return page.encode()
