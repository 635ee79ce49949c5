"""Follow how much each tag moves from one reading to the next, which falls when it sticks and rises with its noise."""

import numpy as np

from lablag._utils.arrays import Flags, Floats, quantiles
from lablag._utils.compiled import helper, kernel

_GAIN = 0.15
_MOVES = 0.7  # a tag that has gone half of a usual change from where it fell quiet is not stuck
_LEAST_ROUGHNESS = 0.02  # of the tag's standard deviation
_FARTHEST = 4.5  # natural logarithms from the usual, so that no one reading decides
# The last reading, the last change, whether there has been a reading, the two levels, and where the tag fell quiet.
NOISE_STATE_ROWS = 6
_LAST, _LAST_CHANGE, _HAS_BEGUN, QUIET, ROUGH, _REST = range(NOISE_STATE_ROWS)


def noise_levels(values: Floats, is_fresh: Flags, usual: Floats, state: Floats) -> Floats:
    """Give two levels (2, steps, tags): how far a tag's changes have fallen, and how far its roughness has risen.

    Roughness is the second difference, in which a true ramp does not show. Each level is a fading mean of logarithms,
    less the `usual` one (2, tags). An exact repeat counts for nothing, since a source may resend a value.
    """
    levels = np.empty((2, len(values), values.shape[1]), np.float32)
    _fill_levels(values, is_fresh, usual, state, levels)
    return levels


@kernel
def _fill_levels(values: Floats, is_fresh: Flags, usual: Floats, state: Floats, levels: Floats) -> None:
    """Follow both levels through the steps."""
    for step in range(len(values)):
        follow_noise(values[step], is_fresh[step], usual, state)
        for tag in range(values.shape[1]):
            levels[0, step, tag], levels[1, step, tag] = state[QUIET, tag], state[ROUGH, tag]


@helper
def follow_noise(now: Floats, is_fresh: Flags, usual: Floats, state: Floats) -> None:
    """Move each tag's levels on by one step."""
    for tag in range(len(now)):
        change = now[tag] - state[_LAST, tag]
        if is_fresh[tag] and change != 0:
            if state[_HAS_BEGUN, tag]:
                fall = usual[0, tag] - np.log(abs(change))
                rise = np.log(abs(change - state[_LAST_CHANGE, tag]) + 1e-12) - usual[1, tag]
                state[QUIET, tag] += _GAIN * (min(max(fall, -_FARTHEST), _FARTHEST) - state[QUIET, tag])
                if abs(now[tag] - state[_REST, tag]) > np.exp(usual[0, tag] - _MOVES):
                    state[QUIET, tag], state[_REST, tag] = min(state[QUIET, tag], 0.0), now[tag]
                state[ROUGH, tag] += _GAIN * (min(max(rise, -_FARTHEST / 2), _FARTHEST) - state[ROUGH, tag])
                state[_LAST_CHANGE, tag] = change
            state[_LAST, tag], state[_HAS_BEGUN, tag] = now[tag], 1.0


def usual_levels(values: Floats, is_fresh: Flags) -> Floats:
    """Give each tag's typical logarithm (2, tags) of its changes and of its roughness."""
    usual = np.zeros((2, values.shape[1]))
    for tag, (column, fresh) in enumerate(zip(values.T, is_fresh.T, strict=True)):
        changes = np.diff(column[fresh])
        changes = changes[changes != 0]
        for row, sizes in enumerate((changes, np.diff(changes))):
            if sizes.any():
                # The median of |x| is 1.27 times its geometric mean, for normal x, and faults move it less.
                usual[row, tag] = np.log(quantiles(np.abs(sizes[sizes != 0]), 0.5)[0] / 1.27)
    # A counter or a ramp has no roughness at all, and noise far below a tag's own range does no harm.
    usual[1] = np.maximum(usual[1], np.log(_LEAST_ROUGHNESS))
    return usual
