"""Advice as its reader needs it: the moves, what they save and how surely, and what stands in the way of more."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.energy.search import Search
from lablag.energy.steady import Outcome, SteadyState
from lablag.engine.intervals import normal_multiple
from lablag.evaluation.metrics import format_score
from lablag.flowsheet.accounts import Rates, by_block

OBJECTIVES = ("energy", "cost", "co2e")

_SURE = 0.99  # a smaller saving than its interval of this coverage is not told from model error
_FAR_OUTSIDE = -5.0  # in log density
_NUDGE = 0.05  # of a handle's deviation


def advise(steady: SteadyState, objective: str, coverage: float) -> dict[str, Any]:
    """What `lablag optimize --json` prints. docs/energy.md describes it."""
    if objective not in OBJECTIVES:
        raise InputError(f"There is no objective {objective!r}. {suggest(objective, OBJECTIVES)}")
    sheet, rates = steady.sheet, Rates.of(steady.sheet)
    per_duty = {"energy": rates.energy, "cost": rates.cost, "co2e": rates.co2e, **rates.gases}
    if not per_duty[objective].any():
        raise InputError(f"No duty of the flowsheet has any {objective} to save. Check its utilities.")
    among_tags = np.array([steady.weights({duty: 1.0}) for duty in sheet.duties]).T
    search = Search(steady, among_tags @ per_duty[objective])
    outcome, settings, broken = _decide(search)
    after, multiple = steady.at(search.drivers(settings[None])), normal_multiple(coverage)

    def saved(weights: Floats) -> dict[str, float]:
        present, advised = float(search.now @ weights), float(after.values[0] @ weights)
        saving, half = present - advised, multiple * _deviation(steady, after, weights)
        return {
            "present": present,
            "advised": advised,
            "saving": saving,
            "lower": saving - half,
            "upper": saving + half,
        }

    def savings(share: Floats | float) -> dict[str, dict[str, float]]:
        return {name: saved(among_tags @ (rate * share)) for name, rate in per_duty.items()}

    units = {"energy": "GJ/h", "cost": f"{rates.currency}/h"} | dict.fromkeys(("co2e", *rates.gases), "kg/h")
    total = savings(1.0)
    return {
        "objective": objective,
        "outcome": outcome,
        "verdict": _in_words(outcome, objective, total[objective], units[objective], coverage, broken),
        "coverage": coverage,
        "handles": _handles(search, after),
        "production": _tag(search, after, sheet.product, multiple) | {"tag": sheet.product},
        "constraints": {name: _constraint(search, after, name, multiple) for name in sheet.constraints},
        "binding": _named(search.binding(settings)) if outcome in ("saves", "restores") else [],
        "infeasible": _named(broken),
        "saving": total,
        "blocks": {name: savings(share) for name, share in zip(sheet.blocks, by_block(sheet).T, strict=True)},
        "units": units,
        "factors": rates.sources,
        "notes": steady.present.notes + _disputes(search),
    }


def _deviation(steady: SteadyState, after: Outcome, weights: Floats) -> float:
    """Of the change in a weighted sum of the tags."""
    return float(np.hypot(after.deviation(weights[:, None])[0, 0], steady.present_deviation(weights)))


def _decide(search: Search) -> tuple[str, Floats, list[tuple[str, str]]]:
    steady, start = search.steady, search.start
    if steady.present.departed or steady.plant.support.depth(steady.present.drivers[None])[0] < _FAR_OUTSIDE:
        return "unsupported", start, []
    settings, broken = search.best()
    if broken:
        return "infeasible", start, broken
    after = steady.at(search.drivers(settings[None]))
    saving = (search.now - after.values[0]) @ search.objective
    if saving > normal_multiple(_SURE) * _deviation(steady, after, search.objective) + 1e-4 * abs(
        search.now @ search.objective
    ):
        return "saves", settings, []
    kept = all(
        handle.limits[0] <= search.now[steady.tags.index(name)] <= handle.limits[1]
        for name, handle in steady.sheet.handles.items()
        if name not in steady.plant.held
    ) and all(
        search.meters[name].room(sign, limit) >= 0
        for name, constraint in steady.sheet.constraints.items()
        for sign, limit in zip((-1, 1), constraint.limits, strict=True)
        if name not in steady.plant.held
    )
    return ("no saving", start, []) if kept else ("restores", settings, [])


def _handles(search: Search, after: Outcome) -> dict[str, dict[str, Any]]:
    """A sensitivity is the change for one unit of a handle alone, at the present settings."""
    steady, count = search.steady, len(search.free)
    nudged = steady.at(search.drivers(search.start + _NUDGE * np.vstack([np.eye(count), -np.eye(count)]))).values
    slopes = (nudged[:count] - nudged[count:]) / (2 * _NUDGE * steady.plant.scale[search.free, None])
    handles = {}
    for name in steady.sheet.handles:
        at, sensitivities = steady.tags.index(name), None
        if at in search.free:
            slope = slopes[search.free.index(at)]
            tags = {tag: float(slope[steady.tags.index(tag)]) for tag in steady.sheet.constraints}
            production = float(slope[steady.tags.index(steady.sheet.product)])
            sensitivities = {
                "objective": float(slope @ search.objective),
                "production": production,
                "constraints": tags,
            }
        values = {"present": float(search.now[at]), "advised": float(after.values[0, at])}
        handles[name] = values | {
            "move": values["advised"] - values["present"],
            "held": steady.plant.held.get(name),
            "sensitivities": sensitivities,
        }
    return handles


def _tag(search: Search, after: Outcome, name: str, multiple: float) -> dict[str, Any]:
    steady, at = search.steady, search.steady.tags.index(name)
    change = after.deviation(steady.weights({name: 1.0})[:, None])[0, 0]
    advised, half = float(after.values[0, at]), multiple * float(np.hypot(change, steady.doubts[at]))
    return {"present": float(search.now[at]), "advised": advised, "lower": advised - half, "upper": advised + half}


def _constraint(search: Search, after: Outcome, name: str, multiple: float) -> dict[str, Any]:
    """Where the meter and the model disagree, the interval holds what either says."""
    found, meter = _tag(search, after, name, multiple), search.meters[name]
    if meter.is_disputed:
        ends = [found["lower"], found["upper"], meter.by_model(found["lower"]), meter.by_model(found["upper"])]
        found |= {"lower": min(ends), "upper": max(ends)}
    return found | {
        "limits": [end if np.isfinite(end) else None for end in search.steady.sheet.constraints[name].limits],
        "by_model": {"present": meter.modelled, "advised": meter.by_model(found["advised"])},
        "meter_disputed": meter.is_disputed,
    }


def _disputes(search: Search) -> list[str]:
    return [
        f"{name} is {meter.metered:.4g} by its meter and {meter.modelled:.4g} by the model, so the more cautious of "
        "the two is held to its limits. Check the meter and, if it is right, fit again."
        for name, meter in search.meters.items()
        if meter.is_disputed
    ]


def _named(rules: list[tuple[str, str]]) -> list[str]:
    return [f"the {kind} of {subject}" if subject else f"the {kind}" for subject, kind in rules]


def _in_words(
    outcome: str, objective: str, total: dict[str, float], unit: str, coverage: float, broken: list[tuple[str, str]]
) -> str:
    name = "CO2e" if objective == "co2e" else objective
    saving, lower, upper = (format_score(total[key]) for key in ("saving", "lower", "upper"))
    figures = (
        f"{saving} {unit} ({total['saving'] / (total['present'] or 1):.1%}; {coverage:.0%} interval {lower} to {upper})"
    )
    return {
        "saves": f"These set points make the same product with less {name}: they save {figures}.",
        "restores": f"These set points bring the plant back inside its limits. The saving in {name} is {figures}.",
        "no saving": f"No saving in {name} can be told from model error. Leave the set points as they are.",
        "infeasible": f"No advice: no step of the handles keeps the production and {' and '.join(_named(broken))}.",
        "unsupported": "No advice: the plant now runs far from the data. Fit again with data like the present.",
    }[outcome]
