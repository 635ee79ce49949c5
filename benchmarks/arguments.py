"""The command line that every benchmark starts from."""

import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser


def command_line(description: str) -> ArgumentParser:
    """A parser whose usage names the running benchmark as `python -m benchmarks` takes it."""
    words = sys.modules["__main__"].__spec__.name.replace(".", " ").replace("_", "-")
    return ArgumentParser(f"python -m {words}", description=description, formatter_class=ArgumentDefaultsHelpFormatter)
