"""Check where a command writes, so that it replaces nothing of the user's."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.cli.common.output import write_csv

if TYPE_CHECKING:
    import pandas as pd


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Check, before any long work, that each output can be written and replaces no input or other output."""
    if not (wanted := list(filter(None, outputs))):
        return
    taken = {file.resolve() for path in inputs for file in _files_read(path)}
    for path in wanted:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder. Give -o a file's name.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist. Make it, or choose another place.")
        if path.resolve() in taken:
            raise InputError(f"{path}: writing here would replace another file of this command. Choose another name.")
        taken.add(path.resolve())


def _files_read(path: Path) -> list[Path]:
    """List the files that are read from a path. In a folder those are the tables, and not a sensor or a page."""
    from lablag.readers.sources.files import files_at
    from lablag.readers.sources.journals import find_journal

    if not path.is_dir():
        return [journal[0] if (journal := find_journal(path)) else path]
    with suppress(InputError):  # reading will say what is wrong with it
        # An archive's member has the archive among its parents.
        return [one for file in files_at(path) for one in (Path(file.source), *Path(file.source).parents)]
    return []


def make_simulation_folder(folder: Path, *names: str) -> None:
    """Make a simulation's folder, and check that only an earlier simulation, known by its truth.csv, has `names`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made a folder ({error.strerror}). Choose another place.") from error
    for path in (folder / name for name in names):
        if path.exists() and not (folder / "truth.csv").exists():
            raise InputError(f"{path}: this is not a simulation's file, and is left alone. Choose another folder.")


def write_tables(folder: Path, **tables: "pd.DataFrame") -> dict[str, Path]:
    """Write each table as a CSV file of its name, and give the files' paths."""
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name in sorted(tables, key=lambda name: name != "truth"):  # so that a run cut short can be repeated
        with replacing(paths[name]) as file:
            write_csv(tables[name], file)
    return paths
