"""Soft sensors: running estimates of product quality from process readings and late lab results."""

from typing import TYPE_CHECKING

from lablag._utils.lazy import exported
from lablag._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from lablag._utils.errors import InputError as InputError
    from lablag._utils.workers import cluster as cluster
    from lablag.control.exporting import export as export
    from lablag.journal.backups import backup as backup
    from lablag.options.files import read_settings as read_settings
    from lablag.readers.tidy import read as read
    from lablag.report.comparison_page import write_comparison as write_comparison
    from lablag.report.inspecting import inspect as inspect
    from lablag.report.plant.advice_page import write_advice as write_advice
    from lablag.report.selection_page import write_selection as write_selection
    from lablag.report.sensor_page import write_report as write_report
    from lablag.report.tuning_page import write_tuning as write_tuning
    from lablag.sensor import SoftSensor as SoftSensor
    from lablag.sensor import load as load
    from lablag.sensor.comparison import compare as compare
    from lablag.sensor.features import lag_features as lag_features
    from lablag.sensor.fleets import fleet as fleet
    from lablag.sensor.refitting import refit as refit
    from lablag.sensor.schema import options_schema as options_schema
    from lablag.sensor.soft_sensor import fit as fit
    from lablag.sensor.tag_selection import select as select
    from lablag.sensor.tuning import tune as tune

__getattr__, __dir__, __all__ = exported(__name__)
