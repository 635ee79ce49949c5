"""Where a command writes, and that it replaces nothing of the user's there."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.cli.arguments import read_settings_file
from lablag.cli.output import write_csv

if TYPE_CHECKING:
    import pandas as pd

_INPUTS = ("sensor", "files", "lab", "settings", "flowsheet")


def report_beside(sensor: Path) -> Path:
    return sensor.parent / f"{sensor.stem}.html"


def inputs_of(arguments: dict[str, Any]) -> list[Path]:
    """The files and folders that a command's arguments and its settings file name."""
    filed = read_settings_file(arguments["settings"]) if arguments.get("settings") else {}
    named = [table.get(name) for table in (arguments, filed) for name in _INPUTS]
    paths = [path for one in named for path in (one if isinstance(one, list) else [one])]
    return [path for path in paths if isinstance(path, Path)]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Fail before long work, not after it."""
    if not (wanted := list(filter(None, outputs))):
        return
    taken = {file.resolve() for path in inputs for file in _read_from(path)}
    for path in wanted:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder. Give -o a file's name.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist. Make it, or choose another place.")
        if path.resolve() in taken:
            raise InputError(f"{path}: writing here would replace another file of this command. Choose another name.")
        taken.add(path.resolve())


def _read_from(path: Path) -> list[Path]:
    """Of a folder only the tables are read, so a sensor or a page in it may be replaced."""
    from lablag.readers.sources.files import files_at
    from lablag.readers.sources.journals import find_journal

    if not path.is_dir():
        return [journal[0] if (journal := find_journal(path)) else path]
    with suppress(InputError):  # reading will say what is wrong with it
        # An archive's member has the archive among its parents.
        return [one for file in files_at(path) for one in (Path(file.source), *Path(file.source).parents)]
    return []


def make_plant_folder(folder: Path, *names: str) -> None:
    """For a simulation that will write these files. An earlier one is known by its truth.csv."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made a folder ({error.strerror}). Choose another place.") from error
    for path in (folder / name for name in names):
        if path.exists() and not (folder / "truth.csv").exists():
            raise InputError(f"{path}: this is not a simulation's file, and is left alone. Choose another folder.")


def write_tables(folder: Path, **tables: "pd.DataFrame") -> dict[str, Path]:
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name in sorted(tables, key=lambda name: name != "truth"):  # so that a run cut short can be repeated
        with replacing(paths[name]) as file:
            write_csv(tables[name], file)
    return paths
