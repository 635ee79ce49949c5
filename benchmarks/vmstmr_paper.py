"""The VMSTMR paper's Tables 3 and 4, and what the Monte Carlo stage adds. Give a number of seeds, or 50 are run."""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from vmstmr_data import furnace, simulation, with_outliers
from vmstmr_peers import peers

from lablag._utils.arrays import nearest_grade
from lablag.models import StudentTMixtureClassifier, StudentTMixtureRegressor

SHARES = (0, 0.01, 0.03, 0.05, 0.07)
SAMPLED_ON_FURNACE = 5  # seeds, without outliers: sampling a dozen components takes ten times as long as all the rest
TRAINING, UNLABELLED = 1200, 400


def graded(data: str, share: float, seed: int) -> list[dict]:
    """Outliers are in the test rows too. The furnace's test rows come after its training rows."""
    warnings.simplefilter("ignore")
    random = np.random.default_rng(seed)
    clean, y = simulation(2000, random)[:2] if data == "simulation" else (one[:2000] for one in furnace(200, 12, seed))
    clean = (clean - clean[:TRAINING].mean(axis=0)) / clean[:TRAINING].std(axis=0)
    x, test = with_outliers(clean, share, random), slice(TRAINING + UNLABELLED, None)
    known, count = (x[:TRAINING], y[:TRAINING]), 3 if data == "simulation" else 12
    new = np.vstack([x[test], clean[test]])
    found = {
        name: nearest_grade(peer(*known, x[TRAINING : test.start], new), y.max()) for name, peer in peers(count).items()
    }
    model = StudentTMixtureClassifier(inference="variational", random_state=seed).fit(*known)
    found |= {
        "VMSTMR, variational": model.predict(new),
        "VMSTMR, variational, Eq. 38": model.set_params(rule="round").predict(new),
    }
    converged = np.nan
    if data == "simulation" or (not share and seed < SAMPLED_ON_FURNACE):
        model = StudentTMixtureClassifier(inference="hmc", random_state=seed).fit(*known)
        found["VMSTMR"], converged = model.predict(new), model.chain_["converged"]
    rows = []
    for name, grades in found.items():
        errors, on_clean = grades.reshape(2, -1) - y[test]
        scores = {"rmse": np.sqrt(np.mean(errors**2)), "accuracy": np.mean(errors == 0), "mae": np.abs(errors).mean()}
        scores |= {
            "mape": 100 * np.mean(np.abs(errors) / y[test]),
            "clean": np.mean(on_clean == 0),
            "converged": converged,
        }
        rows.append({"data": data, "share": share, "method": name} | scores)
    return rows


def continuous(rows: int, seed: int) -> list[dict]:
    """Table 2's regression output, where an interval means something."""
    warnings.simplefilter("ignore")
    x, _, y = simulation(rows + 400, np.random.default_rng(seed))
    found = []
    for inference in ("variational", "hmc"):
        model = StudentTMixtureRegressor(3, inference=inference, random_state=seed).fit(x[:rows], y[:rows])
        below = model.predict_distribution(x[rows:]).cdf(y[rows:])
        scores = {
            "rmse": np.sqrt(np.mean((model.predict(x[rows:]) - y[rows:]) ** 2)),
            "coverage": np.mean(abs(below - 0.5) < 0.45),
        }
        found.append(
            {"rows": rows, "inference": inference, "converged": model.chain_ and float(model.chain_["converged"])}
            | scores
        )
    return found


def table(jobs) -> pd.DataFrame:
    return pd.DataFrame([row for rows in Parallel(-1)(jobs) for row in rows])


def main(seeds: int) -> None:
    print(
        table(delayed(continuous)(rows, seed) for rows in (120, 1200) for seed in range(seeds))
        .groupby(["rows", "inference"])
        .mean()
        .round(4)
    )
    for data in ("simulation", "furnace"):
        scores = table(delayed(graded)(data, share, seed) for share in SHARES for seed in range(seeds))
        means = scores.astype({"converged": float}).groupby(["data", "method", "share"], sort=False).mean()
        sampled = scores[scores["converged"].notna() & scores["method"].str.startswith("VMSTMR")]
        print("Where it sampled:", sampled.groupby("method")["accuracy"].mean().round(4).to_dict())
        for measure in means:
            print(measure, means[measure].unstack(sort=False).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
