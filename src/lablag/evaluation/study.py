"""The Optuna study that holds a search, and its journal on disk."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from lablag._utils.errors import InputError
from lablag._utils.version import __version__
from lablag.evaluation.trials import TuningData
from lablag.storage.encoding import Encoder

_STALE_LOCK = 3  # seconds, after which a lock is taken to be that of a killed run
_LINE_START = b'{"op_code"'


def fingerprint(tuning_data: TuningData, *more: Any) -> str:
    """Hash the data and options of a search, so that only trials of the same search stand side by side."""
    steps, encoder = tuning_data.steps, Encoder()
    tree = encoder.content(
        [steps.times, steps.values, steps.tags, tuning_data.results, tuning_data.settings.model_dump()]
    )
    digest = hashlib.sha256(json.dumps([__version__, tree, repr(more)], sort_keys=True).encode())
    for array in encoder.arrays.values():
        digest.update(array)
    return digest.hexdigest()[:16]


@contextmanager
def opened_study(path: Path | None, name: str) -> Iterator[tuple[optuna.Study, bool]]:
    """Open or create the study of that name, and tell whether the journal holds others. No path keeps it in memory."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = _journal(path) if path else optuna.storages.InMemoryStorage()
        study = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
        yield study, len(optuna.get_all_study_names(storage)) > 1
    finally:
        optuna.logging.set_verbosity(verbosity)


def _journal(path: Path) -> JournalStorage:
    """Open a search's journal on disk, less any half line that a kill left."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            content = file.read()
            if not _LINE_START.startswith(content[: len(_LINE_START)]):
                raise ValueError("not a journal")
            file.truncate(content.rfind(b"\n") + 1)  # a kill may have left half a line
        # The default lock is a symbolic link, which Windows lets few users make.
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path), _STALE_LOCK)))
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another place.") from error
    except (ValueError, LookupError, TypeError, AssertionError) as error:
        raise InputError(f"{path}: this is not a search's journal, or it is damaged. Move it away.") from error
