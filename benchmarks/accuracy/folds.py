"""How far the folds' shorter training schedule misstates the error of a model trained as the saved one is.

Each figure is the backtest's RMSE as reported, over its RMSE with the full schedule in every fold. Under 1 flatters.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

import lablag
from benchmarks.arguments import command_line
from benchmarks.cases import Case, suite
from lablag.models.registry import METHODS
from lablag.training import members


def backtest_rmse(case: Case, method: str) -> float:
    sensor = lablag.SoftSensor("y", case.delay, method).fit(case.process[: case.cut], case.lab.to_frame("y"))
    return sensor.summary()["targets"]["y"]["scores"]["sensor"]["rmse"]


def misstatement(case: Case, method: str) -> float:
    reported = backtest_rmse(case, method)
    full_schedules = {name: replace(line, brief={}) for name, line in METHODS.items()}
    with patch.dict(METHODS, full_schedules), patch.object(members, "_BRIEF_PRUNING", 12):
        return reported / backtest_rmse(case, method)


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("methods", nargs="*", default=["auto", "vmstmr", "vsl-stgcn", "ssci-xgboost"])
    table = pd.DataFrame()
    for method in parser.parse_args().methods:
        table[method] = pd.Series({name: misstatement(case, method) for name, case in suite().items()})
        print(pd.concat([table, np.exp(np.log(table).mean()).to_frame("Geometric mean").T]).round(3), flush=True)
