"""Find rows that repeat earlier ones, as where two exports overlap. Each would be its original's nearest neighbour."""

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.information.variables import MOST_INTEGER_CLASSES, Variable

_STRETCH = 32  # rows, and a power of 2
_FEWEST_CHANGES = 12  # in a stretch, so that chance does not repeat it
_FINE = 10  # the median gap between values over the least ones; it is 1 on a grid that they fill
_COMMON = 10  # times as frequent as the usual value: a limit or a resting place, and no copy
_DIFFERING = 0.05  # of the share of copies that would differ in another column by chance


def has_ties(variable: Variable) -> bool:
    """Tell whether every continuous column repeats a value, as each must if a row is a duplicate."""
    return all((np.diff(np.sort(column)) == 0).any() for column in variable.numbers)


def duplicate_rows(variable: Variable) -> Flags:
    """Mark the rows in which one column repeats itself beyond chance, if the other columns repeat with it.

    They are chosen by that column alone, so leaving them out cannot make independent columns dependent.
    """
    rows = np.arange(len(variable))
    if has_ties(variable):
        for find in (_same_fine_value, _same_stretch):
            for originals in map(find, variable.numbers):
                duplicates = originals != rows
                if duplicates.any() and all(_agrees(column, originals, duplicates) for column in variable.columns):
                    return duplicates
    return np.zeros(len(variable), bool)


def _agrees(column: Floats | Ints, originals: Ints, duplicates: Flags) -> bool:
    """Tell whether a column has its originals' values in the duplicate rows, far more often than by chance."""
    by_chance = 1 - ((np.bincount(pd.factorize(column)[0]) / len(column)) ** 2).sum()
    return bool((column[duplicates] != column[originals[duplicates]]).mean() <= _DIFFERING * by_chance)


def _same_fine_value(values: Floats) -> Ints:
    """Give each row the first row with its value, if values have too many digits to meet by chance, or else itself."""
    gaps = np.diff(np.unique(values))
    if len(gaps) < MOST_INTEGER_CLASSES or np.median(gaps) < _FINE * np.quantile(gaps, 0.02):
        return np.arange(len(values))
    _, first, level, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    return np.where(counts[level] <= _COMMON * np.median(counts), first[level], np.arange(len(values)))


def _same_stretch(values: Floats) -> Ints:
    """Give each row the first row that ends the same stretch of changing values, which may be itself."""
    originals = np.arange(len(values))
    if len(values) > _STRETCH:
        hashes, width = pd.util.hash_array(values), 1
        while width < _STRETCH:
            later = hashes[width:] ^ hashes[width:] >> np.uint64(29)
            hashes = hashes[:-width] * np.uint64(0x9E3779B97F4A7C15) + later
            width *= 2
        changes = np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])
        starts = np.flatnonzero(changes[_STRETCH - 1 :] - changes[: 1 - _STRETCH] >= _FEWEST_CHANGES)
        stretch = pd.factorize(hashes[starts])[0]  # numbered in order of first appearance
        first = np.flatnonzero(np.diff(np.maximum.accumulate(stretch), prepend=-1))
        originals[starts + _STRETCH - 1] = starts[first[stretch]] + _STRETCH - 1
    return originals
