"""A declared spectrum: its columns, its preprocessing, and the statistics T² and Q that tell an unusual one."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

import numpy as np
lazy from scipy.signal import savgol_filter
lazy from scipy.stats import zscore

from lablag._utils.arrays import Floats, Ints, evenly
from lablag._utils.components import principal_components
from lablag._utils.errors import InputError, suggest
from lablag.storage.stored import Stored
from lablag.timeline.readings import Tag
from lablag.timeline.windows import History

_FEWEST_COLUMNS = 8
_MOST_COMPONENTS, _MOST_STEPS = 20, 4000
_WINDOW_SHARE, _LEAST_WINDOW = 1 / 30, 5  # of the Savitzky-Golay filter, which fits a parabola


def spectrum_columns(tags: Sequence[Tag], patterns: Sequence[str]) -> list[str]:
    """Name the columns that ranges such as FIRST..LAST, patterns such as nir_* or plain names pick, in their order."""
    names, chosen = [tag.name for tag in tags], set()
    for text in patterns:
        ends = [end.strip() for end in text.split("..")]
        if len(ends) == 2 and set(ends) <= set(names):
            first, last = sorted(map(names.index, ends))
            chosen.update(names[first : last + 1])
        elif found := [name for name in names if name == text or fnmatchcase(name, text)]:
            chosen.update(found)
        else:
            absent = next((end for end in ends if end not in names), text)
            raise InputError(f"Option 'spectrum': no column matches {absent!r}. {suggest(absent, names)}")
    for tag in tags:
        if tag.name in chosen and tag.levels:
            raise InputError(f"Option 'spectrum': {tag.name!r} holds text, so it is no wavelength. Leave it out.")
    if patterns and len(chosen) < _FEWEST_COLUMNS:
        raise InputError(
            f"Option 'spectrum' names {len(chosen)} column(s), and a spectrum has at least {_FEWEST_COLUMNS}."
        )
    return [name for name in names if name in chosen]


def preprocessed(readings: Floats, columns: Ints, steps: Sequence[str]) -> Floats:
    """Give readings (rows, tags) in which the spectrum's `columns` have gone through the `steps`."""
    if not steps:
        return readings
    readings, spectra = readings.copy(), readings[:, columns].astype(float)
    for step in steps:
        if step == "snv":
            varies = np.fmin.reduce(spectra, axis=1) < np.fmax.reduce(spectra, axis=1)
            if varies.any():
                spectra[varies] = zscore(spectra[varies], axis=1, nan_policy="omit")
            spectra[~varies] = np.nan
        else:
            window = max(int(len(columns) * _WINDOW_SHARE), _LEAST_WINDOW) // 2 * 2 + 1
            spectra = savgol_filter(spectra, window, 2, deriv=1 + (step == "second-derivative"), mode="nearest")
    readings[:, columns] = spectra
    return readings


@dataclass(frozen=True)
class SpectrumModel(Stored, type_id="spectrum-model"):
    """The principal components of a spectrum's scaled channels."""

    channels: Ints
    mean: Floats
    weights: Floats  # (channels, components)
    loadings: Floats
    noise: Floats  # each channel's variance about the components

    @classmethod
    def learn(cls, history: History, channels: Ints) -> Self:
        """Learn the components from the steps at which most tags were working."""
        steps = np.flatnonzero(history.steps.working)
        spectra = history.steps.values[steps[evenly(len(steps), _MOST_STEPS)]][:, channels].astype(float)
        weights, loadings = principal_components(spectra, min(_MOST_COMPONENTS, len(channels) // 2))
        centred = spectra - spectra.mean(axis=0)
        noise = (centred - centred @ weights @ loadings.T).var(axis=0)
        return cls(channels, spectra.mean(axis=0), weights, loadings, noise + 0.1 * np.median(noise) + 1e-9)

    def statistics(self, values: Floats) -> Floats:
        """Give each step's Hotelling T², within the components, and its Q, the mean squared residual outside them."""
        centred = values[:, self.channels] - self.mean
        scores = centred @ self.weights
        return np.column_stack(
            [np.vecdot(scores, scores), ((centred - scores @ self.loadings.T) ** 2 / self.noise).mean(axis=1)]
        )
