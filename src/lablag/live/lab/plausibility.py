"""Query a lab result before a person enters it, while a slipped decimal point or a wrong date is easy to mend."""

import numpy as np

from lablag.engine.target import Target, normal_multiple
from lablag.engine.trust.outliers import OUTLIER_DEVIATIONS
from lablag.journal.store import Journal
from lablag.live.runner import Runner
from lablag.timeline.clock import DAY, HOUR, MINUTE

_USUAL_DELAYS = 3  # a result that took longer than this many is queried
_LEAST_AGE = 20 * HOUR  # under a day, so that yesterday's date is caught
_MARGIN = 0.5  # of the range of earlier results
_RECENT = 200  # results


def doubts_about(
    journal: Journal, runner: Runner, target: Target, sampled: int, value: float | None, now: int
) -> list[str]:
    """List, in whole sentences, what is implausible in a result's value and in its sample time."""
    doubts = [_of_time(journal, runner, target, sampled, now)]
    # A code for a missing value is refused when it is entered, so there is nothing to ask.
    if not target.grades and value is not None and value not in runner.target_readers[target.name].missing:
        doubts.insert(0, _of_value(journal, runner, target, sampled, value))
    return list(filter(None, doubts))


def _of_value(journal: Journal, runner: Runner, target: Target, sampled: int, value: float) -> str | None:
    """Compare a value with the target's limits, and with its sample's estimate or else with earlier results."""
    low, high = target.limits
    if not low <= value <= high:
        side, limit = ("below", low) if value < low else ("above", high)
        return f"{value:g} is {side} {limit:g}, which is the limit of what {target.name} can be."
    for one in journal.estimates(runner.name, target.name, sampled - runner.engine.gap, sampled, 1):
        if one.status != "bad" and one.estimate is not None and one.lower is not None and one.upper is not None:
            deviation = max(one.upper - one.estimate, one.estimate - one.lower) / normal_multiple(target.coverage)
            if abs(value - one.estimate) <= OUTLIER_DEVIATIONS * deviation:
                return None
            return f"{value:g} is far from the estimate at that time, which was {one.lower:.4g} to {one.upper:.4g}."
    recent = [entries[-1].value for entries in journal.samples(runner.name, target.name, most=_RECENT)]
    known = np.append(runner.fit_results[target.name].values, [one for one in recent if one is not None])
    if len(known):
        low, high = np.quantile(known, [0.01, 0.99], method="nearest")  # one wrong result must not excuse the next
        if not low - _MARGIN * (high - low) <= value <= high + _MARGIN * (high - low):
            return f"{value:g} is far from earlier results, nearly all of which lie from {low:.4g} to {high:.4g}."
    return None


def _of_time(journal: Journal, runner: Runner, target: Target, sampled: int, now: int) -> str | None:
    """Query a new sample that is unusually old, or that looks like one which is on record."""
    near = [one[0].sampled for one in journal.samples(runner.name, target.name, sampled - MINUTE, sampled + MINUTE)]
    if sampled in near or runner.fit_results[target.name].value(sampled) is not None:
        return None
    if (age := now - sampled) > max(_USUAL_DELAYS * target.delay, _LEAST_AGE):
        ago = f"{age / HOUR:.0f} hours" if age < 48 * HOUR else f"{age / DAY:,.0f} days"
        return f"The sample time is {ago} ago, which is longer than this lab usually takes."
    if any(abs(one - sampled) < MINUTE for one in near):
        return "Another sample was taken less than a minute from this one. If they are the same, correct that one."
    return None
