"""What the coefficient sheet and the test vectors need to know of a compact sensor."""

from typing import Protocol

import pandas as pd

from lablag._utils.arrays import Floats, Ints
from lablag.control.block.function_block import FunctionBlock
from lablag.control.terms import Term
from lablag.results import ExportResult
from lablag.sensor import SoftSensor
from lablag.timeline.results import LabResults


class Exported(Protocol):
    """The parts of a `Compact` that its files are written from. That class describes each."""

    @property
    def sensor(self) -> SoftSensor: ...
    @property
    def found(self) -> ExportResult: ...
    @property
    def target(self) -> str: ...
    @property
    def period_s(self) -> float: ...
    @property
    def terms(self) -> tuple[Term, ...]: ...
    @property
    def derived(self) -> tuple[Term, ...]: ...
    @property
    def logged(self) -> bool: ...
    @property
    def step(self) -> int: ...
    @property
    def block(self) -> FunctionBlock: ...
    @property
    def cold_start(self) -> int: ...
    def outputs(self, times: Ints, inputs: Floats, results: LabResults) -> pd.DataFrame: ...
