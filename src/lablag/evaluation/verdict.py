"""A backtest's scores beside the baselines', and what they mean in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lablag.arrays import Flags, Floats
from lablag.errors import listed
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.metrics import error_ratio_range, rmse, scores

BASELINES = {"last_result": "holding the last lab result", "pls": "PLS with a bias update", "ridge": "ridge regression"}
ROW_TITLES = {
    "sensor": "This sensor",
    "last_result": "Last lab result",
    "pls": "PLS with bias update",
    "ridge": "Ridge",
}
_FAR_WORSE = 100
_SAME = 0.01  # a smaller difference in RMSE is none


def trusted_rows(backtest: Backtest) -> tuple[Flags, Flags]:
    """The results that are scored, and those of them that neither are wild nor follow a wild one."""
    at = backtest.at_samples
    if "last_result" not in at:
        return ~np.isnan(at["estimate"]), ~np.isnan(at["estimate"]) & ~backtest.wild
    scored = ~np.isnan(at["estimate"] + at["last_result"])
    return scored, scored & ~backtest.wild & np.isin(at["last_result"], backtest.measured[~backtest.wild])


def summarise(backtest: Backtest, grades: Sequence[str] = ()) -> dict[str, Any]:
    """The scores and the verdict, as JSON."""
    at, measured = backtest.at_samples, backtest.measured
    scored, trusted = trusted_rows(backtest)
    # A mistyped result hurts the last-result baseline most, so the sensor must also win without it.
    subsets = [scored, trusted] if 2 < trusted.sum() < scored.sum() else [scored]
    against = {name: _compare(backtest, name, subsets) for name in BASELINES if name in at}
    columns = {"sensor": at["estimate"], **{name: at[name] for name in against}}
    return {
        "verdict": _in_words(against, "Its share of wrong grades" if grades else "Its error"),
        "outcome": next(
            word
            for word in ("worse", "same", "unclear", "better")
            if word in {one["outcome"] for one in against.values()}
        ),
        "results_scored": int(scored.sum()),
        "scores": {name: scores(measured[scored], column[scored]) for name, column in columns.items()},
        "rmse_without_wild": {name: rmse(measured[trusted], column[trusted]) for name, column in columns.items()}
        if len(subsets) > 1
        else None,
        "against": against,
        "members": {
            name: {
                "weight": backtest.diagnostics[name]["weight"],
                "rmse": rmse(measured[rows], estimate[rows]) if (rows := trusted & ~np.isnan(estimate)).any() else None,
            }
            for name, estimate in backtest.members.items()
        },
        "grades": _grade_scores(grades, measured[scored], {name: one[scored] for name, one in columns.items()})
        if grades
        else None,
        "chains": {
            name: _brief(chain) for name, learned in backtest.diagnostics.items() if (chain := learned.get("chain"))
        },
        "selection": _selection(backtest),
        "responses": backtest.responses,
        "coverage": float(((at["lower"] <= measured) & (measured <= at["upper"]))[scored].mean()),
        "interval_width": float((at["upper"] - at["lower"])[scored].mean()),
    }


def summarise_duties(targets: dict[str, dict[str, Any]]) -> dict[str, str]:
    """One outcome and verdict for all of a plant's duties. Any loss to ridge comes first."""
    ratio = float(np.exp(np.mean([np.log(one["against"]["ridge"]["ratio"]) for one in targets.values()])))
    lost = [name for name, one in targets.items() if one["outcome"] in ("worse", "same")]
    unclear = [name for name, one in targets.items() if one["outcome"] == "unclear"]
    opening = "LOCGNN beats ridge regression on every duty."
    if lost or unclear:
        opening = f"LOCGNN does not {'beat' if lost else 'clearly beat'} ridge regression on {listed(lost or unclear)}."
    return {
        "outcome": "worse" if ratio > 1 else "unclear" if lost or unclear else "better",
        "verdict": f"{opening} Over all duties its error is {ratio_in_words(ratio)} that of ridge.",
    }


def _grade_scores(grades: Sequence[str], measured: Floats, columns: dict[str, Floats]) -> dict[str, Any]:
    """A confusion matrix has a row for each grade reported, and a column for each grade estimated."""
    one_hot = np.eye(len(grades) + 1, dtype=int)[:, 1:]
    return {
        "order": list(grades),
        "accuracy": {name: float((column == measured).mean()) for name, column in columns.items()},
        "confusion": {
            name: (one_hot[measured.astype(int)].T @ one_hot[column.astype(int)]).tolist()
            for name, column in columns.items()
        },
    }


def _brief(chain: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in chain.items() if not name.endswith("history")}


def _selection(backtest: Backtest) -> dict[str, list[str]] | None:
    members = [name for name, learned in backtest.diagnostics.items() if learned.get("selected")]
    return {"tags": backtest.diagnostics[members[0]]["selected"], "members": members} if members else None


def _compare(backtest: Backtest, baseline: str, subsets: list[Flags]) -> dict[str, Any]:
    """The ratio of the sensor's RMSE to a baseline's, on whichever subset of results flatters it least."""
    columns = backtest.measured, backtest.at_samples["estimate"], backtest.at_samples[baseline]
    found = (
        compare_errors(*(column[rows] for column in columns), graded=backtest.graded is not None) for rows in subsets
    )
    return max(found, key=lambda one: one["ratio"])


def compare_errors(measured: Floats, own: Floats, rival: Floats, *, graded: bool) -> dict[str, Any]:
    """The ratio of two RMSEs, or of two shares of wrong grades; its 90% range; and the outcome in a word."""
    tiny = 1e-9 * np.abs(measured).max() + 1e-300
    if graded:  # the mean square of a wrong grade's 1 is the share that were wrong
        measured, own, rival = 0 * measured, 1.0 * (own != measured), 1.0 * (rival != measured)
    ratio = (rmse(measured, own) + tiny) / (rmse(measured, rival) + tiny)
    ratio, low, high = (one ** (1 + graded) for one in (ratio, *error_ratio_range(measured, own, rival)))
    outcome = "same" if abs(ratio - 1) < _SAME else "worse" if ratio > 1 else "better" if high < 1 else "unclear"
    return {"ratio": float(ratio), "range": [low, high], "outcome": outcome}


def ratio_in_words(ratio: float) -> str:
    """To follow "Its error is"."""
    if abs(ratio - 1) < _SAME:
        return "about the same as"
    return "far above" if ratio > _FAR_WORSE else f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"


def _in_words(against: dict[str, dict[str, Any]], measure: str) -> str:
    def names(*outcomes: str) -> list[str]:
        return [BASELINES[name] for name, one in against.items() if one["outcome"] in outcomes]

    def difference(name: str) -> str:
        return f"{ratio_in_words(against[name]['ratio'])} that of {BASELINES[name]}"

    figures = f"{measure} is {', and '.join(map(difference, against))}."
    if unbeaten := names("worse", "same"):
        return f"This sensor does not beat {' or '.join(unbeaten)}. {figures}"
    if unclear := names("unclear"):
        return f"This sensor does not clearly beat {' or '.join(unclear)}. {figures} A gain that small could be chance."
    return f"This sensor beats {'both baselines' if len(against) > 1 else names('better')[0]}. {figures}"
