"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lablag.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """An open file that takes the place of `path` only once the block has ended well."""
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
