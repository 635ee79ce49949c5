"""A Student-t mixture as a member: each mode's regression takes in every result, and a bias update does the rest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.engine.feedback import FeedbackState, state_before
from lablag.engine.members import CorrectedModel

if TYPE_CHECKING:
    from lablag.models.mixture.predictor import MixturePredictor


@dataclass
class ModalModel(CorrectedModel, type_id="modal-model"):
    predictor: "MixturePredictor"

    def first_row(self) -> dict[str, Any]:
        own = {f"{self.name} {part}": value for part, value in self.predictor.regressions._asdict().items()}
        return super().first_row() | own

    def _predict(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        return self.predictor.predict_with(
            self.inputs(feedback, windows, states), feedback[f"{self.name} gains"][states]
        )

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        first = self.predictor.regressions
        columns = [feedback[f"{self.name} {part}"] for part in first._fields]
        windows = self.inputs(feedback, feedback[f"window {self.lag_spec}"][rows], state_before(feedback, rows))
        news = np.where(feedback["wild"][rows] | feedback["trained"][rows], np.nan, feedback["value"][rows])
        states = self.predictor.absorb(type(first)(*(column[rows.start - 1] for column in columns)), windows, news)
        for column, values in zip(columns, zip(*states, strict=True), strict=True):
            column[rows] = values
        super().absorb(feedback, rows)
