"""A tracker as training left it: the model whose answer is shared out among the tags."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag.arrays import Floats, Ints
from lablag.attribution.shapley import Game
from lablag.engine.inputs import Inputs
from lablag.engine.ledger import Ledger
from lablag.engine.tracker import Tracker


def training_ledger(tracker: Tracker) -> Ledger:
    """A copy of as many rows as the state at the end of training rests on.

    A sensor of format 1 kept no such copy. If it has since forgotten those rows, its present state stands in.
    """
    ledger, stop = tracker.ledger, int(tracker.ledger["trained"].sum())
    stop = len(ledger) if ledger.dropped and stop < tracker.memory else stop
    start = max(stop - tracker.memory - 1, 0)
    return Ledger({name: column[start:stop].copy() for name, column in ledger.arrays.items()}, ledger.dropped + start)


@dataclass(frozen=True)
class Reference:
    tracker: Tracker
    inputs: Inputs

    @classmethod
    def of(cls, tracker: Tracker, ledger: Ledger, inputs: Inputs) -> Self:
        """Members cache what they work out from a ledger, so it has copies of its own."""
        return cls(replace(tracker, ledger=ledger, members=copy.deepcopy(tracker.members)), inputs)

    @property
    def windows(self) -> list[Floats]:
        """Of the latest training results, through each view."""
        return [self.tracker.ledger[f"window {place}"][1:] for place in range(len(self.tracker.views))]

    @property
    def owners(self) -> list[Ints]:
        return [self.inputs.channels.tag[list(view.channels)] for view in self.tracker.views]

    def game(self, time: int) -> Game:
        """The estimate at that time had no result come since training. Each tag's baseline is its mean window."""

        def model(windows: list[Floats]) -> Floats:
            count = len(windows[0])
            return self.tracker.unlimited(windows, np.full(count, time), np.full(count, len(self.tracker.ledger) - 1))

        return Game(model, [one.mean(axis=0) for one in self.windows], self.owners, len(self.inputs.tags))
