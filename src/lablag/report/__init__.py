"""HTML pages that stand alone and work offline."""

from typing import TYPE_CHECKING

from lablag._utils.lazy import exported

if TYPE_CHECKING:
    from lablag.report.comparison_page import write_comparison as write_comparison
    from lablag.report.inspection_page import write_inspection as write_inspection
    from lablag.report.plant.advice_page import write_advice as write_advice
    from lablag.report.selection_page import write_selection as write_selection
    from lablag.report.sensor_page import render_report as render_report
    from lablag.report.sensor_page import write_report as write_report
    from lablag.report.tuning_page import write_tuning as write_tuning

__getattr__, __dir__, __all__ = exported(__name__)
