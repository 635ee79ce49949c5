"""How well VSL-STGCN's learned graph recovers true links, beside correlation, and how it varies by seed."""

from itertools import combinations

import numpy as np
from sklearn.metrics import roc_auc_score

from lablag.models import VSLSTGCN
from lablag.models.graph.estimator import strongest_links

TAGS, ROWS, STEPS = 12, 3000, 16
OFF_DIAGONAL = ~np.eye(TAGS, dtype=bool)


def plant(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Windows, a quality that depends on the last four tags, and links[receiver, source], each with a step's delay."""
    random, gains = np.random.default_rng(seed), np.zeros((TAGS, TAGS))
    for receiver in range(2, TAGS):
        sources = random.choice(receiver, 1 + receiver % 2, replace=False)
        gains[receiver, sources] = random.choice([-1, 1], len(sources)) * random.uniform(0.25, 0.45, len(sources))
    series = random.normal(size=(ROWS + STEPS, TAGS))
    for row in range(1, len(series)):
        series[row] += 0.7 * series[row - 1] + 3 * gains @ np.tanh(series[row - 1] / 3)
    windows = np.lib.stride_tricks.sliding_window_view(series / series.std(axis=0), STEPS, axis=0).transpose(0, 2, 1)
    last = windows[:, -2, -4:]
    return (
        windows,
        last[:, 0] * last[:, 1] + np.tanh(last[:, 2]) + last[:, 3] + 0.1 * random.normal(size=len(last)),
        gains != 0,
    )


def main() -> None:
    rows = []
    for seed in range(3):
        windows, y, links = plant(seed)
        graphs = [VSLSTGCN(linear_start=False, random_state=start).fit(windows, y).adjacency_ for start in range(5)]
        either, correlation = (links | links.T)[OFF_DIAGONAL], np.abs(np.corrcoef(windows[:, -1].T))
        edges = [strongest_links(graph) for graph in graphs]
        rows.append(
            [
                np.mean([roc_auc_score(links[OFF_DIAGONAL], graph[OFF_DIAGONAL]) for graph in graphs]),
                np.mean([roc_auc_score(either, (graph + graph.T)[OFF_DIAGONAL]) for graph in graphs]),
                roc_auc_score(either, correlation[OFF_DIAGONAL]),
                np.mean([(one & other).sum() / one.sum() for one, other in combinations(edges, 2)]),
                edges[0].sum() / OFF_DIAGONAL.sum(),
                (np.mean(edges, axis=0) >= 0.8).sum(),
            ]
        )
    titles = (
        "AUC with direction",
        "AUC without",
        "AUC of correlation",
        "Edges shared by two seeds",
        "By chance",
        "Stable edges",
    )
    for title, values in zip(titles, np.array(rows).T, strict=True):
        print(f"{title}: {values.mean():.2f} ({values.min():.2f} to {values.max():.2f})")


if __name__ == "__main__":
    main()
