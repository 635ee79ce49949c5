"""lablag demo"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lablag._utils.errors import InputError
from lablag.cli import options, places
from lablag.cli.fit import fit_and_report
from lablag.cli.output import log_to_standard_error, note, progress, say

if TYPE_CHECKING:
    import pandas as pd

    from lablag.plants import Simulation

_DAYS_FITTED, _DAYS = 50, 60


def demo(
    output: options.Folder = Path("lablag-demo"),
    live: Annotated[bool, Option("--live", help="Run the column behind an OPC UA server, with a dashboard.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate a column, fit a sensor to it, and write its report."""
    from lablag.plants import simulate_column
    from lablag.sensor import load

    if live and as_json:
        raise InputError("--live runs until it is stopped, and prints no JSON. Leave out --json.")
    note("Simulating a distillation column")
    run = simulate_column(_DAYS)
    cut = run.process.index[0] + (run.process.index[-1] - run.process.index[0]) * _DAYS_FITTED / _DAYS
    if live:
        with suppress(KeyboardInterrupt):
            _demo_live(run, cut, output)
        return
    earlier = run.process.index <= cut
    sensor = output / "sensor.lablag"
    places.make_plant_folder(output, "process.csv", "new_process.csv", "lab.csv", "estimates.csv")
    places.check_outputs([sensor, places.report_beside(sensor)], [])
    paths = places.write_tables(
        output, process=run.process[earlier], new_process=run.process[~earlier], lab=run.lab, truth=run.truth
    )
    fit_and_report(
        [paths["process"]], [paths["lab"]], sensor, {"target": run.target, "lab_delay": run.lab_delay}, as_json=as_json
    )
    estimates = places.write_tables(output, estimates=load(sensor).predict(paths["new_process"], paths["lab"]))[
        "estimates"
    ]
    if not as_json:
        say(f"\nOpen {places.report_beside(sensor)} in a browser. Ten later days were replayed as this would:")
        say(f"  lablag predict {sensor} {paths['new_process']} --lab {paths['lab']} -o {estimates}")


def _demo_live(run: "Simulation", cut: "pd.Timestamp", output: Path) -> None:
    from lablag.live.demo.service import run_demo
    from lablag.sensor import SoftSensor, load

    path, earlier = output / "sensor.lablag", run.process[run.process.index <= cut]
    places.make_plant_folder(output)
    if not path.exists():
        with progress() as advance:
            SoftSensor(run.target, run.lab_delay).fit(earlier, run.lab, progress=advance).save(path)
    sensor = load(path)
    if sensor.settings.target != [run.target] or sensor.fitted.engine.clock != earlier.index[-1].value:
        raise InputError(f"{path}: this is not the demo's sensor, and is left alone. Choose another folder with -o.")
    log_to_standard_error()
    run_demo(run, cut, output, note)
