"""The JSON schema of a sensor's options, for forms and for editors of settings files."""

from typing import Any

from lablag.models.registry import LISTED
from lablag.options.declaration import OptionGroup, declared_options
from lablag.options.files import SettingsFile
from lablag.options.settings import Settings


def options_schema() -> dict[str, Any]:
    """Give the JSON schema of a sensor's settings file, as `lablag schema` prints it.

    Returns
    -------
    dict
        A schema of draft 2020-12. Each property has a `title`, a `description`, its type or `enum`, and any bounds and
        `default`. For a form it adds `x-group`, `x-flag` and `x-metavar` (how the command line spells the option and
        its value) and, where no value can state the default, `x-unset`. `x-groups` lists the groups in order. All
        properties outside the group "Files" are options of `SoftSensor`.

    Examples
    --------
    >>> import lablag
    >>> folds = lablag.options_schema()["properties"]["folds"]
    >>> folds["type"], folds["default"], folds["x-group"]
    ('integer', 3, 'Sensor')
    """
    properties = {}
    for model in (SettingsFile, Settings):
        types = model.model_json_schema()["properties"]
        for name, option in declared_options(model).items():
            entry = types[name].get("anyOf", [types[name]])[0]  # the other is null, for which one leaves the key out
            described = {
                "title": name.replace("_", " ").capitalize(),
                "description": option.help,
                "default": option.default,
                "x-unset": option.about.unset or None,
                "x-group": option.about.group.value,
                "x-metavar": option.about.metavar or None,
                "x-flag": None if name == "files" else option.flag,
            }
            properties[name] = {key: value for key, value in (entry | described).items() if value is not None}
    for role, what in (("source", "process readings"), ("lab_source", "lab results")):
        properties[role] = {
            "title": role.replace("_", " ").capitalize(),
            "description": f"A historian or database from which the {what} are pulled, with the arguments of `pull`.",
            "type": "object",
            "required": ["url"],
            "x-group": OptionGroup.FILES.value,
        }
    properties["method"]["enum"] = list(LISTED)
    groups = [group.value for group in OptionGroup]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The settings of a soft sensor",
        "type": "object",
        "properties": dict(sorted(properties.items(), key=lambda item: groups.index(item[1]["x-group"]))),
        "additionalProperties": False,
        "x-groups": groups,
    }
