"""A Student-t mixture as a member: each mode's regression takes in every result, and a bias update does the rest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lablag.arrays import Floats, Ints
from lablag.engine.ledger import Ledger, state_before
from lablag.engine.members import CorrectedModel

if TYPE_CHECKING:
    from lablag.models.mixture.predictor import MixturePredictor


@dataclass
class ModalModel(CorrectedModel):
    predictor: "MixturePredictor"

    def first_row(self) -> dict[str, Any]:
        own = {f"{self.name} {part}": value for part, value in self.predictor.regressions._asdict().items()}
        return super().first_row() | own

    def _predict(self, ledger: Ledger, windows: Floats, states: Ints) -> Floats:
        return self.predictor.predict_with(self.inputs(ledger, windows, states), ledger[f"{self.name} gains"][states])

    def absorb(self, ledger: Ledger, rows: slice) -> None:
        first = self.predictor.regressions
        columns = [ledger[f"{self.name} {part}"] for part in first._fields]
        windows = self.inputs(ledger, ledger[f"window {self.view}"][rows], state_before(ledger, rows))
        news = np.where(ledger["wild"][rows] | ledger["trained"][rows], np.nan, ledger["value"][rows])
        states = self.predictor.absorb(type(first)(*(column[rows.start - 1] for column in columns)), windows, news)
        for column, values in zip(columns, zip(*states, strict=True), strict=True):
            column[rows] = values
        super().absorb(ledger, rows)
