"""lablag simulate, and lablag demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lablag.cli import options
from lablag.cli.fit import fit_and_report
from lablag.cli.output import note, print_json, say
from lablag.cli.predict import write_csv
from lablag.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]
_DEMO_DAYS_FITTED, _DEMO_DAYS = 50, 60


def simulate(
    plant: Annotated[str, Argument(metavar="PLANT", help="column or furnace")],
    output: Folder,
    days: Annotated[float, Option(metavar="N", help="How long it runs.")] = 60,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives another history.")] = 0,
    faults: Annotated[bool, Option(help="Instrument faults and wrong results.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Write a simulated plant whose true quality is known."""
    from lablag.plants import PLANTS

    if plant not in PLANTS:
        raise InputError(f"There is no plant {plant!r}. {suggest(plant, PLANTS)}")
    run = PLANTS[plant](days, seed, faults=faults)
    paths = _write(output, process=run.process, lab=run.lab, truth=run.truth)
    if as_json:
        print_json(
            {"target": run.target, "lab_delay": run.lab_delay, "grades": run.grades}
            | {name: str(path) for name, path in paths.items()}
        )
    else:
        say(f"Wrote {', '.join(map(str, paths.values()))}. Next:")
        say(
            f"  lablag fit {paths['process']} --lab {paths['lab']} --target {run.target} --lab-delay {run.lab_delay}"
            + f" --grades {','.join(run.grades)}" * bool(run.grades)
        )


def demo(output: Folder = Path("lablag-demo"), as_json: options.AsJson = False) -> None:
    """Simulate a column, fit a sensor to it, and write its report."""
    from lablag.plants import simulate_column
    from lablag.sensor import load

    note("Simulating a distillation column")
    run = simulate_column(_DEMO_DAYS)
    cut = run.process.index[0] + (run.process.index[-1] - run.process.index[0]) * _DEMO_DAYS_FITTED / _DEMO_DAYS
    earlier = run.process.index <= cut
    paths = _write(
        output, process=run.process[earlier], new_process=run.process[~earlier], lab=run.lab, truth=run.truth
    )
    sensor = output / "sensor.lablag"
    fit_and_report(
        [paths["process"]], [paths["lab"]], sensor, {"target": run.target, "lab_delay": run.lab_delay}, as_json=as_json
    )
    estimates = _write(output, estimates=load(sensor).predict(paths["new_process"], paths["lab"]))["estimates"]
    if not as_json:
        say(f"\nOpen {output / 'sensor.html'} in a browser. Ten later days were replayed as this would:")
        say(f"  lablag predict {sensor} {paths['new_process']} --lab {paths['lab']} -o {estimates}")


def _write(folder: Path, **tables: "pd.DataFrame") -> dict[str, Path]:
    from lablag.files import replacing

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made a folder ({error.strerror}). Choose another place.") from error
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name, table in tables.items():
        with replacing(paths[name]) as file:
            write_csv(table, file)
    return paths
