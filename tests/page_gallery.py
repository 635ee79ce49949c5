"""One of every page, for plants whose names are long, alike at both ends, and in Cyrillic or Chinese."""

import re
import tomllib
from functools import cache

import numpy as np
import pandas as pd
from batch_kettle import OPTIONS, kettle

import lablag
from helpers import autoregressive, delayed
from lablag.models.registry import METHODS
from lablag.plants import simulate_dryer, simulate_vcm

QUALITY = "Давление насыщенных паров стабильного бензина по Рейду, зимний период, кПа"
SULPHUR = "中国石化镇海炼化分公司第二套催化裂化装置稳定汽油硫含量化验分析结果"
GRADES = ["Кокс в змеевике не обнаружен", "Кокс в змеевике обнаружен местами", "炉管结焦严重需要立即停炉清焦处理"]
SHUTDOWN = slice(1000, 1080)  # rows
QUICK = {"lab_delay": "1h", "folds": 1}


def long_name(number):
    if number % 2:
        return f"中国石化镇海炼化分公司第二套催化裂化装置稳定塔第{number}层塔盘温度实时测量值"
    return f"Установка гидроочистки бензина.Колонна стабилизации.Температура тарелки {number}.Текущее значение"


TAGS = [long_name(number) for number in range(12)]


@cache
def plant(tags=12):
    """Readings with a shutdown in which nothing is sampled, and the lab's two numbers and a grade."""
    random, times = np.random.default_rng(0), pd.date_range("2025-01-01", periods=1300, freq="10min", name="time")
    moves = autoregressive(random, len(times), tags, 0.9)
    moves[:, 8:12] = moves[:, :4] + 0.4 * moves[:, 8:12]  # so that some tags stand in for others
    truth = 50 + delayed(moves[:, :8], 2) @ np.linspace(2, -1.5, 8)
    process = pd.DataFrame(100 + moves, times, [long_name(number) for number in range(tags)])
    process.iloc[SHUTDOWN] -= 90
    noise = 0.1 * random.normal(size=(2, len(times)))
    grades = np.array(GRADES)[np.digitize(truth, np.quantile(truth, [0.35, 0.7]))]
    lab = pd.DataFrame(
        {QUALITY: truth + noise[0], SULPHUR: -0.187 * moves[:, 1] + 0.1 * noise[1], "Кокс": grades}, times
    )
    return process, lab.drop(times[SHUTDOWN]).iloc[3::6]


@cache
def sensor(method="pls", targets=(QUALITY,), tags=12, **options):
    process, lab = plant(tags)
    grades = {"Кокс": GRADES} if "Кокс" in targets else {}
    model = dict(METHODS[method].tiny) | ({"inference": "hmc", "draws": 20} if method == "vmstmr" else {})
    options = QUICK | {"method": method, "model": model, "grades": grades, "select": False} | options
    return lablag.SoftSensor(list(targets), **options).fit(process, lab[list(targets)])


@cache
def dryer():
    """A spray dryer's sensor and its advice."""
    run = simulate_dryer(days=46, seed=3)
    names = {name: long_name(number) for number, name in enumerate(run.process)}
    blocks = {"preheater": "Паровой подогреватель воздуха первой ступени сушильной башни"}
    blocks |= {"heater": "Паровой подогреватель воздуха второй ступени сушильной башни", "dryer": SULPHUR}
    text = run.flowsheet
    for old, new in (names | blocks).items():
        text = re.sub(rf'"{old}"|(?<=\.){old}(?=\])', f'"{new}"', text)
    process = run.process.rename(columns=names)
    fitted = lablag.SoftSensor(flowsheet=tomllib.loads(text), model=METHODS["locgnn"].tiny, folds=1).fit(process[:1000])
    calm = next(row for row in range(1000, len(process)) if run.set_points[row - 5 : row + 1].nunique().max() == 1)
    return fitted, fitted.optimize(process, at=process.index[calm])


def large_plant():
    run = simulate_vcm(days=30)
    return lablag.SoftSensor(flowsheet=tomllib.loads(run.flowsheet), model={"epochs": 0}, folds=1).fit(run.process)


def explanations():
    return sensor().explanations(at="2025-01-09 12:00", since="2025-01-09 06:00")


def audit():
    process, lab = plant()
    lab = lab[[QUALITY, SULPHUR]]
    fitted = lablag.SoftSensor([QUALITY, SULPHUR], method="pls", select=False, **QUICK).fit(process[:600], lab[:99])
    return lablag.audit(fitted, process, lab, specification={QUALITY: (None, 53)}, price={QUALITY: 5000})


@cache
def batch_sensor():
    process, lab = kettle()
    process = process.rename(columns={"feed": TAGS[0], "jacket": TAGS[1]}).assign(lot=SULPHUR + process["lot"])
    return lablag.fit(process, lab.rename(columns={"yield": QUALITY}), **OPTIONS | {"target": QUALITY})


def _explain_a_batch(fitted, path):
    lablag.write_explanation(fitted.explanations(at="2025-01-04 04:00"), path, sensor=fitted)


def study(function, **options):
    process, lab = plant()
    return function(process[: SHUTDOWN.start], lab[[QUALITY, SULPHUR]], **{"target": [QUALITY, SULPHUR]} | options)


def _inspect(process, path):
    lablag.inspect(process.assign(**{SULPHUR: np.resize(np.repeat(GRADES, 50), len(process))}), page=path)


# For each page, a function that gives what it shows, and the function that writes that to a path.
PAGES = {
    "numbers": (sensor, lablag.write_report),
    "grades": (lambda: sensor(targets=("Кокс",)), lablag.write_report),
    "explanation": (explanations, lablag.write_explanation),
    "several-targets": (lambda: sensor("auto", (QUALITY, SULPHUR), ahead="30min", select=True), lablag.write_report),
    "many-tags": (lambda: sensor(tags=200), lablag.write_report),
    "spectrum": (lambda: sensor(tags=30, spectrum=f"{long_name(12)}..{long_name(29)}"), lablag.write_report),
    "compact": (lambda: sensor("compact"), lablag.write_report),
    "ssci-xgboost": (lambda: sensor("ssci-xgboost"), lablag.write_report),
    "vsl-stgcn": (lambda: sensor("vsl-stgcn"), lablag.write_report),
    "vmstmr": (lambda: sensor("vmstmr", ("Кокс",)), lablag.write_report),
    "batches": (batch_sensor, lablag.write_report),
    "batch-explanation": (batch_sensor, _explain_a_batch),
    "inspection": (lambda: plant()[0], _inspect),
    "selection": (lambda: study(lablag.select), lablag.write_selection),
    "comparison": (lambda: study(lablag.compare, method=["pls", "lasso"], **QUICK), lablag.write_comparison),
    "tuning": (lambda: study(lablag.tune, method="lasso", trials=4, **QUICK), lablag.write_tuning),
    "gains": (lambda: study(lablag.gains, manipulated=TAGS[:2], disturbance=TAGS[2:4]), lablag.write_gains),
    "audit": (audit, lablag.write_audit),
    "plant": (lambda: dryer()[0], lablag.write_report),
    "large-plant": (large_plant, lablag.write_report),
    "advice": (lambda: dryer()[1], lablag.write_advice),
}
