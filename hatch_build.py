"""Compile lablag's Numba kernels as it is built, so that its first command need not wait for them.

They go into Numba's own cache. On another kind of processor, or with another Numba, they are compiled again when used.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_CALLS = "prepare_live_step()", "compile_kernels('selecting')"


class KernelHook(BuildHookInterface):
    """Fills Numba's cache in a clean copy of the source, and adds it to the wheel or to an editable source."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch, source = TemporaryDirectory(), Path(self.root, "src")
        copy = Path(shutil.copytree(source, Path(self._scratch.name, "src"), ignore=lambda *_: ["__pycache__"]))
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        for call in _CALLS:  # a failure costs only time, so it must not stop the installation
            program = f"from lablag.compiling import ahead; ahead.{call}"
            subprocess.run([sys.executable, "-c", program], cwd=copy, env=environment, check=False)
        for file in copy.rglob("*.nb[ic]"):
            place = file.relative_to(copy)
            if version == "editable":
                (source / place).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, source / place)
            else:
                build_data["force_include"][str(file)] = place.as_posix()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
