import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import lablag
from controllers import EVERY_CONTROLLER, call_block, declared, needs_gcc
from helpers import assert_same_estimates, delayed, fit_until, linear_plant
from lablag.control.block.pins import identifier
from lablag.control.sheet import sheet_settings
from lablag.control.vectors import acceptance_vectors

PROCESS, _, _ = linear_plant(steps=2400)
ODD = "=b *) Bias := 9.0; (* */ // ]]> {x} ??/ Ω\\"
PROCESS = PROCESS.assign(tank=np.where(np.arange(len(PROCESS)) // 71 % 3, "A", "B")).rename(columns={"b": ODD})
PROCESS = PROCESS.drop(columns="twin")
SLOW = PROCESS.a.ewm(alpha=-np.expm1(-1 / 6), adjust=False).mean().to_numpy() - 50
TRUTH = 2 * delayed(SLOW, 3) - delayed(PROCESS[ODD].to_numpy() - 20, 2) + 1.5 * (PROCESS.tank == "B")
TARGET = 30 + TRUTH + 0.02 * np.random.default_rng(0).normal(size=len(TRUTH))
QUICK = {"method": "compact", "model": {"steps": 30}}


def fitted(target=TARGET, **options):
    return fit_until(len(PROCESS), PROCESS, target[3::6].to_frame("y"), **options)


@pytest.fixture(scope="module")
def exported():
    return lablag.export(fitted(**QUICK))


def test_the_files_are_those_that_the_command_writes(exported, run, tmp_path):
    exported[0].sensor.save(tmp_path / "y.lablag")
    assert run("export", "y.lablag", "--dialect", "siemens").code == 0
    files = exported[0].files("y", "siemens")
    assert list(files) == ["y.scl", "y.coefficients.csv", "y.vectors.csv"]
    assert files == {name: (tmp_path / name).read_bytes() for name in files}


@pytest.mark.parametrize("logged", [False, True])
def test_the_terms_recover_a_plant_of_first_order(logged):
    target = np.exp((TARGET - 30) / 4) if logged else TARGET
    compact, _ = lablag.export(fitted(target, **QUICK, target_transform="log" if logged else "none"))
    terms = {term.label: term for term in compact.terms}
    gains = np.array([terms["a"].gain, terms[ODD].gain, terms["tank is B"].gain - terms["tank is A"].gain])
    assert compact.logged == logged and gains * (4 if logged else 1) == pytest.approx([2, -1, 1.5], rel=0.06)
    assert terms["a"][2:4] == pytest.approx((3, 6), abs=1) and terms[ODD][2:4] == pytest.approx((2, 0), abs=0.6)
    settings = sheet_settings(compact)
    centres = [terms[tag].centre - usual for tag, usual in (("a", 50), (ODD, 20), ("tank is B", 0))]
    truth = np.dot(centres, [2, -1, 1.5])
    assert settings["intercept"] == pytest.approx(truth / 4 if logged else 30 + truth, abs=0.1)
    assert 0 < settings["bias_share"] < 1


def test_a_compact_sensor_is_exported_as_it_is(exported):
    compact, found = exported
    assert "sensor" not in found["scores"]
    assert found["scores"]["compact"] == compact.sensor.summary()["targets"]["y"]["scores"]["sensor"]
    with pytest.raises(lablag.InputError, match="as it is"):
        lablag.export(compact.sensor, max_tags=2)


@pytest.mark.slow
def test_another_method_is_refitted_with_the_engineers_options_and_the_loss_is_stated():
    options = {"derived": {"mix": "a + c"}, "include": "mix", "gains": {ODD: -0.9}, "keep_when": "c < 2"}
    sensor = fitted(**options, valid_range={ODD: "10:29"}, limits={"y": "20:40"})
    compact, found = lablag.export(sensor, max_tags=4)
    terms = {term.label: term for term in (*compact.terms, *compact.derived)}
    assert terms[ODD].gain == pytest.approx(-0.9, rel=1e-4) and (terms[ODD].low, terms[ODD].high) == (10, 29)
    assert terms["mix"].gain and sum(term.gain != 0 for term in terms.values()) <= 4
    assert found["conditions"] == ["c < 2"] and compact.sensor.settings.limits == {"y": (20, 40)}
    ratio = found["scores"]["compact"]["rmse"] / found["scores"]["sensor"]["rmse"]
    assert found["against"]["sensor"]["ratio"] == pytest.approx(ratio) and "that of the full one" in found["verdict"]


def test_the_kept_steps_give_the_sensor_that_the_files_would():
    process, lab, _ = linear_plant()
    process = process.round(3)
    sensor = fit_until(1000, process, lab, tags=["a", "b"])
    given = process.iloc[:1000], lab[lab.index + pd.Timedelta("1h") <= process.index[999]]
    from_steps, from_files = (lablag.export(sensor, *tables)[0].sensor for tables in ((), given))
    assert_same_estimates(*(one.predict(process.iloc[1000:], lab) for one in (from_steps, from_files)), 1e-6)


def test_one_of_several_targets_is_exported():
    process, lab, _ = linear_plant()
    lab = lab.assign(z=2 * process.c + 0.2 * np.random.default_rng(0).normal(size=len(process)))
    sensor = lablag.SoftSensor(["y", "z"], "1h", "lasso", folds=1, limits={"y": "0:99"}).fit(process, lab)
    compact, _ = lablag.export(sensor, target="z", max_tags=1)
    assert [(term.tag, round(term.gain, 1)) for term in compact.terms] == [("c", 2)]


@needs_gcc
@pytest.mark.parametrize("controller", EVERY_CONTROLLER)
def test_a_name_cannot_become_code(exported, controller, tmp_path):
    vectors = acceptance_vectors(exported[0])
    shown = call_block(exported[0], controller, vectors.loc[:, :"LabVoid"], tmp_path)
    assert (shown.Estimate - vectors.Estimate).abs().max() < vectors.Tolerance[0]


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("Давление верха С-1101", "In1_Davlenie_verkha_S_1101"),  # noqa: RUF001
        ("塔顶温度", "In1_TaDingWenDu"),
        ("__Außen__temperatur, °C", "In1_Aussen_temperatur_degC"),
        ("Plant.North.Unit7.Debutanizer.TrayTemperature.TI-1204.PV", "In1_Plant_North_Unit7_rature_TI_1204_PV"),
        ("***", "In1"),
    ],
)
def test_names_in_any_script_stay_recognisable(name, spelled):
    assert identifier("In1", name) == spelled


def test_the_logix_instruction_keeps_to_its_manuals(exported):
    code = exported[0].code("rockwell")
    logic = "\n".join(line.text.partition("//")[0] for line in ElementTree.fromstring(code).iter("Line"))
    assert set(re.findall(r"(\w+)\(", logic)) <= {"ABS", "SQRT", "LN"} and not re.search(
        r"\[[^\]]*\[|TRUE|FALSE", logic
    )
    names = [name for _, name, *_ in declared(code)]
    assert all(re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) and len(name) <= 40 for name in names)
    assert len({name.casefold() for name in names}) == len(names)


def test_the_stated_memory_is_that_which_is_declared(exported):
    sizes = {"BOOL": 1, "INT": 2, "DINT": 4, "REAL": 4, "LREAL": 8}
    total = sum(sizes[kind] * int(size or 1) for retained, _, kind, size, _ in declared(exported[0].code()) if retained)
    assert exported[1]["footprint"]["retained_bytes"] == total


def test_irregular_rows_give_a_round_step():
    process, lab, _ = linear_plant()
    process.index += pd.to_timedelta(np.random.default_rng(0).integers(-100, 1, len(process)), "s")
    sensor = fit_until(1000, process, lab, **QUICK)
    assert lablag.export(sensor)[0].period_s in (300, 600)


@pytest.mark.parametrize("with_files", [False, True])
def test_an_engineers_acts_on_tags_carry_over(with_files):
    process, lab, _ = linear_plant()
    sensor = lablag.SoftSensor("y", "1h", "lasso", folds=1, derived={"r": "a / b"}, signs={"a": "+"}).fit(process, lab)
    sensor.take_out_of_service("a")
    sensor.set_valid_range("b", 10, None)
    compact = lablag.export(sensor, *(process, lab) * with_files)[0]
    terms = {term.tag: term for term in compact.terms}
    assert "a" not in terms and not compact.derived and terms["b"].low == 10
    compact.sensor.take_out_of_service("b")
    with pytest.raises(lablag.InputError, match="'b' is out of service"):
        lablag.export(compact.sensor)


def test_the_command(run):
    fitted().save("y.lablag")
    PROCESS.to_csv("process.csv")
    TARGET[3::6].to_frame("y").to_csv("lab.csv")
    found = json.loads(run("export", "y.lablag", "process.csv", "--lab", "lab.csv", "--max-tags", 2, "--json").out)
    rows = list(csv.reader(Path("y.coefficients.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row[0] for row in rows[1:3]] == ["a", f"'{ODD}"] and float(rows[2][4]) == 1200
    assert len(found["compact"]["terms"]) == 2 and "FUNCTION_BLOCK SoftSensor_y" in Path("y.st").read_text()
    assert lablag.load(found["sensor"]).summary()["method"] == "compact" and Path(found["report"]).is_file()
    assert len(pd.read_csv(found["vectors"])) == 600

    printed = run("export", "y.compact.lablag", "-o", "plc.c").out
    assert "Compact sensor" in printed and "kB of retained memory" in printed
    assert sorted(path.name for path in Path().glob("plc*")) == ["plc.c", "plc.coefficients.csv", "plc.vectors.csv"]
    assert "void SoftSensor_y_scan" in Path("plc.c").read_text()
    assert run("export", "y.compact.lablag", "--dialect", "siemens").code == 0 and Path("y.compact.scl").is_file()
    fitted(pd.Series(np.where(TRUTH > 0, "hi", "lo"), TRUTH.index), grades="lo,hi").save("graded.lablag")
    assert "grades" in run("export", "graded.lablag").err
