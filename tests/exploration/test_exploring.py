"""An exploration shows what a fit gets."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.options.settings import Settings
from lablag.plants import simulate_column, simulate_dryer, simulate_furnace
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources

TIMES = pd.date_range("2025-01-13", periods=2000, freq="10min")
OPTIONS = {"target": "purity", "lab_delay": "3h"}


@pytest.fixture(scope="module")
def tables():
    """Purity follows the feed of 90 minutes before. It is sampled every 200 minutes, from 04:10 on."""
    random = np.random.default_rng(0)
    process = pd.DataFrame({"feed": random.normal(100, 5, 2000), "steam": random.normal(20, 1, 2000)}, TIMES)
    process["pump"] = np.where((np.arange(2000) >= 600) & (np.arange(2000) < 700), "off", "on")
    purity = (process["feed"].shift(9) / 2).iloc[25::20] + random.normal(0, 0.5, 99)
    return process, purity.to_frame("purity")


@pytest.fixture(scope="module")
def data(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exploration")
    lablag.explore(*tables).save(folder)
    return lablag.Exploration.open(folder)


def assert_as_in_a_fit(data, process, lab, options):
    settings = Settings.checked(options)
    fit = prepare(read_sources(process, lab, settings), settings)
    target, counts = settings.target[0], data.left_out(**options)
    usable = fit.usable_results[target].in_sample_order()
    shown = data.results(target, **options)
    shown = shown[shown["left_out"] == ""]
    assert shown.index.as_unit("ns").to_numpy("int64").tolist() == usable.sampled.tolist()
    assert shown["value"].tolist() == usable.values.tolist()
    assert counts["steps"] - counts["steps_left_out"] == len(fit.steps)
    assert counts["results"] - counts["results_left_out"] == len(usable)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_when": ["pump == on", "feed > 92"]},
        {"skip": ["2025-01-15", "purity=2025-01-20..2025-01-21", "feed=2025-01-22"], "keep_when": "feed > 95"},
        {"train_until": "2025-01-24 03:00", "skip": "pump=2025-01-17..2025-01-18", "keep_when": "pump == on"},
        {"period": "30min", "keep_when": "feed > 98", "stamped_at": "report", "train_until": "2025-01-24 03:10"},
        {"target": "steam", "keep_when": "pump == on", "train_until": "2025-01-24", "skip": "steam=2025-01-14"},
    ],
)
def test_steps_and_results_are_those_of_a_fit(data, tables, options):
    assert_as_in_a_fit(data, *tables, OPTIONS | options)


def test_simulated_plants_are_as_in_a_fit(tmp_path):
    column, furnace, dryer = simulate_column(days=20), simulate_furnace(days=20), simulate_dryer(days=10)
    graded = {"target": furnace.target, "lab_delay": "12h", "grades": list(furnace.grades)}
    sheet = {"flowsheet": tomllib.loads(dryer.flowsheet), "skip": str(dryer.process.index[100].date())}
    held = column.process.join(column.lab).ffill()
    for process, lab, options in [
        (column.process, column.lab, {"target": "C4", "lab_delay": "2h"}),
        (held, None, {"target": "C4", "lab_delay": "2h", "stamped_at": "report"}),
        (furnace.process, furnace.lab, graded),
        (furnace.process.join(furnace.lab), None, graded),
        (dryer.process, None, sheet),
    ]:
        for given in ({}, options):
            explored = lablag.explore(process, lab, **given)
            explored.save(tmp_path)
            data = lablag.Exploration.open(tmp_path)
            assert data.summary() == json.loads(json.dumps(explored.summary(**given)))
            assert_as_in_a_fit(data, process, lab, options)
    assert data.summary()["final_period"] is None
    assert data.leaks(**sheet) == {}


def test_each_reason_is_named(tables):
    process, lab = tables
    lab = pd.concat([pd.DataFrame({"purity": [50.0]}, pd.to_datetime(["2025-01-01"])), lab])
    skip = ["purity=2025-01-13 04:10", "2025-01-14"]
    options = OPTIONS | {"skip": skip, "keep_when": "pump == on", "train_until": "2025-01-25"}
    data = lablag.explore(process, lab)
    reasons = data.results("purity", **options)["left_out"]
    assert reasons.iloc[:3].tolist() == ["no readings", "rejected", ""]
    assert set(reasons["2025-01-14"]) == {"skipped period"}
    assert set(reasons[TIMES[600] : TIMES[699]]) == {"run condition"}
    assert set(reasons["2025-01-25 21:00":]) == {"final period"}  # the first of them is reported too late
    counts, day = data.left_out(**options), 86_400_000
    start = TIMES[0].value // 10**6
    assert (counts["steps"], counts["steps_left_out"]) == (13 * 144, 144 + 100)
    assert counts["by_conditions"] == [[start + 600 * 600_000, start + 700 * 600_000]]
    assert counts["by_skip"][1] == {
        "entry": skip[1],
        "name": None,
        "start_ms": start + day,
        "end_ms": start + 2 * day - 1,
    }
    assert (counts["by_skip"][0]["name"], counts["final_from_ms"]) == ("purity", start + 13 * day - 1)


def test_interpolated_results_are_left_out(tables):
    process, lab = tables
    lab = lab.round(2)
    lab.iloc[40:50, 0] = np.linspace(40, 58, 10)
    data = lablag.explore(process, lab)
    assert (data.results("purity")["left_out"] == "interpolated").sum() == 8
    assert_as_in_a_fit(data, process, lab, OPTIONS)


def test_many_short_failures_of_a_condition_are_merged():
    times = pd.date_range("2025-01-01", periods=20_000, freq="min")
    feed = np.tile([0.0, 1.0], 10_000)
    feed[5000:6000] = 1
    spans = lablag.explore(pd.DataFrame({"feed": feed}, times)).left_out(keep_when="feed > 0.5")["by_conditions"]
    assert len(spans) == 2000
    assert np.diff(np.ravel(spans))[1::2].max() == 1001 * 60_000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep_when": "fed > 1"}, "Did you mean 'feed'"),
        ({"keep_when": "pump == of"}, "Did you mean 'off'"),
        ({"keep_when": "pump == off", "train_until": "2025-01-17 03:00"}, "is never 'off'"),
        ({"keep_when": "feed > 1000"}, "leave only 0 step"),
        ({"keep_when": "feed"}, "not a condition"),
        ({"skip": "stem=2025-01-14"}, "Did you mean 'steam'"),
        ({"skip": "purity=2025-01-14..2025-02-01"}, r"only 6 result|too few results"),
        ({"skip": "2025-01-14T00:00Z"}, "has a time zone"),
        ({"derived": {"ratio": "steam / fed"}}, "Did you mean 'feed'"),
        ({"derived": {"ratio": "steam / feed", "twice": "2 * ratio"}}, "not a numeric tag"),
        ({"derived": {"none": "feed - feed"}}, "constant"),
        ({"exclude": "stem"}, "Did you mean 'steam'"),
        ({"exclude": ["feed", "steam", "pump"]}, "no tag is left"),
        ({"signs": {"pump": "+"}}, "no such numeric tag"),
        ({"train_until": "2020-01-01"}, "later --train-until"),
        ({"target": "purty"}, "Did you mean 'purity'"),
    ],
)
def test_what_a_fit_refuses_is_refused(data, tables, options, words):
    with pytest.raises(InputError, match=words):
        data.left_out(**OPTIONS | options)
    with pytest.raises(InputError, match=words):
        lablag.SoftSensor(**OPTIONS | options).fit(*tables)


def test_the_summary(data):
    summary = data.summary()
    assert (summary["start"], summary["rows"], summary["period_s"]) == ("2025-01-13T00:00:00", 2000, 600)
    assert [(one["name"], one["role"], one["count"]) for one in summary["target_choices"][:2]] == [
        ("purity", "lab", 99),
        ("feed", "process", 2000),
    ]
    assert summary["tags"][2]["levels"] == ["on", "off"]
    assert (summary["targets"], summary["final_period"], summary["has_report_times"]) == ({}, None, False)
    cut = data.summary(target="purity")["final_period"]
    assert cut == {"train_until": TIMES[25 + 79 * 20 - 1].isoformat(), "results": 20}
    assert (data.results("purity", train_until=cut["train_until"])["left_out"] == "final period").sum() == 20


def test_too_few_results_suggest_no_final_period(tables):
    process, lab = tables
    assert lablag.explore(process, lab[:59], target="purity").summary()["final_period"] is None
    assert lablag.explore(process, lab[:60], target="purity").summary()["final_period"]["results"] == 12


def test_each_analysis_of_a_long_lab_table_can_be_the_target(tables, tmp_path):
    process, lab = tables
    rows = ["Sampled;Reported;Sample point;Analysis;Result;Unit"]
    for place, (time, value) in enumerate(lab["purity"].items()):
        stamps = f"{time:%d.%m.%Y %H:%M};{time + pd.Timedelta('2h'):%d.%m.%Y %H:%M}"
        rows += [
            f"{stamps};{point};Purity;{value + more:.2f};%".replace(".", ",").replace(",", ".", 4)
            for point, more in (("Top", 0), ("Bottom", 30))
        ]
        rows.append(f"{stamps};Top;Colour;{('clear', 'hazy')[place % 3 == 0]};")
    (path := tmp_path / "lab.csv").write_text("\n".join(rows))
    data = lablag.explore(process, path)
    summary = data.summary()
    choices = {one["name"]: one for one in summary["target_choices"] if one["role"] == "lab"}
    assert {name: one["levels"] for name, one in choices.items()} == {
        "Top/Purity": [],
        "Bottom/Purity": [],
        "Top/Colour": ["hazy", "clear"],
    }
    assert summary["has_report_times"]
    preview = summary["files"][-1]["preview"]
    first = dict(zip(preview["columns"], preview["rows"][0], strict=True))
    assert (first["time"], first["reported"]) == ("2025-01-13T04:10:00", "2025-01-13T06:10:00")
    assert (float(first["Top/Purity"]), first["Top/Colour"]) == (round(lab.iloc[0, 0], 2), "hazy")
    assert_as_in_a_fit(data, process, path, {"target": "Bottom/Purity"})
    assert_as_in_a_fit(data, process, path, {"target": "Top/Colour", "grades": ["clear", "hazy"]})
    with pytest.raises(InputError, match="--grades"):
        data.results("Top/Colour")


def test_a_target_at_several_sample_points_is_offered_with_its_problem(tables):
    process, lab = tables
    lab = lab.rename(columns={"purity": "Q"})
    both = pd.concat([lab.assign(Location="Top"), lab.shift(freq="10min").assign(Location="Bottom")]).sort_index()
    choice = lablag.explore(process, both).summary()["target_choices"][0]
    assert (choice["name"], choice["count"]) == ("Q", 198)
    assert "--sample-point" in choice["problem"]
    data = lablag.explore(process, both, sample_point="Top")
    assert_as_in_a_fit(data, process, both, {"target": "Q", "lab_delay": "1h", "sample_point": "Top"})


def test_report_times_in_the_process_table_are_used(tables):
    process, lab = tables
    table = process.join(lab.assign(reported=lab.index + pd.Timedelta("9h")))
    data = lablag.explore(table)
    assert data.summary(target="purity")["has_report_times"]
    assert_as_in_a_fit(data, table, None, {"target": "purity"})


def test_trends(data, tables):
    process = tables[0]
    derived = {"ratio": "steam / feed", "twice": "2 * ratio"}
    assert data.trend("feed", skip="feed=2025-01-14").tolist() == process["feed"].tolist()
    assert data.trend("pump", TIMES[599], TIMES[600]).tolist() == [1, 1, 2, 2]
    with ThreadPoolExecutor(4) as pool:
        for twice in pool.map(lambda _: data.trend("twice", derived=derived), range(4)):
            assert twice.tolist() == pytest.approx((2 * process["steam"] / process["feed"]).tolist())
    with pytest.raises(InputError, match="reads itself"):
        data.trend("loop", derived={"loop": "loop + 1"})
    with pytest.raises(InputError, match="Did you mean 'feed'"):
        data.trend("fed")


def test_the_lag_profile_peaks_at_the_dead_time(data, tables):
    profile = data.lag_profile("feed", "purity")
    assert (profile.idxmax(), profile.index[-1]) == (pd.Timedelta("90min"), pd.Timedelta("10h"))
    pairs = data.scatter("feed", "purity", "90min")
    assert pairs["reading"].tolist() == tables[0]["feed"].iloc[16:-9:20].tolist()
    assert profile.max() == pytest.approx(pairs.corr("spearman").iloc[0, 1])
    assert len(data.lag_profile("feed", "purity", max_dead_time="4d")) in range(100, 121)
    pairs = data.scatter("pump", "purity")
    ratio = abs(pairs.corr().iloc[0, 1])  # as it is for two levels
    assert data.lag_profile("pump", "purity").iloc[0] == pytest.approx(ratio)


def test_left_out_data_cannot_change_a_lag_profile(data, tables):
    process, lab = (one.copy() for one in tables)
    options = {"skip": ["2025-01-15", "feed=2025-01-18", "purity=2025-01-20"], "train_until": "2025-01-24"}
    options["derived"] = {"slow": "filter(feed, '1h')"}
    for table, periods in ((process, ["2025-01-15", "2025-01-18"]), (lab, ["2025-01-15", "2025-01-20"])):
        for period in (*periods, slice("2025-01-25", None)):
            table.loc[period, table.columns[0]] *= -3
    for tag in ("feed", "slow"):
        changed = lablag.explore(process, lab).lag_profile(tag, "purity", **options)
        pd.testing.assert_series_equal(changed, data.lag_profile(tag, "purity", **options))


def test_leaks_are_those_of_a_fit(tables):
    process, lab = tables
    process = process.assign(copy=lab["purity"].reindex(TIMES).ffill())
    leaks, settings = lablag.explore(process, lab).leaks(**OPTIONS), Settings.checked(OPTIONS)
    assert list(leaks) == ["copy"]
    assert leaks["copy"] in prepare(read_sources(process, lab, settings), settings).dropped["copy"]


def test_a_table_is_read_back_as_it_was(data, tables):
    table = data.table(["pump", "feed"], until=TIMES[650])
    assert isinstance(table["pump"].dtype, pd.CategoricalDtype)
    assert lablag.read(table).to_numpy().tolist() == tables[0][["pump", "feed"]][:651].to_numpy().tolist()


def test_missing_files_and_unfinished_folders_are_refused(data, tables, tmp_path):
    with pytest.raises(InputError, match="no process readings"):
        lablag.explore([], tables[1])
    data.save(tmp_path)
    (tmp_path / "results.npz").write_bytes(b"")
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="Read the files again"):
            lablag.Exploration.open(folder)


def test_a_zone_and_a_folder_of_lab_files(tables, tmp_path):
    process, lab = tables
    lab[:50].to_csv(tmp_path / "first.csv", index_label="time")
    lab[50:].to_csv(tmp_path / "second.csv", index_label="time")
    data = lablag.explore(process, tmp_path, timezone="Asia/Tokyo")
    assert data.trend("feed", until="2025-01-13 00:10").index.equals(TIMES[:3].tz_localize("Asia/Tokyo"))
    cut = data.summary(target="purity")["final_period"]["train_until"]
    assert cut.endswith("+09:00")
    assert_as_in_a_fit(data, process, tmp_path, OPTIONS | {"timezone": "Asia/Tokyo", "train_until": cut})


def test_a_labs_file_says_how_its_times_were_read_before_there_is_a_target(tmp_path):
    for name, column in (("process.csv", "feed"), ("lab.csv", "C4")):
        (tmp_path / name).write_text(f"time,{column}\n2026-01-01 06:00,1.5\n2026-01-01 07:00,2.5\n")
    files = lablag.explore(tmp_path / "process.csv", tmp_path / "lab.csv").summary()["files"]
    assert [one["read_as"].endswith("Times in 'time': year first.") for one in files] == [True, True]
