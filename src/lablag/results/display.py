"""Show sensors and results in a notebook, as plain HTML tables that take the notebook's own style."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from lablag.evaluation.metrics import format_score
from lablag.timeline.clock import format_seconds

_TITLES = {"compact": "Compact sensor", "tuned": "Tuned settings", "defaults": "Default settings"}
_TITLES |= {"challenger": "Challenger", "present": "Present sensor"}
EVIDENCE_TITLES = ["Dead time", "Time constant", "Worth", "p-value"]


class DisplayedResult(dict[str, Any]):
    """A dictionary that a notebook shows as tables."""

    view: str | None = None  # the macro in notebook.html that draws it

    def _repr_html_(self) -> str | None:
        return self.view and render_view(self.view, self)


def displayed(view: str, content: Mapping[str, Any]) -> Any:
    """Give `content` as a dictionary that a notebook draws with the macro `view`."""
    result = DisplayedResult(content)
    result.view = view
    return result


def evidence_cells(tag: Mapping[str, Any]) -> list[str]:
    """Format a selected or candidate tag's evidence as the table cells that go with `EVIDENCE_TITLES`."""
    p_value = "<0.0001" if tag["p_value"] < 1e-4 else f"{tag['p_value']:.2g}"
    times = format_seconds(tag["dead_time_s"]), format_seconds(tag["time_constant_s"] or None)
    return [*times, f"{tag['worth']:.1%}", p_value]


def chance_in_words(tags: int) -> str:
    """Say what a candidate's p-value must be read against: the least of so many unrelated tags' p-values."""
    return f"Chance alone would give the best of so many tags a p-value of about {1 / (tags + 1):.1g}."


def render_view(view: str, *content: Any) -> str:
    """Give the HTML that shows `content` in a notebook, from the Jinja macro named `view`. Text is escaped."""
    # The classes keep MathJax from reading two dollar signs in users' names as a formula.
    return f'<div class="lablag tex2jax_ignore mathjax_ignore">{getattr(_macros(), view)(*content)}</div>'


@cache
def _macros() -> Any:
    """Load the template whose macros are the views."""
    from jinja2 import Environment, PackageLoader

    from lablag.evaluation.verdict import distrusted_in_words, row_titles  # it brings in the engine, and Numba

    environment = Environment(loader=PackageLoader("lablag.results", "."), autoescape=True, trim_blocks=True)
    environment.filters |= {
        "number": format_score,
        "seconds": format_seconds,
        "percent": lambda share: "" if share is None else f"{share:.0%}",
        "change": lambda ratio: f"{ratio - 1:+z.0%}",
        "reading": lambda value: "" if value is None else f"{value:.5g}",
        "distrusted": distrusted_in_words,
        "evidence": evidence_cells,
    }
    titles = {"titles": lambda runs: row_titles(runs) | _TITLES, "evidence_titles": EVIDENCE_TITLES}
    return environment.get_template("notebook.html", globals=titles).module
