"""Shapley values of groups of inputs, such as all the lags of one tag. An absent group stands at its baseline.

The shap library's explainers give the same values, but take seconds to import and compile, which no report should.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Game:
    """A model of several arrays (rows, ..., channels), each with a baseline and a player for each channel."""

    model: Callable[[list[Floats]], Floats]
    baselines: Sequence[Floats]
    owners: Sequence[Ints]
    players: int

    def shapley(self, inputs: Sequence[Floats], evaluations: int) -> tuple[Floats, float]:
        """(rows, players), and the value at the baseline. Together they add up to the model's value for each row.

        They are exact if `evaluations` a row cover every coalition. Otherwise orders of players are drawn, each with
        its reverse, which is exact unless three or more interact.
        """
        active = np.unique(np.concatenate(self.owners))
        members, weights = (
            _every_coalition(len(active)) if 2 ** len(active) <= evaluations else _some_orders(len(active), evaluations)
        )
        present = np.zeros((len(members), self.players), bool)
        present[:, active] = members
        count, values = len(inputs[0]), []
        for start in range(0, count * len(present), _ROWS_AT_ONCE):
            rows, coalitions = np.divmod(
                np.arange(start, min(start + _ROWS_AT_ONCE, count * len(present))), len(present)
            )
            parts = zip(inputs, self.baselines, self.owners, strict=True)
            values.append(
                self.model(
                    [_mixed(own[rows], baseline, present[coalitions][:, owners]) for own, baseline, owners in parts]
                )
            )
        table, shares = np.concatenate(values).reshape(count, -1), np.zeros((count, self.players))
        shares[:, active] = (table - table[:, :1]) @ weights
        # What is left of an unused player's terms is rounding.
        shares[np.abs(shares) < 1e-13 * np.abs(table).max()] = 0
        return shares, float(table[0, 0])

    def with_player_at(self, inputs: Sequence[Floats], player: int, settings: Sequence[Floats]) -> Floats:
        """The model's value for each row, with one player's channels taken from `settings`."""
        parts = zip(inputs, settings, self.owners, strict=True)
        return self.model([np.where(owners == player, setting, own) for own, setting, owners in parts])


def _mixed(own: Floats, baseline: Floats, present: Flags) -> Floats:
    return np.where(present.reshape(len(own), *[1] * (own.ndim - 2), -1), own, baseline)


def _every_coalition(count: int) -> tuple[Flags, Floats]:
    """Who is in each, the empty one first, and its weight in each player's value: the VSL-STGCN paper's Eq. 10."""
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    by_others = np.array([1 / (count * comb(count - 1, others)) for others in range(count)])
    return members, np.where(members, 1, -1) * by_others[members.sum(axis=1, keepdims=True) - members]


def _some_orders(count: int, evaluations: int) -> tuple[Flags, Floats]:
    random = np.random.default_rng(0)
    turns = np.array([random.permutation(count) for _ in range(max(evaluations // (2 * count + 2), 1))])
    turns, sizes = np.vstack([turns, count - 1 - turns])[:, None], np.arange(count + 1)[:, None]
    weights = (turns + 1 == sizes) * 1.0 - (turns == sizes)
    return (turns < sizes).reshape(-1, count), weights.reshape(-1, count) / len(turns)
