"""`inspect` finds planted faults and duplicate tags, and leaves sound and redundant instruments alone."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import autoregressive
from lablag.inspection import fault_finding

ROWS = 3000
TIMES = pd.date_range("2025-01-01", periods=ROWS, freq="5min", name="time")


def plant(seed=0):
    """Twelve noisy instruments on two slow causes."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, np.pi, 12, endpoint=False)
    values = autoregressive(random, ROWS, 2, 0.98) @ [np.cos(angles), np.sin(angles)]
    return pd.DataFrame(50 + values + 0.08 * random.normal(size=values.shape), TIMES).add_prefix("t")


def faulty():
    table, random = plant(), np.random.default_rng(9)
    table.iloc[500:700, 1] = table.iloc[500, 1] + 0.002 * random.normal(size=200)
    table.iloc[1200:1400, 4] += 1.5 * random.normal(size=200)
    table.iloc[2000:2200, 8] += 3
    return table


def by_tag(table, key):
    return {tag["name"]: tag[key] for tag in lablag.inspect(table)["tags"] if tag[key]}


@pytest.mark.parametrize("layout", ["plain", "long record", "own stamps", "with a copy"])
def test_planted_faults_are_named_and_dated(layout, monkeypatch):
    table = faulty()
    if layout == "long record":
        monkeypatch.setattr(fault_finding, "LEARNED_CELLS", 30_000)
    elif layout == "own stamps":
        parts = (table[[name]].shift(-7 * at, "s") for at, name in enumerate(table))
        table = pd.concat(parts).sort_index()
    elif layout == "with a copy":
        table["copy"] = table.t8
    found = by_tag(table, "fault_periods")
    longest = {tag: max(periods, key=lambda one: one["steps"]) for tag, periods in found.items()}
    assert {tag: one["fault"] for tag, one in longest.items()} == {"t1": "stuck", "t4": "noisy", "t8": "offset"}
    for tag, began in (("t1", 500), ("t4", 1200), ("t8", 2000)):
        start, end = (TIMES.searchsorted(pd.Timestamp(longest[tag][side])) for side in ("start", "end"))
        assert began <= start < began + 60 and began + 190 < end < began + 280


def test_a_sound_plant_has_no_faults_or_copies():
    assert by_tag(plant(1), "fault_periods") == by_tag(plant(1), "duplicates") == {}


def test_copies_are_told_from_second_instruments_and_from_functions():
    random, base = np.random.default_rng(3), plant()
    steps = (np.arange(ROWS) // 1000).astype(float)
    table = pd.DataFrame(
        {
            "gappy": base.t0.mask(random.random(ROWS) < 0.2),
            "celsius": base.t0,
            "fahrenheit": (1.8 * base.t0 + 32).round(1),
            "rounded": base.t0.round(2),
            "second": base.t0 + 0.002 * random.normal(size=ROWS),
            "valve": base.t6.round(1),
            "closed": 100 - base.t6.round(1),
            "coarse second": (base.t6 + 0.02 * random.normal(size=ROWS)).round(1),
            "curved": np.exp(base.t0 - 50),
            "set point": steps,
            "other set point": steps,
            "mode": np.where(base.t3 > 50, "on", "off"),
            "mode again": np.where(base.t3 > 50, "on", "off"),
        }
    )
    found = by_tag(table, "duplicates")
    assert {tag: (one["original"], round(one["gain"], 2), round(one["offset"])) for tag, one in found.items()} == {
        "gappy": ("celsius", 1, 0),
        "fahrenheit": ("celsius", 1.8, 32),
        "rounded": ("celsius", 1, 0),
        "closed": ("valve", -1, 100),
        "mode again": ("mode", 1, 0),
    }


def test_the_command_and_its_page_list_faults_and_copies(tmp_path, run):
    faulty().assign(**{"<b>kelvin": lambda table: table.t0 + 273.15}).to_csv(tmp_path / "plant.csv")
    done = run("inspect", "plant.csv", "-o", "look.html")
    page = (tmp_path / "look.html").read_text(encoding="utf-8")
    assert done.code == 0 and "stuck: t1" in done.out and "<b>kelvin = 1 * t0 +273.15" in done.out
    assert "<td>stuck</td>" in page and "&lt;b&gt;kelvin</th>" in page and "<b>kelvin" not in page


def test_a_short_record_is_inspected_without_compiling_the_monitor(tmp_path):
    plant()[:150].to_csv(path := tmp_path / "short.csv")
    program = "import sys, lablag; lablag.inspect(sys.argv[1]); assert not any('diagnosis' in m for m in sys.modules)"
    subprocess.run([sys.executable, "-c", program, path], check=True)
