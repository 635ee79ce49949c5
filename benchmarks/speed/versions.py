"""The present code and a released version, each run in processes of its own, so that they can be timed side by side."""

import compileall
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from benchmarks.arguments import command_line
from benchmarks.timing import Cost, Figures, duration, print_header, print_row, run_python

ROOT, RELEASE, PEER = Path(__file__).resolve().parents[2], "5b2b9ae", "Peer"
CALL = """import json, sys
from benchmarks.speed.{0} import {1}
print(json.dumps({1}(*json.loads(sys.argv[1]))))"""


@dataclass(frozen=True)
class Version:
    name: str
    source: Path  # the folder that holds the package

    @property
    def variables(self) -> dict[str, str]:
        paths = str(self.source), str(ROOT), os.environ.get("PYTHONPATH")
        return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def command(self, line: str, folder: Path, caches: Mapping[str, str] = {}) -> Cost:
        return run_python("-m", "lablag", *line.split(), folder=folder, variables=self.variables | caches)

    def run(self, function: str, *arguments: object, folder: Path | None = None) -> Cost:
        """Run a `module.function` of this package in a new process. Its arguments and its result travel as JSON."""
        code, given = CALL.format(*function.split(".")), json.dumps(arguments, default=str)
        return run_python("-c", code, given, folder=folder, variables=self.variables)

    def call(self, function: str, *arguments: object, folder: Path | None = None) -> Any:
        return json.loads(self.run(function, *arguments, folder=folder).output.splitlines()[-1])


PRESENT = Version("Now", ROOT / "src")


def comparing_command_line(description: str, repeats: int = 3, budget: float = 20) -> ArgumentParser:
    parser = command_line(description)
    beside = "a git revision, or a folder that holds the package `lablag`; the default is version 0.3.0"
    parser.add_argument("--beside", default=RELEASE, metavar="REVISION", help=beside)
    parser.add_argument("--alone", action="store_true", help="leave the other version out")
    parser.add_argument("--repeats", type=int, default=repeats, help="give the median of so many runs")
    parser.add_argument("--budget", type=float, default=budget, help="stop repeating a trial after so many seconds")
    return parser


def released(beside: str, scratch: Path) -> Version:
    if (source := Path(beside).resolve()).is_dir():
        if not (source / "lablag").is_dir():
            sys.exit(f"{beside} does not hold the package `lablag`. Name the `src` folder of a checkout.")
    else:
        archive = subprocess.run(["git", "archive", beside, "src"], cwd=ROOT, capture_output=True, check=False)
        if archive.returncode:
            sys.exit(f"{beside} is neither a folder nor a revision of this clone. {archive.stderr.decode().strip()}")
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(scratch)
        source = scratch / "src"
    return Version(Version(beside, source).command("--version", scratch).output.split()[-1], source)


@contextmanager
def compared(options: Namespace) -> Iterator[tuple[list[Version], Path]]:
    """Give the versions to time, the present one first, and a scratch folder with a subfolder named for each."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        versions = [PRESENT] if options.alone else [PRESENT, released(options.beside, scratch)]
        for version in versions:
            compileall.compile_dir(version.source / "lablag", quiet=1)  # as installing it would
            (scratch / version.name).mkdir()
        yield versions, scratch


def print_times(title: str, versions: list[Version], found: dict[str, Figures]) -> None:
    """Print a row for each figure, with every version's time, the speed-up over the other version, and the peer's."""
    now, *others = (found[version.name] for version in versions)
    print_header(title, *(version.name for version in versions), *("Speed-up" for _ in others), PEER)
    for row, taken in now.items():
        times = (duration(one[row]) for one in (now, *others))
        speed_ups = (f"{other[row] / taken:.1f}" for other in others)
        print_row([row, *times, *speed_ups, duration(found[PEER].get(row))])
