"""List the benchmarks, or run one: `python -m benchmarks [SUBJECT [NAME [arguments]]]`.

A subject is a folder here, and a benchmark is a module in it that can be run. Each is described by the first line of
its docstring, which is read without importing it, since some need a peer that may not be installed.
"""

import ast
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).parent


def summary(module: Path) -> str:
    return ast.get_docstring(ast.parse(module.read_text(encoding="utf-8"))).splitlines()[0]


def subjects() -> dict[str, Path]:
    return {path.parent.name.replace("_", "-"): path.parent for path in sorted(HERE.glob("*/__init__.py"))}


def benchmarks_in(folder: Path) -> dict[str, Path]:
    runnable = (path for path in folder.glob("*.py") if 'if __name__ == "__main__":' in path.read_text("utf-8"))
    return {path.stem.replace("_", "-"): path for path in sorted(runnable)}


def listing(shown: dict[str, Path]) -> str:
    lines = ["Run one with `python -m benchmarks SUBJECT NAME`, and add `--help` to see its arguments."]
    for subject, folder in shown.items():
        lines.append(f"\n{subject}: {summary(folder / '__init__.py')}")
        lines += [f"  {name:<17}{summary(path)}" for name, path in benchmarks_in(folder).items()]
    return "\n".join(lines)


def main(subject: str = "--help", name: str = "--help", *arguments: str) -> None:
    known = subjects()
    if subject in ("-h", "--help"):
        print(listing(known))
    elif subject not in known:
        sys.exit(f"There is no subject {subject!r}. Choose one of {', '.join(known)}.")
    elif name in ("-h", "--help"):
        print(listing({subject: known[subject]}))
    elif name not in (names := benchmarks_in(known[subject])):
        sys.exit(f"There is no benchmark {name!r} in {subject}. Choose one of {', '.join(names)}.")
    else:
        sys.argv[1:] = arguments
        runpy.run_module(f"benchmarks.{known[subject].name}.{names[name].stem}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
