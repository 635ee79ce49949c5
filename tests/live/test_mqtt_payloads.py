import json

import pandas as pd
import pytest

from lablag import InputError
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.mqtt.tag_payloads import read_tag_payload

CLOCK = PlantClock(PlantConfig(timezone="Europe/Berlin", sensors={"y": {"file": "y"}}))
MOMENT = pd.Timestamp("2026-01-31T13:30:00.25Z").value


def read(good_qualities=(), **fields):
    return read_tag_payload(json.dumps(fields).encode(), CLOCK, good_qualities)


@pytest.mark.parametrize("name", ["time", "timestamp", "Timestamp", "ts", "t", "SourceTimestamp", "timestamp_ms"])
def test_a_time_in_each_usual_form(name):
    epochs = [MOMENT // 10**6 / 1000, MOMENT // 10**6, MOMENT // 10**3, MOMENT, str(MOMENT // 10**6)]
    for time in (*epochs, "2026-01-31T13:30:00.250Z", "2026-01-31 14:30:00.25"):
        assert read(value=1.5, **{name: time}) == (1.5, MOMENT, None)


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
    assert read(value=2, quality=0) == (None, None, "0")
    assert [read((0, "Fine"), value=2, quality=mark).value for mark in (0, "FINE", 192)] == [2, 2, None]


def test_only_a_bad_reading_may_lack_its_value():
    assert read(quality="Bad") == (None, None, None)
    with pytest.raises(InputError, match='no "value"'):
        read(quality="Good")
