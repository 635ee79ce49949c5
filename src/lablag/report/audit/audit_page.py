"""Write an audit as a page for a manager."""

import os

from lablag._utils.files import write_bytes
from lablag.report.audit import plots, wording
from lablag.report.page import render
from lablag.results.audit import AuditResult


def render_audit(found: AuditResult) -> bytes:
    """Render an audit as a whole HTML page, in UTF-8."""
    return render("audit.html", found=found, plots=plots, words=wording)


def write_audit(found: AuditResult, path: str | os.PathLike[str]) -> None:
    """Write an audit as an HTML page that stands alone, with the recommendation first.

    Parameters
    ----------
    found : AuditResult
        What `audit` gave.
    path : str or path-like
        The page, such as "audit.html".

    Examples
    --------
    >>> import tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lablag.write_audit(lablag.audit(sensor, plant.process, plant.lab), f"{folder}/audit.html")
    """
    write_bytes(path, render_audit(found))
