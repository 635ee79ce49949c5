"""HTML pages that stand alone and work offline."""

from lablag.report.sensor_page import render_report, write_report

__all__ = ["render_report", "write_report"]
