"""Follow the state of the inputs as a whole, step by step."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.compiled import filling_kernel
from lablag.preprocessing.faults import LAST_FAILURE


@filling_kernel
def follow_states(
    times: Times, last_good: Floats, faults: Ints, counted: Flags, batches: Any, state: Any, out: Any
) -> tuple[int, int]:
    """Fill in since when each tag has had its state, whether most `counted` tags work, and whether it is warming up.

    Tags that have not begun to report do not count. Gives the last step that worked, and when the warm-up ends.
    """
    (is_first, is_running), (since, working, warming_up) = batches, out
    last_faults, last_since, last_step, warm_at, gap, warm_up = state
    for step in range(len(times)):
        now, begun, sound = times[step], 0, 0
        for tag in range(len(counted)):
            fault = faults[step, tag]
            if fault != last_faults[tag]:
                last_faults[tag], last_since[tag] = fault, now
            since[step, tag] = last_since[tag]
            if counted[tag]:
                begun, sound = begun + (not np.isnan(last_good[step, tag])), sound + (not 0 < fault <= LAST_FAILURE)
        working[step] = 2 * sound >= max(begun, 1) and (not len(is_running) or is_running[step])
        if working[step]:
            # The windows after a gap are not yet whole, but a new batch has no past to miss.
            if now - last_step > gap and not (len(is_first) and is_first[step]):
                warm_at = max(warm_at, now + warm_up)
            last_step = max(last_step, now)
        warming_up[step] = now < warm_at
    return last_step, warm_at
