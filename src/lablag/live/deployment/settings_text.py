"""Write a service's settings file for a fitted sensor, with comments that say what is left to fill in."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from anyascii import anyascii

from lablag._utils.errors import InputError
from lablag.live.opcua.settings import OpcUaSection
from lablag.options.connections import checked_table
from lablag.options.values import check_zone
from lablag.sensor import SoftSensor

_LONGEST_NAME = 64
_NOT_IN_A_TOPIC = re.compile(r"[+#%\x00-\x1f\x7f-\x9f]")


def service_settings(
    sensor: SoftSensor,
    file: str = "sensor.lablag",
    *,
    name: str | None = None,
    timezone: str | None = None,
    opcua_url: str | None = None,
) -> str:
    """Write the text of a `plant.toml`, with which `lablag serve` runs a sensor.

    The service has its dashboard and HTTP on loopback, and a lab folder. Sections for OPC UA and MQTT list every tag
    that the sensor reads, as comments. It writes nothing to the plant until such lines are uncommented.

    Parameters
    ----------
    sensor : SoftSensor
        A fitted sensor.
    file : str, default "sensor.lablag"
        Where the sensor is saved, as seen from the settings file.
    name : str, optional
        The dashboard's title, from which the sensor's name in addresses is made. By default it is the first target.
    timezone : str, optional
        The plant's time zone, such as Europe/Berlin. It is needed, and used, only if the sensor has none.
    opcua_url : str, optional
        An OPC UA server to read the tags from, such as opc.tcp://dcs:4840. Each tag's node is taken to be
        `ns=2;s=TAG`, which must be checked against the server.

    Returns
    -------
    str
        The settings in TOML, to be saved as UTF-8.

    Examples
    --------
    >>> import tomllib
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
    >>> text = lablag.service_settings(sensor, name="Column 3", timezone="Europe/Berlin")
    >>> tomllib.loads(text)["sensors"]
    {'Column-3': {'file': 'sensor.lablag', 'lab_folder': 'lab'}}
    """
    fitted, title = sensor.fitted, name or sensor.settings.target[0]
    if not (zone := fitted.zone or timezone):
        raise InputError(
            "The sensor was fitted on stamps without a time zone, and a guess would shift every one. Give the plant's "
            "timezone, such as Europe/Berlin.",
            question="The stamps that the sensor was fitted on have no time zone. Which one is the plant in?",
            option="timezone",
        )
    key = _sensor_name(title)
    # A target that was a column of the process table comes as a tag too.
    tags = list(dict.fromkeys([*(tag.name for tag in fitted.engine.tags), *fitted.held]))
    parts = [
        "# Settings for `lablag serve plant.toml`. Paths are relative to this file.\n"
        "# A line with no space after its # is a setting that is switched off. Remove the # to use it.\n",
        _entries({"name": title})
        + "# The zone of stamps that have none, and of all times shown.\n"
        + _entries({"timezone": check_zone(zone)}),
        _sensor_section(sensor, key, file),
        "# The dashboard, and readings and results by HTTP. Only this machine can reach it.\n"
        '[http]\nhost = "127.0.0.1"\nport = 8750\n',
        _opcua_section(tags, opcua_url),
        *(_write_section(key, target) for target in sensor.settings.target),
        _mqtt_section(tags),
    ]
    return "\n".join(parts)


def _sensor_name(text: str) -> str:
    """Make any text into a sensor's name, which is a part of addresses and topics."""
    return "-".join(re.findall(r"\w+", anyascii(text)))[:_LONGEST_NAME] or "sensor"


def _entries(table: Mapping[str, Any]) -> str:
    """Write a line of TOML for each entry. Line breaks in keys and texts are escaped, so no entry takes two."""
    return tomlkit.dumps(table)


def _switched_off(text: str) -> str:
    """Turn lines of settings into comments."""
    return re.sub(r"(?m)^(?=[^#\n])", "#", text)


def _sensor_section(sensor: SoftSensor, key: str, file: str) -> str:
    """Write the sensor's own table, with its lab folder and specification."""
    settings = sensor.settings
    text = f"[sensors.{key}]\n" + _entries({"file": file})
    if not isinstance(settings.method, str):
        text += "# Name any class or function of your own that its model is built from.\ntrust = []\n"
    if not settings.flowsheet:
        text += '# Make this folder. Each lab export that is saved in it is read.\nlab_folder = "lab"\n'
        text += '# Spread the jump from a new result over this long, for a controller\'s sake.\n#ramp = "30min"\n'
    if settings.specification:
        text += f"\n# Each target's lower and upper limit.\n[sensors.{key}.specification]\n"
        text += _entries({target: list(limits) for target, limits in settings.specification.items()})
    return text


def _opcua_section(tags: list[str], url: str | None) -> str:
    """Write the section that reads tags by OPC UA. Without a server's URL it is switched off."""
    server, nodes = {"url": url or "opc.tcp://dcs.example:4840"}, {tag: f"ns=2;s={tag}" for tag in tags}
    checked_table(OpcUaSection, server, Path("plant.toml"), ("opcua",))
    text = (
        f"# Read the tags from an OPC UA server.\n[opcua]\n{_entries(server)}\n"
        "# Each node's id is made from its tag's name. Correct it to the server's own.\n"
        f"[opcua.tags]\n{_entries(nodes)}"
    )
    return text if url else _switched_off(text)


def _write_section(key: str, target: str) -> str:
    """Write the table that would send one target's estimates to the plant, switched off."""
    nodes = {role: f"ns=2;s=lablag.{target}.{role}" for role in ("estimate", "status", "heartbeat")}
    entries = _entries({"sensor": key, "target": target} | nodes)
    return _switched_off(
        f"# This writes to the plant, by OPC UA. Give it nodes of its own.\n[[opcua.write]]\n{entries}"
    )


def _mqtt_section(tags: list[str]) -> str:
    """Write the section for an MQTT broker, switched off."""
    topics = {tag: "plant/" + _NOT_IN_A_TOPIC.sub(lambda found: f"%{ord(found[0]):02X}", tag) for tag in tags}
    return _switched_off(
        "# Read the tags from an MQTT broker, and publish the estimates to it.\n"
        '[mqtt]\nhost = "broker.example"\ntls = true\n\n'
        f"# Each topic is made from its tag's name. Correct it to the broker's own.\n[mqtt.tags]\n{_entries(topics)}"
    )
