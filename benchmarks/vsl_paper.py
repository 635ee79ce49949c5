"""The VSL-STGCN paper's comparison on suite cases, with its Table 5 settings, over five seeds. No lab feedback.

These cases have far fewer labels than the paper's. With `small-batches`, every model gets eight times the updates.
"""

import sys
import time

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from cases import suite
from joblib import Parallel, delayed
from vsl_peers import GCN, LSTM, SHAPE, STGCN

from lablag.models import VSLSTGCN, Ridge
from lablag.models.graph.network import GraphNetwork, squared_error
from lablag.models.training import Schedule, train
from lablag.selection import ShapPruner

CASES = ("debutanizer", "sulfur-so2", "turbine-nox", "eastman-purge")
STEPS, SEEDS = 16, 5


def size(tree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(eqx.filter(tree, eqx.is_inexact_array)))


def trial(name: str, seed: int, batch: int, rate: float) -> list[dict]:
    """Every model is trained on the same first 80% of the training results. Pruning validates on the rest."""
    case = suite()[name]
    table = (
        ((case.process - case.process[: case.cut].mean()) / case.process[: case.cut].std())
        .ffill()
        .fillna(0)
        .clip(-8, 8)
    )

    def windows(series: pd.Series) -> np.ndarray:
        steps = table.index.searchsorted(series.index, "right") - 1
        return table.to_numpy("f")[(steps[:, None] - np.arange(STEPS)[::-1]).clip(0)]

    known, truth = case.lab[: case.cut], case.truth.iloc[:: len(case.truth) // 2000 + 1]
    x, y, new, cut = windows(known), known.to_numpy(), windows(truth), len(known) - int(0.2 * len(known))
    rows = []

    def record(model: str, estimates: np.ndarray, parameters: int, seconds: float, tags: int = x.shape[2]) -> None:
        rmse = np.sqrt(np.mean((estimates - truth.to_numpy()) ** 2))
        rows.append(
            {"case": name, "model": model, "rmse": rmse, "parameters": parameters, "seconds": seconds, "tags": tags}
        )

    start, ends = time.perf_counter(), []

    class TimedPruner(ShapPruner):
        def _train_stage(self, *arguments, **options):
            stage = super()._train_stage(*arguments, **options)
            ends.append(time.perf_counter())
            return stage

    pruner = TimedPruner(VSLSTGCN("paper-pd", batch_size=batch, learning_rate=rate, random_state=seed)).fit(x, y)
    tags = [len(stage["tags"]) for stage in pruner.stages_]
    second = int((pruner.importances_ < pruner.threshold * pruner.importances_.max()).any())
    for title, place in (("v1", 0), ("v2", second), ("v3", tags.index(pruner.support_.sum()))):
        seconds = ends[-2 if title == "v3" else place] - start
        record(
            title,
            pruner.models_[place].predict(new),
            size(GraphNetwork.initial(STEPS, tags[place], **SHAPE, seed=0)),
            seconds,
            tags[place],
        )
    for kind in (STGCN, GCN, LSTM):
        start, data = time.perf_counter(), (x[:cut], (y[:cut] - y[:cut].mean()) / y[:cut].std())
        network = train(
            kind.initial(x[:cut], seed), squared_error, data, Schedule(200, batch, rate, validation_share=0.15), seed
        ).network
        seconds = time.perf_counter() - start
        record(
            kind.__name__,
            np.asarray(eqx.filter_jit(network)(new)) * y[:cut].std() + y[:cut].mean(),
            size(network.used),
            seconds,
        )
    record("Ridge", Ridge().fit(x[:cut], y[:cut]).predict(new), x[0].size + 1, 0.0)
    return rows


def main(batch: int, rate: float) -> None:
    table = pd.DataFrame(
        [
            row
            for rows in Parallel(-1)(delayed(trial)(name, seed, batch, rate) for name in CASES for seed in range(SEEDS))
            for row in rows
        ]
    )
    groups = table.groupby(["model", "case"], sort=False)
    errors = groups["rmse"].mean().unstack(sort=False)
    print(groups["rmse"].agg(lambda one: f"{one.mean():#.3g} ± {one.std():.2g}").unstack(sort=False).to_string())
    print("Of STGCN's RMSE:", np.exp(np.log(errors / errors.loc["STGCN"]).mean(axis=1)).round(2).to_dict())
    print(table.groupby("model", sort=False)[["parameters", "seconds", "tags"]].mean().round(1))


if __name__ == "__main__":
    main(*((32, 0.003) if sys.argv[1:] == ["small-batches"] else (256, 0.001)))
