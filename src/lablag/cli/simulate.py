"""lablag simulate, and lablag demo"""

from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lablag.cli import options
from lablag.cli.fit import fit_and_report
from lablag.cli.output import note, print_json, print_table, progress, say
from lablag.cli.predict import write_csv
from lablag.cli.serve import log_to_standard_error
from lablag.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

    from lablag.plants import EnergySimulation, Simulation

Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]
_DEMO_DAYS_FITTED, _DEMO_DAYS = 50, 60


def simulate(
    plant: Annotated[str, Argument(metavar="PLANT", help="column, furnace, vcm or dryer")],
    output: Folder,
    days: Annotated[
        float | None, Option(metavar="N", help="How long it runs. By default 60 days; 83 for vcm and 42 for dryer.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives another history.")] = 0,
    faults: Annotated[bool, Option(help="Instrument faults and wrong results.")] = True,
    moves: Annotated[
        list[str] | None,
        Option("--set", metavar="TAG=VALUE", help="Run vcm or dryer two more days with this set point. May repeat."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a simulated plant whose truth is known."""
    from lablag.plants import PLANTS, Simulation

    if plant not in PLANTS:
        raise InputError(f"There is no plant {plant!r}. {suggest(plant, PLANTS)}")
    chosen: dict[str, object] = {} if days is None else {"days": days}
    if moves:
        if "set_points" not in signature(PLANTS[plant]).parameters:
            raise InputError(f"The {plant} plant has no handles. Leave out --set, or simulate vcm or dryer.")
        chosen["set_points"] = _set_points(moves)
    run = PLANTS[plant](seed=seed, faults=faults, **chosen)
    if isinstance(run, Simulation):
        _hand_over_with_lab(run, output, as_json)
    else:
        _hand_over_with_flowsheet(run, output, bool(moves), as_json)


def _set_points(moves: list[str]) -> dict[str, float]:
    set_points = {}
    for move in moves:
        tag, _, value = (part.strip() for part in move.partition("="))
        if tag in set_points:
            raise InputError(f"--set names {tag!r} twice. Give each handle one value.")
        try:
            set_points[tag] = float(value)
        except ValueError:
            raise InputError(f"--set {move!r} is not a tag and a number. Write it as TAG=VALUE.") from None
    return set_points


def _hand_over_with_lab(run: "Simulation", output: Path, as_json: bool) -> None:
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


def _hand_over_with_flowsheet(run: "EnergySimulation", output: Path, tried: bool, as_json: bool) -> None:
    from lablag.files import replacing

    paths = _write(output, process=run.process, truth=run.truth) | {"flowsheet": output / "flowsheet.toml"}
    with replacing(paths["flowsheet"]) as file:
        file.write(run.flowsheet.encode())
    trial = _trial(run) if tried else {}
    if as_json:
        print_json({name: str(path) for name, path in paths.items()} | trial)
        return
    if trial:
        before, after = trial["before"], trial["after"]
        rows = [
            (tag, f"{before[tag]:.3f}", f"{after[tag]:.3f}", f"{after[tag] / before[tag] - 1:+.2%}") for tag in before
        ]
        print_table(("True steady state", "Before", "After", "Change"), rows, figures=(1, 2, 3))
        say()
    say(f"Wrote {', '.join(map(str, paths.values()))}. Next:")
    say(f"  lablag fit {paths['process']} --method locgnn --flowsheet {paths['flowsheet']} -o plant.lablag")


def _trial(run: "EnergySimulation") -> dict[str, dict[str, float]]:
    """The true steady duties, production and qualities, at the last recorded set points and at the new ones."""
    from lablag.plants.operation import TRIAL_HOURS

    states = {"before": run.steady_state(-TRIAL_HOURS - 1), "after": run.steady_state(-1)}
    return {when: {tag: float(state[tag]) for tag in run.plant.outcomes} for when, state in states.items()}


def demo(
    output: Folder = Path("lablag-demo"),
    live: Annotated[bool, Option("--live", help="Run the column behind an OPC UA server, with a dashboard.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate a column, fit a sensor to it, and write its report."""
    from lablag.plants import simulate_column
    from lablag.sensor import load

    if live and as_json:
        raise InputError("--live runs until it is stopped, and prints no JSON. Leave out --json.")
    note("Simulating a distillation column")
    run = simulate_column(_DEMO_DAYS)
    cut = run.process.index[0] + (run.process.index[-1] - run.process.index[0]) * _DEMO_DAYS_FITTED / _DEMO_DAYS
    if live:
        with suppress(KeyboardInterrupt):
            _demo_live(run, cut, output)
        return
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


def _demo_live(run: "Simulation", cut: "pd.Timestamp", output: Path) -> None:
    from lablag.live.demo import run_demo
    from lablag.sensor import SoftSensor, load

    path, earlier = output / "sensor.lablag", run.process[run.process.index <= cut]
    _write(output)
    if not path.exists():
        with progress() as advance:
            SoftSensor(run.target, run.lab_delay).fit(earlier, run.lab, progress=advance).save(path)
    sensor = load(path)
    if sensor.settings.target != [run.target] or sensor.fitted.engine.clock != earlier.index[-1].value:
        raise InputError(f"{path}: this is not the demo's sensor, and is left alone. Choose another folder with -o.")
    log_to_standard_error()
    run_demo(run, cut, output, note)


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
