"""Pull the sources that a settings file names."""

from collections.abc import Callable

from lablag.historians.pulling.workflow import pull
from lablag.options.files import NamedSource
from lablag.results.pull import PullResult


def pull_named(source: NamedSource, progress: Callable[[int, int, str], None] | None = None) -> PullResult:
    """Bring a named source's folder up to date."""
    return pull(source.url, source.folder, progress=progress, settings_file=source.file, **source.keys)
