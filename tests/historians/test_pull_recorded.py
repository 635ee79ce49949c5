"""Pulling from a source that has tags and no digests, and from files and journals."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lablag
from lablag.historians.pulling import retrying, workflow
from lablag.historians.source import RECORDED, DataSource, SourceTag, SourceUnavailableError

URL = "https://127.0.0.1/piwebapi"  # never connected to
TAGS = {
    "flow": SourceTag("flow", "t/h", "Feed flow"),
    "set point": SourceTag("set point", "K"),
    "mode": SourceTag("mode", states=("1", "2")),
}


class Historian(DataSource):
    """Holds its values in memory, and breaks off with a chance of `failing` at each few."""

    def __init__(self):
        times = pd.date_range("2024-01-20", "2024-02-20", freq="3h", tz="UTC")
        rows = [(time, "flow", 80.0 + n % 7, None, n % 11 != 3) for n, time in enumerate(times)]
        rows += [(time, "mode", None, str(n % 2 + 1), True) for n, time in enumerate(times[::40])]
        rows += [(pd.Timestamp("2009-05-01", tz="UTC"), "set point", 350.0, None, True)]
        self.rows, self.failing, self.random = pd.DataFrame(rows, columns=RECORDED.names), 0, random.Random(0)

    def search(self, words="", most=1000):
        return list(TAGS.values())

    def describe(self, tags):
        return [TAGS[name] for name in tags]

    def read(self, tags, since, until):
        rows = self.rows.query("tag in @tags and @since <= time < @until")
        for first in range(0, len(rows), 10):
            if self.random.random() < self.failing:
                raise SourceUnavailableError("The line was cut.")
            yield pa.Table.from_pandas(rows[first : first + 10], RECORDED).replace_schema_metadata()

    def standing(self, tags, at):
        rows = self.rows.query("tag in @tags and time < @at").groupby("tag").tail(1)
        return pa.Table.from_pandas(rows, RECORDED)

    def present(self, tags):
        raise NotImplementedError

    def close(self):
        pass


@pytest.fixture
def historian(monkeypatch):
    historian = Historian()
    monkeypatch.setattr(workflow, "open_source", lambda *_, **__: historian)
    monkeypatch.setattr(retrying, "PAUSES", (0,) * len(retrying.PAUSES))
    return historian


def assert_reads_as_an_export(folder, historian, since, until):
    rows = historian.rows.query("@since <= time < @until and tag == 'flow'")
    export = rows.assign(quality=np.where(rows["good"], "Good", "Bad"))[["time", "tag", "value", "quality"]]
    found = lablag.read(folder)
    pd.testing.assert_series_equal(found["flow"], lablag.read(export)["flow"])
    assert found["set point"].dropna().to_dict() == {pd.Timestamp(since): 350}


def test_values_come_with_their_units_states_and_what_stood_at_the_start(historian, tmp_path):
    lablag.pull(URL, tmp_path, tags=["*"], since="2024-01-26", until="2024-02-10")
    assert_reads_as_an_export(tmp_path, historian, "2024-01-26 00:00Z", "2024-02-10 00:00Z")
    found = lablag.read(tmp_path, good_quality=["Approved"])
    assert found["flow"].notna().sum() == 110
    assert (found.attrs["units"], found.attrs["descriptions"]) == (
        {"set point": "K", "flow": "t/h"},
        {"flow": "Feed flow"},
    )
    assert found["mode"].dropna().tolist() == ["2", "1", "2", "1"]


def test_later_runs_fetch_the_end_again_and_what_is_new(historian, tmp_path):
    def fetched(**asked):
        return lablag.pull(URL, tmp_path, **{"until": "2024-02-10"} | asked)["rows_fetched"]

    assert fetched(tags=["flow"], since="2024-02-01") == 72
    historian.rows.loc[historian.rows["time"] == "2024-02-09 12:00Z", "value"] = 1.5
    assert fetched() == 8
    assert fetched(tags=["set point"], recheck="0s") == 0
    assert fetched(since="2024-01-30", until="2024-02-11", recheck="6h") == 16 + 2 + 8
    assert_reads_as_an_export(tmp_path, historian, "2024-01-30 00:00Z", "2024-02-11 00:00Z")


def test_a_tag_without_any_value_is_named(historian, tmp_path):
    result = lablag.pull(URL, tmp_path, tags=["flow", "set point"], since="2023-01-01", until="2023-01-02")
    assert result["notes"] == ["The source has no value of 'flow' in or before this time."]


def test_failures_lose_and_double_no_value(historian, tmp_path):
    historian.failing = 1
    asked = {"tags": list(TAGS), "since": "2024-01-20", "until": "2024-02-21"}
    with pytest.raises(SourceUnavailableError):
        lablag.pull(URL, tmp_path, **asked)
    with pytest.raises(lablag.InputError, match="unfinished"):
        lablag.read(tmp_path)
    historian.failing = 0.3
    assert lablag.pull(URL, tmp_path, **asked)["rows"] == len(historian.rows)
    assert_reads_as_an_export(tmp_path, historian, "2024-01-20 00:00Z", "2024-02-21 00:00Z")


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"tags": ["flow"]}, "from when"),
        ({"since": "2d"}, "Name the tags"),
        ({"since": "03/04/2024"}, "is no time"),
        ({"since": "1d", "until": "2d"}, "must lie before"),
    ],
)
def test_what_cannot_be_pulled_is_refused(historian, tmp_path, asked, words):
    with pytest.raises(lablag.InputError, match=words):
        lablag.pull(URL, tmp_path, **asked)


def test_exports_are_pulled_as_they_are_read(run):
    Path("exports").mkdir()
    lines = ["Zeit;TI-101 [K];Pump", "31.01.2025 08:00;351,5;on", "31.01.2025 08:10;Bad;", "01.02.2025 08:20;352;off"]
    Path("exports/a.csv").write_text("\n".join(lines))
    assert json.loads(run("pull", "exports", "-o", "out", "--json").out)["rows_fetched"] == 6
    pulled, filed = lablag.read("out"), lablag.read("exports")
    pd.testing.assert_frame_equal(pulled, filed)
    assert pulled.attrs["units"] == {"TI-101 [K]": "K"}
    assert run("pull", "exports", "-o", "out").out == "Fetched 0 rows. out holds 6.\n"
    assert run("pull", "exports", "--search", "pump").out.split()[4:] == ["Pump", "on,", "off"]
    assert run("pull", "exports", "-o", "out", "--missing", "352").out == "Fetched 1 rows. out holds 5.\n"
    assert "would be read with it" in run("pull", "exports", "-o", "exports/out").err


def test_a_journal_is_pulled_with_its_results(tmp_path):
    journal = max(Path(__file__).parents[1].glob("live/saved/*/*.sqlite"))
    lablag.pull(journal, tmp_path)
    filed = lablag.read(journal)
    pd.testing.assert_frame_equal(lablag.read(tmp_path).loc[filed.index, filed.columns], filed)
    assert any(pd.read_parquet(path)["reported"].notna().any() for path in tmp_path.glob("*.parquet"))
