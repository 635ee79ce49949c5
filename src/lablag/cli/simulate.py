"""lablag simulate"""

from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lablag._utils.errors import InputError, suggest
from lablag.cli import options, places
from lablag.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from lablag.plants import EnergySimulation, Simulation


def simulate(
    plant: Annotated[str, Argument(metavar="PLANT", help="column, furnace, vcm or dryer")],
    output: options.Folder,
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
            raise InputError(f"The {plant} plant has no set points to move. Leave out --set, or simulate vcm or dryer.")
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
            raise InputError(f"--set names {tag!r} twice. Give each tag one value.")
        try:
            set_points[tag] = float(value)
        except ValueError:
            raise InputError(f"--set {move!r} is not a tag and a number. Write it as TAG=VALUE.") from None
    return set_points


def _hand_over_with_lab(run: "Simulation", output: Path, as_json: bool) -> None:
    places.make_plant_folder(output, "process.csv", "lab.csv")
    paths = places.write_tables(output, process=run.process, lab=run.lab, truth=run.truth)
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
    from lablag._utils.files import replacing

    places.make_plant_folder(output, "process.csv", "flowsheet.toml")
    paths = places.write_tables(output, process=run.process, truth=run.truth) | {"flowsheet": output / "flowsheet.toml"}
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
