"""The VSL-STGCN paper's Tables 3 and 6: its networks at their full size, on cases with its numbers of labels."""

import time

import equinox as eqx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from benchmarks.arguments import command_line
from benchmarks.cases import EXPORTS, suite
from benchmarks.vsl_stgcn.peers import GCN, LSTM, STGCN, full_network, parameters
from lablag.models import VSLSTGCN, Ridge
from lablag.models.graph.estimator import PRESETS, training_schedule
from lablag.models.graph.network import squared_error
from lablag.models.training import train
from lablag.plants import simulate_shift
from lablag.plants.shift import LAB_NOISE
from lablag.selection import ShapPruner

STEPS = 16
MOST_EPOCHS = 2000  # the paper stops at 200; here a network trains until its validation loss stops falling
SPLITS = {"paper-hlt": (3000, 500, 500), "paper-pd": (7000, 2500, 500)}  # training, validation and test rows
PAPER_SIZES = {
    ("paper-hlt", 26): {"v1": 15_638, "STGCN": 7091, "GCN": 1253, "LSTM": 745},
    ("paper-hlt", 13): {"v2": 12_445},
    ("paper-hlt", 11): {"v3": 9114},
    ("paper-pd", 20): {"v1": 14_442, "STGCN": 5898, "GCN": 1135, "LSTM": 697},
    ("paper-pd", 14): {"v2": 11_507},
}
PEERS = {kind.__name__: kind for kind in (STGCN, GCN, LSTM)}


def shift() -> tuple[pd.DataFrame, pd.Series]:
    plant = simulate_shift(15, faults=False)
    return plant.process, plant.truth["CO"] * np.exp(np.random.default_rng(0).normal(0, LAB_NOISE, len(plant.truth)))


def eastman() -> tuple[pd.DataFrame, pd.Series]:
    process = suite()["eastman-purge"].process
    return process.drop(columns=["XMEAS18", "XMEAS19", "XMV9"]), process["XMEAS18"]


def sulfur() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(EXPORTS / "SRU_data.txt", sep=r"\s+")
    return table.iloc[:, :5], table.iloc[:, 6]


def turbine() -> tuple[pd.DataFrame, pd.Series]:
    case = suite()["turbine-nox"]
    return case.process.loc[case.truth.index], case.truth


CASES = {
    "shift": (shift, "paper-hlt"),
    "eastman-stripper": (eastman, "paper-hlt"),
    "sulfur-so2": (sulfur, "paper-pd"),
    "turbine-nox": (turbine, "paper-pd"),
}


def print_sizes() -> None:
    for (preset, tags), listed in PAPER_SIZES.items():
        windows = np.random.default_rng(0).normal(size=(30, STEPS, tags))
        for model, paper in listed.items():
            peer = model in PEERS and PEERS[model].initial(windows, PRESETS[preset], 0)
            own = parameters(peer.used if peer else full_network(STEPS, tags, PRESETS[preset]))
            print(f"{preset}, {tags} tags, {model}: {own:,} parameters beside {paper:,} ({own / paper - 1:+.1%})")


def trial(name: str, seed: int) -> list[dict]:
    """Every model is trained on the same rows. Only pruning uses the validation rows, to choose v3."""
    load, preset = CASES[name]
    (process, target), (cut, held, tested) = load(), SPLITS[preset]
    table = ((process - process.iloc[:cut].mean()) / process.iloc[:cut].std()).clip(-8, 8).to_numpy("f")
    rows, known = np.arange(cut + held + tested), cut + held
    x, y = table[(rows[:, None] - np.arange(STEPS)[::-1]).clip(0)], target.to_numpy()[rows]
    settings, scores = PRESETS[preset] | {"epochs": MOST_EPOCHS}, []

    def record(model: str, estimates: np.ndarray, seconds: float, epochs: int, tags: int = x.shape[2]) -> None:
        measures = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
        found = {title: measure(y[known:], estimates) for title, measure in measures.items()}
        scores.append({"case": name, "seed": seed, "model": model, "seconds": seconds, "epochs": epochs, "tags": tags})
        scores[-1] |= found

    start, ends = time.perf_counter(), []

    class TimedPruner(ShapPruner):
        def _train_stage(self, earlier, *arguments, last=False):
            stage = earlier if last else super()._train_stage(earlier, *arguments)  # no refit on the validation rows
            ends.append(time.perf_counter())
            return stage

    model = VSLSTGCN(preset, epochs=MOST_EPOCHS, random_state=seed)
    pruner = TimedPruner(model, validation_share=(held + 0.5) / known).fit(x[:known], y[:known])
    tags = [len(stage["tags"]) for stage in pruner.stages_]
    second = int((pruner.importances_ < pruner.threshold * pruner.importances_.max()).any())
    for title, place in (("v1", 0), ("v2", second), ("v3", tags.index(pruner.support_.sum()))):
        stage, seconds = pruner.models_[place], ends[-1 if title == "v3" else place] - start
        record(title, stage.predict(x[known:]), seconds, len(stage.diagnostics_["curves"]["training"]), tags[place])
    mean, scale = y[:cut].mean(), y[:cut].std()
    for title, kind in PEERS.items():
        start, data = time.perf_counter(), (x[:cut], (y[:cut] - mean) / scale)
        trained = train(kind.initial(x[:cut], settings, seed), squared_error, data, training_schedule(settings), seed)
        estimates = np.asarray(eqx.filter_jit(trained.network)(x[known:])) * scale + mean
        record(title, estimates, time.perf_counter() - start, len(trained.training))
    for title, other in (("Default preset", VSLSTGCN(random_state=seed)), ("Ridge", Ridge())):
        start = time.perf_counter()
        record(title, other.fit(x[:cut], y[:cut]).predict(x[known:]), time.perf_counter() - start, 0)
    return scores


def print_tables(table: pd.DataFrame) -> None:
    groups = table.groupby(["model", "case"], sort=False)
    print(groups["rmse"].agg(lambda one: f"{one.mean():#.3g} ± {one.std():.2g}").unstack(sort=False).to_string())
    for measure in ("rmse", "mae"):
        means = groups[measure].mean().unstack(sort=False)
        print(f"Of STGCN's {measure}:", np.exp(np.log(means / means.loc["STGCN"]).mean(axis=1)).round(3).to_dict())
    for measure in ("r2", "tags", "epochs", "seconds"):
        print(measure, groups[measure].mean().unstack(sort=False).round(3).to_string(), sep="\n")
    print("The most epochs:", table["epochs"].max())


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", help="a file that gets each trial's scores as soon as it ends")
    options, scores = parser.parse_args(), []
    print_sizes()
    trials = [delayed(trial)(name, seed) for name in options.case for seed in range(options.seeds)]
    for found in Parallel(options.jobs, return_as="generator_unordered")(trials):
        scores += found
        if options.csv:
            pd.DataFrame(scores).to_csv(options.csv, index=False)
    print_tables(pd.DataFrame(scores))


if __name__ == "__main__":
    main()
