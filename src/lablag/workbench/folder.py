"""The project's folder: what is in it, what may be put there, and the rule that nothing outside it is touched."""

import filecmp
import os
import re
import shutil
import uuid
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path, PurePath

from anyio import open_file, to_thread

from lablag._utils.errors import InputError
from lablag.historians.pulling.folder import MANIFEST
from lablag.readers.sources.files import is_table

MOST_UPLOAD_BYTES = 4 << 30
_KEPT_FREE_BYTES = 1 << 30
_MOST_LISTED, _DEEPEST = 2000, 3
_LONGEST_NAME = 200  # bytes, which leaves room for a number within the usual limit of 255
_FORBIDDEN = re.compile(r'^[.~ ]|[\x00-\x1f<>:"/\\|?*]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


def check_name(name: str) -> str:
    """Check that a text can be a file's name on any system, and give it back."""
    if not name or _FORBIDDEN.search(name) or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise InputError(
            f"{name[:60]!r} cannot be a file's name. Keep it short, start it with a letter or a digit, and leave out "
            '/ \\ : * ? " < > and |.'
        )
    return name


@dataclass(frozen=True)
class ProjectFolder:
    """A folder, by its resolved path."""

    root: Path

    @property
    def own(self) -> Path:
        """The hidden folder of what the workbench keeps for itself: the history of edits, and a cache."""
        return self.inside(".lablag")

    def inside(self, path: str | os.PathLike[str]) -> Path:
        """Give a path that starts from the folder, and refuse it if it leads out, also through a link."""
        if "\0" in str(path) or not (self.root / path).resolve().is_relative_to(self.root):
            raise InputError(
                f"{self.shortened(str(path))[:200]} lies outside the project's folder, where the workbench neither "
                "reads nor writes. Copy it into the folder, or start the workbench in a folder that holds it."
            )
        return self.root / path

    def shortened(self, text: str) -> str:
        """Leave the folder's own path out of a message."""
        return text.replace(f"{self.root}{os.sep}", "")

    def stamps(self, path: Path) -> list[tuple[str, int, int]]:
        """Give the name, size and time of a file or of each table in a folder, and refuse any that lies outside."""
        tables = (one for one in sorted(path.rglob("*")) if is_table(one.relative_to(path)))
        files = map(self.inside, tables if self.inside(path).is_dir() else [path])
        return [(one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in files if one.is_file()]

    def exports(self) -> list[dict[str, str | int]]:
        """List the tables and the pulled folders in the folder and its nearer subfolders, with their sizes."""
        return [
            {"name": path.relative_to(self.root).as_posix(), "bytes": sum(size for _, size, _ in self.stamps(path))}
            for path in islice(self._tables(), _MOST_LISTED)
        ]

    def _tables(self) -> Iterator[Path]:
        """Yield the tables that lie inside, from the top down."""
        for place, folders, names in self.root.walk():
            is_deep = len(place.relative_to(self.root).parts) >= _DEEPEST
            folders[:] = sorted(name for name in folders if not (is_deep or name.startswith(".")))
            if MANIFEST in names and place != self.root:  # a pull is used whole
                yield place
                continue
            tables = (place / name for name in sorted(names) if is_table(PurePath(name)))
            yield from (path for path in tables if path.is_file() and path.resolve().is_relative_to(self.root))

    def unused(self, name: str) -> Iterator[Path]:
        """Yield the paths that a new file or folder may take: its own name, and then that name with a number."""
        stem, suffix = PurePath(name).stem, PurePath(name).suffix
        yield self.root / name
        yield from (self.root / f"{stem} ({number}){suffix}" for number in count(2))

    async def receive(self, name: str, size: int, chunks: AsyncIterator[bytes]) -> str:
        """Store an upload, and give its name. It never replaces a file, and the same file is not stored twice."""
        if not (is_table(PurePath(check_name(name))) or name.endswith(".toml")):
            raise InputError(f"{name} is no CSV, Excel, Parquet or TOML file, or archive of tables. Save it as one.")
        if size > MOST_UPLOAD_BYTES:
            raise InputError(f"{name} is over the limit of {MOST_UPLOAD_BYTES >> 30} GB. Copy it into the folder.")
        if size + _KEPT_FREE_BYTES > shutil.disk_usage(self.root).free:
            raise InputError(f"{name} would leave less than 1 GB free on the disk. Make room first.")
        draft = self.own / f"{uuid.uuid4().hex}.part"
        try:
            async with await open_file(draft, "wb") as file:
                async for chunk in chunks:
                    await file.write(chunk)
            return await to_thread.run_sync(self._place, draft, name)
        except OSError as error:
            raise InputError(f"{name} cannot be written ({error.strerror}). Check the folder and its disk.") from None
        finally:
            draft.unlink(missing_ok=True)

    def _place(self, draft: Path, name: str) -> str:
        """Move a whole upload to the first name that is free, unless one on the way has the same content."""
        for path in self.unused(name):
            if not path.exists(follow_symlinks=False):
                return draft.rename(path).name
            if not path.is_symlink() and filecmp.cmp(draft, path, shallow=False):
                break
        return path.name
