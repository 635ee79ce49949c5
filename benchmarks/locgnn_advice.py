"""Apply `optimize`'s advice to the simulator, beside the simulator's own optimum and the paper's box-bounded one."""

import sys
import tomllib

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import lablag
from lablag.flowsheet.accounts import DutyRates
from lablag.plants import PLANTS

SEEDS, STARTS = (30, 31, 32), 24


def true_optimum(run, sheet, row: int, fuel: pd.Series) -> float:
    """The least fuel under the same limits, steps and constraints, at the same production."""
    present, now = run.set_points.iloc[row][list(sheet.handles)], run.steady_state(row)
    steps = np.array([handle.step for handle in sheet.handles.values()])
    limits = np.array([handle.limits for handle in sheet.handles.values()])
    bounds, tried = ((limits - present.to_numpy()[:, None]) / steps[:, None]).clip(-1, 1), {}

    def settled(moves):
        if (key := moves.tobytes()) not in tried:
            tried[key] = run.steady_state(row, dict(present + moves * steps))
        return tried[key]

    rules = [
        {"type": "eq", "fun": lambda moves: 100 * (settled(moves)[sheet.product] / now[sheet.product] - 1)},
        {"type": "ineq", "fun": lambda moves: room(settled(moves), sheet)},
    ]
    found = minimize(
        lambda moves: 100 * used(settled(moves), fuel) / used(now, fuel),
        np.zeros(len(steps)),
        method="SLSQP",
        bounds=bounds,
        constraints=rules,
        options={"eps": 1e-4},
    )
    return used(settled(found.x), fuel)


def papers_optimum(sensor, run, row: int, fuel: pd.Series) -> tuple[dict[str, float], float]:
    """Eq. 38 as printed: every input is free within its range, but production. The handles, and the saving claimed."""
    sheet, engine = sensor.settings.flowsheet, sensor.fitted.engine
    names, plant = [tag.name for tag in engine.inputs.tags], engine.estimators[0].members[0].predictor.plant
    now, limits = run.steady_state(row)[names].to_numpy(float), engine.inputs.checks[0].limits
    start, low, high = engine.inputs.channels.scaled(np.array([now, limits.low, limits.high]))
    low[names.index(sheet.product)] = high[names.index(sheet.product)] = start[names.index(sheet.product)]

    def predicted(channels):
        nudged = channels + 0.01 * np.vstack([np.zeros(len(names)), np.eye(len(names)), -np.eye(len(names))])
        total = plant.predict(np.repeat(nudged[:, None], len(plant.gains[0]), axis=1)) @ fuel.to_numpy()
        return total[0], (total[1 : len(names) + 1] - total[len(names) + 1 :]) / 0.02

    found = minimize(predicted, start.clip(low, high), jac=True, bounds=np.array([low, high]).T)
    values = dict(zip(names, found.x * engine.inputs.channels.scale + engine.inputs.channels.centre, strict=True))
    return {name: values[name] for name in sheet.handles}, predicted(start)[0] - found.fun


def used(state: pd.Series, fuel: pd.Series) -> float:
    return float(state[fuel.index] @ fuel)


def room(state: pd.Series, sheet) -> np.ndarray:
    """To each constraint's upper limit, as a share of it. Neither plant has a lower one."""
    return np.array([1 - state[name] / one.limits[1] for name, one in sheet.constraints.items()])


def trial(plant: str, seed: int, starts: int = STARTS, meters: float = 1.0) -> pd.DataFrame:
    """Fit on a record of the usual length, and advise at calm, on-specification moments of the next three weeks.

    After the fit, each constraint's meter reads `meters` times what it should.
    """
    length = len(PLANTS[plant](seed=seed).process)
    run = PLANTS[plant](length / 24 + 21, seed)
    sensor = lablag.SoftSensor(flowsheet=tomllib.loads(run.flowsheet), folds=1).fit(run.process.iloc[:length])
    sheet, rows = sensor.settings.flowsheet, []
    fuel = pd.Series(DutyRates.of(sheet).energy, list(sheet.duties))
    process = run.process.copy()
    process.loc[process.index[length:], list(sheet.constraints)] *= meters
    for row in np.random.default_rng(seed).permutation(np.arange(length, len(run.process))).tolist():
        at_rest = (run.set_points.iloc[row - 3 : row + 1].nunique() == 1).all()
        if not at_rest or room(now := run.steady_state(row), sheet).min() < 0:
            continue
        try:
            advice = sensor.optimize(process.iloc[: row + 1])
        except lablag.InputError:  # an instrument has failed just then
            continue
        handles = pd.DataFrame(advice["handles"]).T
        advised, moved = dict(handles.advised), dict(run.set_points.iloc[row] + handles.move)
        advised = advised if handles.move.any() else moved
        boxed, claimed = papers_optimum(sensor, run, row, fuel)
        entry = {"outcome": advice["outcome"], "possible": used(now, fuel) - true_optimum(run, sheet, row, fuel)}
        entry["disputed"] = any(one["meter_disputed"] for one in advice["constraints"].values())
        entry |= {"paper claimed": claimed} | advice["saving"]["energy"]
        for name, state in (("", run.steady_state(row, advised)), ("paper ", run.steady_state(row, boxed))):
            entry[f"{name}saved"] = used(now, fuel) - used(state, fuel)
            entry[f"{name}production"] = state[sheet.product] / now[sheet.product] - 1
            entry[f"{name}broken"] = max(-room(state, sheet).min(), 0)
        entry["production by moves"] = run.steady_state(row, moved)[sheet.product] / now[sheet.product] - 1
        rows.append(entry)
        if len(rows) == starts:
            break
    return pd.DataFrame(rows)


def summary(trials: pd.DataFrame) -> dict[str, object]:
    advised = trials[trials.outcome.isin(["saves", "restores"])]
    return {
        "starts": len(trials),
        "outcomes": trials.outcome.value_counts().to_dict(),
        "possible, share of fuel": trials.possible.sum() / trials.present.sum(),
        "share of the possible saving": trials.saved.sum() / trials.possible.sum(),
        "worst production error": trials.production.abs().max(),
        "the same, applied as moves": trials["production by moves"].abs().max(),
        "constraints broken": int((trials.broken > 0).sum()),
        "by at most, of the limit": trials.broken.max(),
        "a meter was disputed": int(trials.disputed.sum()),
        "energy rose": int((trials.saved < 0).sum()),
        "inside the 90% interval": advised.saved.between(advised.lower, advised.upper).mean(),
        "paper: claimed, share of fuel": trials["paper claimed"].sum() / trials.present.sum(),
        "paper: saved, share of fuel": trials["paper saved"].sum() / trials.present.sum(),
        "paper: mean change in production": trials["paper production"].mean(),
        "paper: constraints broken": int((trials["paper broken"] > 0).sum()),
    }


if __name__ == "__main__":
    for plant in sys.argv[1:] or ("vcm", "dryer"):
        for meters in (1.0, 0.9):
            print(plant, meters, summary(pd.concat([trial(plant, seed, meters=meters) for seed in SEEDS])), flush=True)
