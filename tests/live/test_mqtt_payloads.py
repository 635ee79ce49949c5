import json
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from pydantic import ValidationError

from lablag import InputError
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.gateways import GatewayReader
from lablag.live.mqtt.settings import GatewaySection, MqttSection

CLOCK = PlantClock(PlantConfig(timezone="Europe/Berlin", sensors={"y": {"file": "y"}}))
MOMENT = pd.Timestamp("2026-01-31T13:30:00.25Z").value


def read_all(content, **settings):
    reader = GatewayReader(GatewaySection(**settings), MqttSection(host="127.0.0.1"), CLOCK)
    return reader.read(Delivery("t", json.dumps(content).encode()))


def read(good_qualities=(), **fields):
    [one] = read_all(fields, tags={"a": "t"}, good_qualities=good_qualities)
    return one


@pytest.mark.parametrize("name", ["time", "timestamp", "Timestamp", "ts", "t", "SourceTimestamp", "timestamp_ms"])
def test_a_time_in_each_usual_form(name):
    epochs = [MOMENT // 10**6 / 1000, MOMENT // 10**6, MOMENT // 10**3, MOMENT, str(MOMENT // 10**6)]
    for time in (*epochs, "2026-01-31T13:30:00.250Z", "2026-01-31 14:30:00.25"):
        assert read(value=1.5, **{name: time}) == ("a", 1.5, MOMENT, None)


@pytest.mark.parametrize("time", [0, 86_400, 21.5, True, "soon", [1], 1e300])
def test_a_time_that_is_none_is_refused(time):
    with pytest.raises(InputError, match="is not one time"):
        read(value=1.5, timestamp=time)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        (
            "quality",
            ["GOOD", "Good_LocalOverride", "ok", 192, "192", 216, True, None],
            ["BAD", "Bad_Stale", "Uncertain"],
        ),
        ("q", [True, 192], [False, 0, 24, 64, "comm lost", [192], -2147483133]),
        ("qualityCode", [192], [0, 2**31]),
        ("StatusCode", [0, "0x00000000", {"Code": 0}], [2**31, "0x408F0000", {"Code": 2**31}, {"Symbol": "Bad"}]),
        ("status", ["running", "Good", 1], ["BadCommunicationError", "error", "offline"]),
        ("properties", [{"Quality": {"type": "Int32", "value": 192}}], [{"Quality": {"type": "Int32", "value": 0}}]),
        ("is_bad", [False], [True]),
    ],
)
def test_only_a_good_quality_gives_a_value(name, good, bad):
    assert [read(Value=2, **{name: mark}).value for mark in good + bad] == [2] * len(good) + [None] * len(bad)


def test_a_gateways_own_codes_can_be_named():
    assert read(value=2, quality=0).value is None and "is '0'" in read(value=2, quality=0).trouble
    assert [read((0, "Fine"), value=2, quality=mark).value for mark in (0, "FINE", 192)] == [2, 2, None]


def test_only_a_bad_reading_may_lack_its_value():
    assert read(quality="Bad") == ("a", None, None, None)
    with pytest.raises(InputError, match='no "value"'):
        read(quality="Good")


WHOLE, MS = MOMENT // 10**9 * 10**9, MOMENT // 10**6
SHAPES = {
    "Kepware": (
        {
            "timestamp": MS + 900,
            "values": [
                {"id": "Column.PLC.FI101", "v": 120.4, "q": True, "t": MS},
                {"id": "Column.PLC.Other", "v": [1, 2], "q": True, "t": MS},
                {"id": "Column.PLC.TI102", "v": 0, "q": False, "t": MS},
            ],
        },
        [(120.4, MOMENT), (None, MOMENT)],
    ),
    "Telegraf": (
        {"fields": {"FI101": 120.4, "TI-102": 81}, "name": "modbus", "tags": {"host": "x"}, "timestamp": MS // 1000},
        [(120.4, WHOLE), (81, WHOLE)],
    ),
    "Ignition": (
        {"name": "FI101", "dataType": "Float", "value": 120.4, "timestamp": MS, "qualityCode": 192},
        [(120.4, MOMENT)],
    ),
    "Node-RED": ({"FI101": 120.4, "TI102": None, "ts": MS}, [(120.4, MOMENT), (None, MOMENT)]),
    "AWS IoT SiteWise": (
        {
            "type": "PropertyValueUpdate",
            "payload": {
                "values": [
                    {"timestamp": {"timeInSeconds": MS // 1000 + at}, "quality": mark, "value": {"doubleValue": 120.4}}
                    for at, mark in enumerate(["GOOD", "UNCERTAIN"])
                ]
            },
        },
        [(120.4, WHOLE), (None, WHOLE + 10**9)],
    ),
    "Azure OPC Publisher": (
        {
            "MessageType": "ua-data",
            "Messages": [
                {"Payload": {"FI101": {"Value": 120.4, "SourceTimestamp": "2026-01-31T13:30:00.2500000Z"}}},
                {
                    "Timestamp": "2026-01-31T13:30:00Z",
                    "Payload": {"TI102": {"Value": 81, "StatusCode": {"Symbol": "BadNoCommunication"}}},
                },
            ],
        },
        [(120.4, MOMENT), (None, WHOLE)],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_manuals_settings_read_each_gateways_shape(name):
    page = (Path(__file__).parents[2] / "docs/reference/live/mqtt.md").read_text(encoding="utf-8")
    table = re.search(rf"\[\[mqtt.gateway]]  # {name}.*?\n(.*?)\n(\n|```)", page, re.DOTALL)[1]
    settings, (content, expected) = GatewaySection(**tomllib.loads(table)), SHAPES[name]
    message = Delivery(settings.topics["feed_flow"], json.dumps(content).encode())
    found = GatewayReader(settings, MqttSection(host="127.0.0.1"), CLOCK).read(message)
    assert [one[1:] for one in found] == [(*one, None) for one in expected]


def test_a_list_of_objects_is_records_but_one_of_numbers_is_not():
    assert [one.value for one in read_all([{"v": 1}, {"v": 2}], tags={"a": "t"})] == [1, 2]
    assert read_all([MS, 2], tags={"a": "t"}, time="[0]", value="[1]") == [("a", 2, MOMENT, None)]
    with pytest.raises(ValidationError):
        read_all([MS, 2], tags={"a": "t"})


def test_many_sensors_share_one_subscription_to_results():
    settings = MqttSection(host="127.0.0.1")
    assert settings.result_topics(list(map(str, range(51)))) == {"lablag/results/+": 1}


def test_a_stated_unit_overrules_the_size_of_a_stamp():
    [one] = read_all({"v": 1, "at": 86_400_000}, tags={"a": "t"}, time="at", time_unit="ms")
    assert one.time == 86_400 * 10**9
    with pytest.raises(InputError, match="is not one time"):
        read_all({"v": 1, "at": MS}, tags={"a": "t"}, time="at", time_unit="s")


def test_a_path_that_finds_nothing_never_gives_a_good_value():
    for part in ("value", "quality"):
        [one] = read_all({"v": 1}, tags={"a": "t"}, **{part: "typo"})
        assert one.value is None and f"no {part} at 'typo'" in one.trouble
    for settings in ({"time": "typo"}, {"records": "typo"}, {"value": "length(v)"}):
        with pytest.raises(InputError, match=r"typo|does not fit"):
            read_all({"v": 1}, tags={"a": "t"}, **settings)


def test_tags_that_share_a_topic_do_not_disturb_one_another():
    found = read_all({"t": 21.5, "q": 3, "list": [1]}, topic="t", tags={"a": "t", "b": "q", "c": "list", "d": "absent"})
    assert [one[:3] for one in found] == [("a", 21.5, None), ("b", 3, None), ("c", None, None)]
