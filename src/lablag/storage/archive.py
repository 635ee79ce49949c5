"""The saved file: a zip of one JSON document and its arrays as safetensors. See docs/reference/formats.md."""

import json
import os
import zipfile
from collections.abc import Callable, Collection
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO

from safetensors import numpy as safetensors

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag._utils.version import __version__
from lablag.storage.encoding import ESTIMATOR, Encoder, Node, map_nodes
from lablag.storage.estimators import NotOpenedError, load_estimator
from lablag.storage.migrations import migrated
from lablag.storage.stored import Stored, stored_type

FORMAT = 4
MOST_UNPACKED_BYTES = 4 << 30
_DOCUMENT, _ARRAYS = "sensor.json", "arrays.safetensors"


class NewerFormatError(Exception):
    """A file, or a part of it, was written by a later lablag."""


def write_archive(path: str | os.PathLike[str], content: Stored) -> None:
    """Write `content` to a file, which replaces any earlier one only once it is whole."""
    with replacing(path) as file:
        file.write(pack(content))


def pack(content: Stored) -> bytes:
    """Give the bytes of the file that holds `content`."""
    file, encoder = BytesIO(), Encoder()
    document = {"format": FORMAT, "written_by": f"lablag {__version__}", "content": encoder.content(content)}
    with zipfile.ZipFile(file, "w") as archive:
        # ZipInfo's fixed date makes the same sensor the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(_ARRAYS), safetensors.save(encoder.arrays))
    return file.getvalue()


def unpack(packed: bytes, where: str, trust: Collection[str] = ()) -> Any:
    """Open the bytes that `pack` gave. `where` names them in an error."""
    return read_archive(where, lambda content: content, trust, BytesIO(packed))


def read_archive[T](
    path: str | os.PathLike[str], build: Callable[[Any], T], trust: Collection[str] = (), file: BinaryIO | None = None
) -> T:
    """Open a file, and let `build` turn its content into what is wanted. If that fails, the file is damaged."""
    try:
        with zipfile.ZipFile(file or path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 4 GiB")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT:
                raise NewerFormatError(f"in format {document['format']}")
            return build(map_nodes(migrated(document, safetensors.load(archive.read(_ARRAYS))), partial(_built, trust)))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
    except NotOpenedError as error:
        raise InputError(f"{path}: {error}") from None
    except NewerFormatError as error:
        raise InputError(
            f"{path}: it was saved {error} by a newer lablag, which lablag {__version__} cannot read. "
            "Upgrade lablag to open it."
        ) from None
    except Exception as error:
        raise InputError(
            f"{path}: this is not a lablag sensor, or it is damaged ({str(error)[:120]}). "
            "Restore it from a copy, or fit it again."
        ) from error


def _built(trust: Collection[str], node: Node) -> Any:
    """Make the object that a node describes."""
    if node.type_id == ESTIMATOR:
        return load_estimator(node.fields["skops"], trust)
    kind = stored_type(node.type_id)
    if node.version > kind.type_version:
        raise NewerFormatError(f"with version {node.version} of {node.type_id!r}")
    return kind(**node.fields)
