"""What the fit of one fold leaves to that of the next, which knows more and so may start from it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Floats

_LEAST_SHARED = 0.8  # of a process's inputs, which the one before must have had too
_HOPELESS = 0.9  # a challenger's mean square error, over that with one mode


@dataclass
class HeadStart:
    """One target's latest hyperparameters, and the challengers that have just lost by far, by their members' names."""

    _processes: dict[str, tuple[Hashable, list[str], dict[str, Floats]]] = field(default_factory=dict)
    _hopeless: set[str] = field(default_factory=set)

    def hyperparameters(self, member: str, setting: Hashable, inputs: list[str]) -> dict[str, Floats] | None:
        """Give a process's latest hyperparameters for these inputs, if it had most of them and the same `setting`."""
        if member not in self._processes:
            return None
        earlier_setting, earlier_inputs, learned = self._processes[member]
        relevances = dict(zip(earlier_inputs, learned["tag"].tolist(), strict=True))
        if setting != earlier_setting or np.mean([name in relevances for name in inputs]) < _LEAST_SHARED:
            return None
        return learned | {"tag": np.array([relevances.get(name, 0.0) for name in inputs])}

    def keep_hyperparameters(
        self, member: str, setting: Hashable, inputs: list[str], learned: dict[str, Floats]
    ) -> None:
        """Keep what a process has just learned. `setting` is all but its inputs that gives them their meaning."""
        self._processes[member] = setting, inputs, learned

    def sits_out(self, challenger: str) -> bool:
        """Tell whether a challenger lost by far in the fold before. It then misses this fold, and only this one."""
        was_hopeless = challenger in self._hopeless
        self._hopeless.discard(challenger)
        return was_hopeless

    def keep_trial(self, challenger: str, error_ratio: float) -> None:
        """Keep how a challenger has just done."""
        if error_ratio >= _HOPELESS:
            self._hopeless.add(challenger)
