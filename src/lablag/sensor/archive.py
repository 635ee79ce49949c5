"""The saved file: a zip of one JSON document and its arrays as safetensors. See docs/formats.md."""

import json
import os
import zipfile
from collections.abc import Callable
from io import BytesIO
from typing import Any, BinaryIO, TypeVar

from safetensors import numpy as safetensors

from lablag import __version__
from lablag.errors import InputError
from lablag.files import replacing
from lablag.sensor.migrations import migrated
from lablag.stored import Stored, flatten, restore

FORMAT = 4
MOST_UNPACKED_BYTES = 4 << 30
_DOCUMENT, _ARRAYS = "sensor.json", "arrays.safetensors"

T = TypeVar("T")


def write_archive(path: str | os.PathLike[str], content: Stored) -> None:
    with replacing(path) as file:
        file.write(pack(content))


def pack(content: Stored) -> bytes:
    file = BytesIO()
    arrays: dict[str, Any] = {}
    document = {"format": FORMAT, "written_by": f"lablag {__version__}", "content": flatten(content, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        # ZipInfo's fixed date makes the same sensor the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(_ARRAYS), safetensors.save(arrays))
    return file.getvalue()


def unpack(packed: bytes, where: str) -> Any:
    return read_archive(where, lambda content: content, BytesIO(packed))


def read_archive(path: str | os.PathLike[str], build: Callable[[Any], T], file: BinaryIO | None = None) -> T:
    """`build` turns the content into what is wanted. Anything that it raises means that the file is damaged."""
    try:
        with zipfile.ZipFile(file or path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 4 GiB")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] <= FORMAT:
                arrays = safetensors.load(archive.read(_ARRAYS))
                return build(restore(*migrated(document["content"], arrays, document["format"])))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
    except Exception as error:
        raise InputError(
            f"{path}: this is not a lablag sensor, or it is damaged ({str(error)[:120]}). "
            "Restore it from a copy, or fit it again."
        ) from error
    raise InputError(
        f"{path}: it was saved in format {document['format']} by a newer lablag, and lablag {__version__} reads up to "
        f"format {FORMAT}. Upgrade lablag to open it."
    )
