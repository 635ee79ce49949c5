"""Fit the sensor that a settings file and any further options describe."""

import os
from typing import Any

from lablag.options.files import SettingsFile, read_settings
from lablag.readers import Source
from lablag.sensor.soft_sensor import SoftSensor
from lablag.training.walk_forward import Progress
lazy from lablag.historians.pulling.named import pull_named


def fit(
    process: Source | None = None,
    lab: Source | None = None,
    *,
    settings: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SoftSensor:
    """Fit a sensor from a settings file, from options, or from both, as `lablag fit` does.

    Parameters
    ----------
    process : DataFrame, path or list of these, optional
        The process readings. By default they are the settings file's `files`.
    lab : DataFrame, Series, path or list of these, optional
        The lab results. By default they are the settings file's `lab`.
    settings : str or path-like, optional
        A TOML file of options.
    progress : callable, optional
        It is called before each stage with the number of stages done, their total, and the stage's name.
    **options
        Any options of `SoftSensor`. They win over the settings file, entry by entry where an option is a table.

    Returns
    -------
    SoftSensor
        The fitted sensor. Only what is pulled from the file's sources is written: use `save` and `write_report`.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "c4.toml")
    ...     _ = path.write_text('target = "C4"\\nlab_delay = "2h"\\nmethod = "pls"')
    ...     sensor = lablag.fit(plant.process, plant.lab, settings=path, select=False, folds=1)
    >>> sensor.summary()["method"]
    'pls'
    """
    filed = SettingsFile() if settings is None else read_settings(settings)
    sensor = SoftSensor(**filed.options_with(options))
    for source in filed.needed_sources(has_files=process is not None, has_lab=lab is not None):
        pull_named(source, progress)
    return sensor.fit(filed.files if process is None else process, filed.lab if lab is None else lab, progress=progress)
