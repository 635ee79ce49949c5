"""Forecasts beside holding the present estimate, on simulated and real plants, after the end of training."""

import sys

import numpy as np
import pandas as pd

from benchmarks.arguments import command_line
from benchmarks.cases import Case, other_plants, suite
from lablag import InputError, SoftSensor
from lablag.plants import simulate_column, simulate_shift
from lablag.timeline.steps import Sampling

HORIZONS = (3, 12)  # steps


def simulated() -> dict[str, Case]:
    """Plants whose truth is known, with their faults. The seeds are not those of `cases`."""
    cases = {}
    for name, simulate in (("column", simulate_column), ("shift", simulate_shift)):
        for seed in (11, 12, 13):
            run = simulate(60, seed)
            cut = run.process.index[int(0.7 * len(run.process))]
            truth, delay = run.truth[run.target][cut:], pd.Timedelta(run.lab_delay)
            cases[f"simulated {name} {seed}"] = Case(run.process, run.lab[run.target], truth, delay, cut)
    return cases


def measure(case: Case, steps: int) -> dict[str, float]:
    """Give the forecast's RMSE about the truth over that of holding, and the share of results in its interval."""
    sampling = Sampling.of(case.process.index.as_unit("ns").asi8)
    ahead, lab = pd.Timedelta(steps * sampling.period), case.lab.dropna().to_frame("y")
    sensor = SoftSensor("y", case.delay, ahead=ahead)
    try:
        sensor.fit(case.process[: case.cut], lab[lab.index + case.delay <= case.cut])
    except InputError as refusal:  # a short record cannot test a long horizon
        print(refusal, file=sys.stderr)
        return {"ratio": np.nan, "coverage": np.nan}
    table = sensor.predict(case.process[case.process.index > case.cut], lab).shift(freq=ahead)

    def beside(values: pd.Series) -> pd.DataFrame:
        rows = table.reindex(values.index, method="ffill", tolerance=pd.Timedelta(sampling.gap))
        return rows.assign(value=values).dropna(subset=["value", "forecast"])

    truth, results = beside(case.truth), beside(lab["y"])
    forecast, held = (np.sqrt(((truth[name] - truth["value"]) ** 2).mean()) for name in ("forecast", "estimate"))
    covered = results["value"].between(results["forecast_lower"], results["forecast_upper"])
    return {"ratio": forecast / held, "coverage": covered.mean()}


def main(words: list[str]) -> None:
    real = {name: case for name, case in (suite() | other_plants()).items() if not name.startswith("column,")}
    for group in (simulated(), real):
        rows = {}
        for name, case in group.items():
            if any(word in name for word in words):
                rows[name] = {(key, steps): one for steps in HORIZONS for key, one in measure(case, steps).items()}
                print(name, *(f"{one:.2f}" for one in rows[name].values()), file=sys.stderr, flush=True)
        if rows:
            table = pd.DataFrame(rows).T
            overall = pd.concat({"ratio": np.exp(np.log(table["ratio"]).mean()), "coverage": table["coverage"].mean()})
            table.loc["geometric mean ratio, mean coverage"] = overall
            print(table.to_string(float_format="%.2f"))


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases whose names hold one of these")
    main(parser.parse_args().words)
