"""Servers that page their history badly, and odd address spaces. asyncua's server is made to act them."""

import gc
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from asyncua import ua
from live_links import event_loop, free_port

import lablag
from lablag.historians.opening import open_source
from lablag.historians.source import RECORDED, SourceTag, SourceUnavailableError
from lablag.live.demo.server import PlantServer

START = pd.Timestamp("2024-03-01", tz="UTC")
SECONDS = [0, 1, 2, 3, 4, 4, 4, *range(5, 38)]  # three values share a stamp, across the end of a page
INTERPOLATED = 0x402


def at(seconds):
    return START + timedelta(seconds=seconds)


def data(value, seconds, code=0):
    return ua.DataValue(ua.Variant.from_python(value), ua.StatusCode(code), at(seconds).to_pydatetime())


def refusal(name):
    return [ua.HistoryReadResult(ua.StatusCode(getattr(ua.StatusCodes, name)))]


class Historian:
    """Gives five values a page, with one fault. `points` are the continuation points that a client holds."""

    def __init__(self, fault=None, values=None):
        self.fault, self.points, self.requests = fault, {}, 0
        self.values = values or [data(float(place), second) for place, second in enumerate(SECONDS)]

    async def read_history(self, params):
        [item], details = params.NodesToRead, params.HistoryReadDetails
        assert not details.ReturnBounds and not details.IsReadModified
        self.requests += 1
        start, end = details.StartTime, details.EndTime
        if item.ContinuationPoint:
            rest = self.points.pop(item.ContinuationPoint)
            if params.ReleaseContinuationPoints:
                return [ua.HistoryReadResult()]
            if self.fault == "loses points":
                return refusal("BadContinuationPointInvalid")
        elif start < end:
            rest = [one for one in self.values if start <= one.SourceTimestamp < end]
        else:
            rest = [one for one in self.values if end < one.SourceTimestamp <= start]
            rest = rest if self.fault == "never reverses" else rest[::-1]
        size = 0 if self.fault == "sends empty pages" and self.requests % 2 else 5
        page, point = rest[:size], None
        if len(rest) > size and self.fault != "cuts off silently":
            if self.points or self.fault == "has no points":
                return refusal("BadNoContinuationPoints")
            point = str(self.requests).encode()
            self.points[point] = rest[{"overlaps pages": 3, "repeats a page": 0}.get(self.fault, size) :]
        if self.fault == "makes up bounds":
            page = [data(-1.0, (start - START).total_seconds(), INTERPOLATED), *page]
            page.append(data(None, (end - START).total_seconds(), ua.StatusCodes.BadBoundNotFound))
        return [ua.HistoryReadResult(ua.StatusCode(), point, ua.HistoryData(page))]


@pytest.fixture(scope="module")
def plant():
    async def build():
        await plant.build(pd.DataFrame({"feed": [1.0], "mode": [1.0]}), {"setpoint": "Double"})
        await plant.show(pd.DataFrame({"feed": [2.5]}, [START.tz_localize(None)]))
        await plant.nodes["mode"].add_property(0, "EnumStrings", [ua.LocalizedText("Off"), ua.LocalizedText("On")])
        for folder, namespace in (("R&D/lab", 2), ("Twice", 2), ("Twice", 1)):
            parent = await plant.server.nodes.objects.add_folder(namespace, folder)
            names = ua.NodeId(f"{folder}{namespace}", 2), ua.QualifiedName("x", 2)
            node = await parent.add_variable_with_id(*names, ua.Variant.from_python(0.0))
            await node.set_attr_bit(ua.AttributeIds.AccessLevel, ua.AccessLevel.HistoryRead)
        await plant.start()

    plant = PlantServer(free_port())
    with event_loop() as call:
        gc.disable()  # collections are much of the time that loading the standard's nodes takes
        try:
            call(build())
        finally:
            gc.enable()
        yield plant
        call(plant.stop())


@pytest.fixture
def source(plant):
    with open_source({"url": plant.url}, Path("pull.toml")) as source:
        yield source


@pytest.fixture
def historian(plant, monkeypatch):
    def install(*args, **named):
        historian = Historian(*args, **named)
        monkeypatch.setattr(plant.server.iserver.history_manager, "read_history", historian.read_history)
        return historian

    return install


FAULTS = ["cuts off silently", "loses points", "has no points", "overlaps pages", "sends empty pages"]


@pytest.mark.parametrize("fault", [None, *FAULTS, "makes up bounds", "never reverses"])
def test_each_recorded_value_comes_once(source, historian, fault):
    server = historian(fault)
    table = pa.concat_tables(source.read(["Plant/feed"], at(1), at(36)))
    assert table.schema == RECORDED and table["value"].to_pylist() == list(range(1, 38))
    assert table["time"].to_pylist() == [at(second) for second in SECONDS[1:38]]
    [before] = source.standing(["Plant/feed"], at(30)).to_pylist()
    assert (before["time"], before["value"]) == (at(29), 31)
    assert not source.standing(["Plant/feed"], at(0)) and not server.points


@pytest.mark.parametrize(
    ("fault", "seconds", "words"),
    [
        ("repeats a page", SECONDS, "repeats one page"),
        ("cuts off silently", [1] * 7 + [2], "within one time stamp"),
        ("has no points", [1] * 7, "BadNoContinuationPoints"),
        (None, [5, 6, 7, 8, 9, 1], "out of order"),
    ],
)
def test_a_history_that_cannot_be_read_whole_is_refused(source, historian, fault, seconds, words):
    server = historian(fault, [data(float(place), second) for place, second in enumerate(seconds)])
    with pytest.raises(lablag.InputError, match=f"Plant/feed: .*{words}") as error:
        list(source.read(["Plant/feed"], at(0), at(60)))
    assert not isinstance(error.value, SourceUnavailableError) and not server.points


def test_an_abandoned_read_releases_its_continuation_point(source, historian):
    server, pages = historian(), source.read(["Plant/feed"], at(0), at(60))
    assert len(next(pages)) == 5 and server.points
    pages.close()
    assert not server.points


def test_states_are_named_and_values_that_are_not_good_are_kept(source, historian):
    codes = ua.StatusCodes
    historian(values=[data(1, 0), data(7, 1), data(0, 2, codes.Uncertain), data(None, 3, codes.BadSensorFailure)])
    table = pa.concat_tables(source.read(["Plant/mode"], at(0), at(60))).to_pydict()
    assert table["state"] == ["On", "7", "Off", None] and table["value"] == [None] * 4
    assert table["good"] == [True, True, False, False]


def test_every_name_that_a_search_gives_leads_to_its_node(source):
    twice = [PlantServer.address("Twice2"), PlantServer.address("Twice1")]
    found = source.search()
    assert [one.name for one in found] == ["Plant/feed", "Plant/mode", "R&&D&/lab/x", *twice]
    assert source.describe([one.name for one in found]) == found
    assert source.describe(["ns=2;s=mode"]) == [SourceTag("Plant/mode", "", "mode", ("Off", "On"))]
    assert source.search("plant", most=1) == source.search("f??d") == found[:1]


def test_a_tag_that_the_server_lacks_is_named(source):
    faults = {
        "Plant/fed": "there is no 'fed' on that path. Did you mean 'feed'?",
        "ns=2;s=gone": "BadNodeIdUnknown",
        "nsu=urn:other;s=feed": "no such namespace",
        "/Plant": "not a variable",
        "Twice/x": "several nodes",
        "feed": "not a node's id or a browse path",
    }
    present = source.present(["Plant/feed", "Plant/setpoint", *faults])
    assert present["Plant/feed"] == (2.5, START.value, None)
    assert present["Plant/setpoint"].fault == "BadWaitingForInitialData"
    for tag, words in faults.items():
        assert words in present[tag].fault
        with pytest.raises(lablag.InputError, match=f"has no tag {tag}"):
            source.describe([tag])


def test_a_source_can_be_used_again_after_a_fault_that_may_pass(plant, source, historian, monkeypatch):
    async def busy(_):
        return refusal("BadServerTooBusy")

    monkeypatch.setattr(plant.server.iserver.history_manager, "read_history", busy)
    with pytest.raises(SourceUnavailableError, match="BadServerTooBusy"):
        list(source.read(["Plant/feed"], at(0), at(60)))
    historian()
    assert sum(map(len, source.read(["Plant/feed"], at(0), at(60)))) == len(SECONDS)
