"""Time `lablag audit` as a whole command, on a year of the simulated column's default sensor."""

import tempfile
from pathlib import Path
from statistics import median

import pandas as pd

import lablag
from benchmarks.arguments import command_line
from benchmarks.timing import run_python
from lablag.live.config import PlantConfig
from lablag.live.lab.results import NewResult
from lablag.live.upkeep import running
from lablag.plants import simulate_column

TRAINING_DAYS, SERVICE_DAYS, STEPS_A_DAY, RUNS = 60, 365, 288, 3
DELAY = pd.Timedelta("2h")
SETTINGS = """timezone = "UTC"
clock = "data"
[sensors.c4]
file = "c4.lablag"
specification = { C4 = [0, 2.0] }
"""


def serve_a_year(folder: Path) -> None:
    """Fit the sensor, and post a year of rows and results to its service."""
    plant, cut = simulate_column(TRAINING_DAYS + SERVICE_DAYS), TRAINING_DAYS * STEPS_A_DAY
    training, later = plant.process[:cut], plant.process[cut:]
    lablag.SoftSensor("C4", DELAY).fit(training, plant.lab[: training.index[-1]]).save(folder / "c4.lablag")
    (folder / "plant.toml").write_text(SETTINGS, encoding="utf-8")
    with running(PlantConfig.read(folder / "plant.toml")) as service:
        for _, month in later.groupby(later.index.to_period("M")):
            lab = plant.lab["C4"][month.index[0] : month.index[-1]]
            service.lab.post(
                "c4", [NewResult(at.value, one, None, (at + DELAY).value) for at, one in lab.items()], "http"
            )
            service.post_rows([(at.value, row) for at, row in month.to_dict("index").items()])


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", nargs="?", help="keep the journal there, so that a second run need not make it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.folder or temporary)
        folder.mkdir(exist_ok=True)
        if not (folder / "journal.sqlite").exists():
            serve_a_year(folder)
        for title, more in {"The whole audit": (), "Without sampling": ("--sampling-results", "0")}.items():
            words = "-m", "lablag", "audit", "journal.sqlite", "--price", "C4=5000", *more
            costs = [run_python(*words, folder=folder) for _ in range(RUNS)]
            wall, cpu = median(one.seconds for one in costs), median(one.cpu_seconds for one in costs)
            print(f"{title}: {wall:.1f} s, with {cpu:.1f} s of CPU (medians of {RUNS})")


if __name__ == "__main__":
    main()
