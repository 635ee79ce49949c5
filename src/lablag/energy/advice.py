"""Advice as its reader needs it: the moves, what they save and how surely, and what stands in the way of more."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.energy.search import ConstraintKey, SetPointSearch
from lablag.energy.steady import SteadyPrediction, SteadyState
from lablag.engine.intervals import normal_multiple
from lablag.evaluation.metrics import format_score
from lablag.flowsheet.accounts import DutyRates, duty_block_matrix

OBJECTIVES = ("energy", "cost", "co2e")

_SIGNIFICANCE = 0.99  # a smaller saving than its interval of this coverage is not told from model error
_FAR_OUTSIDE = -5.0  # in log density
_DIFFERENCE_STEP = 0.05  # of a variable's standard deviation


def advise(steady: SteadyState, objective: str, coverage: float) -> dict[str, Any]:
    """Find the best set points, and describe them as `lablag optimize --json` prints them (see docs/energy.md)."""
    if objective not in OBJECTIVES:
        raise InputError(f"There is no objective {objective!r}. {suggest(objective, OBJECTIVES)}")
    sheet, rates = steady.sheet, DutyRates.of(steady.sheet)
    per_duty = {"energy": rates.energy, "cost": rates.cost, "co2e": rates.co2e, **rates.gases}
    if not per_duty[objective].any():
        raise InputError(f"No duty of the flowsheet has any {objective} to save. Check its utilities.")
    duty_weights = np.array([steady.weights({duty: 1.0}) for duty in sheet.duties]).T
    search = SetPointSearch(steady, duty_weights @ per_duty[objective])
    outcome, set_points, broken = _decide(search)
    after, multiple = steady.at(search.drivers(set_points[None])), normal_multiple(coverage)

    def saved(weights: Floats) -> dict[str, float]:
        """Give a weighted sum of the tags before and after the advice, and the saving with its interval."""
        present, advised = float(search.now @ weights), float(after.values[0] @ weights)
        saving, half = present - advised, multiple * _change_std(steady, after, weights)
        interval = {"lower": saving - half, "upper": saving + half}
        return {"present": present, "advised": advised, "saving": saving, **interval}

    def savings(share: Floats | float) -> dict[str, dict[str, float]]:
        """Give the saving in fuel, cost and each gas, counting `share` of each duty."""
        return {name: saved(duty_weights @ (rate * share)) for name, rate in per_duty.items()}

    units = {"energy": "GJ/h", "cost": f"{rates.currency}/h"} | dict.fromkeys(("co2e", *rates.gases), "kg/h")
    total = savings(1.0)
    return {
        "objective": objective,
        "outcome": outcome,
        "verdict": _verdict(outcome, objective, total[objective], units[objective], coverage, broken),
        "coverage": coverage,
        "handles": _describe_moves(search, after),
        "production": _describe_tag(search, after, sheet.product, multiple) | {"tag": sheet.product},
        "constraints": {name: _describe_constraint(search, after, name, multiple) for name in sheet.constraints},
        "binding": _constraint_names(search.binding(set_points)) if outcome in ("saves", "restores") else [],
        "infeasible": _constraint_names(broken),
        "saving": total,
        "blocks": {name: savings(share) for name, share in zip(sheet.blocks, duty_block_matrix(sheet).T, strict=True)},
        "units": units,
        "factors": rates.sources,
        "notes": steady.present.notes + _meter_notes(search),
    }


def _change_std(steady: SteadyState, after: SteadyPrediction, weights: Floats) -> float:
    """Give the standard deviation of the advised change in a weighted sum of the tags."""
    return float(np.hypot(after.deviation(weights[:, None])[0, 0], steady.present_deviation(weights)))


def _decide(search: SetPointSearch) -> tuple[str, Floats, list[ConstraintKey]]:
    """Decide the outcome, and give it with the set points to advise and the constraints that cannot be kept."""
    steady, start = search.steady, search.start
    if steady.present.moved_constants or steady.plant.support.margin(steady.present.drivers[None])[0] < _FAR_OUTSIDE:
        return "unsupported", start, []
    set_points, broken = search.best()
    if broken:
        return "infeasible", start, broken
    after = steady.at(search.drivers(set_points[None]))
    saving = (search.now - after.values[0]) @ search.objective
    negligible = 1e-4 * abs(search.now @ search.objective)
    if saving > normal_multiple(_SIGNIFICANCE) * _change_std(steady, after, search.objective) + negligible:
        return "saves", set_points, []
    kept = all(
        variable.limits[0] <= search.now[steady.tags.index(name)] <= variable.limits[1]
        for name, variable in steady.sheet.handles.items()
        if name not in steady.plant.held
    ) and all(
        search.meters[name].headroom(sign, limit) >= 0
        for name, constraint in steady.sheet.constraints.items()
        for sign, limit in zip((-1, 1), constraint.limits, strict=True)
        if name not in steady.plant.held
    )
    return ("no saving", start, []) if kept else ("restores", set_points, [])


def _describe_moves(search: SetPointSearch, after: SteadyPrediction) -> dict[str, dict[str, Any]]:
    """Describe each manipulated variable's move, and the present sensitivities to one unit of it alone."""
    steady, count = search.steady, len(search.free)
    offsets = _DIFFERENCE_STEP * np.vstack([np.eye(count), -np.eye(count)])
    shifted = steady.at(search.drivers(search.start + offsets)).values
    slopes = (shifted[:count] - shifted[count:]) / (2 * _DIFFERENCE_STEP * steady.plant.scale[search.free, None])
    moves: dict[str, dict[str, Any]] = {}
    for name in steady.sheet.handles:
        at, sensitivities = steady.tags.index(name), None
        if at in search.free:
            slope = slopes[search.free.index(at)]
            by_tag = dict(zip(steady.tags, slope.tolist(), strict=True))
            sensitivities = {
                "objective": float(slope @ search.objective),
                "production": by_tag[steady.sheet.product],
                "constraints": {tag: by_tag[tag] for tag in steady.sheet.constraints},
            }
        present, advised = float(search.now[at]), float(after.values[0, at])
        moves[name] = {"present": present, "advised": advised, "move": advised - present}
        moves[name] |= {"held": steady.plant.held.get(name), "sensitivities": sensitivities}
    return moves


def _describe_tag(search: SetPointSearch, after: SteadyPrediction, name: str, multiple: float) -> dict[str, Any]:
    """Give a tag's present and advised steady values, with an interval round the latter."""
    steady, at = search.steady, search.steady.tags.index(name)
    change = after.deviation(steady.weights({name: 1.0})[:, None])[0, 0]
    advised, half = float(after.values[0, at]), multiple * float(np.hypot(change, steady.present_stds[at]))
    return {"present": float(search.now[at]), "advised": advised, "lower": advised - half, "upper": advised + half}


def _describe_constraint(search: SetPointSearch, after: SteadyPrediction, name: str, multiple: float) -> dict[str, Any]:
    """Describe a constrained tag and its limits. If its meter and the model disagree, the interval covers both."""
    found, meter = _describe_tag(search, after, name, multiple), search.meters[name]
    if meter.is_disputed:
        ends = [found["lower"], found["upper"], meter.by_model(found["lower"]), meter.by_model(found["upper"])]
        found |= {"lower": min(ends), "upper": max(ends)}
    return found | {
        "limits": [end if np.isfinite(end) else None for end in search.steady.sheet.constraints[name].limits],
        "by_model": {"present": meter.modelled, "advised": meter.by_model(found["advised"])},
        "meter_disputed": meter.is_disputed,
    }


def _meter_notes(search: SetPointSearch) -> list[str]:
    """Write a note on each constrained tag whose meter disagrees with the model."""
    return [
        f"{name} is {meter.metered:.4g} by its meter and {meter.modelled:.4g} by the model, so the more cautious of "
        "the two is held to its limits. Check the meter and, if it is right, fit again."
        for name, meter in search.meters.items()
        if meter.is_disputed
    ]


def _constraint_names(keys: list[ConstraintKey]) -> list[str]:
    """Name constraints for a reader, as in "the upper limit of impurity"."""
    return [f"the {kind} of {subject}" if subject else f"the {kind}" for subject, kind in keys]


def _verdict(
    outcome: str, objective: str, total: dict[str, float], unit: str, coverage: float, broken: list[ConstraintKey]
) -> str:
    """Sum up the advice in a sentence or two."""
    name = "CO2e" if objective == "co2e" else objective
    saving, lower, upper = (format_score(total[key]) for key in ("saving", "lower", "upper"))
    figures = (
        f"{saving} {unit} ({total['saving'] / (total['present'] or 1):.1%}; {coverage:.0%} interval {lower} to {upper})"
    )
    return {
        "saves": f"These set points make the same product with less {name}: they save {figures}.",
        "restores": f"These set points bring the plant back inside its limits. The saving in {name} is {figures}.",
        "no saving": f"No saving in {name} can be told from model error. Leave the set points as they are.",
        "infeasible": f"No advice: no allowed move keeps the production and {' and '.join(_constraint_names(broken))}.",
        "unsupported": "No advice: the plant now runs far from the data. Fit again with data like the present.",
    }[outcome]
