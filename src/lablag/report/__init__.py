"""HTML pages that stand alone and work offline."""

from lablag._utils.lazy import exported

__getattr__, __dir__, __all__ = exported(
    __name__,
    {
        "render_report": "sensor_page",
        "write_comparison": "comparison_page",
        "write_inspection": "inspection_page",
        "write_report": "sensor_page",
        "write_selection": "selection_page",
        "write_tuning": "tuning_page",
    },
)
