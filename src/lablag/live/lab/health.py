"""Notice when a sensor in service has gone wrong, from what it published as its latest samples were taken."""

import math
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.engine.target import Target, normal_multiple
from lablag.evaluation.baselines import Baselines, brief_outliers
from lablag.evaluation.scoresheet import Scoresheet, batches_of
from lablag.evaluation.verdict import BASELINES
from lablag.journal.store import Journal
from lablag.timeline.results import LabResults

_LATEST, _FEWEST = 40, 15  # results
_CHANCE = 0.005  # it is asked again at every result, so each test must be strict


def assess_health(journal: Journal, sensor: str, target: Target, gap: int, starts: Times | None) -> dict[str, Any]:
    """Score a sensor's published estimates on the latest results, against the lab alone and for coverage.

    The `warnings` say where it has clearly gone wrong. With the `starts` of batches, it is judged by whole batches.
    """
    results, (estimate, lower, upper) = _published(journal, sensor, target, gap)
    distrusted = brief_outliers(results.values - estimate, (upper - lower) / 2 / normal_multiple(target.coverage))
    distrusted &= not target.grades
    scored = ~np.isnan(estimate) & (np.arange(len(results)) >= len(results) - _LATEST)
    found: dict[str, Any] = {"results": int((scored & ~distrusted).sum()), "distrusted": int(distrusted[scored].sum())}
    found |= {"error_ratio": None, "coverage": None, "outcome": None, "against": {}, "warnings": {}}
    if found["results"] < _FEWEST:
        return found
    batches = batches_of(starts, results.sampled)
    baselines = Baselines(results, distrusted, scored, len(target.grades), batches).from_lab()
    sheet = Scoresheet(results.values, distrusted, {"sensor": estimate, **baselines}, bool(target.grades), batches)
    if (count := int(sheet.rows.sum())) < _FEWEST:
        return found | {"results": count}
    judged, coverage = sheet.judge("sensor"), sheet.coverage(lower, upper)
    against = judged["against"]
    if judged["outcome"] == "worse":
        rival = next(name for name, one in against.items() if one["outcome"] == "worse")
        found["warnings"]["accuracy"] = (
            f"{target.name} no longer beats {BASELINES[rival]}: over {count} results its error is "
            f"{min(against[rival]['ratio'] - 1, 99):.0%} higher. Check its tags, or refit."
        )
    inside, share = round(coverage * count), target.coverage
    chance = sum(math.comb(count, hits) * share**hits * (1 - share) ** (count - hits) for hits in range(inside + 1))
    if chance < _CHANCE:
        found["warnings"]["coverage"] = (
            f"The {100 * share:g}% interval of {target.name} held only {inside} of the last {count} results."
        )
    return found | {
        "results": count,
        "error_ratio": against["last_result"]["ratio"],
        "coverage": coverage,
        "outcome": judged["outcome"],
        "against": against,
    }


def _published(journal: Journal, sensor: str, target: Target, gap: int) -> tuple[LabResults, Floats]:
    """Give the latest results in order of sampling, and the estimate and bounds at each, or NaN where it was bad."""
    samples = journal.samples(sensor, target.name, most=2 * _LATEST)  # the older half starts the running mean
    standing = [(one[0].sampled, one[0].reported, one[-1].value) for one in samples if one[-1].value is not None]
    results = LabResults(*(np.array([one[at] for one in standing], kind) for at, kind in enumerate("qqd")))
    shown = np.full((len(results), 3), np.nan)
    for row, time in list(enumerate((results.sampled - target.sample_time_error // 2).tolist()))[-_LATEST:]:
        for one in journal.estimates(sensor, target.name, time - gap, time, 1):
            shown[row] = (one.estimate, one.lower, one.upper) if one.status != "bad" else np.nan
    return results, shown.T
