"""Whether tuning helped, judged on results that the search never saw."""

from dataclasses import replace
from functools import partial
from typing import Any

from lablag._utils.arrays import Floats
from lablag._utils.threads import one_blas_thread
from lablag._utils.workers import cluster_map
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.trials import TuningData, fold_scoresheets, varied
from lablag.evaluation.verdict import batches_in_words, ratio_in_words, unbeaten_in_words

_OPENINGS = {
    "worse": "Tuning did not help: keep the defaults.",
    "same": "Tuning did not help: keep the defaults.",
    "unclear": "Tuning did not clearly help.",
    "better": "Tuning helped.",
}


def check_on_held_out(tuning_data: TuningData, choices: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each target's scores and verdict. The data's one scored fold is the held-out part."""
    runs = list(cluster_map(partial(_held_out_fold, tuning_data), [{}, choices] if choices else [{}]))
    pairs = zip(tuning_data.settings.target, runs[0], runs[-1], strict=True)
    return {name: _judge(defaults, tuned.runs["trial"], changed=bool(choices)) for name, defaults, tuned in pairs}


def _held_out_fold(tuning_data: TuningData, choices: dict[str, Any]) -> list[Scoresheet]:
    """Run some choices through the held-out part. The baselines run beside the defaults."""
    with one_blas_thread(with_scipy=True):
        [sheets] = fold_scoresheets(tuning_data, varied(tuning_data.settings, choices), baselines=not choices)
    return sheets


def _judge(defaults: Scoresheet, tuned: Floats, *, changed: bool) -> dict[str, Any]:
    """Judge the tuned estimates of one target against the defaults and the baselines."""
    baselines, graded = dict(defaults.runs), defaults.graded
    sheet = replace(defaults, runs={"tuned": tuned, "defaults": baselines.pop("trial"), **baselines})
    judged = sheet.judge("tuned")
    return judged | {
        "verdict": " ".join(
            [_in_words(judged["against"], graded=graded, changed=changed), *batches_in_words(sheet.batch_count)]
        ),
        "outcome": judged["against"]["defaults"]["outcome"],
        "graded": graded,
        "scores": {name: one | {"accuracy": sheet.accuracy(name)} for name, one in judged["scores"].items()},
    }


def _in_words(against: dict[str, dict[str, Any]], *, graded: bool, changed: bool) -> str:
    """Say whether tuning helped, with any bad news first."""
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
