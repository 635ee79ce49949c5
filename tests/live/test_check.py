"""`lablag serve --check` says what a service would find, and changes nothing."""

import json

import pandas as pd

import lablag
from pi_stand_in import PiStandIn
from plant_site import PROCESS, write_site


def test_each_tag_stands_beside_its_training_range_and_nothing_is_written(run, tmp_path):
    sound, in_kelvin, absent = PROCESS.columns[:3]
    with PiStandIn() as pi:
        for tag in PROCESS.columns.drop(absent):
            pi.add_point(tag)
            pi.add(tag, pd.Timestamp.now("UTC") - pd.Timedelta("5s"), PROCESS[tag].mean() + 273 * (tag == in_kelvin))
        pi.add_point("Y.ESTIMATE", writable=False)
        pi.add_point("Y.STATUS", "String")
        outputs = {"sensor": "y", "estimate": "Y.ESTIMATE", "status": "Y.STATUS", "lower": "Y.LOWR"}
        write_site(tmp_path, clock="wall", lateness="30s", poll=[pi.settings], write=[pi.settings | outputs])
        before = set(tmp_path.iterdir())
        outcome, printed = run("serve", "plant.toml", "--check", "--json"), run("serve", "plant.toml", "--check").out
        assert not pi.writes and set(tmp_path.iterdir()) == before
    found = json.loads(outcome.out)
    tags = {one["tag"]: one for one in found["tags"]}
    assert [tags[tag]["outcome"] for tag in (sound, in_kelvin, absent)] == ["in range", "out of range", "no value"]
    low, high = tags[sound]["training_range"]
    assert PROCESS[sound].min() <= low < PROCESS[sound].mean() < high <= PROCESS[sound].max()
    assert [one["writable"] for one in found["outputs"] if "LOWR" in one["address"]] == [False]
    assert outcome.code == 1 and "Check its address and its unit" in printed and "not ready" in printed


def test_tags_that_are_to_be_posted_are_no_fault_but_a_missing_lab_folder_is(tmp_path):
    write_site(tmp_path, own={"lab_folder": "lab"})
    assert "lab folder" in lablag.check_service(tmp_path / "plant.toml")["faults"][0]
    (tmp_path / "lab").mkdir()
    found = lablag.check_service(tmp_path / "plant.toml")
    assert found["ready"] and {one["outcome"] for one in found["tags"]} == {"not connected"}
