"""What `lablag export` gives up: the RMSE of its backtest, with defaults, on each case's whole record."""

import numpy as np
import pandas as pd
from cases import Case, other_cuts, other_plants, suite
from joblib import Parallel, delayed

import lablag


def cost(case: Case) -> dict[str, float]:
    lab = case.lab.to_frame("y")
    compact, found = lablag.export(lablag.SoftSensor("y", case.delay).fit(case.process, lab), case.process, lab)
    return {"inputs": len(compact.terms)} | {f"of {name}": one["ratio"] for name, one in found["against"].items()}


if __name__ == "__main__":
    nine = suite()
    for cases in (nine, other_cuts(nine) | other_plants()):
        table = pd.DataFrame(Parallel(n_jobs=-1)(map(delayed(cost), cases.values())), list(cases))
        table.loc["Geometric mean"] = np.exp(np.log(table.drop(columns="inputs")).mean())
        print(table.round(2).to_string(na_rep=""), flush=True)
