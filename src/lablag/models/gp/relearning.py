"""Learn a Gaussian process's hyperparameters again as results arrive.

A relearning starts from the results as they stand at a fixed count, and takes effect a fixed number later. So a replay
gives the same estimates, whether the work was done meanwhile in the background or only when it was needed.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from lablag._utils.arrays import Floats
from lablag._utils.threads import one_blas_thread
from lablag.models.gp.kernel import Kernel
from lablag.models.gp.warp import Warp
from lablag.storage.stored import STATE, Stored
lazy from lablag.models.gp.learning import learn_process

TAKES_EFFECT_AFTER = 4  # results
_LEAST_APART, _ENOUGH = 16, 384  # results; settings that rest on so many gain nothing from more
_MOST_STEPS, _DECIMALS = 40, 4
_BACKGROUND = ThreadPoolExecutor(1, "lablag-relearning")  # one, so that a plant's sensors leave the live steps a core


def next_relearning(count: int) -> int:
    """Give the count of results at which to relearn next, which is half as many again, or 0 for never."""
    return count + max(count // 2, _LEAST_APART) if count < _ENOUGH else 0


@dataclass(frozen=True)
class Generation(Stored, type_id="gp-generation"):
    """The hyperparameters that hold from one row of the feedback on."""

    first_row: int
    kernel: Kernel
    warp: Warp


@dataclass(frozen=True)
class PendingRelearning(Stored, type_id="gp-pending-relearning"):
    """The results that a relearning started from, which no later correction changes."""

    first_row: int
    windows: Floats
    times: Floats
    values: Floats


@dataclass
class Relearner(Stored, type_id="gp-relearner"):
    """Keeps the hyperparameters that have been relearned in service, and the relearning that is under way."""

    settings: dict[str, Any]  # as `learn_process` takes them
    generations: list[Generation] = field(default_factory=list, metadata=STATE)
    pending: PendingRelearning | None = field(default=None, metadata=STATE)
    _work: Future[Generation] | None = field(default=None, init=False, repr=False, compare=False)

    def work_in_background(self) -> None:
        """Begin the pending work in another thread, so that the step at which it takes effect need not wait."""
        if self.pending and not self._work:
            self._work = _BACKGROUND.submit(self._learn, self.pending)

    def finish_by(self, row: int) -> None:
        """Finish a relearning that takes effect by this row. Work that is still queued is done here."""
        if self.pending and self.pending.first_row <= row:
            work = None if self._work is None or self._work.cancel() else self._work
            self.generations.append(work.result() if work else self._learn(self.pending))
            self.pending = self._work = None

    def forget_before(self, row: int) -> None:
        """Drop the generations that were replaced before this row."""
        while len(self.generations) > 1 and self.generations[1].first_row <= row:
            del self.generations[0]

    def _learn(self, data: PendingRelearning) -> Generation:
        settings: dict[str, Any] = self.settings | {"steps": min(self.settings["steps"], _MOST_STEPS)}
        # The size of a block may change a last bit of the data, which learning would amplify, so that is rounded off.
        windows, values = data.windows.astype(float).round(_DECIMALS), data.values.round(_DECIMALS + 2)
        with one_blas_thread(with_scipy=True):
            learned = learn_process(windows, data.times, values, **settings)
        return Generation(data.first_row, learned.kernel, learned.warp)
