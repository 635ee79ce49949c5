"""An audit's figures in plain words, for its page and for the command line."""

from typing import NamedTuple

from lablag.evaluation.metrics import format_score
from lablag.evaluation.verdict import LAB_ALONE
from lablag.results.audit import SamplingStudy, TargetAudit, WorthSummary

_LITTLE_MORE = 1.1  # times the error with every result


class KeyFact(NamedTuple):
    """A figure that a manager reads first."""

    label: str
    figure: str
    remark: str


def hours(seconds: float) -> str:
    """Write a time in hours, or in minutes if it is short."""
    if 0 < seconds < 3570:
        return f"{seconds / 60:.0f} min" if seconds >= 60 else "under 1 min"
    return f"{seconds / 3600:,.0f} h" if seconds >= 36_000 or not seconds else f"{seconds / 3600:.1f} h"


def share(part: float) -> str:
    """Write a share, never rounded to all or to none."""
    return (
        "under 0.1%"
        if 0 < part < 0.001
        else "over 99.9%"
        if 0.999 < part < 1
        else f"{100 * part:.1f}".removesuffix(".0") + "%"
    )


def money(amount: float) -> str:
    """Write an amount to two significant digits, which is all that its assumptions bear."""
    rounded = float(f"{amount:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"


def beside(bias: float, error: float) -> str:
    """Write a bias with as many decimals as the error that stands beside it."""
    return (
        f"{bias:+z,.{len(written.partition('.')[2])}f}"
        if "e" not in (written := format_score(error))
        else f"{bias:+.1e}"
    )


def error_text(error: float | None, target: TargetAudit) -> str:
    """Write an error as an RMSE, or as a share of wrong grades."""
    return share(error) if target["grades"] and error is not None else format_score(error)


def errors_of(target: TargetAudit) -> dict[str, float]:
    """Give the error of the sensor and of each baseline."""
    if grades := target["grades"]:
        return {name: 1 - accuracy for name, accuracy in grades["accuracy"].items()}
    return {name: scores["rmse"] for name, scores in target["scores"].items()}


def key_facts(target: TargetAudit) -> list[KeyFact]:
    """Pick the few figures that sum an audit up."""
    facts, unit = [], f" {target['unit']}".rstrip() * (not target["grades"])
    if errors := errors_of(target):
        remark = f"The lab alone gives {error_text(min(errors[name] for name in LAB_ALONE if name in errors), target)}."
        if promise := target["promise"]:
            remark += f" The backtest promised {error_text(promise['error'], target)}."
        label = "Wrong grades" if target["grades"] else "Typical error"
        facts.append(KeyFact(label, error_text(errors["sensor"], target) + unit, remark))
    status = target["status"]
    none = status["bad"]["time_s"] + status["no estimate"]["time_s"]
    remark = f"There was no usable estimate for {hours(none)}." if none else "There was always an estimate."
    facts.append(KeyFact("Time with a good estimate", share(status["good"]["share"]), remark))
    if not (worth := target["worth"]):
        return facts
    if (found := worth["excursions"])["count"]:
        lead = f"Those were typically seen {hours(found['median_lead_s'])} early. " if found["median_lead_s"] else ""
        remark = f"{lead}It gave {found['false_alarms']:,} false alarm{'s' * (found['false_alarms'] != 1)}."
        facts.append(KeyFact("Excursions seen before the lab", f"{found['seen']:,} of {found['count']:,}", remark))
    if margin := worth["margin"]:
        remark = "That is at the same risk." if margin["nearer"] else why_no_gain(target, worth)
        if worth["earnings"] and worth["earnings_a_year"]:
            remark = f"That could earn up to {money(worth['earnings_a_year'])} a year, at the same risk."
        figure = format_score(margin["nearer"]) + unit if margin["nearer"] else "None"
        facts.append(KeyFact("Room to run nearer the limit", figure, remark))
    return facts


def why_no_gain(target: TargetAudit, worth: WorthSummary) -> str:
    """Say why a sensor lets the plant run no nearer its limit."""
    margin = worth["margin"]
    if not margin:
        return "There are too few results to say how much nearer the limit the plant could run."
    if any(target["against"][name]["outcome"] != "better" for name in LAB_ALONE if name in target["against"]):
        return "The sensor does not clearly beat the lab alone, so it earns nothing."
    if margin["present"] <= margin["by_sensor"]:
        return "The plant already runs as near the limit as the sensor allows."
    return "At this risk, steering by the sensor needs no less room than steering by the lab."


def specification_text(ends: list[float | None]) -> str:
    """Write a specification, of which one end may be open."""
    low, high = ends
    return f"at most {high:g}" if low is None else f"at least {low:g}" if high is None else f"{low:g} to {high:g}"


def sampling_text(study: SamplingStudy) -> str:
    """Say how few samples would do. The whole range of the error must stay near that with every result."""
    full, *fewer = study["rates"]
    enough = full
    for rate in fewer:
        if rate["against_all"]["range"][1] > _LITTLE_MORE:
            break
        enough = rate
    if enough is not full:
        return (
            f"With {enough['samples_a_day']:.2g} samples a day in place of {full['samples_a_day']:.2g}, the sensor's "
            f"error would have risen by less than {_LITTLE_MORE - 1:.0%}."
        )
    half = fewer[0]["against_all"]
    return (
        f"With half the samples, the sensor's error would have changed by {half['ratio'] - 1:+z.0%}, and perhaps by as "
        f"much as {half['range'][1] - 1:+z.0%}. That does not show that samples can be saved."
    )
