"""Build the commands' parameters: a sensor's options from their declarations, and those that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lablag.models.registry import LISTED
from lablag.options.declaration import OptionGroup, declared_options
from lablag.options.files import SettingsFile
from lablag.options.settings import Settings

Paths = tuple[Path, ...]

DECLARED = declared_options(SettingsFile) | declared_options(Settings)
_PATH = click.Path(path_type=Path)
_TYPES = {"FILE": _PATH, "DIR": _PATH}  # by metavar
_HELP = {"method": f"One of {', '.join(LISTED)}."}  # the options cannot import the table of methods


def command(*parameters: click.Parameter | str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a function a command with these parameters. A text holds the names of declared options."""
    groups = (map(declared, one.split()) if isinstance(one, str) else [one] for one in parameters)
    return click.command(params=[parameter for group in groups for parameter in group])


def argument(name: str, metavar: str, help: str, type: Any = _PATH, **more: Any) -> click.Argument:
    """Build a positional argument, which is a path unless it has another `type`."""
    return click.Argument([name], metavar=metavar, help=help, type=type, **more)


def option(names: str, metavar: str, help: str, unset: str = "", **more: Any) -> click.Option:
    """Build an option with the spellings in `names`. `unset` says in words what happens without it."""
    help += " May repeat." * more.get("multiple", False) + f"  [default: {unset}]" * bool(unset)
    shown = more.get("default") is not None
    more.setdefault("type", _TYPES.get(metavar))
    return click.Option(names.split(), metavar=metavar or None, help=help, show_default=shown, **more)


def flag(names: str, help: str) -> click.Option:
    """Build an option that takes no value."""
    return click.Option(names.split(), is_flag=True, help=help)


def output_file(help: str, unset: str = "", **more: Any) -> click.Option:
    """Build the option -o, for the file that a command writes."""
    return option("-o --output", "FILE", help, unset, **more)


def declared(name: str, help: str = "") -> click.Option:
    """Build a declared option, with another `help` if the command gives it a narrower meaning.

    It has no default here, so that a settings file's value stands unless the option is typed.
    """
    one = DECLARED[name]
    more: dict[str, Any] = {"multiple": True} if one.may_repeat else {"default": None}
    if one.kind in (int, float):
        more["type"] = one.kind
    help = help or _HELP.get(name, one.help)
    return option(f"{one.flag} {name}", one.about.metavar, help, one.default_in_words, **more)


def _names_in(*groups: OptionGroup) -> str:
    """Give the names of the options in these groups, as `command` takes them."""
    return " ".join(name for group in groups for name, one in DECLARED.items() if one.about.group is group)


READING = _names_in(OptionGroup.READING)
SENSOR_OPTIONS = _names_in(*(group for group in OptionGroup if group is not OptionGroup.FILES))
BATCHES = "batch batch_table batch_when batch_per_file phase"
BACKTEST = f"tags exclude grades skip train_until keep_when {BATCHES} period sample_window stamped_at folds seed"

EXPORTS = argument("files", "FILE...", DECLARED["files"].help, nargs=-1, required=True)
OPTIONAL_EXPORTS = argument("files", "[FILE...]", DECLARED["files"].help, nargs=-1)
SENSOR = argument("sensor", "SENSOR", "A file that `lablag fit` wrote.")
TRUST = option("--trust", "NAME", "A class or function in the sensor's own model that may be loaded.", multiple=True)
SETTINGS = option("--settings", "FILE", "A TOML file of these options. The command line wins.")
SCHEDULER = option("--scheduler", "ADDRESS", "The scheduler of a Dask cluster to work on.", "none")
JSON = flag("--json as_json", "Print JSON in place of the table.")


def sensor_command(*own: click.Parameter) -> Callable[[Callable[..., None]], click.Command]:
    """Make a function a command that opens a saved sensor and may read exports and lab results for it."""
    return command(SENSOR, TRUST, OPTIONAL_EXPORTS, "lab", *own, "lab_delay batch_table", JSON, READING)


def study_command(*own: click.Parameter | str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a function a command that studies exports before a fit, perhaps on a cluster."""
    return command(OPTIONAL_EXPORTS, *own, SCHEDULER, JSON, READING)
