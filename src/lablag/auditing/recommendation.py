"""Decide whether to keep, refit or retire a sensor, and say why."""

from collections.abc import Mapping

import numpy as np

from lablag._utils.errors import some
from lablag.auditing.scoring import ScoredSamples
from lablag.auditing.terms import FEWEST_RESULTS
from lablag.evaluation.metrics import FEWEST_BATCHES_TO_TELL
from lablag.evaluation.verdict import ratio_in_words
from lablag.results.audit import AuditAction, Recommendation, StatusTime

_LATEST = 40  # results, as in the service's health
_ENOUGH = 60  # results. With fewer, a gain that is not clear may yet become so
_BROKEN_PROMISE = 1.5  # times the backtest's error
_CHANCE, _SHORTFALL = 0.005, 0.05  # of coverage. On thousands of results, a trifling shortfall is no chance either
_MANY_DISTRUSTED = 0.02  # of the scored results
_SMALL_GAIN = 0.9  # of the error of the lab alone
_SELDOM_GOOD = 0.8
_ENOUGH_BATCHES = 15
_URGENCY: tuple[AuditAction, ...] = ("retire", "refit", "wait", "keep")
_HEADLINES = {
    "keep": "Keep this sensor.",
    "refit": "Refit this sensor.",
    "retire": "Retire this sensor.",
    "wait": "There are too few results to judge this sensor.",
}


def recommend(scored: ScoredSamples, status: Mapping[str, StatusTime]) -> Recommendation:
    """Judge the version that ran last, by the whole period while it has too few results of its own."""
    versions = scored.record.published.versions
    is_renewed = bool((versions[scored.record.durations > 0] != versions[-1]).any())
    newest = scored.among(scored.versions == versions[-1]) if is_renewed else scored
    if is_renewed and newest.count >= FEWEST_RESULTS:
        earlier = scored.among(scored.versions != versions[-1])
        action, reasons = _decide(newest, earlier.count >= FEWEST_RESULTS and earlier.against_lab != "better")
        reasons.append(f"This judges the newest version, on its {newest.count:,} results.")
    else:
        action, reasons = _decide(scored, refit_has_failed=False)
        if is_renewed and action in ("refit", "retire"):
            action = "wait"
            reasons = [f"A new version has taken over, and has {newest.count} of the {FEWEST_RESULTS} results needed."]
            reasons.append("The version before it needed replacing.")
    if (distrusted := int(scored.sheet.distrusted.sum())) > max(_MANY_DISTRUSTED * scored.count, 2):
        reasons.append(
            f"{distrusted:,} results were so far from the estimate that they are not scored. Check them: if the lab "
            "was right, the sensor did worse than this says."
        )
    if (good := status["good"]["share"]) < _SELDOM_GOOD:
        reasons.append(f"Its status was good only {good:.0%} of the time. Look into the causes.")
    return {"action": action, "headline": _HEADLINES[action], "reasons": reasons}


def _decide(scored: ScoredSamples, refit_has_failed: bool) -> tuple[AuditAction, list[str]]:
    """Choose the action that these scores call for, and give the reasons."""
    if scored.count < FEWEST_RESULTS:
        return "wait", [f"It could be scored on {scored.count} lab result(s), and a judgement needs {FEWEST_RESULTS}."]
    size = ratio_in_words(scored.against[scored.best_lab]["ratio"])
    if (batches := scored.sheet.batch_count) and batches < FEWEST_BATCHES_TO_TELL:
        return "wait", [
            f"It could be scored on {batches} batch(es), and a judgement needs {FEWEST_BATCHES_TO_TELL}.",
            f"So far its error is {size} that of going by the lab alone.",
        ]
    measure = "share of wrong grades" if scored.sheet.graded else "error"
    standing = f"Over {scored.count:,} lab results, its {measure} was {size} that of going by the lab alone."
    if scored.against_lab == "better":
        if faults := _faults(scored, measure):
            return "refit", [*faults, f"It is still worth having. {standing}"]
        reasons = [standing, f"Its {scored.record.described.coverage:.0%} interval held {scored.coverage:.0%} of them."]
        if scored.against[scored.best_lab]["ratio"] > _SMALL_GAIN:
            reasons.append("The gain is real but small, so weigh it against the sensor's upkeep.")
        return "keep", reasons
    reasons = [standing, *["A gain that small could be chance."] * (scored.against_lab == "unclear")]
    if scored.against_lab == "unclear" and batches and batches < _ENOUGH_BATCHES:
        return "wait", [*reasons, f"Audit it again when it has run {_ENOUGH_BATCHES} batches. It has run {batches}."]
    if scored.against_lab == "unclear" and scored.count < _ENOUGH:
        return "wait", [*reasons, f"Audit it again when it has {_ENOUGH} results."]
    if scored.sheet.compare("pls", scored.best_lab)["outcome"] == "better":
        return "refit", [*reasons, "A simple model of the same tags did beat the lab, so a new fit should too."]
    if refit_has_failed:
        return "retire", [
            *reasons,
            "The version before it did not clearly beat the lab either, so a refit has not helped.",
        ]
    if (promised := scored.record.described.backtest_against_lab) not in (None, "better"):
        return "retire", [*reasons, "Its backtest did not clearly beat the lab either. These tags tell too little."]
    once = "Its backtest did beat the lab, so the plant may have changed. " * bool(promised)
    return "refit", [*reasons, f"{once}If a new fit does no better, retire it."]


def _faults(scored: ScoredSamples, measure: str) -> list[str]:
    """Say what calls for a refit of a sensor that beats the lab alone."""
    from scipy.special import bdtr

    sheet, about, faults = scored.sheet, scored.record.described, []
    latest = scored.among(sheet.rows.cumsum() > scored.count - _LATEST)
    if scored.count > _LATEST and latest.against_lab == "worse":
        size = ratio_in_words(latest.against[latest.best_lab]["ratio"])
        faults.append(f"On the latest {_LATEST} results, its {measure} was {size} that of going by the lab alone.")
    if (pls := scored.against["pls"])["range"][0] > 1 and pls["outcome"] == "worse":
        faults.append(
            f"Its {measure} was {ratio_in_words(pls['ratio'])} that of a simple model (PLS with a bias update)."
        )
    if np.mean(scored.record.told <= scored.record.results.sampled) > 0.5:
        return faults  # it was scored a step early, and so cannot be held to its backtest or its interval
    if about.backtest_error and (ratio := sheet.error("sensor") / about.backtest_error) > _BROKEN_PROMISE:
        faults.append(f"Its {measure} was {ratio:.1f} times what its backtest promised.")
    chance = bdtr(np.round(scored.coverage * scored.count), scored.count, about.coverage)
    if chance < _CHANCE and scored.coverage < about.coverage - _SHORTFALL:
        faults.append(f"Its {about.coverage:.0%} interval held only {scored.coverage:.0%} of the results.")
    return faults


def overall(each: Mapping[str, Recommendation]) -> Recommendation:
    """Give one recommendation for several targets: the most urgent action, and which targets need which."""
    if len(each) == 1:
        return next(iter(each.values())).copy()
    named = {action: [name for name, one in each.items() if one["action"] == action] for action in _URGENCY}
    named = {action: names for action, names in named.items() if names}
    verbs = {"retire": "Retire", "refit": "Refit", "wait": "Wait for more results on", "keep": "Keep"}
    headline = " ".join(f"{verbs[action]} {len(names)} of {len(each)}." for action, names in named.items())
    reasons = [f"{verbs[action]} {some(names, 8)}." for action, names in named.items()]
    return {"action": next(iter(named)), "headline": headline, "reasons": reasons}
