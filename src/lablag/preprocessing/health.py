"""Each input's health in plain values, and the two things that an engineer can set for it."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError, suggest
from lablag.preprocessing.faults import Fault, has_failed
from lablag.preprocessing.inputs import InputPipeline
from lablag.storage.stored import STATE, Stored

_MOST_STAND_INS, _LEAST_CORRELATION = 3, 0.1

_NO_INSTRUMENT = "has no instrument. Name a tag that its formula reads."


@dataclass(frozen=True)
class ShownFaults(Stored, type_id="shown-faults"):
    """What the latest step's reason says of each tag, and since when it has said so.

    The pipeline's own record differs, since the estimators add a remark on unfamiliar values and clear a checked jump.
    """

    faults: Ints = field(metadata=STATE)
    since: Times = field(metadata=STATE)

    def after(self, times: Times, faults: Ints) -> Self:
        """Give the record after more steps, with their `faults` (steps, tags)."""
        if not len(times) or (faults == self.faults).all():
            return self
        changed = faults != np.vstack([self.faults, faults[:-1]])
        since = np.where(changed.any(axis=0), times[::-1][changed[::-1].argmax(axis=0)], self.since)
        return type(self)(faults[-1].copy(), since)


def health_in_words(fault: int) -> str:
    """Name a tag's health: its fault, or "sound"."""
    return Fault(fault).words if fault else "sound"


def input_health(inputs: InputPipeline, shown: ShownFaults) -> list[dict[str, Any]]:
    """Describe each tag at the last step, and what is set for it. `since` is in nanoseconds on the engine's clock."""
    ranges = np.hstack([checks.valid_range for checks in inputs.checks]).T
    set_ranges = np.hstack([checks.valid for checks in inputs.checks]).T
    out_of_service = np.concatenate([checks.out_of_service for checks in inputs.checks])
    offsets, failed = inputs.monitor.offsets if inputs.monitor else {}, has_failed(shown.faults).tolist()
    found = []
    for place, (tag, fault) in enumerate(zip(inputs.tags, shown.faults.tolist(), strict=True)):
        offset, is_replaced = offsets.get(place) if fault in (Fault.OFFSET, Fault.DRIFTING) else None, failed[place]
        treatment = "filtered" if fault == Fault.NOISY else "corrected" if offset else "as read"
        if place in inputs.analyzers:  # its bias is always taken off, and after a jump the models carry on without it
            treatment, is_replaced = "corrected", is_replaced or fault == Fault.JUMPED
        found.append(
            {
                "tag": tag.name,
                "health": health_in_words(fault),
                "since": int(shown.since[place]),
                "treatment": "replaced" if is_replaced else treatment,
                "stand_ins": stand_ins(inputs, place) if is_replaced else [],
                "offset": offset,
                "derived": place >= len(inputs.measured),
                "in_service": not out_of_service[place],
                "valid_range": None if tag.levels else _ends(ranges[place]),
                "set_range": None if tag.levels else _ends(set_ranges[place]),
            }
        )
    return found


def _ends(bounds: Floats) -> list[float | None]:
    """Give a range as JSON has it, with None for an end that is open or not set."""
    return [end if math.isfinite(end) else None for end in bounds.tolist()]


def stand_ins(inputs: InputPipeline, place: int) -> list[str]:
    """Name the working tags that count most in a tag's stand-in, by their partial correlation with it."""
    channels, lost = inputs.channels, has_failed(inputs.faults)
    lost[place] = True
    # A derived tag fails with each tag that it reads.
    lost[len(inputs.measured) :] |= np.array([inputs.tags[place].name in one.tags for one in inputs.formulas], bool)
    own, scales = channels.tag == place, np.sqrt(channels.precision.diagonal())
    correlations = np.abs(channels.precision[own] / np.outer(scales[own], scales)).max(axis=0) * ~lost[channels.tag]
    order = np.argsort(-correlations)
    tags = dict.fromkeys(channels.tag[order[correlations[order] > _LEAST_CORRELATION]].tolist())
    return [inputs.tags[tag].name for tag in tags][:_MOST_STAND_INS]


def set_in_service(inputs: InputPipeline, tag: str, *, in_service: bool, keep_findings: bool = False) -> None:
    """Take a measured tag out of service from the next step on, or put it back. Either gives it a clean record."""
    place = measured_place(inputs, tag)
    inputs.checks[0].out_of_service[place] = not in_service
    if inputs.monitor and not keep_findings:
        inputs.monitor.forget(place)


def set_valid_range(inputs: InputPipeline, tag: str, low: float | None, high: float | None) -> None:
    """Set the readings that a measured tag can truly give, from the next step on. An end of None is the learned one."""
    place, checks = measured_place(inputs, tag), inputs.checks[0]
    if inputs.measured[place].levels:
        raise InputError(f"The tag {tag!r} is a category, so it takes no valid range.")
    if not all(end is None or (isinstance(end, Real) and math.isfinite(end)) for end in (low, high)):
        raise InputError(f"Each end of the valid range of {tag!r} must be a finite number, or be left empty.")
    learned = checks.limits.floor[place], checks.limits.ceiling[place]
    lowest, highest = (own if end is None else end for own, end in zip(learned, (low, high), strict=True))
    if not lowest < highest:
        raise InputError(
            f"The valid range of {tag!r} would be {lowest:g} to {highest:g}. Give two numbers, the lower first."
        )
    checks.valid[:, place] = np.array([low, high], float)


def measured_place(inputs: InputPipeline, tag: str, if_derived: str = _NO_INSTRUMENT) -> int:
    """Find a measured tag by its name. `if_derived` ends the message that refuses a derived one."""
    names = [one.name for one in inputs.measured]
    if tag in (formula.name for formula in inputs.formulas):
        raise InputError(f"The tag {tag!r} is derived, and {if_derived}")
    if tag not in names:
        raise InputError(f"This sensor reads no tag {tag!r}. {suggest(str(tag), names)}")
    return names.index(tag)
