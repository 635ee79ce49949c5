"""Python calls and HTTP requests on new rows, beside a released version and PLS in scikit-learn."""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed.serving import fit_sensors, sensor_file, serving, write_settings
from benchmarks.speed.versions import PEER, PRESENT, Version, compared, comparing_command_line, print_times
from benchmarks.timing import Figures, in_turns, seconds

SETTLING, BLOCK, SINGLE_ROWS = 50, 4000, 200
QUERIES = {
    "HTTP, an explanation": "sensors/s0/explanation",
    "HTTP, the current estimates": "estimates",
    "HTTP, the last 1,000 estimates": "sensors/s0/history",
}


def measure(version: Version, folder: Path, rows: list) -> Figures:
    sensor = sensor_file(version, folder)
    figures = version.call("workloads.calls", sensor, folder=folder)
    with tempfile.TemporaryDirectory() as site, serving(version, write_settings(Path(site), sensor, 1)) as server:
        server.post_rows(rows[:SETTLING])
        many_rows = seconds(server.post_rows, rows[SETTLING:][:BLOCK])
        one_row = median(seconds(server.post_rows, [row]) for row in rows[SETTLING + BLOCK :][:SINGLE_ROWS])
        figures |= {"HTTP, one row": one_row, "HTTP, 4,000 rows": many_rows}
        return figures | {name: median(seconds(server.get, path) for _ in range(3)) for name, path in QUERIES.items()}


def main() -> None:
    parser = comparing_command_line(__doc__)
    parser.add_argument("--days", type=int, default=365, help="the length of the training record")
    options = parser.parse_args()
    with compared(options) as (versions, scratch):
        rows = fit_sensors(versions, folder := scratch / "column", options.days)["rows"]
        trials = {version.name: partial(measure, version, folder, rows) for version in versions}
        trials[PEER] = partial(PRESENT.call, "workloads.peer_calls", folder=folder)
        print_times(f"A sensor of {options.days} days", versions, in_turns(trials, options.repeats, options.budget))


if __name__ == "__main__":
    main()
