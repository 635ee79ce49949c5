"""The VMSTMR paper's Tables 3 and 4, and what the Monte Carlo stage adds."""

import warnings

import numpy as np
import pandas as pd
import plotly.express as px
from joblib import Parallel, delayed
from scipy.stats import norm, t

from benchmarks.arguments import command_line
from benchmarks.figures import add_figures_option, save_figures
from benchmarks.vmstmr.data import furnace, simulation, with_outliers
from benchmarks.vmstmr.peers import peers
from lablag._utils.arrays import nearest_grade
from lablag.models import StudentTMixtureClassifier, StudentTMixtureRegressor

SHARES = (0, 0.01, 0.03, 0.05, 0.07)
SAMPLED_ON_FURNACE = 5  # seeds, without outliers: sampling a dozen components takes ten times as long as all the rest
TRAINING, UNLABELLED = 1200, 400


def estimated(data: str, share: float, seed: int) -> tuple[dict, np.ndarray, float]:
    """Each method's grades for the test rows with outliers and then without, the true ones, and whether HMC converged.

    The furnace's test rows come after its training rows.
    """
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
    return found, y[test], converged


def graded(data: str, share: float, seed: int) -> list[dict]:
    found, truth, converged = estimated(data, share, seed)
    rows = []
    for name, grades in found.items():
        errors, on_clean = grades.reshape(2, -1) - truth
        scores = {"rmse": np.sqrt(np.mean(errors**2)), "accuracy": np.mean(errors == 0), "mae": np.abs(errors).mean()}
        scores |= {
            "mape": 100 * np.mean(np.abs(errors) / truth),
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


def figures() -> dict:
    """Figures 1, 3, 4 and 7, from the first seed."""
    at = pd.Index(np.linspace(-5, 5, 201), name="x")
    densities = pd.DataFrame({f"t({nu})": t(nu).pdf(at) for nu in (1, 3, 10)} | {"Normal": norm.pdf(at)}, at)

    def scatter(shares):
        tables = []
        for share in shares:
            random = np.random.default_rng(0)
            clean, component, _ = simulation(2000, random)
            x = with_outliers(clean, share, random)
            kind = np.where((x != clean).any(axis=1), "outlier", component.astype(str))
            tables.append(pd.DataFrame(x, columns=["x1", "x2"]).assign(component=kind, outliers=f"{share:.0%}"))
        look = {"facet_col": "outliers", "facet_col_wrap": 2, "render_mode": "svg", "height": 700}
        return px.scatter(pd.concat(tables), "x1", "x2", color="component", **look).update_traces(marker_size=4)

    found, truth, _ = estimated("furnace", 0, 0)
    grades = pd.concat(
        pd.DataFrame({"row": range(len(truth)), "true": truth, "estimate": found[name][: len(truth)], "method": name})
        for name in ("SsSMM", "VMSTMR")
    )
    look = {"facet_row": "method", "line_shape": "hv", "render_mode": "svg", "labels": {"value": "Grade"}}
    return {
        "figure-1": px.line(densities, labels={"value": "Density"}),
        "figure-3": scatter(SHARES[:1]),
        "figure-4": scatter(SHARES[1:]),
        "figure-7": px.line(grades, "row", ["true", "estimate"], **look).update_yaxes(dtick=1),
    }


def print_tables(seeds: int) -> None:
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
    parser = command_line(__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=50, help="0 leaves the tables out")
    add_figures_option(parser)
    options = parser.parse_args()
    if options.figures:
        save_figures(options.figures, "vmstmr", figures())
    if options.seeds:
        print_tables(options.seeds)
