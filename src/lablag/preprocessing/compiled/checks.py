"""The compiled checks on single readings, which go through the steps one by one."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.compiled import filling_kernel
from lablag.preprocessing.faults import NEVER_GOOD, TOGETHER, Fault

_MISSING, _STALE, _FROZEN = Fault.MISSING.value, Fault.STALE.value, Fault.FROZEN.value
_SPIKING, _OUT_OF_RANGE, _OUT_OF_SERVICE = Fault.SPIKING.value, Fault.OUT_OF_RANGE.value, Fault.OUT_OF_SERVICE.value


@filling_kernel
def check_readings(
    times: Times,
    values: Floats,
    begins_batch: Flags,
    gap: int,
    limits: Any,
    rests_on: Floats,
    state: tuple[Any, ...],
    found: tuple[Floats, Ints, Ints],
) -> None:
    """Fill in each tag's last good reading, its age and its fault at each step, and move the `state` on.

    `limits` has a record for each tag. `begins_batch` may be empty.
    """
    reading, read_at, repeats, may_repeat, jumped, strayed, leapt, good, good_at, valid, out_of_service, skipped = state
    last_good, ages, faults = found
    for step in range(len(times)):
        now, jumping = times[step], 0
        longest = -1 if len(begins_batch) and begins_batch[step] else gap  # a change over longer is no jump
        for tag in range(len(reading)):
            jumping += abs(values[step, tag] - reading[tag]) > limits[tag].jump and now - read_at[tag] <= longest
        for tag in range(len(reading)):
            value, own, fault = values[step, tag], limits[tag], 0
            is_present, change = not np.isnan(value), abs(value - reading[tag])
            jumps = change > own.jump and now - read_at[tag] <= longest
            if is_present:
                reading[tag], read_at[tag], repeats[tag] = value, now, repeats[tag] + 1 if change == 0 else 0
            if repeats[tag] >= own.frozen_after and not may_repeat[tag]:
                fault = _FROZEN
                # A large table is read in single precision, and its resting values must match those of a small one.
                for rest in range(len(rests_on)):
                    fault *= np.float32(reading[tag]) != rests_on[rest, tag]

            low, high = valid[0, tag], valid[1, tag]  # as an engineer has set them
            has_low, has_high = np.isfinite(low), np.isfinite(high)
            is_remote = value < (low if has_low else own.remote_low) or value > (high if has_high else own.remote_high)
            is_lone = jumps and jumping < TOGETHER
            # A process may wander far from its range, but one tag that leaps out of it alone has failed.
            if is_remote and not strayed[tag]:
                leapt[tag] = is_lone
            if is_remote and leapt[tag]:
                fault = _OUT_OF_RANGE
            if is_lone and not jumped[tag]:  # the reading after a jump is believed, whether it comes back or stays
                fault = _SPIKING
            if value < (low if has_low else own.floor) or value > (high if has_high else own.ceiling):
                fault = _OUT_OF_RANGE

            if is_present:
                jumped[tag], strayed[tag] = jumps, is_remote
                if not fault:
                    good[tag], good_at[tag] = value, now
            age = now - good_at[tag]
            if not is_present and (age > own.stale_after or np.isnan(good[tag])):
                fault = _STALE if own.stale_after > 0 else _MISSING
            if out_of_service[tag]:
                fault, age = _OUT_OF_SERVICE, NEVER_GOOD
            last_good[step, tag], ages[step, tag], faults[step, tag] = good[tag], age, fault
        for period in range(len(skipped)):  # until the next reading, so that none is held over the period
            tag = skipped[period, 0]
            if skipped[period, 1] <= now and read_at[tag] <= skipped[period, 2]:
                faults[step, tag], ages[step, tag] = _OUT_OF_SERVICE, NEVER_GOOD
