"""Whether tuning helped, judged on results that the search never saw."""

from functools import partial
from typing import Any

from lablag._utils.arrays import Floats
from lablag._utils.threads import one_blas_thread
from lablag._utils.workers import cluster_map
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.trials import Scored, TuningData, fold_estimates, varied
from lablag.evaluation.verdict import ratio_in_words, unbeaten_in_words

_OPENINGS = {
    "worse": "Tuning did not help: keep the defaults.",
    "same": "Tuning did not help: keep the defaults.",
    "unclear": "Tuning did not clearly help.",
    "better": "Tuning helped.",
}


def check_on_held_out(tuning_data: TuningData, choices: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each target's scores and verdict. The course's one scored fold is the held-out part."""
    runs = list(cluster_map(partial(_held_out_fold, tuning_data), [{}, choices] if choices else [{}]))
    defaults, tuned = runs[0], runs[-1]
    return {
        name: _judge(one, tuned[name].estimate, graded=name in tuning_data.settings.grades, changed=bool(choices))
        for name, one in defaults.items()
    }


def _held_out_fold(tuning_data: TuningData, choices: dict[str, Any]) -> dict[str, Scored]:
    with one_blas_thread(with_scipy=True):
        [fold] = fold_estimates(tuning_data, varied(tuning_data.settings, choices), baselines=not choices)
    return fold


def _judge(defaults: Scored, tuned: Floats, *, graded: bool, changed: bool) -> dict[str, Any]:
    runs = {"tuned": tuned, "defaults": defaults.estimate, **defaults.baselines}
    sheet = Scoresheet(defaults.measured, ~defaults.trusted, runs, graded)
    judged = sheet.judge("tuned")
    return judged | {
        "verdict": _in_words(judged["against"], graded=graded, changed=changed),
        "outcome": judged["against"]["defaults"]["outcome"],
        "graded": graded,
        "scores": {name: one | {"accuracy": sheet.accuracy(name)} for name, one in judged["scores"].items()},
    }


def _in_words(against: dict[str, dict[str, Any]], *, graded: bool, changed: bool) -> str:
    size, outcome = ratio_in_words(against["defaults"]["ratio"]), against["defaults"]["outcome"]
    measure = "share of wrong grades" if graded else "error"
    sentences = [
        _OPENINGS[outcome],
        f"On results that the search never saw, the tuned {measure} is {size} that of the defaults."
        if changed
        else "No trial beat them.",
    ]
    if outcome == "unclear":
        sentences.append("A gain that small could be chance.")
    unbeaten = unbeaten_in_words(f"The {'tuned ' * changed}sensor", against)
    return " ".join(unbeaten + sentences if outcome == "better" else sentences + unbeaten)  # bad news first
