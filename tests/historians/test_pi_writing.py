"""Writing to PI points."""

from contextlib import closing

import numpy as np
import pytest

from lablag import InputError
from lablag.historians.pi.settings import PiSettings
from lablag.historians.pi.writing import PiWriter
from lablag.historians.source import SourceUnavailableError
from pi_stand_in import PiStandIn

T = 1_700_000_000_123_456_700


@pytest.fixture
def pi():
    with PiStandIn() as stand_in:
        stand_in.add_point("C4")
        stand_in.add_point("Code", "Int32")
        stand_in.add_point("Reason", "String")
        stand_in.add_point("Status", states=["good", "uncertain"])
        stand_in.add_point("Locked", writable=False)
        yield stand_in


def writer_to(pi, points, settings=None, **kinds):
    return closing(PiWriter(PiSettings(**pi.settings, **settings or {}), points, **kinds))


def test_values_are_written_with_their_quality(pi):
    with writer_to(pi, ["C4", "Code", "Reason", "Status"], {"values_per_request": 3}) as writer:
        writer.write([])
        numbers = [(np.float32(1.5), True), (2.5, False), (None, True), (np.nan, True)]
        writer.write(
            [("C4", T + 100 * step, *one) for step, one in enumerate(numbers)]
            + [("Code", np.int64(T), 2.0, True), ("Status", T, "uncertain", True)]
            + [("Reason", T, 'a "frozen" tag', True), ("Reason", T + 100, None, False)]
        )
        writer.write([("C4", T + 400, 3.5, True)], questionable=True)
    bad = [(T + 100 * step, "Bad", False) for step in (1, 2, 3)]
    assert pi.values("C4") == [(T, 1.5, True), *bad, (T + 400, 3.5, True)]
    assert [one["Questionable"] for _, one in pi.points[r"\\pisrv\c4"].events] == [False] * 4 + [True]
    assert pi.values("Code") + pi.values("Status") == [(T, 2, True), (T, "uncertain", True)]
    assert pi.values("Reason") == [(T, 'a "frozen" tag', True), (T + 100, "Bad", False)]


def test_writing_again_replaces(pi):
    with writer_to(pi, ["C4"]) as writer:
        writer.write([("C4", T, 1.0, True)])
        pi.next_replies.append((207, {"Items": [{"Substatus": 502, "Message": "Timed out."}]}, {}))
        with pytest.raises(SourceUnavailableError, match="Timed out"):
            writer.write([("C4", T, 2.0, True)])
        writer.write([("C4", T, 2.0, True)])
    assert pi.values("C4") == [(T, 2, True)]


def test_a_point_that_was_not_named_stops_the_whole_write(pi):
    with writer_to(pi, ["C4"]) as writer, pytest.raises(InputError, match="'Code' is not among the points"):
        writer.write([("C4", T, 1.0, True), ("Code", T, 1.0, True)])
    assert not pi.requests


@pytest.mark.parametrize("each", [1, 2])
def test_points_that_refuse_are_named_and_the_others_written(pi, each):
    names = ["Locked", "Absent", "C4"]
    with writer_to(pi, names) as writer, pytest.raises(InputError, match=r"'Absent'.*'Locked'.*No Write") as caught:
        writer.write([(name, T + 100 * step, 1.0, True) for step in range(each) for name in names])
    assert "'C4'" not in str(caught.value)
    assert (len(pi.values("C4")), pi.values("Locked")) == (each, [])


def test_a_point_that_is_made_again_is_written(pi):
    with writer_to(pi, ["C4"]) as writer:
        writer.write([("C4", T, 1.0, True)])
        pi.add_point("C4")
        writer.write([("C4", T, 2.0, True)])
    assert pi.values("C4") == [(T, 2, True)]


def test_a_check_finds_what_cannot_be_written_without_writing(pi):
    names, own = ["C4", "Code", "Reason", "Status", "Locked", "Absent"], {"identities": ["softsensors"]}
    with writer_to(pi, names, own, texts={"Status": ["Good", "bad"], "C4": []}) as writer:
        faults = writer.check()
    assert "no such point" in faults.pop("Absent")
    assert faults == {
        "C4": "its type is float64, and text needs string or digital",
        "Code": "its type is int32, and these numbers need float32 or float64",
        "Reason": "its type is string, and these numbers need float32 or float64",
        "Status": "its digital set lacks 'bad'",
        "Locked": "its data security lets only 'piadmin' write",
    }
    with writer_to(pi, names[:4], own, whole=["Code"], texts={"Status": ["good"], "Reason": ["any"]}) as writer:
        assert writer.check() == dict.fromkeys(names[:4])
    assert not pi.writes
