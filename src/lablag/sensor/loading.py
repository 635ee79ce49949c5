"""Open a saved sensor."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO

from lablag._utils.errors import InputError, suggest
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import ReadingOptions
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.soft_sensor import SoftSensor
from lablag.storage.archive import read_archive

CHANGEABLE_OPTIONS = (
    "lab_delay",
    "specification",
    "batch_table",
    *(name for name in ReadingOptions.model_fields if name != "period"),
)


def load(path: str | os.PathLike[str], *, trust: str | Sequence[str] = (), **reading: Any) -> SoftSensor:
    """Open a saved sensor. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `SoftSensor.save` or `lablag fit` wrote.
    trust : str or list of str, optional
        The full names of classes and functions in a model of your own, if they are not of a library that lablag knows.
        Without them the file is refused, with a message that lists them.
    **reading
        Another `lab_delay`, or any reading option but `period`, if new tables are written differently from those that
        the sensor was fitted on. Or another `specification`, or a newer `batch_table`.

    Returns
    -------
    SoftSensor
        The sensor, in the state in which it was saved.

    Raises
    ------
    InputError
        If the file cannot be opened, is damaged, or needs trust or a newer lablag.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sensor.save(f"{folder}/c4.lablag")
    ...     opened = lablag.load(f"{folder}/c4.lablag")
    >>> opened.newest_samples == sensor.newest_samples
    True
    """
    for name in reading.keys() - CHANGEABLE_OPTIONS:
        raise InputError(f"The option {name!r} cannot change after fit. {suggest(name, CHANGEABLE_OPTIONS)}")
    sensor = open_sensor(path, [trust] if isinstance(trust, str) else trust)
    if "batch_table" in reading and not sensor.settings.batch_column:
        raise InputError(f"{path}: this sensor knows no batches by name. Leave out the table of batches.")
    if reading:
        sensor.fitted.settings = sensor.set_params(**reading)._requested.model_dump()
        sensor._fitted_settings = sensor._requested
    return sensor


def open_sensor(path: str | os.PathLike[str], trust: Sequence[str], content: BinaryIO | None = None) -> SoftSensor:
    """Open a saved sensor, whose `content` may have been read already."""

    def build(fitted: FittedSensor) -> SoftSensor:
        """Build the sensor that holds a file's content."""
        # The checks of a user's flowsheet may have grown since, and a sensor must open with what it was fitted with.
        options = dict(fitted.settings)
        if options.get("flowsheet"):
            options["flowsheet"] = Flowsheet.model_validate(options["flowsheet"])
        sensor = SoftSensor(**options)
        sensor._fitted, sensor._fitted_settings = fitted, sensor._requested
        return sensor

    return read_archive(path, build, trust, content)
