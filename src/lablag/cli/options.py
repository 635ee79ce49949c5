"""Options that several commands share, and the settings file that can hold any of them."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lablag.errors import InputError
from lablag.files import read_toml

if TYPE_CHECKING:
    from lablag.sensor import SoftSensor
    from lablag.settings import ReadingOptions

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Exports, or folders of them.")]
OptionalFiles = Annotated[list[Path] | None, Argument(metavar="FILE...", help="Exports, or folders of them.")]
Entries = list[str] | None
Target = Annotated[Entries, Option(metavar="NAME", help="The quality to estimate. May repeat.")]
SettingsFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of these options. The command line wins.")
]
Tag = Annotated[Entries, Option(metavar="NAME", help="Use only the tags so named. May repeat.")]
Exclude = Annotated[Entries, Option(metavar="NAME", help="Leave a tag out. May repeat.")]
Include = Annotated[Entries, Option(metavar="NAME", help="Keep a tag, whatever selection says. May repeat.")]
DeadTime = Annotated[Entries, Option(metavar="TAG=LOW:HIGH", help="Bounds on a tag's dead time.")]
MaxDeadTime = Annotated[
    str | None, Option(metavar="DURATION", help="How far back selection looks.  [default: 60 steps or 4h, if longer]")
]
MaxTags = Annotated[int | None, Option(metavar="N", help="The most tags that selection picks.  [default: 30]")]
FalseDiscoveryRate = Annotated[
    float | None, Option(metavar="SHARE", help="Of selected tags, that may be there by chance.  [default: 0.01]")
]
Derive = Annotated[Entries, Option(metavar="NAME=FORMULA", help="A derived tag, such as ratio=steam/feed.")]
Period = Annotated[
    str | None,
    Option(metavar="DURATION", help="Gather readings into one step each period, or space rows that have no times."),
]
RowPeriod = Annotated[str | None, Option(metavar="DURATION", help="The time between rows, in a table without times.")]
SampleWindow = Annotated[
    str | None, Option(metavar="DURATION", help="A composite sample's span, which ends at its stamp.")
]
StampedAt = Annotated[
    str | None, Option(metavar="sample|report", help="What a result's only stamp marks.  [default: sample]")
]
Grades = Annotated[
    Entries, Option(metavar="[TARGET=]A,B,C", help="The target is a grade. These are its grades, lowest first.")
]
Flowsheet = Annotated[
    Path | None, Option(metavar="FILE", help="Blocks, streams and handles, for locgnn. Its duties are the targets.")
]
Skip = Annotated[Entries, Option(metavar="START..END", help="Leave a period out. May repeat.")]
KeepWhen = Annotated[
    Entries, Option(metavar="CONDITION", help="Use only rows where it holds, such as 'feed > 80'. May repeat.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster to work on.  [default: none]")]
Folds = Annotated[int | None, Option(metavar="N", help="Of the backtest.  [default: 3]")]
Seed = Annotated[int | None, Option(metavar="N", help="For methods that draw at random.  [default: 0]")]
Sensor = Annotated[Path, Argument(metavar="SENSOR", help="A file that `lablag fit` wrote.")]
Lab = Annotated[list[Path] | None, Option("--lab", metavar="FILE", help="Lab results, by sample time. May repeat.")]
LabDelay = Annotated[str | None, Option(metavar="DURATION", help="From sample to report, such as 2h.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]

_PATH_KEYS = ("files", "lab", "output")
_PAIRS = ("stale_after", "frozen_after", "model", "sign", "dead_time", "limits", "derive")
_PLURALS = {"tag": "tags", "sign": "signs", "dead_time": "dead_times", "derive": "derived"}  # as settings name them


def sensor_options(arguments: dict[str, Any]) -> tuple[list[Path], list[Path] | None, Path | None, dict[str, Any]]:
    """A command's arguments laid over its settings file: process files, lab files, output, and the rest by name."""
    typed = given(**arguments, **arguments["reading"])
    typed.pop("reading", None)
    typed.pop("as_json")
    typed.pop("scheduler", None)  # where the work is done is no option of a sensor
    filed = read_settings_file(typed.pop("settings")) if "settings" in typed else {}
    for name in typed.keys() & _PAIRS:
        typed[name] = pairs(f"--{name.replace('_', '-')}", typed[name])
    if "grades" in typed:  # a grade such as ">=5" holds an equals sign too, so only a target's name counts as one
        targets = typed.get("target") or filed.get("target") or []
        names = "|".join(map(re.escape, [targets] if isinstance(targets, str) else map(str, targets)))
        found = (re.findall(rf"^(?:({names})=)?(.*)", entry)[0] for entry in typed["grades"])
        typed["grades"] = dict(found)
    if "model" in typed:
        typed["model"] = {name: literal(value) for name, value in typed["model"].items()}
    if "output" in typed:
        typed["output"] = [typed["output"]]
    chosen = overlaid(filed, {_PLURALS.get(name, name): value for name, value in typed.items()})
    chosen.setdefault("target", None)
    return chosen.pop("files", []), chosen.pop("lab", None), (chosen.pop("output", None) or [None])[0], chosen


def load_sensor(arguments: dict[str, Any]) -> "SoftSensor":
    """A command's sensor, set to read files as its options say."""
    from lablag.sensor.soft_sensor import load

    return load(arguments["sensor"], **given(lab_delay=arguments.get("lab_delay"), **arguments["reading"]))


def reading_options(arguments: dict[str, Any]) -> tuple[list[Path], "ReadingOptions"]:
    """For a command that only reads: its files, and the reading options of its arguments and settings file."""
    from lablag.settings import ReadingOptions

    files, _, _, chosen = sensor_options(arguments | {"output": None})
    return files, ReadingOptions.checked({name: chosen[name] for name in chosen.keys() & ReadingOptions.model_fields})


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [], (), {})}


def pairs(option: str, entries: list[str] | None) -> dict[str, str]:
    """NAME=VALUE entries as a mapping. The name may itself hold an equals sign."""
    for entry in entries or ():
        if "=" not in entry:
            raise InputError(f"{option} {entry}: write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (entry.rpartition("=") for entry in entries or ())}


def literal(text: str) -> Any:
    """A number, true, false or null where the text spells one; otherwise the text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def read_settings_file(path: Path) -> dict[str, Any]:
    """Keys are the options' names. `files`, `lab` and `output` become lists of paths, relative to the file."""
    table = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
    if isinstance(table.get("flowsheet"), str):
        table["flowsheet"] = path.parent / table["flowsheet"]
    for key in table.keys() & _PATH_KEYS:
        table[key] = [
            path.parent / str(name) for name in (table[key] if isinstance(table[key], list) else [table[key]])
        ]
    return table


def overlaid(filed: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    """The command line wins over a settings file, entry by entry where an option is a table."""
    tables = {
        name for name in filed.keys() & typed.keys() if isinstance(filed[name], dict) and isinstance(typed[name], dict)
    }
    return filed | typed | {name: filed[name] | typed[name] for name in tables}


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Fail before long work, not after it."""
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder. Give -o a file's name.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist. Make it, or choose another place.")
        if path.resolve() in taken:
            raise InputError(f"{path}: writing here would replace another file of this command. Choose another name.")
        taken.add(path.resolve())
