"""Turn a command's arguments, and the settings file that can hold any of them, into options."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lablag._utils.errors import InputError
from lablag._utils.files import read_toml

if TYPE_CHECKING:
    from lablag.options.settings import ReadingOptions
    from lablag.sensor import SoftSensor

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
    from lablag.options.settings import ReadingOptions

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
