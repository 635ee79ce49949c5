"""Each input's health in plain values, and the two things that an engineer can set for it."""

import math
from typing import Any

import numpy as np

from lablag._utils.errors import InputError, suggest
from lablag.preprocessing.faults import Fault, has_failed
from lablag.preprocessing.inputs import InputPipeline

_MOST_STAND_INS, _LEAST_CORRELATION = 3, 0.1


def input_health(inputs: InputPipeline) -> list[dict[str, Any]]:
    """Describe each tag as of the last step. `since` is in nanoseconds on the engine's clock."""
    ranges = np.hstack([checks.valid_range for checks in inputs.checks]).T.tolist()
    offsets = inputs.monitor.offsets if inputs.monitor else {}
    found = []
    for place, tag in enumerate(inputs.tags):
        fault, offset = Fault(inputs.faults[place]), offsets.get(place)
        is_replaced = bool(has_failed(inputs.faults)[place])
        treatment = "filtered" if fault == Fault.NOISY else "corrected" if offset else "as read"
        found.append(
            {
                "tag": tag.name,
                "health": fault.words if fault else "sound",
                "since": int(inputs.since[place]),
                "treatment": "replaced" if is_replaced else treatment,
                "stand_ins": _stand_ins(inputs, place) if is_replaced else [],
                "offset": None if is_replaced else offset,
                "valid_range": None if tag.levels else [end if math.isfinite(end) else None for end in ranges[place]],
            }
        )
    return found


def _stand_ins(inputs: InputPipeline, place: int) -> list[str]:
    """Name the working tags that count most in a failed tag's stand-in, by their partial correlation with it."""
    channels = inputs.channels
    scales = np.sqrt(channels.precision.diagonal())
    correlations = np.abs(channels.precision / np.outer(scales, scales))[channels.tag == place].max(axis=0)
    correlations[has_failed(inputs.faults)[channels.tag]] = 0
    order = np.argsort(-correlations)
    tags = dict.fromkeys(channels.tag[order[correlations[order] > _LEAST_CORRELATION]].tolist())
    return [inputs.tags[tag].name for tag in tags][:_MOST_STAND_INS]


def set_in_service(inputs: InputPipeline, tag: str, *, in_service: bool) -> None:
    """Take a measured tag out of service from the next step on, or put it back with a clean record."""
    place = _measured_place(inputs, tag)
    inputs.checks[0].out_of_service[place] = not in_service
    if inputs.monitor:
        inputs.monitor.forget(place)


def set_valid_range(inputs: InputPipeline, tag: str, low: float | None, high: float | None) -> None:
    """Set the readings that a measured tag can truly give, from the next step on. An end of None is the learned one."""
    place, checks = _measured_place(inputs, tag), inputs.checks[0]
    if inputs.measured[place].levels:
        raise InputError(f"The tag {tag!r} is a category, so it takes no valid range.")
    learned = checks.limits.floor[place], checks.limits.ceiling[place]
    lowest, highest = (own if end is None else end for own, end in zip(learned, (low, high), strict=True))
    if not lowest < highest or not all(end is None or math.isfinite(end) for end in (low, high)):
        raise InputError(f"A valid range of {lowest:g} to {highest:g} for {tag!r} needs two numbers, the lower first.")
    checks.valid[:, place] = np.array([low, high], float)


def _measured_place(inputs: InputPipeline, tag: str) -> int:
    """Find a measured tag by its name."""
    names = [one.name for one in inputs.measured]
    if tag not in names:
        raise InputError(f"This sensor reads no tag {tag!r}. {suggest(tag, names)}")
    return names.index(tag)
