"""The one walk-forward loop: train at each cut on what was known by then, and run on to the next."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lablag._utils.workers import cluster_map

type Progress = Callable[[int, int, str], None]
"""A callback that gets the stages done, the number of stages, and the name of the one that starts now."""

type Task = tuple[int, bool]
"""The time up to which a model is trained, and whether it is the final one."""


class Strategy[Model, Run](ABC):
    """How one kind of model is trained, calibrated and run through a fold."""

    @abstractmethod
    def train(self, until: int, *, final: bool) -> Model:
        """Train on what was known by `until`. It needs no earlier fold."""

    def models(self, tasks: Sequence[Task], *, eager: bool) -> Iterator[Model]:
        """Train the models of a walk in turn or, on a cluster, all at once. `eager` promises that all will be used."""
        return cluster_map(partial(_train, self), tasks)

    def calibrate(self, model: Model) -> Model:
        """Give a trained model what the earlier folds have shown of its errors."""
        return model

    @abstractmethod
    def run(self, model: Model, cut: int, end: int, *, scored: bool) -> Run:
        """Run a model from its cut to the next, and keep its errors for the later folds."""


class WalkForward[Model, Run]:
    """One walk of a strategy through the data.

    A model is trained only when it is asked for, unless on a cluster or the walk is `eager`: sure to go to its end.
    The first of several `cuts` starts a warm-up fold, which only supplies errors, unless `warm_up` is off.
    """

    def __init__(
        self,
        strategy: Strategy[Model, Run],
        cuts: Sequence[int],
        until: int,
        progress: Progress | None = None,
        *,
        warm_up: bool = True,
        with_final_fit: bool = True,
        eager: bool = False,
    ) -> None:
        self._strategy, self._cuts, self._until, self._progress = strategy, cuts, until, progress or (lambda *_: None)
        self._first_scored = int(warm_up and len(cuts) > 1)
        tasks = [(cut, False) for cut in cuts] + [(until, True)] * with_final_fit
        self._models = map(strategy.calibrate, strategy.models(tasks, eager=eager))

    def folds(self, examine: Callable[[Model], None] | None = None) -> Iterator[Run]:
        """Run the folds in turn. `examine` sees each fold's model as training left it."""
        count = len(self._cuts)
        for fold, (cut, end) in enumerate(zip(self._cuts, [*self._cuts[1:], self._until], strict=True)):
            self._progress(fold, count + 1, f"Backtest fold {fold} of {count - 1}" if fold else "Warm-up fold")
            model = next(self._models)
            if examine:
                examine(model)
            yield self._strategy.run(model, cut, end, scored=fold >= self._first_scored)
            del model  # it is not held while the next is trained

    def final_fit(self) -> Model:
        """Give the model that is trained on everything, once all folds have run."""
        self._progress(len(self._cuts), len(self._cuts) + 1, "Final fit")
        return next(self._models)


def _train[Model, Run](strategy: Strategy[Model, Run], task: Task) -> Model:
    """Train one model of a walk, here or on a worker."""
    return strategy.train(task[0], final=task[1])
