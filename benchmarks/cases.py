"""Benchmark cases: the nine of ../shared/suite, and eighteen more that guard against fitting to those nine."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lablag.plants import simulate_column

SHARED = Path(__file__).resolve().parents[2] / "shared"
SUITE, EXPORTS = SHARED / "suite", SHARED / "exports" / "real"


@dataclass(frozen=True)
class Case:
    process: pd.DataFrame
    lab: pd.Series
    truth: pd.Series  # from the cut on
    delay: pd.Timedelta
    cut: pd.Timestamp


def suite() -> dict[str, Case]:
    cases = {}
    for path in sorted(SUITE.glob("*/case.json")):
        spec = json.loads(path.read_text())
        process, lab, truth = (
            pd.read_csv(path.with_name(f"{name}.csv"), index_col="time", parse_dates=True)
            for name in ("process", "lab", "truth")
        )
        delay, cut = pd.Timedelta(spec["lab_delay"]), pd.Timestamp(spec["until"])
        cases[path.parent.name] = Case(process, lab.iloc[:, 0], truth.iloc[:, 0], delay, cut)
    return cases


def thinned(process: pd.DataFrame, target: pd.Series, every: int, delay: str, share: float = 0.7) -> Case:
    target, cut = target.dropna(), process.index[int(share * len(process))]
    return Case(process, target.iloc[::every], target[cut:], pd.Timedelta(delay), cut)


def clocked(table: pd.DataFrame, period: str) -> pd.DataFrame:
    return table.set_axis(pd.date_range("2020", periods=len(table), freq=period))


def by_time(values: pd.DataFrame, stamps: pd.Series) -> pd.DataFrame:
    table = values.apply(pd.to_numeric, errors="coerce").set_axis(
        pd.to_datetime(stamps, format="mixed", errors="coerce")
    )
    return table[table.index.notna() & ~table.index.duplicated()].sort_index().rename(columns=str)


def other_cuts(nine: dict[str, Case]) -> dict[str, Case]:
    """The suite's plants, cut earlier, with a slower lab or with another tag as the target."""
    cases = {}
    for name, every, share in [
        ("column-impurity", 1, 0.65),
        ("flotation", 4, 0.65),
        ("refinery-olefins", 1, 0.6),
        ("eastman-purge", 2, 0.65),
        ("turbine-nox", 2, 0.65),
        ("tower-pressure", 1, 0.55),
    ]:
        case = nine[name]
        cases[f"{name}, earlier"] = thinned(
            case.process[: case.cut], case.lab[: case.cut], every, str(case.delay), share
        )
    eastman, turbine = nine["eastman-purge"].process, nine["turbine-nox"].process.iloc[:22_000]
    return cases | {
        "debutanizer, earlier": thinned(nine["debutanizer"].process, nine["debutanizer"].lab, 4, "90min", 0.5),
        "eastman stripper": thinned(eastman.drop(columns=["XMEAS18", "XMEAS19", "XMV9"]), eastman["XMEAS18"], 20, "1h"),
        "turbine filter": thinned(turbine.drop(columns="AFDP"), turbine["AFDP"], 47, "12h", 0.6),
    }


def other_plants() -> dict[str, Case]:
    """From the public exports, and the simulated column."""
    sulfur = clocked(pd.read_csv(EXPORTS / "SRU_data.txt", sep=r"\s+"), "1min")
    air = pd.read_csv(EXPORTS / "AirQualityUCI.csv", sep=";", decimal=",").dropna(how="all").iloc[:, 2:15]
    air = clocked(air.replace(-200, np.nan), "1h").dropna(subset="T")
    air_sensors = air.filter(regex="^(PT|T$|RH|AH)")
    water = clocked(pd.read_csv(EXPORTS / "wastewater_tabs.txt", sep="\t", na_values="Bad").iloc[:, 1:], "5min")
    water = water.loc[:, water.notna().mean() > 0.9]
    steel = clocked(pd.read_csv(EXPORTS / "steel_midnight.csv"), "15min")
    refinery, pressure = (
        by_time(sheet.iloc[:, 2:], sheet["Date"].astype(str).str[:10] + " " + sheet["Time"].astype(str))
        for sheet in (
            pd.read_excel(EXPORTS / f"refinery_{name}.xlsx", engine="calamine") for name in ("process", "lab")
        )
    )
    pressure = pressure.iloc[:, 0].dropna()
    refinery_cut = pressure.index[int(0.65 * len(pressure))]
    octane = pd.read_excel(EXPORTS / "octane_wide.xlsx", engine="calamine", header=None).iloc[3:]
    octane = by_time(octane.iloc[:, 2:], octane[1].astype(str))
    cases = {
        "sulfur H2S": thinned(sulfur.iloc[:, :5], sulfur.iloc[:, 5], 15, "30min", 0.65),
        "air CO": thinned(air_sensors, air["CO(GT)"], 13, "6h", 0.6),
        "air NO2": thinned(air_sensors, air["NO2(GT)"], 23, "12h", 0.6),
        "wastewater COD": thinned(water.drop(columns=water.filter(like="COD").columns), water["CODtot_line3"], 8, "1h"),
        "steel energy": thinned(steel.iloc[:, [2, 3, 5, 6, 7]], steel["Usage_kWh"], 7, "1h"),
        "refinery vapour pressure": Case(refinery, pressure, pressure[refinery_cut:], pd.Timedelta("4h"), refinery_cut),
        "octane": thinned(octane.drop(columns=["9", "10", "11"]), octane["10"], 1, "12h"),
    }
    for seed, days in ((1, 40), (2, 120)):
        run = simulate_column(days, seed)
        cut = run.process.index[int(0.7 * len(run.process))]
        cases[f"column, {days} days"] = Case(run.process, run.lab["C4"], run.truth["C4"][cut:], pd.Timedelta("2h"), cut)
    return cases
