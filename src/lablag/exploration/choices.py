"""Check the options of a sensor that is still being set up, and so may have no target."""

from typing import Any

from lablag.options.settings import BY_TARGET, Settings

NO_TARGET = "(none yet)"  # stands in, since a sensor's options need one
_OF_A_TARGET = {*BY_TARGET, "specification", "limits"}
_OF_THE_MODEL = {"method", "model", "ahead"}


def checked(options: dict[str, Any], target: str | None = None) -> Settings:
    """Check the options that concern the data. A `target` that they do not name takes the place of those they do."""
    options = {name: value for name, value in options.items() if name not in _OF_THE_MODEL}
    if not options.get("target"):
        options.pop("target", None)
    if "target" in options or options.get("flowsheet") is not None:
        settings = Settings.checked(options)
        if target is None or settings.flowsheet or target in settings.target:
            return settings
    grades = options.get("grades") if target and "target" not in options else None
    options = {name: value for name, value in options.items() if name not in _OF_A_TARGET}
    return Settings.checked(options | {"target": [target or NO_TARGET], "grades": grades or {}})
