"""Each trap of the PI Web API, against values that are known."""

import random
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from lablag import InputError
from lablag.historians.opening import open_source
from lablag.historians.source import RECORDED, PresentValue, SourceTag, SourceUnavailableError
from pi_stand_in import PiStandIn, stamp_text

START, SECOND = pd.Timestamp("2024-03-10T00:00Z").value, 10**9
END = START + 86_400 * SECOND


@pytest.fixture
def pi():
    with PiStandIn() as stand_in:
        yield stand_in


def opened(pi, **settings):
    return open_source(pi.settings | settings, Path("plant.toml"))


def at(time):
    return pd.Timestamp(time, tz="UTC")


def rows(table):
    assert table.schema == RECORDED
    return list(zip(table["time"].cast(pa.int64()).to_pylist(), *list(table.to_pydict().values())[1:], strict=True))


def read(source, tags, since=START, until=END):
    found = {tag: [] for tag in tags}
    for table in source.read(tags, at(since), at(until)):
        assert len(table) <= source.settings.values_per_request or len(set(table["tag"].to_pylist())) == 1
        for time, tag, value, state, good in rows(table):
            found[tag].append((time, state if value is None else value, good))
    return found


def read_once(pi, tags, **settings):
    with opened(pi, **settings) as source:
        return read(source, tags)


def scatter(pi, seed, points=12):
    """Gives points from no values to many, with up to three at a stamp, which may be equal."""
    chance = random.Random(seed)
    for number in range(points):
        pi.add_point(name := f"T{number}")
        for second in chance.sample(range(300), chance.choice([0, 1, 2, 5, 40])):
            for _ in range(chance.choice([1, 1, 1, 2, 3])):
                pi.add(name, START + second * SECOND, float(chance.randrange(3)))
    return {f"T{number}": pi.values(f"T{number}") for number in range(points)}


LIMITS = [
    ({}, 20_000),
    ({}, 30),
    ({}, 2),
    ({"stream_cap": 4}, 20_000),
    ({"reply_cap": 9}, 20_000),
    ({"shared_cap": 30}, 20_000),
    ({"most_items": 13}, 150_000),
    ({"stream_cap": 7, "reply_cap": 20, "most_items": 100}, 500),
]


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 25), marks=pytest.mark.slow)])
@pytest.mark.parametrize(("limits", "asked"), LIMITS)
def test_every_value_comes_once_however_replies_are_cut_off(pi, limits, asked, seeds):
    vars(pi).update(limits)
    for seed in seeds:
        recorded = scatter(pi, seed)
        with opened(pi, values_per_request=asked) as source:
            assert read(source, list(recorded)) == recorded
            late = START + 200 * SECOND  # by now it has learned how much the server gives
            assert read(source, list(recorded), late) == {
                tag: [one for one in values if one[0] >= late] for tag, values in recorded.items()
            }


@pytest.mark.parametrize("later", [0, 3])
def test_a_page_that_shares_one_stamp_is_widened(pi, later):
    for number in range(45):
        pi.add("A", START + SECOND, float(number % 2))
    for number in range(later):
        pi.add("A", START + (2 + number) * SECOND, 7.0)
    assert read_once(pi, ["A"], values_per_request=10) == {"A": pi.values("A")}


@pytest.mark.parametrize("limit", ["stream_cap", "most_items"])
def test_more_at_one_stamp_than_the_server_gives_is_an_error(pi, limit):
    for number in range(30):
        pi.add("A", START + SECOND, float(number))
    setattr(pi, limit, 10)
    with pytest.raises(InputError, match=r"all of a point's values at 2024-03-10T00:00:01\.0000000Z"):
        read_once(pi, ["A"])


def test_a_value_that_arrives_during_a_read_is_not_taken_for_a_cut(pi):
    pi.add("A", START, 1.0)
    pi.add("A", START, 2.0)
    pi.spoilers.append(lambda _: pi.add("A", START + SECOND, 3.0))
    assert [value for _, value, _ in read_once(pi, ["A"])["A"]] == [1, 2, 3]


def test_stamps_keep_their_ticks_and_a_range_leaves_out_its_end(pi):
    for tick in range(5):
        pi.add("A", START + 123_456_700 + 100 * tick, float(tick))
    first = START + 123_456_700
    with opened(pi) as source:
        assert read(source, ["A"], first + 100, first + 300)["A"] == [(first + 100, 1, True), (first + 200, 2, True)]
        assert read(source, ["A"], first + 1, first + 201)["A"] == [(first + 100, 1, True), (first + 200, 2, True)]
        assert read(source, ["A"], first, first)["A"] == read(source, ["A"], END, START)["A"] == []
        tokyo = at(first).tz_convert("Asia/Tokyo")
        assert sum(map(len, source.read(["A"], tokyo, tokyo + pd.Timedelta(seconds=1)))) == 5
    asked = [request for request in pi.requests if "startTime" in request.query]
    assert {(request.path, *request.query["boundaryType"]) for request in asked} == {("streamsets/recorded", "Inside")}
    assert not pi.writes


KINDS_OF_VALUE = [
    ("Float32", 1.5, {}, (1.5, None, True)),
    ("Int32", 3, {}, (3.0, None, True)),
    ("Float32", 1.5, {"Substituted": True}, (1.5, None, True)),
    ("Float32", 1.5, {"Questionable": True}, (1.5, None, False)),
    ("Float32", -9999, {"Good": False}, (-9999.0, None, False)),
    ("Float32", "I/O Timeout", {}, (None, "I/O Timeout", False)),
    ("Float32", "Shutdown", {"Good": True}, (None, "Shutdown", False)),
    ("Float32", "Calc Failed", {"Good": False}, (None, "Calc Failed", False)),
    ("Float32", "NaN", {}, (None, "NaN", False)),
    ("Float32", {"Errors": ["Overflow."]}, {}, (None, None, False)),
    ("Float32", None, {"Errors": [{"FieldName": "Value", "Message": ["Overflow."]}]}, (None, None, False)),
    ("Digital", "Auto", {}, (None, "Auto", True)),
    ("Digital", "Bad Input", {}, (None, "Bad Input", False)),
    ("String", "Bad", {}, (None, "Bad", True)),
]


def test_each_kind_of_value_keeps_its_quality(pi):
    for number, (kind, value, flags, _) in enumerate(KINDS_OF_VALUE):
        pi.add_point(str(number), kind, states=["Manual", "Auto"] * (kind == "Digital"))
        pi.add(str(number), START, value, **flags)
    tags = list(map(str, range(len(KINDS_OF_VALUE))))
    expected = {(START, tag, *case[-1]) for tag, case in zip(tags, KINDS_OF_VALUE, strict=True)}
    with opened(pi) as source:
        found = rows(pa.concat_tables(source.read(tags, at(START), at(END))))
        assert (len(found), set(found)) == (len(expected), expected)
        assert set(rows(source.standing(tags, at(END)))) == expected
    assert read_once(pi, ["3"], questionable_is_good=True) == {"3": [(START, 1.5, True)]}


def failed_value(time):
    return {"Timestamp": stamp_text(time), "Value": None, "Good": False, "Errors": [{"Message": ["Timed out."]}]}


def test_an_error_of_one_transfer_is_not_kept_as_a_bad_value(pi):
    for second in range(4):
        pi.add("A", START + second * SECOND, 1.0)
    pi.spoilers.append(lambda body: body["Items"][0].update(Items=[failed_value(START)]))
    assert read_once(pi, ["A"]) == {"A": pi.values("A")}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body.update(WebException={"StatusCode": 500, "Errors": ["Timed out."]}),
        lambda body: body["Items"][0].update(Items=[], Exception={"Errors": ["Timed out."]}),
        lambda body: body["Items"][0].update(Items=[failed_value(0)]),
        lambda body: body["Items"][0]["Items"][0].update(Timestamp="yesterday"),
        lambda body: body["Items"].pop(),
    ],
)
def test_a_failure_inside_a_success_is_an_error_that_passes(pi, spoil):
    pi.add("A", START, 1.0)
    pi.add("B", START, 2.0)
    pi.spoilers.append(spoil)
    with opened(pi) as source:
        with pytest.raises(SourceUnavailableError):
            read(source, ["A", "B"])
        assert read(source, ["A", "B"]) == {"A": [(START, 1, True)], "B": [(START, 2, True)]}


def test_a_stream_that_only_gives_an_error_is_never_taken_as_read(pi):
    pi.add("A", START + SECOND, 1.0)

    def fail(body):
        body["Items"][0]["Items"] = [failed_value(pd.Timestamp(pi.requests[-1].query["startTime"][0]).value)]

    pi.spoilers += [fail] * 50
    with pytest.raises(InputError):
        read_once(pi, ["A"])


def test_a_poll_of_many_quiet_tags_takes_few_requests(pi):
    tags, chance = [f"UNIT 12.FIC{number:04d}.PV" for number in range(200)], random.Random(0)
    with opened(pi) as source:
        for poll in range(4):
            since = START + 10 * poll * SECOND
            for tag in tags:
                if not poll:
                    pi.add_point(tag)
                for second in chance.sample(range(10), chance.randrange(3 if poll else 10)):
                    pi.add(tag, since + second * SECOND, 1.0)
            pi.requests.clear()
            found = read(source, tags, since, since + 10 * SECOND)
            assert found == {tag: [one for one in pi.values(tag) if one[0] >= since] for tag in tags}
            assert not poll or len(pi.requests) == 5  # a URL holds about 40 points
        pi.requests.clear()
        assert len(source.present(tags)) == 200
        assert len(pi.requests) <= 10


def test_points_are_described_by_name_or_path(pi):
    pi.servers.append("OTHER")
    odd = "a&b=c #1+[x] 100% é"
    pi.add_point(odd, unit="t/h", description="Feed flow")
    pi.add_point("Mode", states=["Manual", "Auto"], server="OTHER")
    pi.add(odd, START, 1.0)
    with opened(pi, url=f"{pi.url}/pisrv/") as source:
        assert source.describe([odd, r"\\OTHER\mode"]) == [
            SourceTag(odd, "t/h", "Feed flow"),
            SourceTag(r"\\OTHER\mode", states=("Manual", "Auto")),
        ]
        names = [odd, odd.upper(), rf"\\PISRV\{odd}"]
        assert read(source, names) == {name: [(START, 1, True)] for name in names}
        with pytest.raises(InputError, match="'Mode': PI finds no such point") as refusal:
            source.describe([odd, "Mode"])
        assert not isinstance(refusal.value, SourceUnavailableError)
    with opened(pi) as source, pytest.raises(InputError, match=r"has 2 data servers.*'PISRV', 'OTHER'"):
        source.describe([odd])
    with opened(pi, server="OTHR") as source, pytest.raises(InputError, match="Did you mean 'OTHER'"):
        source.describe([odd])


def test_a_search_reads_past_pages_that_are_cut_off(pi):
    for number in range(25):
        pi.add_point(f"TI{number:02d}", description=f"Tray {number} temperature")
    pi.add_point("FI[1]", description="Reflux flow")
    pi.stream_cap, pi.most_items = 7, 1000
    with opened(pi) as source:
        assert [tag.name for tag in source.search(most=2)] == ["TI00", "TI01"]
        assert len(source.search()) == 26
        assert [tag.name for tag in source.search("TEMP ti24")] == ["TI24"]
        assert [tag.name for tag in source.search("ti?3")] == ["TI03", "TI13", "TI23"]
        assert source.search("reflux*") == source.search("fi[1]*") == [SourceTag("FI[1]", "", "Reflux flow")]


def test_standing_and_present_values_have_their_own_stamps(pi):
    pi.add_point("Empty")
    pi.add_point("Mode", states=["Manual", "Auto"])
    for name, second, value in [("A", 0, 1.0), ("A", 0, 2.0), ("A", 9, 3.0), ("Mode", 1, "Auto"), ("B", 2, "Bad")]:
        pi.add(name, START + second * SECOND, value)
    pi.reply_cap = 2
    with opened(pi) as source:
        assert rows(source.standing(["A", "Empty", "Mode", "B"], at(START + 9 * SECOND))) == [
            (START, "A", 2, None, True),
            (START + SECOND, "Mode", None, "Auto", True),
            (START + 2 * SECOND, "B", None, "Bad", False),
        ]
        assert rows(source.standing(["A"], at(START))) == []
        present = source.present(["A", "Mode", "B", "Empty", "Absent"])
    assert "no such point" in present.pop("Absent").fault
    assert present == {
        "A": PresentValue(3.0, START + 9 * SECOND),
        "Mode": PresentValue("Auto", START + SECOND),
        "B": PresentValue(None, START + 2 * SECOND, "PI gives 'Bad'"),
        "Empty": PresentValue(fault="the point has no value"),
    }


def test_a_point_that_is_made_again_is_found_again(pi):
    pi.add("A", START, 1.0)
    pi.add("B", START, 1.0)
    with opened(pi) as source:
        read(source, ["A", "B"])
        pi.add_point("A")
        pi.add("A", START, 2.0)
        with pytest.raises(SourceUnavailableError, match="made anew"):
            read(source, ["A"])
        assert read(source, ["A", "B"])["A"] == [(START, 2, True)]
        pi.remove_point("B")
        present = source.present(["A", "B"])
    assert present["A"].value == 2
    assert "no such point" in present["B"].fault


def test_a_data_server_that_is_away_is_not_taken_for_a_missing_point(pi):
    pi.add("A", START, 1.0)
    failure = {"Identifier": r"\\PISRV\A", "Exception": {"Errors": ["[-10722] PINET: Timeout on PI RPC."]}}
    pi.next_replies.append((207, {"Items": [failure]}, {}))
    with opened(pi) as source, pytest.raises(SourceUnavailableError, match="PINET"):
        source.describe([r"\\PISRV\A"])
