"""Copy a journal safely, even while its service runs."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.journal.store import Journal


def backup(journal: str | os.PathLike[str], output: str | os.PathLike[str]) -> dict[str, int]:
    """Copy a journal, as it stands at one moment, into one file that needs no other.

    Parameters
    ----------
    journal : path
        The journal. Its service may be running, and is not held up.
    output : path
        The copy. An earlier backup there is replaced only once the new one is whole.

    Returns
    -------
    dict
        How many lab `results`, `steps`, `estimates` and `notices` the copy holds.

    Raises
    ------
    InputError
        If the journal cannot be read, or `output` cannot be written or is a file that must not be replaced.

    Examples
    --------
    A service makes its own journal. Here an empty one stands in for it.

    >>> import lablag
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from lablag.journal.store import Journal
    >>> with TemporaryDirectory() as folder:
    ...     Journal(Path(folder, "journal.sqlite")).close()
    ...     lablag.backup(Path(folder, "journal.sqlite"), Path(folder, "monday.sqlite"))
    {'results': 0, 'steps': 0, 'estimates': 0, 'notices': 0}
    """
    source, output = Path(journal), Path(output)
    with closing(Journal(source, read_only=True)) as original:
        _check_replaceable(output, original)
        with replacing(output) as draft:
            try:
                original.copy_to(Path(draft.name))
            except sqlite3.Error as error:
                raise InputError(f"{source}: cannot be copied to {output} ({error}). Check both disks.") from error
    with closing(Journal(output, read_only=True)) as copy:
        return copy.counts()


def _check_replaceable(output: Path, original: Journal) -> None:
    """Refuse to overwrite anything but an earlier backup. A running service's journal has a log beside it."""
    if Path(f"{output.resolve()}-wal").exists() or output.resolve() == original.path.resolve():
        raise InputError(f"{output}: this is a service's own journal. Choose another name for the backup.")
    if not output.exists() or (output.is_file() and output.stat().st_size == 0):
        return
    with suppress(InputError), closing(Journal(output, read_only=True)) as earlier:
        if earlier.last_result() <= original.last_result():
            return
    raise InputError(f"{output}: this is not an earlier backup of that journal, and is left alone. Choose a new name.")
