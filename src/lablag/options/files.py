"""Read and write settings files, which hold a sensor's options and the paths of its data."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict
lazy import tomlkit

from lablag._utils.files import read_toml, write_bytes
from lablag.options.declaration import Option, OptionGroup
from lablag.options.values import list_schema

_Paths = Annotated[list[Path], list_schema("string")]
_files = partial(Option, OptionGroup.FILES)


class SettingsFile(BaseModel):
    """The content of a settings file, as `read_settings` gives it.

    Attributes
    ----------
    files : list of pathlib.Path
        The process exports, or folders of them.
    lab : list of pathlib.Path or None
        The lab's files.
    output : pathlib.Path or None
        Where `lablag fit` writes the sensor.
    options : dict
        All other entries, ready for `SoftSensor`, which checks them.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)

    files: Annotated[_Paths, _files("FILE...")] = []
    """Exports, or folders of them."""

    lab: Annotated[_Paths | None, _files("FILE")] = None
    """Lab results, by sample time.

    Without them, the target is a column of the exports.
    """

    output: Annotated[Path | None, _files("FILE", unset="sensor.lablag", flag="-o")] = None
    """The sensor. Its report is written beside it."""

    options: dict[str, Any] = {}

    @classmethod
    def of(cls, table: dict[str, Any], folder: Path) -> Self:
        """Make the settings of a TOML file's table, whose paths start from `folder`."""
        options = {key.replace("-", "_"): value for key, value in table.items()}
        if isinstance(options.get("flowsheet"), str):
            options["flowsheet"] = folder / options["flowsheet"]

        def pop_paths(key: str) -> list[Path] | None:
            if (names := options.pop(key, None)) is None:
                return None
            return [folder / str(name) for name in (names if isinstance(names, list) else [names])]

        files, lab, outputs = map(pop_paths, ("files", "lab", "output"))
        return cls(files=files or [], lab=lab, output=outputs[0] if outputs else None, options=options)

    def options_with(self, given: dict[str, Any]) -> dict[str, Any]:
        """Give the file's options with the `given` ones laid over them, entry by entry where an option is a table."""
        tables = {
            name: self.options[name] | value
            for name, value in given.items()
            if isinstance(value, dict) and isinstance(self.options.get(name), dict)
        }
        return self.options | given | tables

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write these settings as TOML, with paths that start from the new file's folder."""
        table = {"files": self.files, "lab": self.lab, "output": self.output, **self.options}
        write_bytes(path, tomlkit.dumps(_for_toml(table, Path(path).parent.resolve())).encode())


def read_settings(path: str | os.PathLike[str]) -> SettingsFile:
    """Read a TOML file of options, as `--settings` does.

    Parameters
    ----------
    path : str or path-like
        The file. Its keys are the options' names, and `files`, `lab` and `output`. Paths in it are relative to it.

    Returns
    -------
    SettingsFile
        The paths as `files`, `lab` and `output`, and the other entries as `options`.

    See Also
    --------
    fit : Fit the sensor that a settings file describes.

    Examples
    --------
    >>> import pathlib, tempfile, lablag
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "c4.toml")
    ...     _ = path.write_text('files = "process.csv"\\ntarget = "C4"\\nmethod = "pls"')
    ...     settings = lablag.read_settings(path)
    >>> settings.files[0].name
    'process.csv'
    >>> lablag.SoftSensor(**settings.options)
    SoftSensor(target=['C4'], method='pls')
    """
    return SettingsFile.of(read_toml(path), Path(path).parent)


def report_beside(sensor: Path) -> Path:
    """Give the path of the report that belongs to a sensor's file."""
    return sensor.parent / f"{sensor.stem}.html"


def _for_toml(value: Any, folder: Path) -> Any:
    """Leave out unset entries, since TOML has no null, and make paths relative to `folder`."""
    if isinstance(value, dict):
        return {name: _for_toml(item, folder) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_for_toml(item, folder) for item in value]
    if not isinstance(value, Path):
        return value
    place = value.resolve()
    return (Path(os.path.relpath(place, folder)) if place.drive == folder.drive else place).as_posix()
