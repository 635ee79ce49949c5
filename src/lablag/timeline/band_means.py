"""The compiled part of windowing: running integrals, and each channel's mean over bands of lag."""

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.compiled import filling_kernel


@filling_kernel
def fill_windows(
    history: tuple[Times, Floats, Floats, int, int],
    lags: tuple[Ints, Ints],
    steps: Ints,
    ends: Times,
    firsts: Ints,
    windows: Floats,
) -> None:
    """Bring the running integrals up to date, and fill in a window that ends at each step, or at any `ends`.

    `history` is the steps' times, values and integrals, how many of those are done, and the period. `lags` is as
    `LagSpec.table` gives it. A window knows the history up to its step, and back to its first step if any are given.
    """
    (times, values, sums, done, period), (edges, columns) = history, lags
    for step in range(done, len(times)):  # in step order, so that the size of a block changes no bit of them
        span = (times[step] - times[step - 1]) / period
        for channel in range(values.shape[1]):
            sums[step, channel] = sums[step - 1, channel] + values[step, channel] * span

    newest = len(edges) - 2
    for row in range(len(steps)):
        start, end = 0, ends[row] if len(ends) else times[steps[row]]
        while start < len(columns):
            delay, stop = columns[start, 1], start
            while stop < len(columns) and columns[stop, 1] == delay:
                stop += 1
            older, older_overshoot, first = 0, 0.0, firsts[row] if len(firsts) else 0
            for edge in range(len(edges)):
                # Find the step that stands for the moment at this edge.
                bound, step, last = end - (delay + edges[edge]) * period, max(older, first), steps[row]
                usual = last - delay - edges[edge]
                if usual >= step and times[usual] == bound:  # evenly spaced steps need no search
                    step = last = usual
                while step < last:
                    middle = (step + last) >> 1
                    step, last = (middle + 1, last) if times[middle] < bound else (step, middle)
                overshoot, band = (times[step] - bound) / period, edge - 1
                for column in range(start, stop if edge else start):
                    channel = columns[column, 0]
                    if newest - band >= columns[column, 2]:
                        windows[row, band, column] = 0
                    elif band == newest:
                        windows[row, band, column] = values[step, channel]
                    else:
                        until = sums[step, channel] - values[step, channel] * overshoot
                        since = sums[older, channel] - values[older, channel] * older_overshoot
                        windows[row, band, column] = (until - since) / (edges[band] - edges[edge])
                older, older_overshoot = step, overshoot
            start = stop
