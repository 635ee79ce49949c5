"""An MkDocs hook that lists a package's exports for mkdocstrings, which cannot see lazy ones in the source."""

import re
from importlib import import_module
from typing import Any


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace each `<!-- exports of PACKAGE -->` by the package's docstring and an entry for each export."""
    return re.sub(r"<!-- exports of ([\w.]+) -->", lambda found: _entries(found[1]), markdown)


def _entries(package: str) -> str:
    """Write the mkdocstrings directives for a package and for each of its exports."""
    module = import_module(package)
    entries = [f"::: {package}\n    options: {{members: false, show_root_heading: false, show_root_toc_entry: false}}"]
    for name in sorted(module.__all__):
        home = getattr(getattr(module, name), "__module__", package)
        entries.append(f"::: {home}.{name}")
    return "\n\n".join(entries)
