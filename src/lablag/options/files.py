"""Read and write settings files, which hold a sensor's options and the paths of its data."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict
lazy import tomlkit

from lablag._utils.errors import InputError
from lablag._utils.files import read_toml, write_bytes
from lablag.options.declaration import Option, OptionGroup
from lablag.options.values import list_schema

_Paths = Annotated[list[Path], list_schema("string")]
_files = partial(Option, OptionGroup.FILES)


PATH_OPTIONS = ("flowsheet", "batch_table")
_ROLES = {"source": "process", "lab_source": "lab"}


@dataclass(frozen=True)
class NamedSource:
    """A historian or LIMS that a settings file names, and the folder into which it is pulled."""

    url: str
    keys: dict[str, Any]  # the other arguments of `pull`
    folder: Path
    file: Path  # the settings file, from whose folder the paths in `keys` start

    @classmethod
    def of(cls, role: str, table: Any, file: Path) -> Self:
        """Make it from a file's table `source` or `lab_source`, which is its `role`."""
        if not isinstance(table, dict) or not isinstance(table.get("url"), str):
            raise InputError(f'{file}: write {role} as one table with an address, such as [{role}] url = "...".')
        keys = {key.replace("-", "_"): value for key, value in table.items()}
        for key in keys.keys() & {"progress", "settings_file"}:
            raise InputError(f"{file}, {role}.{key}: there is no such setting.")
        url, folder = keys.pop("url"), keys.pop("folder", f"pulled/{file.stem}-{_ROLES[role]}")
        return cls(url if "://" in url else str((file.parent / url).absolute()), keys, file.parent / str(folder), file)

    @property
    def local_paths(self) -> list[Path]:
        """The files that it names on this machine: its folder, a database or exports, certificates and secrets."""
        names = [value.get("file") for value in self.keys.values() if isinstance(value, dict)]
        names += [value for key, value in self.keys.items() if key.endswith(("certificate", "key", "list"))]
        names += [self.url.partition(":///")[2] if "://" in self.url else self.url]
        return [self.folder, *(self.file.parent / name for name in names if name and isinstance(name, str))]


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
    sources : dict
        The `source` and the `lab_source`, if it names them. Their folders are among `files` and `lab`, and `fit`
        brings them up to date.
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

    sources: dict[str, NamedSource] = {}
    options: dict[str, Any] = {}

    @classmethod
    def of(cls, table: dict[str, Any], file: Path) -> Self:
        """Make the settings of a TOML file's table, whose paths start from that file's folder."""
        folder, options = file.parent, {key.replace("-", "_"): value for key, value in table.items()}
        sources = {role: NamedSource.of(role, options.pop(role), file) for role in _ROLES if role in options}
        options |= {name: folder / options[name] for name in PATH_OPTIONS if isinstance(options.get(name), str)}

        def pop_paths(key: str) -> list[Path] | None:
            if (names := options.pop(key, None)) is None:
                return None
            return [folder / str(name) for name in (names if isinstance(names, list) else [names])]

        files, lab, outputs = map(pop_paths, ("files", "lab", "output"))
        if source := sources.get("source"):
            files = [*(files or ()), source.folder]
        if source := sources.get("lab_source"):
            lab = [*(lab or ()), source.folder]
        output = outputs[0] if outputs else None
        return cls(files=files or [], lab=lab, output=output, sources=sources, options=options)

    def needed_sources(self, *, has_files: bool, has_lab: bool) -> list[NamedSource]:
        """List the sources that no files given elsewhere stand in for."""
        is_replaced = {"source": has_files, "lab_source": has_lab}
        return [source for role, source in self.sources.items() if not is_replaced[role]]

    def options_with(self, given: dict[str, Any]) -> dict[str, Any]:
        """Give the file's options with the `given` ones laid over them, entry by entry where an option is a table."""
        tables = {
            name: self.options[name] | value
            for name, value in given.items()
            if isinstance(value, dict) and isinstance(self.options.get(name), dict)
        }
        return self.options | given | tables

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write these settings as TOML, with paths from the new file's folder. A source is written as its folder."""
        table = {"files": self.files, "lab": self.lab, "output": self.output, **self.options}
        write_bytes(path, tomlkit.dumps(_for_toml(table, Path(path).parent.resolve())).encode())


def read_settings(path: str | os.PathLike[str]) -> SettingsFile:
    """Read a TOML file of options, as `--settings` does.

    Parameters
    ----------
    path : str or path-like
        The file. Its keys are the options' names, `files`, `lab`, `output`, `source` and `lab_source`. Paths in it are
        relative to it.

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
    return SettingsFile.of(read_toml(path), Path(path))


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
