"""A settings file that is written for a sensor runs as it stands, and with its comments switched on."""

import re
import tomllib

import pytest

import lablag
from helpers import assert_same_estimates, fit_until
from lablag.historians.opcua.addresses import node_id
from lablag.live.config import PlantConfig
from lablag.live.mqtt.settings import MqttSection
from lablag.live.opcua.settings import OpcUaSection
from lablag.live.upkeep import running
from lablag.live.web.settings import HttpSection
from plant_site import CUT, LAB, NEW, PROCESS, predicted, published, rows

ODD = {"a": '塔顶 "温度" #1+\'\\', "b": "x\n[[opcua.write]]\r\x7f\x1b\u2028;ns=3", "c": "TI.101"}


@pytest.fixture(scope="module")
def sensor():
    return fit_until(CUT, PROCESS, LAB, select=False, specification={"y": (None, 12)})


def saved(folder, text):
    (folder / "plant.toml").write_text(text, encoding="utf-8")
    return PlantConfig.read(folder / "plant.toml")


def test_a_service_starts_from_it(sensor, tmp_path):
    sensor.save(tmp_path / "y.lablag")
    config = saved(tmp_path, lablag.service_settings(sensor, "y.lablag", timezone="UTC"))
    assert config.opcua is config.mqtt is None and config.section("http", HttpSection).host == "127.0.0.1"
    assert config.sensors["y"].lab_folder == tmp_path / "lab"
    assert config.sensors["y"].specification == {"y": (float("-inf"), 12)}
    with running(config) as service:
        service.post_rows(rows(NEW[:20]))
        assert_same_estimates(published(service), predicted(tmp_path, NEW[:20], None))


@pytest.mark.parametrize("url", [None, "opc.tcp://127.0.0.1:4840"])
def test_names_stay_text_and_nothing_is_written_until_it_is_switched_on(url, tmp_path):
    table = PROCESS[list(ODD)].rename(columns=ODD).join(LAB)[:CUT].tz_localize("Asia/Shanghai")
    sensor = lablag.SoftSensor("y", "1h", "lasso", folds=1, select=False).fit(table)
    tags, name = {tag.name for tag in sensor.fitted.engine.tags} | {"y"}, '塔 "3"\n[mqtt]'
    text = lablag.service_settings(sensor, name=name, timezone="UTC", opcua_url=url)
    config = saved(tmp_path, text)
    assert (config.name, config.timezone, list(config.sensors)) == (name, "Asia/Shanghai", ["Ta-3-mqtt"])
    assert config.mqtt is None and len(tags) == 4
    if url:
        assert config.opcua.keys() == {"url", "tags"} and config.section("opcua", OpcUaSection).tags.keys() == tags
    else:
        assert config.opcua is None
    config = saved(tmp_path, re.sub(r"(?m)^#(?! )", "", text))
    opcua = config.section("opcua", OpcUaSection)
    assert opcua.tags.keys() == config.section("mqtt", MqttSection).tags.keys() == tags
    assert {node_id(address, []).Identifier for address in opcua.tags.values()} == tags
    assert [(one.sensor, one.target) for one in opcua.write] == [("Ta-3-mqtt", "y")]


@pytest.mark.parametrize(("name", "key"), [("../..", "sensor"), ("C4 m²", "C4-m2"), ("x" * 99, "x" * 64)])
def test_any_name_gives_a_valid_one(sensor, name, key):
    assert list(tomllib.loads(lablag.service_settings(sensor, name=name, timezone="UTC"))["sensors"]) == [key]


def test_it_guesses_no_time_zone_and_checks_what_it_is_given(sensor):
    with pytest.raises(lablag.InputError) as raised:
        lablag.service_settings(sensor)
    assert raised.value.option == "timezone"
    with pytest.raises(lablag.InputError, match="not a time zone"):
        lablag.service_settings(sensor, timezone="Berlin")
    with pytest.raises(lablag.InputError, match="password must not stand"):
        lablag.service_settings(sensor, timezone="UTC", opcua_url="opc.tcp://me:secret@127.0.0.1:4840")
