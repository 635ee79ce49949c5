"""The commands that simulate a plant: demo and simulate."""

from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lablag
from lablag._utils.errors import InputError, suggest
from lablag._utils.files import write_bytes
from lablag.cli.common import places
from lablag.cli.common.output import log_to_standard_error, note, print_figures, print_outcome, progress, say
from lablag.cli.common.parameters import JSON, argument, command, flag, option
from lablag.cli.fitting import fit_and_report
from lablag.options.files import SettingsFile, report_beside

if TYPE_CHECKING:
    import pandas as pd

    from lablag.plants import EnergySimulation, Simulation

_DAYS_FITTED, _DAYS = 50, 60


@command(
    option("-o --output", "DIR", "The folder to write.", default="lablag-demo"),
    flag("--live", "Run the column behind an OPC UA server, with a dashboard."),
    JSON,
)
def demo(output: Path, live: bool, as_json: bool) -> None:
    """Simulate a column, fit a sensor to it, and write its report."""
    from lablag.plants import simulate_column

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
    places.make_simulation_folder(output, "process.csv", "new_process.csv", "lab.csv", "estimates.csv")
    places.check_outputs([sensor, report_beside(sensor)], [])
    paths = places.write_tables(
        output, process=run.process[earlier], new_process=run.process[~earlier], lab=run.lab, truth=run.truth
    )
    options = {"target": run.target, "lab_delay": run.lab_delay}
    fit_and_report(SettingsFile(files=[paths["process"]], lab=[paths["lab"]], options=options), sensor, as_json=as_json)
    paths |= places.write_tables(output, estimates=lablag.load(sensor).predict(paths["new_process"], paths["lab"]))
    if not as_json:
        say(f"\nOpen {report_beside(sensor)} in a browser. Ten later days were replayed as this would:")
        say(f"  lablag predict {sensor} {paths['new_process']} --lab {paths['lab']} -o {paths['estimates']}")


def _demo_live(run: "Simulation", cut: "pd.Timestamp", output: Path) -> None:
    """Fit the demo's sensor up to `cut`, unless the folder has it already, and serve it against the later days."""
    from lablag.live.demo.service import run_demo

    path, earlier = output / "sensor.lablag", run.process[run.process.index <= cut]
    places.make_simulation_folder(output)
    if not path.exists():
        with progress() as advance:
            lablag.SoftSensor(run.target, run.lab_delay).fit(earlier, run.lab, progress=advance).save(path)
    sensor = lablag.load(path)
    if sensor.settings.target != [run.target] or sensor.fitted.engine.clock != earlier.index[-1].value:
        raise InputError(f"{path}: this is not the demo's sensor, and is left alone. Choose another folder with -o.")
    log_to_standard_error()
    run_demo(run, cut, output, note)


@command(
    argument("plant", "PLANT", "One of column, furnace, shift, vcm, dryer and fermenter.", type=str),
    option("-o --output", "DIR", "The folder to write.", required=True),
    option("--days", "N", "How long it runs. By default 60 days; 83 for vcm and 42 for dryer.", type=float),
    option("--batches", "N", "How many batches the fermenter runs. By default 30.", type=int),
    option("--seed", "N", "Another seed gives another history.", type=click.IntRange(0), default=0),
    option("--faults/--no-faults", "", "Add instrument faults and wrong results.", default=True),
    option("--set moves", "TAG=VALUE", "Run vcm or dryer two more days with this set point.", multiple=True),
    JSON,
)
def simulate(
    plant: str,
    output: Path,
    days: float | None,
    batches: int | None,
    seed: int,
    faults: bool,
    moves: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a simulated plant whose truth is known."""
    from lablag.plants import PLANTS, Simulation

    if plant not in PLANTS:
        raise InputError(f"There is no plant {plant!r}. {suggest(plant, PLANTS)}")
    lengths, takes = {"days": days, "batches": batches}, signature(PLANTS[plant]).parameters
    chosen: dict[str, object] = {name: length for name, length in lengths.items() if length is not None}
    for name in chosen.keys() - takes:
        raise InputError(f"The {plant} plant does not take --{name}. Give its length with --{next(iter(takes))}.")
    if moves:
        if "set_points" not in takes:
            raise InputError(f"The {plant} plant has no set points to move. Leave out --set, or simulate vcm or dryer.")
        chosen["set_points"] = _parse_set_points(moves)
    run = PLANTS[plant](seed=seed, faults=faults, **chosen)
    if isinstance(run, Simulation):
        _write_lab_plant(run, output, as_json)
    else:
        _write_flowsheet_plant(run, output, bool(moves), as_json)


def _parse_set_points(moves: tuple[str, ...]) -> dict[str, float]:
    """Parse TAG=VALUE entries into set points."""
    set_points = {}
    for move in moves:
        tag, _, value = (part.strip() for part in move.partition("="))
        if tag in set_points:
            raise InputError(f"--set names {tag!r} twice. Give each tag one value.")
        try:
            set_points[tag] = float(value)
        except ValueError:
            raise InputError(f"--set {move!r} is not a tag and a number. Write it as TAG=VALUE.") from None
    return set_points


def _write_lab_plant(run: "Simulation", output: Path, as_json: bool) -> None:
    """Write a plant that has lab results, and print the command that fits it."""
    import pandas as pd

    places.make_simulation_folder(output, "process.csv", "lab.csv", *["links.csv"] * bool(run.links))
    paths = places.write_tables(output, process=run.process, lab=run.lab, truth=run.truth)
    if run.links:
        paths["links"] = output / "links.csv"
        write_bytes(
            paths["links"], pd.DataFrame(run.links, columns=["source", "receiver"]).to_csv(index=False).encode()
        )
    options = f"--lab {paths['lab']} --target {run.target} --lab-delay {run.lab_delay}"
    options += f" --grades {','.join(run.grades)}" * bool(run.grades)
    columns = {"batch": run.batch, "phase": run.phase} if run.batch else {}
    options += "".join(f" --{name} {column}" for name, column in columns.items())
    facts = {"target": run.target, "lab_delay": run.lab_delay, "grades": run.grades, **columns}
    _print_files(paths, facts, options, as_json)


def _write_flowsheet_plant(run: "EnergySimulation", output: Path, tried: bool, as_json: bool) -> None:
    """Write a plant that has a flowsheet and, if set points were `tried`, print what they changed."""
    places.make_simulation_folder(output, "process.csv", "flowsheet.toml")
    paths = places.write_tables(output, process=run.process, truth=run.truth) | {"flowsheet": output / "flowsheet.toml"}
    write_bytes(paths["flowsheet"], run.flowsheet.encode())
    trial = _steady_states(run) if tried else {}
    if trial and not as_json:
        before, after = trial["before"], trial["after"]
        rows = [
            (tag, f"{before[tag]:.3f}", f"{after[tag]:.3f}", f"{after[tag] / before[tag] - 1:+.2%}") for tag in before
        ]
        print_figures(("True steady state", "Before", "After", "Change"), *rows)
    _print_files(paths, paths | trial, f"--method locgnn --flowsheet {paths['flowsheet']} -o plant.lablag", as_json)


def _print_files(paths: dict[str, Path], facts: dict[str, Any], fit_options: str, as_json: bool) -> None:
    """Print a simulation's files, with the command that fits them or, in JSON, with `facts`."""
    files = {name: str(path) for name, path in paths.items()}
    text = f"Wrote {', '.join(files.values())}. Next:\n  lablag fit {files['process']} {fit_options}"
    print_outcome(facts | files, text, as_json=as_json)


def _steady_states(run: "EnergySimulation") -> dict[str, dict[str, float]]:
    """Give the true steady duties, production and qualities, at the last recorded set points and at the new ones."""
    from lablag.plants.operation import TRIAL_HOURS

    states = {"before": run.steady_state(-TRIAL_HOURS - 1), "after": run.steady_state(-1)}
    return {when: {tag: float(state[tag]) for tag in run.plant.outcomes} for when, state in states.items()}
