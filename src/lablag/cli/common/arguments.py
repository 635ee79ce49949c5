"""Turn what was typed, and the settings file that can hold any of it, into paths and options."""

import json
import re
from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import InputError
from lablag.cli.common.output import note_data, progress
from lablag.cli.common.parameters import DECLARED
from lablag.options.files import PATH_OPTIONS, SettingsFile, read_settings
from lablag.options.settings import ReadingOptions
from lablag.options.values import as_list
lazy from lablag.historians.pulling.named import pull_named


def read_arguments(arguments: dict[str, Any]) -> tuple[SettingsFile, list[Path]]:
    """Lay a command's arguments over its settings file, and pull its sources. Also list the inputs, to guard them."""
    typed = _typed(arguments)
    settings, files, lab = (typed.pop(name, None) for name in ("settings", "files", "lab"))
    filed = read_settings(settings) if settings else SettingsFile()
    for name in [name for name in typed if name in DECLARED and DECLARED[name].kind is dict]:
        if DECLARED[name].about.by_target:
            typed[name] = _by_target(typed[name], typed.get("target") or filed.options.get("target") or [])
        else:
            typed[name] = _pairs(DECLARED[name].flag, typed[name])
    if "model" in typed:
        typed["model"] = {name: _literal(value) for name, value in typed["model"].items()}
    for source in filed.needed_sources(has_files=bool(files), has_lab=bool(lab)):
        with progress() as advance:
            note_data(pull_named(source, advance)["notes"], {})
    sheets = [given.get(name) for given in (typed, filed.options) for name in PATH_OPTIONS]
    named = (settings, *sheets, *(files or ()), *(lab or ()), *filed.files, *(filed.lab or ()))
    options = {"target": None} | filed.options_with(typed)
    chosen = SettingsFile(files=files or filed.files, lab=lab or filed.lab, output=filed.output, options=options)
    return chosen, [path for path in named if isinstance(path, Path)]


def reading_only(options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that say how files are read, for a command that does nothing else with a settings file."""
    return {name: value for name, value in options.items() if name in ReadingOptions.model_fields}


def load_sensor(path: Path, reading: dict[str, Any]) -> lablag.SoftSensor:
    """Open a command's sensor, set to read files as the typed options say."""
    return lablag.load(path, **typed_options(reading, "specification"))


def typed_options(arguments: dict[str, Any], *paired: str) -> dict[str, Any]:
    """Give the options that the user typed, with the NAME=VALUE entries of those in `paired` as dictionaries."""
    return {name: _pairs(f"--{name}", one) if name in paired else one for name, one in _typed(arguments).items()}


def _typed(arguments: dict[str, Any]) -> dict[str, Any]:
    """Keep the arguments that the user typed, with a list for each that may repeat."""
    return {
        name: list(one) if isinstance(one, tuple) else one for name, one in arguments.items() if one not in (None, ())
    }


def _by_target(entries: list[str], targets: Any) -> dict[str, str]:
    """Parse [TARGET=]VALUE entries. A grade such as ">=5" holds an equals sign too, so only a target's name counts."""
    names = "|".join(re.escape(str(name)) for name in as_list(targets))
    return dict(re.findall(rf"^(?:({names})=)?(.*)", entry)[0] for entry in entries)


def _pairs(flag: str, entries: list[str]) -> dict[str, str]:
    """Parse NAME=VALUE entries. The name may itself hold an equals sign."""
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"{flag} {entry}: write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (entry.rpartition("=") for entry in entries)}


def _literal(text: str) -> Any:
    """Parse a number, true, false or null, and leave any other text as it is."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
