"""Follow `optimize`'s advice on the simulator stage by stage, beside the simulator's own optimum and the paper's.

The advice sees only the noisy readings. The simulator's truth chooses the starts and judges the results.
"""

import sys
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import lablag
from benchmarks.arguments import command_line
from lablag.energy.advice import MOVING
from lablag.flowsheet.accounts import DutyRates
from lablag.plants import PLANTS

SEEDS, STARTS = range(7000, 7006), 24
MOST_HOURS = 5 * 24  # after which no more advice is asked for
# While a stage settles, do the disturbances drift on? And what do the constraints' meters read, since the fit?
CASES = {"held": (False, 1.0), "drifting": (True, 1.0), "held, meters 10% low": (False, 0.9)}


def cases_of(seed: int) -> list[str]:
    """The cases after the first are tried on two records only."""
    return list(CASES)[: None if seed in SEEDS[:2] else 1]


def possible_saving(run, sheet, row: int, origin: pd.Series) -> float:
    """The most fuel saved at a row's disturbances, within the limits and one step of `origin`, at equal production."""
    present, now = origin[list(sheet.handles)], run.steady_state(row, dict(origin))
    fuel, steps = fuel_rates(sheet), np.array([handle.step for handle in sheet.handles.values()])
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
    if not found.success:
        raise RuntimeError(f"The simulator's optimum was not found at row {row}: {found.message}")
    return used(now, fuel) - used(settled(found.x), fuel)


def papers_optimum(sensor, run, row: int) -> tuple[dict[str, float], float]:
    """Eq. 38 as printed: every input is free within its range, but production. The handles, and the saving claimed."""
    sheet, engine = sensor.settings.flowsheet, sensor.fitted.engine
    names, plant = [tag.name for tag in engine.inputs.tags], engine.estimators[0].members[0].predictor.plant
    now, limits = run.steady_state(row)[names].to_numpy(float), engine.inputs.checks[0].limits
    start, low, high = engine.inputs.channels.scaled(np.array([now, limits.low, limits.high]))
    low[names.index(sheet.product)] = high[names.index(sheet.product)] = start[names.index(sheet.product)]

    def predicted(channels):
        nudged = channels + 0.01 * np.vstack([np.zeros(len(names)), np.eye(len(names)), -np.eye(len(names))])
        total = plant.predict(np.repeat(nudged[:, None], len(plant.gains[0]), axis=1)) @ fuel_rates(sheet).to_numpy()
        return total[0], (total[1 : len(names) + 1] - total[len(names) + 1 :]) / 0.02

    found = minimize(predicted, start.clip(low, high), jac=True, bounds=np.array([low, high]).T)
    values = dict(zip(names, found.x * engine.inputs.channels.scale + engine.inputs.channels.centre, strict=True))
    return {name: values[name] for name in sheet.handles}, predicted(start)[0] - found.fun


def fuel_rates(sheet) -> pd.Series:
    return pd.Series(DutyRates.of(sheet).energy, list(sheet.duties))


def used(state: pd.Series, fuel: pd.Series) -> float:
    return float(state[fuel.index] @ fuel)


def room(state: pd.Series | pd.DataFrame, sheet) -> np.ndarray:
    """To each constraint's upper limit, as a share of it. Neither plant has a lower one."""
    return np.array([1 - state[name] / one.limits[1] for name, one in sheet.constraints.items()])


def fitted(plant: str, seed: int):
    """Simulate a record of the usual length and four weeks more. Give it, a sensor of the former, and that length."""
    length = len(PLANTS[plant](seed=seed).process)
    run = PLANTS[plant](length / 24 + 28, seed)
    sensor = lablag.SoftSensor(flowsheet=tomllib.loads(run.flowsheet), folds=1).fit(run.process.iloc[:length])
    return run, sensor, length


def judge(run, sheet, row: int, origin: pd.Series, set_points: dict[str, float]) -> dict[str, float]:
    """Settle the simulator at some set points and at those of the start, both with the disturbances of one row."""
    before, after, fuel = run.steady_state(row, dict(origin)), run.steady_state(row, set_points), fuel_rates(sheet)
    made = after[sheet.product] / before[sheet.product]
    return {
        "fuel": used(before, fuel),
        "fell": used(before, fuel) - used(after, fuel),
        "saved": used(before, fuel) - used(after, fuel) / made,  # for each tonne, so that making less saves nothing
        "production": made - 1,
        "room": room(after, sheet).min(),
    }


def hourly_room(run, sheet, start: int, end: int) -> np.ndarray:
    """The least room to a limit in each true hourly mean after `start`."""
    return room(run.truth.iloc[start + 1 : end + 1], sheet).min(axis=0)


def follow(sensor, record, start: int, length: int, drift: bool, meters: float) -> dict[str, object]:
    """Apply each stage of the advice, wait as long as it says, and ask again, until it advises no move."""
    sheet, origin, run, row = sensor.settings.flowsheet, record.set_points.iloc[start], record, start
    stages, times, advised_at, first = [], [], start, None
    while row - start < MOST_HOURS:
        process = run.process.iloc[: row + 1].copy()
        process.loc[process.index[length:], list(sheet.constraints)] *= meters
        advice = sensor.optimize(process, after=times)
        first, times = first or advice, advice["stage"]["times"]
        if advice["stage"]["wait_s"] is None:
            break
        set_points, hours = {}, round(advice["stage"]["wait_s"] / 3600)
        if advice["outcome"] != "wait":
            set_points, advised_at = {name: one["advised"] for name, one in advice["handles"].items()}, row
            stages.append(judge(run, sheet, row, origin, set_points))
        if drift:  # the disturbances to come are those of the record
            run = replace(run, given=pd.concat([run.given.iloc[: row + 1], record.given.iloc[row + 1 :]]))
        run, row = run.moved(row, set_points, hours, drift=drift), row + hours
    stages = stages or [judge(run, sheet, start, origin, dict(origin))]
    hourly = hourly_room(run, sheet, start, row)
    unmoved = (
        hourly_room(record.moved(start, {}, row - start, drift=drift), sheet, start, row) if len(hourly) else hourly
    )
    return stages[-1] | {
        "advised at": advised_at if drift else start,
        "stages": len(times),
        "hours": row - start,
        "hours beyond": (hourly < 0).sum(),
        "hours beyond unmoved": (unmoved < 0).sum(),
        "hourly room": hourly.min(initial=1),
        "room": min(stage["room"] for stage in stages),
        "worst production": max(abs(one["production"]) for one in stages),
        "surprised": not all(one["as_predicted"] for one in advice["stage"]["checks"].values()),
        "outcome": first["outcome"],
        "first saved": stages[0]["saved"],
        "first inside": first["saving"]["energy"]["lower"] <= stages[0]["fell"] <= first["saving"]["energy"]["upper"],
    }


def trial(plant: str, seed: int, cases=CASES, starts: int = STARTS) -> pd.DataFrame:
    """Fit, and follow advice from calm, on-specification moments of the next three weeks."""
    run, sensor, length = fitted(plant, seed)
    sheet, rows = sensor.settings.flowsheet, []
    for row in np.random.default_rng(seed).permutation(np.arange(length, length + 21 * 24)).tolist():
        origin = run.set_points.iloc[row]
        if (run.set_points.iloc[row - 3 : row] != origin).any(axis=None):
            continue
        if min(*room(run.truth.iloc[row], sheet), *room(run.steady_state(row), sheet)) < 0:
            continue
        try:
            found = {case: follow(sensor, run, row, length, *CASES[case]) for case in cases}
        except lablag.InputError as error:  # an instrument has failed just then
            print(f"{plant} {seed}, row {row} is left out: {error}", file=sys.stderr)
            continue
        boxed, claimed = papers_optimum(sensor, run, row)
        moments = {row, *(entry["advised at"] for entry in found.values())}
        possible = {moment: possible_saving(run, sheet, moment, origin) for moment in moments}
        shared = {f"paper {name}": value for name, value in judge(run, sheet, row, origin, boxed).items()}
        shared |= {"seed": seed, "row": row, "paper claimed": claimed, "first possible": possible[row]}
        rows += [{"case": case, "possible": possible[one["advised at"]]} | one | shared for case, one in found.items()]
        if len(rows) == starts * len(cases):
            break
    return pd.DataFrame(rows)


def summary(trials: pd.DataFrame) -> dict[str, object]:
    first_fuel, by_seed = trials["paper fuel"].sum(), trials.groupby("seed")[["saved", "possible"]].sum()
    return {
        "starts": len(trials),
        "first outcomes": trials.outcome.value_counts().to_dict(),
        "possible, share of fuel": trials.possible.sum() / trials.fuel.sum(),
        "share of the possible saving": trials.saved.sum() / trials.possible.sum(),
        "the same, by the first stage": trials["first saved"].sum() / trials["first possible"].sum(),
        "the same, on the worst record": (by_seed.saved / by_seed.possible).min(),
        "mean stages": trials.stages.mean(),
        "mean hours": trials.hours.mean(),
        "limits broken at any stage": int((trials.room < 0).sum()),
        "least room, of the limit": trials.room.min(),
        "starts with an hour beyond a limit": int((trials["hours beyond"] > 0).sum()),
        "the same, with no move": int((trials["hours beyond unmoved"] > 0).sum()),
        "share of hours beyond a limit": trials["hours beyond"].sum() / trials.hours.sum(),
        "that share, with no move": trials["hours beyond unmoved"].sum() / trials.hours.sum(),
        "least hourly room, of the limit": trials["hourly room"].min(),
        "worst production error at any stage": trials["worst production"].max(),
        "mean production error at the end": trials.production.mean(),
        "stopped by a surprise": int(trials.surprised.sum()),
        "energy rose at the first stage": int((trials["first saved"] < 0).sum()),
        "first stage inside the 90% interval": trials["first inside"][trials.outcome.isin(MOVING)].mean(),
        "paper: claimed, share of fuel": trials["paper claimed"].sum() / first_fuel,
        "paper: fall, share of fuel": trials["paper fell"].sum() / first_fuel,
        "paper: mean change in production": trials["paper production"].mean(),
        "paper: limits broken": int((trials["paper room"] < 0).sum()),
    }


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("plants", nargs="*", default=["vcm", "dryer"])
    for plant in parser.parse_args().plants:
        trials = pd.concat([trial(plant, seed, cases_of(seed)) for seed in SEEDS])
        table = pd.DataFrame({case: summary(rows) for case, rows in trials.groupby("case", sort=False)})
        print(plant, table.to_string(float_format="{:.4f}".format), sep="\n", flush=True)
