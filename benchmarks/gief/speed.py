"""Mutual information for every column, beside scikit-learn and ennemi: same estimator, all rows, all cores."""

import time
from collections.abc import Callable
from functools import partial

import ennemi
import numpy as np
from sklearn.feature_selection import mutual_info_regression

from benchmarks.arguments import command_line
from lablag.information import mutual_information_scores

SIZES = [(300, 40), (3000, 200), (50_000, 20), (1_000_000, 2)]
LARGEST_FOR_ENNEMI = 50_000  # rows; it needs minutes for a million


def timed(work: Callable[[], np.ndarray], repeats: int) -> tuple[float, np.ndarray]:
    """The best time, and the scores."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        scores = np.ravel(work())
        times.append(time.perf_counter() - start)
    return min(times), scores


def main() -> None:
    print("| Rows x tags | Condition | lablag, s | Peer | Its time, s | Ratio | Largest difference, nats |")
    print("|---|---|---:|---|---:|---:|---:|")
    random = np.random.default_rng(0)
    mutual_information_scores(*random.normal(size=(3, 50)))
    for rows, tags in SIZES:
        given, cause = random.normal(size=(2, rows))
        y = cause + given + random.normal(size=rows)
        table = random.normal(size=(rows, tags)) + np.outer(cause + given / 2, random.uniform(0, 1.5, tags))
        peers = {"scikit-learn": (None, partial(mutual_info_regression, table, y, n_jobs=2, random_state=0))}
        peers["ennemi"] = (given, partial(ennemi.estimate_mi, y, table, cond=given))
        for name, (condition, peer) in peers.items():
            own_time, own = timed(partial(mutual_information_scores, table, y, condition), 3)
            line = f"| {rows:,} x {tags} | {'none' if condition is None else 'one'} | {own_time:.3f} | "
            if name == "ennemi" and rows > LARGEST_FOR_ENNEMI:
                print(line + "| | | |")
                continue
            peer_time, scores = timed(peer, 2 if rows < 1e6 else 1)
            difference = np.abs(own - scores.clip(0)).max()
            print(line + f"{name} | {peer_time:.2f} | {peer_time / own_time:.0f}x | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    main()
