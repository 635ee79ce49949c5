"""What `--method compact` gives up: its RMSE after each case's cut, over that of the default method."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lablag
from benchmarks.arguments import command_line
from benchmarks.cases import Case, other_cuts, other_plants, suite


def compared(case: Case) -> dict[str, float]:
    lab, errors = case.lab.to_frame("y"), {}
    for method in ("auto", "compact"):
        sensor = lablag.SoftSensor("y", case.delay, method)
        sensor.fit(case.process[: case.cut], lab[lab.index + case.delay <= case.cut])
        shown = sensor.predict(case.process, lab).reindex(case.truth.index, method="ffill")
        errors[method] = np.sqrt(((shown.estimate - case.truth) ** 2).mean())
    compact, found = lablag.export(sensor)
    return {
        "of the default": errors["compact"] / errors["auto"],
        "interval held": case.truth.between(shown.lower, shown.upper).mean(),
        "tags": len({term.tag for term in compact.terms}),
        "retained kB": found["footprint"]["retained_bytes"] / 1000,
        "statements at a step": found["footprint"]["statements_at_a_step"],
    }


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    nine = suite()
    for cases in (nine, other_cuts(nine) | other_plants()):
        table = pd.DataFrame(Parallel(n_jobs=-1)(map(delayed(compared), cases.values())), list(cases), dtype=float)
        table.loc["Geometric mean"] = np.exp(np.log(table).mean())
        print(table.round(3).to_string(), flush=True)
