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
    """A cooperative game for Shapley values, whose players are groups of a model's input channels.

    The model takes several arrays (rows, ..., channels). Each has a baseline, and `owners` gives each channel's player.
    """

    model: Callable[[list[Floats]], Floats]
    baselines: Sequence[Floats]
    owners: Sequence[Ints]
    players: int

    def shapley(self, inputs: Sequence[Floats], evaluations: int) -> tuple[Floats, float]:
        """Give the Shapley values (rows, players) and the value at the baseline, which add up to the model's output.

        They are exact if `evaluations` for each row cover every coalition. Otherwise permutations of the players are
        drawn, each with its reverse, which is exact unless three or more interact.
        """
        active = np.unique(np.concatenate(self.owners))
        members, weights = (
            _all_coalitions(len(active))
            if 2 ** len(active) <= evaluations
            else _sampled_coalitions(len(active), evaluations)
        )
        present = np.zeros((len(members), self.players), bool)
        present[:, active] = members
        count, values = len(inputs[0]), []
        total = count * len(present)
        for start in range(0, total, _ROWS_AT_ONCE):
            rows, coalitions = np.divmod(np.arange(start, min(start + _ROWS_AT_ONCE, total)), len(present))
            parts = zip(inputs, self.baselines, self.owners, strict=True)
            masked = [_masked(actual[rows], base, present[coalitions][:, owners]) for actual, base, owners in parts]
            values.append(self.model(masked))
        table, shares = np.concatenate(values).reshape(count, -1), np.zeros((count, self.players))
        shares[:, active] = (table - table[:, :1]) @ weights
        # What is left of an unused player's terms is rounding.
        shares[np.abs(shares) < 1e-13 * np.abs(table).max()] = 0
        return shares, float(table[0, 0])

    def with_player_at(self, inputs: Sequence[Floats], player: int, settings: Sequence[Floats]) -> Floats:
        """Evaluate the model for each row, with one player's channels taken from `settings`."""
        parts = zip(inputs, settings, self.owners, strict=True)
        return self.model([np.where(owners == player, setting, actual) for actual, setting, owners in parts])


def _masked(actual: Floats, baseline: Floats, present: Flags) -> Floats:
    """Replace the channels of absent players by their baseline."""
    return np.where(present.reshape(len(actual), *[1] * (actual.ndim - 2), -1), actual, baseline)


def _all_coalitions(count: int) -> tuple[Flags, Floats]:
    """List every coalition, the empty one first, with its weight in each Shapley value (VSL-STGCN paper, Eq. 10)."""
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    by_others = np.array([1 / (count * comb(count - 1, others)) for others in range(count)])
    return members, np.where(members, 1, -1) * by_others[members.sum(axis=1, keepdims=True) - members]


def _sampled_coalitions(count: int, evaluations: int) -> tuple[Flags, Floats]:
    """List the coalitions along random permutations and their reverses, with their weights in each Shapley value."""
    random = np.random.default_rng(0)
    ranks = np.array([random.permutation(count) for _ in range(max(evaluations // (2 * count + 2), 1))])
    ranks, sizes = np.vstack([ranks, count - 1 - ranks])[:, None], np.arange(count + 1)[:, None]
    weights = (ranks + 1 == sizes) * 1.0 - (ranks == sizes)
    return (ranks < sizes).reshape(-1, count), weights.reshape(-1, count) / len(ranks)
