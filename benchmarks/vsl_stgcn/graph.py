"""How well VSL-STGCN's default graph and the paper's learned one recover true links, beside correlation.

The dependence measure was developed on random plants with seeds from 100 on. No seed here was used for that, and
neither was the shift plant.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import lablag
from benchmarks.arguments import command_line
from lablag.models import VSLSTGCN
from lablag.plants import simulate_shift

STEPS, SEEDS = 16, 3
Plant = tuple[np.ndarray, np.ndarray, np.ndarray]  # windows, a quality, and links[receiver, source]


def windowed(series: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(series, STEPS, axis=0).transpose(0, 2, 1)


def random_plant(seed: int, tags: int = 12, rows: int = 3000, longest_delay: int = 1, noise: float = 0) -> Plant:
    """Tags that follow one or two others through a saturating gain, and a quality that depends on the last four."""
    random, gains = np.random.default_rng(seed), np.zeros((tags, tags))
    for receiver in range(2, tags):
        sources = random.choice(receiver, 1 + receiver % 2, replace=False)
        gains[receiver, sources] = random.choice([-1, 1], len(sources)) * random.uniform(0.25, 0.45, len(sources))
    series, delays = random.normal(size=(rows + STEPS, tags)), random.integers(1, longest_delay + 1, gains.shape)
    for row in range(longest_delay, len(series)):
        series[row] += 0.7 * series[row - 1] + 3 * (gains * np.tanh(series[row - delays, range(tags)] / 3)).sum(axis=1)
    windows = windowed(series / series.std(axis=0) + noise * random.normal(size=series.shape))
    last = windows[:, -2, -4:]
    quality = last[:, 0] * last[:, 1] + np.tanh(last[:, 2]) + last[:, 3] + 0.1 * random.normal(size=len(last))
    return windows, quality, gains != 0


def link_matrix(links: tuple[tuple[str, str], ...], tags: list[str]) -> np.ndarray:
    return np.array([[(source, receiver) in links for source in tags] for receiver in tags])


def shift_plant(seed: int, every: int = 1) -> Plant:
    plant = simulate_shift(11 * every, seed, faults=False)
    quality = plant.truth["CO"].to_numpy()[::every][STEPS - 1 :]
    return windowed(plant.process.to_numpy()[::every]), quality, link_matrix(plant.links, list(plant.process))


PLANTS = {
    "12 tags, 3,000 rows": random_plant,
    "12 tags, 300 rows": partial(random_plant, rows=300),
    "26 tags, dead times up to 10 steps, meter noise 0.3": partial(random_plant, tags=26, longest_delay=10, noise=0.3),
    "shift, 11 days": shift_plant,
    "shift, read hourly": partial(shift_plant, every=12),
}


def auc(links: np.ndarray, graph: np.ndarray) -> float:
    between = ~np.eye(len(links), dtype=bool)
    return roc_auc_score(links[between], graph[between])


def described_scores(links: np.ndarray, graph: dict) -> dict[str, float]:
    edges = tuple(np.array(graph["edges"]).T)
    return {"Arrows that are true": links[edges].mean(), "True links drawn": links[edges].sum() / links.sum()}


def scores() -> Iterator[dict]:
    for title, make in PLANTS.items():
        for seed in range(SEEDS):
            windows, quality, links = make(seed)
            default = VSLSTGCN(epochs=0).fit(windows, quality)  # training does not change its graph
            learned = VSLSTGCN(graph="learned", linear_start=False, random_state=seed).fit(windows, quality)
            yield {
                "plant": title,
                "Default": auc(links, default.adjacency_),
                "Learned": auc(links, learned.adjacency_),
                "Correlation": auc(links, np.abs(np.corrcoef(windows[:, -1].T))),
                **described_scores(links, default.diagnostics_["graph"]),
            }
    for seed in range(SEEDS):
        plant = simulate_shift(30, seed)
        sensor = lablag.SoftSensor("CO", "1h", method="vsl-stgcn", folds=1, model={"epochs": 0})
        learned = sensor.fit(plant.process, plant.lab).fitted.backtests[0].diagnostics["vsl-stgcn"]
        links = link_matrix(plant.links, learned["inputs"])
        default = auc(links, np.array(learned["graph"]["adjacency"]))
        yield {"plant": "shift with faults, by fit", "Default": default, **described_scores(links, learned["graph"])}


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    groups = pd.DataFrame(scores()).groupby("plant", sort=False)
    print(groups.mean().assign(**{"Default's lowest": groups["Default"].min()}).round(2).to_string())
