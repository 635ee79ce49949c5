"""Notice when a sensor in service has gone wrong, from what it published as its latest samples were taken."""

import math
from typing import Any

import numpy as np

from lablag.engine.target import Target
from lablag.evaluation.verdict import compare_errors
from lablag.journal.store import ALWAYS, Journal
from lablag.timeline.results import LabResults

_LATEST, _FEWEST = 40, 15  # results
_CHANCE = 0.005  # it is asked again at every result, so each test must be strict


def judge(journal: Journal, sensor: str, target: Target, gap: int) -> dict[str, Any]:
    """The results scored, the ratio of its error to that of holding the last result, its coverage, and `warnings`."""
    samples = journal.samples(sensor, target.name, -ALWAYS, ALWAYS, _LATEST + 2)
    standing = [
        (words[0].sampled, words[0].reported, words[-1].value) for words in samples if words[-1].value is not None
    ]
    sampled, reported, values = (np.array([one[at] for one in standing], kind) for at, kind in enumerate("qqd"))
    held = LabResults(sampled, reported, values).in_report_order().held_before(sampled)
    rows = []
    for time, value, last in zip(sampled.tolist(), values.tolist(), held.tolist(), strict=True):
        shown = journal.estimates(sensor, target.name, time - gap, time, 1)
        if shown and shown[0].status != "bad" and not math.isnan(last):
            rows.append((value, shown[0].estimate, last, shown[0].lower, shown[0].upper))
    found: dict[str, Any] = {"results": len(rows), "error_ratio": None, "coverage": None, "warnings": {}}
    if len(rows) < _FEWEST:
        return found
    measured, estimate, last, lower, upper = np.array(rows, float).T
    against = compare_errors(measured, estimate, last, graded=bool(target.grades))
    inside, count, share = int(((lower <= measured) & (measured <= upper)).sum()), len(rows), target.coverage
    if against["outcome"] == "worse":
        found["warnings"]["accuracy"] = (
            f"{target.name} no longer beats the last lab result: over {count} results its error is "
            f"{min(against['ratio'] - 1, 99):.0%} higher. Check its tags, or refit."
        )
    if (
        sum(math.comb(count, hits) * share**hits * (1 - share) ** (count - hits) for hits in range(inside + 1))
        < _CHANCE
    ):
        found["warnings"]["coverage"] = (
            f"The {100 * share:g}% interval of {target.name} held only {inside} of the last {count} results."
        )
    return found | {"error_ratio": against["ratio"], "coverage": inside / count}
