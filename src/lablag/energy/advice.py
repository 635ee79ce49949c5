"""Advice as its reader needs it: the moves, what they save and how surely, and what stands in the way of more."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag._utils.errors import InputError, listed, suggest
from lablag.energy.search import PRODUCTION_TOLERANCE, ConstraintKey, SetPointSearch
from lablag.energy.stages import MOST_STAGES, StagedMove
from lablag.energy.steady import SteadyPrediction, SteadyState
from lablag.energy.trust import judge_advice
from lablag.engine.target import normal_multiple
from lablag.evaluation.metrics import format_score
from lablag.flowsheet.accounts import Accounts
from lablag.timeline.clock import SECOND, format_duration, format_time

TITLES = {"energy": "Fuel", "cost": "Cost", "co2e": "CO2e"}  # of the objectives
MOVING = ("saves", "restores")  # the outcomes that advise a move

_SIGNIFICANCE = 0.99  # a smaller saving than its interval of this coverage is not told from model error
_NOISE_STDS = 3.0
_FAR_OUTSIDE = -5.0  # in log density
_RECENT_ROWS = 64  # of disturbances, at which the advised set points are tried
_OFTEN = 0.05  # of those rows
_DIFFERENCE_STEP = 0.05  # of a variable's standard deviation


def advise(move: StagedMove, objective: str, coverage: float, zone: str | None) -> dict[str, Any]:
    """Find the next set points, and describe them as `lablag optimize --json` prints them."""
    if objective not in TITLES:
        raise InputError(f"There is no objective {objective!r}. {suggest(objective, TITLES)}")
    steady, sheet, accounts = move.steady, move.steady.sheet, Accounts.of(move.steady.sheet)
    if not (weights := steady.weights(accounts.total[objective])).any():
        raise InputError(f"No duty of the flowsheet has any {objective} to save. Check its utilities.")
    search = SetPointSearch(steady, weights, move.baseline)
    outcome, set_points, broken = _decide(search, move)
    after, multiple = steady.at(search.drivers(set_points[None])), normal_multiple(coverage)

    def saved(terms: dict[str, float]) -> dict[str, float]:
        """Give a weighted sum of the tags before and after the advice, and the saving with its interval."""
        weights = steady.weights(terms)
        present, advised = float(search.now @ weights), float(after.values[0] @ weights)
        half = multiple * _change_std(steady, after, weights)
        return {"present": present, "advised": advised, **_with_interval(present - advised, half)}

    def savings(part: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        """Give the saving in each quantity of one part of the accounts."""
        return {quantity: saved(terms) for quantity, terms in part.items()}

    advice = {
        "plant": sheet.name,
        "time": format_time(steady.present.time, zone),
        "objective": objective,
        "outcome": outcome,
        "verdict": "",
        "coverage": coverage,
        "stage": _describe_stage(search, move, set_points if outcome in MOVING else None, multiple, zone),
        "handles": _describe_moves(search, after),
        "production": _describe_tag(search, after, sheet.product, multiple) | {"tag": sheet.product},
        "constraints": {
            name: _describe_constraint(search, after, name, multiple) | {"share_beyond_limits": share}
            for name, share in _shares_beyond_limits(search, set_points).items()
        },
        "binding": _constraint_names(search.binding(set_points)) if outcome in MOVING else [],
        "infeasible": _constraint_names(broken),
        "saving": savings(accounts.total),
        "blocks": {name: savings(part) for name, part in accounts.blocks.items()},
        "streams": {name: savings(part) for name, part in accounts.streams.items()},
        "units": accounts.units,
        "factors": accounts.sources,
    }
    spent = float((search.now * weights).clip(0).sum())  # a cost that is net of sales makes no base for a percentage
    notes = steady.present.notes + _drift_notes(advice) + _meter_notes(search) + _check_notes(advice)
    notes += _cost_notes(advice)
    if (trust := judge_advice(steady.plant, sheet))["outcome"] == "untrusted":
        notes.insert(0, " ".join(["The fit found that this advice cannot be trusted.", *trust["reasons"]]))
    return advice | {"verdict": _verdict(advice, spent, move.wait), "notes": notes}


def rule_in_words(settled: Mapping[str, Any]) -> str:
    """Say what advice holds a tag to, given its entry as the production or among the constraints."""
    ends = zip(("at least", "at most"), settled.get("limits", ()), strict=False)
    return ", ".join(f"{words} {end:g}" for words, end in ends if end is not None) or "production"


def _with_interval(saving: float, half: float) -> dict[str, float]:
    """Give a saving with the ends of its interval."""
    return {"saving": saving, "lower": saving - half, "upper": saving + half}


def _change_std(steady: SteadyState, after: SteadyPrediction, weights: Floats) -> float:
    """Give the standard deviation of the advised change in a weighted sum of the tags."""
    return float(np.hypot(after.deviation(weights[:, None])[0, 0], steady.present_deviation(weights)))


def _decide(search: SetPointSearch, move: StagedMove) -> tuple[str, Floats, list[ConstraintKey]]:
    """Decide the outcome, and give it with the set points to advise and the constraints that cannot be kept."""
    steady, start = search.steady, search.start
    if steady.present.moved_constants or steady.plant.support.margin(steady.present.drivers[None])[0] < _FAR_OUTSIDE:
        return "unsupported", start, []
    kept = _keeps_limits(search)
    if kept and not move.is_settled:
        return "wait", start, []
    # A few readings cannot tell a small error in production, so that counts only once the stage has settled.
    wanted, made = (state.now[steady.tags.index(steady.sheet.product)] for state in (move.baseline, steady))
    kept = kept and abs(made - wanted) <= PRODUCTION_TOLERANCE / 2 * abs(wanted)
    if kept and (len(move.earlier) >= MOST_STAGES or not all(one["as_predicted"] for one in move.checks.values())):
        return "no saving", start, []
    set_points, broken = search.best()
    if broken:
        return ("no saving", start, []) if kept else ("infeasible", start, broken)
    after = steady.at(search.drivers(set_points[None]))
    saving, negligible = (search.now - after.values[0]) @ search.objective, 1e-4 * search.turnover
    if saving > normal_multiple(_SIGNIFICANCE) * _change_std(steady, after, search.objective) + negligible:
        return "saves", set_points, []
    return ("no saving", start, []) if kept else ("restores", set_points, [])


def _keeps_limits(search: SetPointSearch) -> bool:
    """Tell whether the plant is now inside its limits."""
    steady = search.steady
    # A set point that stands on its limit reads beyond it half of the time.
    (low, high), noise = search.bounds_by_kind["limit"], _NOISE_STDS * steady.present.driver_stds[search.free]
    return bool(
        ((low - noise <= search.start) & (search.start <= high + noise)).all()
        and all(
            search.meters[name].headroom(sign, limit) >= 0
            for name, constraint in steady.sheet.constraints.items()
            for sign, limit in zip((-1, 1), constraint.limits, strict=True)
            if name not in steady.plant.held
        )
    )


def _describe_stage(
    search: SetPointSearch, move: StagedMove, set_points: Floats | None, multiple: float, zone: str | None
) -> dict[str, Any]:
    """Say which stage this is, what the earlier ones did, and where the move is heading. None is no further stage."""
    steady, baseline = search.steady, move.baseline
    times = [*move.earlier] if set_points is None else [*move.earlier, steady.present.time]
    end = search.start if set_points is None else set_points
    if set_points is not None and len(times) < MOST_STAGES:
        end = search.heading(set_points)
    heading, (so_far, std) = steady.at(search.drivers(end[None])).values[0], move.saved_so_far(search.objective)
    places = {name: steady.tags.index(name) for name in steady.sheet.handles}
    return {
        "number": len(times),
        "times": [format_time(time, zone) for time in times],
        "wait_s": move.wait / SECOND if set_points is not None or not move.is_settled else None,
        "origin": {name: float(baseline.now[at]) for name, at in places.items()},
        "heading": {name: float(heading[at]) for name, at in places.items()},
        "heading_saving": float((baseline.now - heading) @ search.objective),
        "saved_so_far": _with_interval(so_far, multiple * std) if move.earlier else None,
        "checks": move.checks if move.is_settled else {},
    }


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


def _shares_beyond_limits(search: SetPointSearch, set_points: Floats) -> dict[str, float]:
    """Give the share of the recent disturbances at which these set points would put each constrained tag outside."""
    steady, windows = search.steady, search.steady.present.recent.windows
    advised = search.drivers(set_points[None])
    recent = np.vstack([windows[evenly(len(windows), _RECENT_ROWS), -1], advised])
    manipulated = [name in steady.sheet.handles for name in steady.plant.drivers]
    values = dict(zip(steady.tags, steady.at(np.where(manipulated, advised, recent)).values.T, strict=True))
    return {
        name: float(np.mean(values[name] != values[name].clip(*constraint.limits)))
        for name, constraint in steady.sheet.constraints.items()
    }


def _drift_notes(advice: dict[str, Any]) -> list[str]:
    """Write a note on each constrained tag that the usual disturbances would often take beyond a limit."""
    return [
        f"At these set points, disturbances like the recent ones will take {name} beyond its limit "
        f"about {one['share_beyond_limits']:.0%} of the time. Keep it under control, or give a tighter limit."
        for name, one in advice["constraints"].items()
        if one["share_beyond_limits"] > _OFTEN and (advice["outcome"] in MOVING or advice["stage"]["saved_so_far"])
    ]


def _meter_notes(search: SetPointSearch) -> list[str]:
    """Write a note on each constrained tag whose meter disagrees with the model."""
    return [
        f"{name} is {meter.metered:.4g} by its meter and {meter.modelled:.4g} by the model, so the more cautious of "
        "the two is held to its limits. Check the meter and, if it is right, fit again."
        for name, meter in search.meters.items()
        if meter.is_disputed
    ]


def _check_notes(advice: dict[str, Any]) -> list[str]:
    """Write a note on each tag that did not do as the model predicts of the stages so far."""
    return [
        f"{name} has gone from {one['before']:.4g} to {one['found']:.4g}, where the model predicts "
        f"{one['predicted']:.4g}. Check the meter and the plant and, if both are sound, fit again."
        for name, one in advice["stage"]["checks"].items()
        if not one["as_predicted"]
    ]


def _cost_notes(advice: dict[str, Any]) -> list[str]:
    """Write a note if advice on fuel or emissions surely costs more than it saves."""
    cost = advice["saving"]["cost"]
    if advice["outcome"] != "saves" or cost["upper"] >= 0:
        return []
    more = f"{format_score(-cost['saving'])} {advice['units']['cost']}"
    return [f"These set points cost {more} more than the present ones. Use --objective cost to weigh that."]


def _constraint_names(keys: list[ConstraintKey]) -> list[str]:
    """Name constraints for a reader, as in "the upper limit of impurity"."""
    return [f"the {kind} of {subject}" if subject else f"the {kind}" for subject, kind in keys]


def _verdict(advice: dict[str, Any], spent: float, wait: int) -> str:
    """Sum up the advice in a few sentences. `spent` is what the saving is given as a percentage of."""
    objective, stage = advice["objective"], advice["stage"]
    name, unit = "CO2e" if objective == "co2e" else objective, advice["units"][objective]

    def in_words(one: dict[str, float]) -> str:
        saving, lower, upper = (format_score(one[key]) for key in ("saving", "lower", "upper"))
        interval = f"{advice['coverage']:.0%} interval {lower} to {upper}"
        return f"{saving} {unit} ({one['saving'] / (spent or 1):.1%}; {interval})"

    figures, pause = in_words(advice["saving"][objective]), format_duration(wait)
    then = f"This is stage {stage['number']}: apply it, wait {pause}, and ask again to have it checked."
    nothing = f"No saving in {name} can be told from model error."
    if stage["saved_so_far"]:
        surprises = [tag for tag, one in stage["checks"].items() if not one["as_predicted"]]
        ending = f"stops here, because {listed(surprises)} did not do as predicted" if surprises else "is complete"
        nothing = f"The move {ending}. Its saving in {name} is {in_words(stage['saved_so_far'])}."
    return {
        "saves": f"These set points make the same product with less {name}: they save {figures}. {then}",
        "restores": f"These set points bring the plant back inside its limits. They save {figures} in {name}. {then}",
        "no saving": f"{nothing} Leave the set points as they are.",
        "wait": f"Stage {stage['number']} cannot be checked yet. Ask again {pause} after the last move.",
        "infeasible": f"No advice: no allowed move keeps the production and {' and '.join(advice['infeasible'])}.",
        "unsupported": "No advice: the plant now runs far from the data. Fit again with data like the present.",
    }[advice["outcome"]]
