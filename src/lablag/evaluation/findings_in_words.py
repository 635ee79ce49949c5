"""Say what a fit found of the lab, the analyzer and the process, for the command line and the report alike."""

from collections.abc import Mapping
from typing import Any

from lablag._utils.errors import listed
from lablag.evaluation.metrics import format_score
from lablag.timeline.clock import format_seconds


def findings_in_words(name: str, target: Mapping[str, Any]) -> list[str]:
    """Give a short paragraph on each finding in one target's summary."""
    found = _lab_in_words(target["lab"]) if target["lab"] else []
    if analyzer := target["analyzer"]:
        found.append(_analyzer_in_words(analyzer))
    if sisters := target["sisters"]:
        gain = 1 - sisters["error_ratio"]
        found.append(f"Other targets' results, above all those of {sisters['target']}, cut the error by {gain:.0%}.")
    for one in target["long_dead_times"]:
        found.append(f"{one['tag']} acts on {name} after a dead time of about {format_seconds(one['dead_time_s'])}.")
    if compressed := target["compressed"]:
        found.append(
            f"The signal is spread over many tags, so {listed(compressed)} see{'s' * (len(compressed) == 1)} them all, "
            f"compressed to {max(compressed.values())} component(s)."
        )
    if transform := target["transform"]:
        found.append(f"{name} is modelled on the scale {transform!r}. Estimates and errors are in its own units.")
    return found


def _analyzer_in_words(analyzer: Mapping[str, Any]) -> str:
    """Say how an analyzer stands to the lab, and what it gains."""
    cycle, delay = format_seconds(analyzer["cycle_s"]), format_seconds(analyzer["delay_s"])
    bias = f"{format_score(abs(analyzer['bias']))} {'above' if analyzer['bias'] > 0 else 'below'}"
    span = f", moves {analyzer['span']:.3g} times as far" * (analyzer["span"] != 1)
    ratio = analyzer["error_ratio"]
    return (
        f"The analyzer {analyzer['tag']} reads every {cycle} and is {delay} late. It lies {bias} the lab{span}, and "
        f"its noise is {format_score(analyzer['noise'])}."
    ) + (f" While it was sound, the error was {ratio:.0%} of that without it." if ratio else "")


def _lab_in_words(lab: Mapping[str, Any]) -> list[str]:
    """Say how much of the error is the lab's own, and how much comes from uncertain sample times."""
    found = []
    if lab["error"]:
        low, high = map(format_score, lab["own_error_range"])
        found.append(
            f"The lab's own error is {format_score(lab['error'])}, which leaves about {format_score(lab['own_error'])} "
            f"for the sensor's (90% range {low} to {high}). A perfect sensor would score {lab['room']:.0%} lower."
            if lab["own_error_range"][1]
            else f"The lab's error of {format_score(lab['error'])} is more than the backtest's whole error. Check it."
        )
    if span := lab["sample_time_error_s"]:
        share = f" That is about {lab['timing_share']:.0%} of the squared error." if lab["timing_share"] else ""
        found.append(f"Samples count as drawn up to {format_seconds(span)} before their stamp.{share}")
    if span := lab["suspected_sample_time_error_s"]:
        found.append(
            "Errors are larger while the quality moves. The model may miss part of the dynamics, or sample times may "
            f"be uncertain by about {format_seconds(span)}. If samples are drawn before their stamp, the estimate runs "
            "late: give --sample-time-error."
        )
    return found
