"""A backtest's scores beside the baselines', and what they mean in plain words."""

import copy
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from lablag._utils.errors import listed
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.metrics import FEWEST_BATCHES_TO_TELL, format_score, rmse
from lablag.evaluation.scoresheet import SAME, Scoresheet

BASELINES = {
    "present_estimate": "holding the present estimate",
    "last_result": "holding the last lab result",
    "running_mean": "the lab's best running mean",
    "usual_course": "the usual course plus the last offset",
    "pls": "PLS with a bias update",
    "ridge": "ridge regression",
}
ROW_TITLES = {
    "sensor": "This sensor",
    "forecast": "This forecast",
    "present_estimate": "Present estimate, held",
    "last_result": "Last lab result",
    "running_mean": "Lab's best running mean",
    "usual_course": "Usual course and last offset",
    "pls": "PLS with bias update",
    "ridge": "Ridge",
}
LAB_ALONE = ("last_result", "running_mean", "usual_course")  # a sensor has one of the last two
_FAR_WORSE = 100
_NOTHING_GAINED, _TOO_GOOD = 0.95, 0.005  # of the error of the lab alone


def row_titles(runs: Container[str]) -> dict[str, str]:
    """Give the titles for a table of these runs. Beside the usual course, PLS is that of batches."""
    return ROW_TITLES | ({"pls": "Batch PLS"} if "usual_course" in runs else {})


def _rivals_in_words(against: Container[str]) -> dict[str, str]:
    """Name those baselines that are among the rivals, as a sentence would."""
    words = BASELINES | ({"pls": "batch PLS"} if "usual_course" in against else {})
    return {name: title for name, title in words.items() if name in against}


def batches_in_words(count: int | None) -> list[str]:
    """Write a sentence on how many batches a verdict rests on, if the process runs in batches."""
    if count is None:
        return []
    doubt = f", and it takes {FEWEST_BATCHES_TO_TELL} to tell a gain from luck" * (count < FEWEST_BATCHES_TO_TELL)
    return [f"This rests on {count:,} batch{'es' * (count != 1)}{doubt}."]


def scoresheet(backtest: Backtest, runs: dict[str, Any]) -> Scoresheet:
    """Set `runs` of estimates at a backtest's samples beside its baselines."""
    runs, graded = runs | backtest.baselines, backtest.graded is not None
    return Scoresheet(backtest.results.values, backtest.outlier, runs, graded, backtest.batches)


def summarise(backtest: Backtest, grades: Sequence[str] = ()) -> dict[str, Any]:
    """Give a backtest's scores and verdict, as JSON."""
    at, measured = backtest.at_samples, backtest.results.values
    sheet = scoresheet(backtest, {"sensor": at["estimate"]})
    judged = sheet.judge("sensor")
    return {
        "verdict": verdict_in_words("This sensor", sheet, "sensor", judged["against"]),
        **judged,
        "members": {
            name: {
                "weight": backtest.diagnostics[name]["weight"],
                "rmse": rmse(measured[rows], run[rows]) if (rows := sheet.rows & ~np.isnan(run)).any() else None,
            }
            for name, run in backtest.members.items()
        },
        "grades": _grade_scores(grades, sheet) if grades else None,
        "chains": {
            name: _brief(chain) for name, learned in backtest.diagnostics.items() if (chain := learned.get("chain"))
        },
        "selection": _selection(backtest),
        "responses": backtest.responses,
        "coverage": sheet.coverage(at["lower"], at["upper"]),
        "interval_width": float((at["upper"] - at["lower"])[sheet.rows].mean()),
        **dict.fromkeys(("transform", "lab", "analyzer", "sisters")),
        **{"long_dead_times": [], "compressed": {}, "levels": {}} | copy.deepcopy(backtest.findings),
    }


def summarise_duties(targets: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Give one outcome and verdict for all of a plant's duties. Any loss to ridge comes first."""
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


def _grade_scores(grades: Sequence[str], sheet: Scoresheet) -> dict[str, Any]:
    """Give each run's accuracy and confusion matrix, which has a row for each grade reported."""
    one_hot = np.eye(len(grades) + 1, dtype=int)[:, 1:]
    reported = one_hot[sheet.measured[sheet.rows].astype(int)].T
    return {
        "order": list(grades),
        "accuracy": {name: sheet.accuracy(name) for name in sheet.runs},
        "confusion": {
            name: (reported @ one_hot[run[sheet.rows].astype(int)]).tolist() for name, run in sheet.runs.items()
        },
    }


def _brief(chain: dict[str, Any]) -> dict[str, Any]:
    """Give a sampler's diagnostics without their long histories."""
    return {name: value for name, value in chain.items() if not name.endswith("history")}


def _selection(backtest: Backtest) -> dict[str, list[str]] | None:
    """Name the selected tags and the members that see only those, if any do."""
    members = [name for name, learned in backtest.diagnostics.items() if learned.get("selected")]
    return {"tags": backtest.diagnostics[members[0]]["selected"], "members": members} if members else None


def ratio_in_words(ratio: float) -> str:
    """Put a ratio of two errors in words that can follow "Its error is"."""
    if abs(ratio - 1) < SAME:
        return "about the same as"
    return "far above" if ratio > _FAR_WORSE else f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"


def unbeaten_in_words(subject: str, against: dict[str, dict[str, Any]]) -> list[str]:
    """Write a sentence on the baselines that a run loses to, and one on those that it may beat only by luck."""
    return [
        f"{subject} does not {verb} {_joined(titles, 'or')}."
        for verb, outcomes in (("beat", ("worse", "same")), ("clearly beat", ("unclear",)))
        if (
            titles := [
                title for name, title in _rivals_in_words(against).items() if against[name]["outcome"] in outcomes
            ]
        )
    ]


def differences_in_words(against: dict[str, dict[str, Any]]) -> str:
    """Put a run's error beside each baseline's, in words that can follow "Its error is"."""
    rivals = _rivals_in_words(against).items()
    return _joined([f"{ratio_in_words(against[name]['ratio'])} that of {title}" for name, title in rivals], "and")


def verdict_in_words(subject: str, sheet: Scoresheet, own: str, against: dict[str, dict[str, Any]]) -> str:
    """Say how the run `own` stands against the baselines, with any bad news first."""
    names = [name for name in BASELINES if name in against]
    unbeaten = unbeaten_in_words(subject, against)
    sentences = unbeaten[:1] or [f"{subject} beats {'every baseline' if len(names) > 1 else BASELINES[names[0]]}."]
    lab = max((name for name in LAB_ALONE if name in against), key=lambda name: against[name]["ratio"], default=None)
    if lab and against[lab]["outcome"] != "better":
        from_tags = min(sheet.error(name) for name in sheet.runs if name not in LAB_ALONE)
        if from_tags >= _NOTHING_GAINED * sheet.error(lab):
            sentences.append("The tags tell nothing that the lab's own results do not.")
    sentences.append(f"Its {'share of wrong grades' if sheet.graded else 'error'} is {differences_in_words(against)}.")
    has_few_batches = sheet.batch_count is not None and sheet.batch_count < FEWEST_BATCHES_TO_TELL
    if unbeaten and not has_few_batches and all(against[name]["outcome"] in ("unclear", "better") for name in names):
        sentences.append("A gain that small could be chance.")
    if lab and against[lab]["ratio"] < _TOO_GOOD and not sheet.graded:
        sentences.append("No lab is as exact as that: check that no tag is worked out from the result itself.")
    return " ".join(sentences + batches_in_words(sheet.batch_count))


def distrusted_in_words(judged: dict[str, Any]) -> str:
    """Say what a table of scores leaves out. It is empty if that is nothing."""
    if not (count := judged["distrusted"]):
        return ""
    return (
        f"The scores leave out {count:,} distrusted result{'s' * (count > 1)}. With {'them' if count > 1 else 'it'}, "
        f"the first row's RMSE is {format_score(judged['rmse_with_distrusted'])}."
    )


def _joined(parts: list[str], conjunction: str) -> str:
    """Join words into a list, as a sentence would."""
    return f" {conjunction} ".join(parts) if len(parts) < 3 else f"{', '.join(parts[:-1])}, {conjunction} {parts[-1]}"
