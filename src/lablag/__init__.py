"""Soft sensors: running estimates of product quality from process readings and late lab results."""

from lablag._utils.version import __version__ as __version__
lazy from lablag._utils.errors import InputError as InputError
lazy from lablag._utils.workers import cluster as cluster
lazy from lablag.auditing.workflow import audit as audit
lazy from lablag.control.exporting import export as export
lazy from lablag.control.identification.study import gains as gains
lazy from lablag.exploration.explorer import Exploration as Exploration
lazy from lablag.exploration.explorer import explore as explore
lazy from lablag.exploration.thinning import thin as thin
lazy from lablag.historians.pulling.workflow import pull as pull
lazy from lablag.historians.pulling.workflow import search_tags as search_tags
lazy from lablag.journal.backups import backup as backup
lazy from lablag.live.commissioning.checking import check_service as check_service
lazy from lablag.live.deployment.settings_text import service_settings as service_settings
lazy from lablag.live.replay.playing import replay as replay
lazy from lablag.options.files import read_settings as read_settings
lazy from lablag.readers.tidy import read as read
lazy from lablag.report.audit.audit_page import write_audit as write_audit
lazy from lablag.report.comparison_page import write_comparison as write_comparison
lazy from lablag.report.explanation_page import write_explanation as write_explanation
lazy from lablag.report.gains_page import write_gains as write_gains
lazy from lablag.report.inspecting import inspect as inspect
lazy from lablag.report.plant.advice_page import write_advice as write_advice
lazy from lablag.report.selection_page import write_selection as write_selection
lazy from lablag.report.sensor_page import write_report as write_report
lazy from lablag.report.tuning_page import write_tuning as write_tuning
lazy from lablag.sensor import SoftSensor as SoftSensor
lazy from lablag.sensor import load as load
lazy from lablag.sensor.fleets import fleet as fleet
lazy from lablag.sensor.from_settings import fit as fit
lazy from lablag.sensor.refitting import refit as refit
lazy from lablag.sensor.schema import options_schema as options_schema
lazy from lablag.sensor.studies.comparison import compare as compare
lazy from lablag.sensor.studies.comparison import compare_sensors as compare_sensors
lazy from lablag.sensor.studies.features import lag_features as lag_features
lazy from lablag.sensor.studies.tag_selection import select as select
lazy from lablag.sensor.studies.tuning import tune as tune
lazy from lablag.sensor.studies.unused_tags import rank_unused as rank_unused

__all__ = [name for name in dir() if not name.startswith("_")]
