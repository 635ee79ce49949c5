"""Whether tuning helped, judged on results that the search never saw."""

from functools import partial
from typing import Any

import numpy as np

from lablag.arrays import Floats
from lablag.evaluation.metrics import scores
from lablag.evaluation.trials import Course, Scored, fold_estimates, varied
from lablag.evaluation.verdict import BASELINES, compare_errors, ratio_in_words
from lablag.threads import one_blas_thread
from lablag.workers import spread

_OPENINGS = {
    "worse": "Tuning did not help: keep the defaults.",
    "same": "Tuning did not help: keep the defaults.",
    "unclear": "Tuning did not clearly help.",
    "better": "Tuning helped.",
}


def check_on_held_out(course: Course, choices: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each target's scores and verdict. The course's one scored fold is the held-out part."""
    runs = list(spread(partial(_held_out_fold, course), [{}, choices] if choices else [{}]))
    defaults, tuned = runs[0], runs[-1]
    return {
        name: _judge(one, tuned[name].estimate, graded=name in course.settings.grades, changed=bool(choices))
        for name, one in defaults.items()
    }


def _held_out_fold(course: Course, choices: dict[str, Any]) -> dict[str, Scored]:
    with one_blas_thread(with_scipy=True):
        [fold] = fold_estimates(course, varied(course.settings, choices), baselines=not choices)
    return fold


def _judge(defaults: Scored, tuned: Floats, *, graded: bool, changed: bool) -> dict[str, Any]:
    measured, trusted = defaults.measured, defaults.trusted
    rivals = {"defaults": defaults.estimate, **defaults.baselines}
    # As in a sensor's verdict, a gain must hold both with and without the distrusted results.
    subsets: list[Any] = [slice(None), *[trusted] * int(2 < trusted.sum() < len(trusted))]
    against = {
        name: min(
            (compare_errors(measured[rows], tuned[rows], rival[rows], graded=graded) for rows in subsets),
            key=lambda one: (list(_OPENINGS).index(one["outcome"]), -one["ratio"]),
        )
        for name, rival in rivals.items()
    }
    return {
        "verdict": _in_words(against, graded=graded, changed=changed),
        "outcome": against["defaults"]["outcome"],
        "results_scored": len(measured),
        "distrusted": int((~trusted).sum()),
        "graded": graded,
        "scores": {
            name: scores(measured, run) | {"accuracy": float(np.mean(run == measured)) if graded else None}
            for name, run in {"tuned": tuned, **rivals}.items()
        },
        "against": against,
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
    unbeaten = []
    for words, outcomes in (("beat", ("worse", "same")), ("clearly beat", ("unclear",))):
        if names := [title for name, title in BASELINES.items() if against.get(name, {}).get("outcome") in outcomes]:
            unbeaten.append(f"The {'tuned ' * changed}sensor does not {words} {' or '.join(names)}.")
    return " ".join(unbeaten + sentences if outcome == "better" else sentences + unbeaten)  # bad news first
