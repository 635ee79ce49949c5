"""Count the rows within each row's radius on several axes at once, from their ranks alone."""

from collections.abc import Sequence

import numpy as np
from numba import uint64

from lablag._utils.arrays import Ints
from lablag._utils.compiled import kernel
from lablag.information.axis import RankInterval, SortedAxis

_WORD, _GROUP = 6, 5  # a word holds 2**6 ranks, and a group 2**5 words


def count_within(axes: Sequence[SortedAxis], spans: Sequence[RankInterval]) -> Ints:
    """Count for each row the rows that lie within its interval of ranks on every axis, itself included."""
    if len(axes) == 1:
        return spans[0].size
    counts = np.zeros(len(axes[0].order), np.uint32)
    if len(axes) == 2:
        _count_in_rectangles(axes[0].order, axes[1].order, *spans[0][:2], *spans[1][:2], counts)
    else:
        ranks = np.empty((len(axes) - 1, len(counts)), np.uint32)
        for rank, axis in zip(ranks, axes[1:], strict=True):
            rank[axis.order] = np.arange(len(counts))
        _count_in_boxes(np.ascontiguousarray(ranks[:, axes[0].order]), np.array(spans), counts)
    return counts


@kernel
def _popcount(word: np.uint64) -> np.uint64:
    """Count the bits that are set in a word. The compiler turns this into one instruction."""
    count = uint64(0)
    while word:
        word &= word - uint64(1)
        count += uint64(1)
    return count


@kernel
def _count_in_rectangles(
    across: Ints, up: Ints, left: Ints, right: Ints, bottom: Ints, top: Ints, counts: Ints
) -> None:
    """Count the rows in each row's rectangle of ranks on two axes, by one sweep over a bit set.

    The sweep goes across, and marks each row's rank up. A count is the marks between the rectangle's bottom and top
    when the sweep reaches its right side, less those at its left.
    """
    count, one = len(counts), uint64(1)
    rank, ends = np.empty(count, np.uint32), np.zeros(count + 3, np.uint32)
    for row in range(count):
        rank[uint64(up[row])] = row
        ends[left[row] + uint64(2)] += 1
        ends[right[row] + uint64(2)] += 1
    for place in range(count + 2):
        ends[place + 1] += ends[place]
    # The rectangles' sides in the order that the sweep meets them: twice the row, plus one for a right side.
    sides = np.empty(2 * count, np.uint32)
    for row in range(count):
        for side, place in ((2 * row, left[row] + one), (2 * row + 1, right[row] + one)):
            sides[ends[place]] = side
            ends[place] += 1
    groups = (count >> (_WORD + _GROUP)) + 1
    words = np.zeros(groups << _GROUP, np.uint64)
    before_word, before_group = np.zeros(groups << _GROUP, np.int32), np.zeros(groups, np.int32)
    swept = uint64(0)
    for met in sides:
        own, is_right = uint64(met) >> one, met & 1
        while swept < (right[own] if is_right else left[own]):
            marked = uint64(rank[uint64(across[swept])])
            word, group = marked >> uint64(_WORD), marked >> uint64(_WORD + _GROUP)
            words[word] |= one << (marked & uint64(63))
            within, base = np.int32(word & uint64(2**_GROUP - 1)), group << uint64(_GROUP)
            for later in range(2**_GROUP):
                before_word[base + uint64(later)] += np.int32(later) > within
            for later in range(group + one, uint64(groups)):
                before_group[later] += 1
            swept += one
        between = 0
        for sign, bound in ((1, uint64(top[own])), (-1, uint64(bottom[own]))):
            word = bound >> uint64(_WORD)
            partial = np.int32(_popcount(words[word] & ((one << (bound & uint64(63))) - one)))
            between += sign * (before_group[word >> uint64(_GROUP)] + before_word[word] + partial)
        counts[own] += (2 * is_right - 1) * between


@kernel
def _count_in_boxes(ranks: Ints, spans: Ints, counts: Ints) -> None:
    """Count the rows in each row's box of ranks on three or more axes, testing all in its first interval.

    `ranks` holds the ranks on the other axes, in the order of the first.
    """
    inside = np.empty(len(counts), np.uint8)
    for row in range(len(counts)):
        first, stop = spans[0, 0, row], spans[0, 1, row]
        inside[: stop - first] = 1
        for axis in range(len(ranks)):
            rank, low, high = ranks[axis, first:stop], spans[axis + 1, 0, row], spans[axis + 1, 1, row]
            for at in range(len(rank)):
                inside[at] &= (rank[at] >= low) & (rank[at] < high)
        total = 0
        for at in range(np.int64(stop - first)):
            total += inside[at]
        counts[row] = total
