"""Find the files in folders and archives, and unpack their bytes."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any
lazy import tarfile

import pyarrow as pa

from lablag._utils.errors import InputError, choices
from lablag.readers.limits import MOST_FILES, check_unpacked
from lablag.readers.sources.pulled import check_finished

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}
_TABLE = re.compile(r"\.(csv|tsv|txt|dat|prn|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zst|zip|tar|tgz)$", re.IGNORECASE)
_TAR = re.compile(r"\.(tar(\.\w+)?|tgz)$", re.IGNORECASE)
_USUAL_PACKING = 4
_USUAL_ENCODINGS = {
    "Western European": "cp1252",
    "Central European": "cp1250",
    "Cyrillic": "cp1251",
    "Chinese": "gb18030",
    "Japanese": "cp932",
}
# zipfile raises RuntimeError for a password and for a method that it lacks.
_DAMAGE = (pa.ArrowException, csv.Error, EOFError, RuntimeError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class InputFile:
    """A file to be read, whether it lies on disk, in an archive or compressed."""

    source: str  # for messages
    name: PurePath
    size: int  # unpacked; an estimate where the packing does not say
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    named: bool = True  # by the user, and not just found in a folder or an archive


@contextmanager
def naming_errors(source: str) -> Iterator[None]:
    """Turn the libraries' errors about a file into one `InputError` that names it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{source}: its text cannot be decoded ({error}). Give --encoding, or save as UTF-8.",
            question=f"The text of {source} cannot be decoded. Which encoding was it saved in?",
            answers=choices("encoding", _USUAL_ENCODINGS),
            option="encoding",
        ) from error
    except (*_DAMAGE, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"{source}: cannot be read ({str(error)[:200]}). Export it again.") from error
    except OSError as error:
        raise InputError(f"{source}: cannot be opened ({error.strerror or error}). Check the path.") from error


def files_at(path: Path) -> list[InputFile]:
    """List the file at a path, or the tables in the folder or archive there."""
    with naming_errors(str(path)):
        found = list(islice(_walk(path), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise InputError(f"{path}: it holds more than the limit of {MOST_FILES:,} files. Give fewer.")
    if not found:
        raise InputError(f"{path}: it holds no CSV, Excel or Parquet file. Name the files themselves.")
    return [_unpacked(file) for file in found]


def _walk(path: Path) -> Iterator[InputFile]:
    """Yield the file at a path, or each table within it if it is a folder or an archive."""
    check_finished(path if path.is_dir() else path.parent)
    if path.is_dir():
        for inner in sorted(path.rglob("*"), key=_natural_order):
            if inner.is_file() and is_table(inner.relative_to(path)):
                yield from (replace(file, named=False) for file in _walk(inner))
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from _members(path, ((one.filename, one.file_size) for one in archive.infolist()), _open_zipped)
    elif _TAR.search(path.name):
        with tarfile.open(path) as tar:
            yield from _members(path, ((one.name, one.size) for one in tar if one.isfile()), _open_tarred)
    else:
        yield InputFile(str(path), path, path.stat().st_size, lambda: path.open("rb"))


def _natural_order(path: PurePath) -> str:
    """Give a key for sorting names in which part 10 follows part 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def is_table(name: PurePath) -> bool:
    """Tell whether a name in a folder or archive is that of a table, and not of a hidden or temporary file."""
    return bool(_TABLE.search(name.name)) and not any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)


def _members(
    path: Path, entries: Iterator[tuple[str, int]], open_member: Callable[[Path, str], Any]
) -> list[InputFile]:
    """List the tables among an archive's names and sizes, and refuse it if it unpacks to too much."""
    members, total, packed = [], 0, path.stat().st_size
    for name, size in entries:
        check_unpacked(str(path), total := total + size, packed)
        if is_table(PurePath(name)):
            members.append(
                InputFile(f"{path}/{name}", PurePath(name), size, partial(open_member, path, name), named=False)
            )
    return sorted(members, key=lambda file: _natural_order(file.name))


@contextmanager
def _open_zipped(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open one member of a zip archive."""
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        yield member


@contextmanager
def _open_tarred(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open one member of a tar archive."""
    with tarfile.open(path) as archive:
        yield archive.extractfile(next(one for one in archive if one.name == name)) or io.BytesIO()


class _CappedStream(io.RawIOBase):
    """An unpacking stream that raises an error once it has given more bytes than a real export would."""

    def __init__(self, stream: IO[bytes], packed: InputFile) -> None:
        self._stream, self._packed, self._count = stream, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count += len(data)
        check_unpacked(self._packed.source, self._count, self._packed.size)
        buffer[: len(data)] = data
        return len(data)


def _unpacked(file: InputFile) -> InputFile:
    """Wrap a compressed file, such as a .gz, so that opening it gives its unpacked bytes."""
    unpack = _UNPACKERS.get(file.name.suffix.lower())
    if unpack is None:
        return file

    @contextmanager
    def open_unpacked() -> Iterator[IO[bytes]]:
        """Open the compressed file as a stream of unpacked bytes."""
        with file.open() as packed, unpack(packed) as stream:
            yield io.BufferedReader(_CappedStream(stream, file))

    return replace(file, name=file.name.with_suffix(""), size=_USUAL_PACKING * file.size, open=open_unpacked)
