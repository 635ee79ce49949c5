"""How often the ranges of a sensor's own gains and dead times hold the truth, on the linear plant of `gains`."""

import numpy as np
import pandas as pd

from benchmarks.arguments import command_line
from benchmarks.control.gains import PERIOD, STRONG, linear_plant
from lablag import SoftSensor


def judged(seed: int, method: str) -> list[dict]:
    process, lab, truth, deviation = linear_plant(seed)
    responses = SoftSensor("y", "2h", method).fit(process, lab).summary()["targets"]["y"]["responses"]
    rows = []
    for found in responses:
        gain, dead_time, time_constant = truth[found["tag"]]
        # A sensor's dead time is the first lag at which 10% of the response has come.
        start = 60 * (dead_time + PERIOD * (np.ceil(-np.log(0.9) * time_constant / PERIOD) - 1))
        (low, high), times = found["gain_range"], found["dead_time_range_s"]
        rows.append(
            {
                "cause": "strong" if abs(gain) * process[found["tag"]].std() > STRONG * deviation else "weak",
                "gain in its range": low <= gain <= high,
                "gain's range over the gain": (high - low) / 2 / abs(gain),
                "gain over the true one": found["gain"] / gain,
                "gain held": found["held_across_folds"],
                "dead time in its range": times[0] <= start <= times[1] if times else np.nan,
                "dead time's range in steps": (times[1] - times[0]) / 120 / PERIOD if times else np.nan,
                "dead time held": found["dead_time_held_across_folds"] if times else np.nan,
            }
        )
    return rows


def measure(seeds: range, method: str = "auto") -> pd.DataFrame:
    table = pd.DataFrame([row for seed in seeds for row in judged(seed, method)]).set_index("cause").astype(float)
    how = {name: "median" if "over" in name or "steps" in name else "mean" for name in table}
    return pd.concat([table, table.rename(lambda _: "all")]).groupby("cause").agg(how).T


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 119), metavar=("FIRST", "LAST"))
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    first, last = options.seeds
    print(measure(range(first, last + 1), options.method).to_string(float_format="%.2f"))
