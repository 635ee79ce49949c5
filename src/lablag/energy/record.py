"""What a plant's record shows by itself: energy for each tonne by block, and how well mass balances close."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Times
from lablag.flowsheet.accounts import DutyRates, duty_block_matrix, mass_balances
from lablag.flowsheet.description import Flowsheet
from lablag.storage.stored import Stored
from lablag.timeline.readings import Readings

_MOST_POINTS = 400
_IDLE = 0.2  # of the usual production; energy for each tonne means nothing below this


@dataclass(frozen=True)
class EnergyRecord(Stored, type_id="energy-record", version=2):
    """The measured energy intensity and mass imbalance of each block over the training period, for the report."""

    times: Times  # the end of each segment of the record
    intensity: Floats  # (segments, blocks): GJ of fuel for a tonne of product
    imbalance: dict[str, Floats]  # for each block whose flows are all measured: in less out, as a share of in
    means: dict[str, float]  # of each duty and flow while the plant ran; empty in a sensor of an early release

    @classmethod
    def of(cls, steps: Readings, sheet: Flowsheet) -> Self:
        """Summarise the steps in segments of equal length, each by its medians so that spikes do not count."""
        segment = np.arange(len(steps)) // -(-len(steps) // _MOST_POINTS)
        medians = pd.DataFrame(steps.values, columns=steps.names).groupby(segment).median()
        tonnes = medians[sheet.product] * (sheet.streams[sheet.production].tonnes_an_hour or 0)
        running = (tonnes > _IDLE * tonnes.median()).to_numpy()
        fuel = (medians[list(sheet.duties)].to_numpy() * DutyRates.of(sheet).energy) @ duty_block_matrix(sheet)
        imbalance = {}
        for block, terms in mass_balances(sheet).items():
            flows = medians[list(terms)] * list(terms.values())
            inflow = flows.clip(0).sum(axis=1)
            imbalance[block] = (flows.sum(axis=1, skipna=False) / inflow.where(running & (inflow > 0))).to_numpy()
        ends = steps.times[np.diff(segment, append=-1) != 0]
        flow_tags = [stream.flow.tag for stream in sheet.streams.values() if stream.flow]
        means = {tag: float(medians[tag][running].mean()) for tag in (*sheet.duties, *flow_tags)}
        return cls(ends, fuel / tonnes.where(running).to_numpy()[:, None], imbalance, means)
