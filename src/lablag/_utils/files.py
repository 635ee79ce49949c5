"""Atomic writing of files, escaping of spreadsheet formulas, and reading of TOML."""

import os
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from lablag._utils.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` once the block has ended without an error."""
    final = Path(path).resolve()
    # A device or pipe, such as /dev/stdout, must be written to and never renamed over.
    in_place = Path(path).exists() and not Path(path).is_file()
    draft = Path(path) if in_place else final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            if not in_place:
                file.flush()
                os.fsync(file.fileno())
        if not in_place:
            draft.replace(final)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}). Choose another place.") from error
    finally:
        if not in_place and draft.exists():
            draft.unlink()


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a whole file, which takes the place of an earlier one only once it is complete."""
    with replacing(path) as file:
        file.write(content)


def without_formula(cell: Any) -> Any:
    """Escape a cell such as =A1, which a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a TOML file, or raise an `InputError` that says why it cannot be read."""
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise InputError(f"{path}: this is not valid TOML in UTF-8 ({error}). Mend that place.") from error
