"""The command that advises set points: optimize."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lablag.cli.arguments import load_sensor
from lablag.cli.output import note, print_figures, print_json, print_table, say
from lablag.cli.parameters import EXPORTS, JSON, READING, SENSOR, Paths, command, option
from lablag.results import AdviceResult, AdvisedSaving

_TITLES = {"energy": "Fuel", "cost": "Cost", "co2e": "CO2e"}


@command(
    SENSOR,
    EXPORTS,
    option("--objective", "energy|cost|co2e", "What to minimise.", default="energy"),
    option("--at", "TIME", "The time that counts as the present.", "the last row"),
    option("--flowsheet", "FILE", "The fit's flowsheet, with other limits, steps, prices or factors."),
    JSON,
    READING,
)
def optimize(
    sensor: Path, files: Paths, objective: str, at: str | None, flowsheet: Path | None, as_json: bool, **reading: Any
) -> None:
    """Advise set points that make the same product with less energy."""
    advice = load_sensor(sensor, reading).optimize(files, objective=objective, at=at, flowsheet=flowsheet)
    for remark in advice["notes"]:
        note(remark)
    if as_json:
        print_json(advice)
        return
    say(f"At {advice['time']}. {advice['verdict']}\n")
    _print_moves(advice)
    if advice["binding"]:
        say(f"\nMore is prevented by {', '.join(advice['binding'])}.")
    if advice["outcome"] in ("saves", "restores"):
        _print_savings(advice)


def _print_moves(advice: Mapping[str, Any]) -> None:
    """Print the advised moves, and where the production and the constrained tags will settle."""
    objective, production = advice["objective"], advice["production"]
    sensitivity = f"{_TITLES[objective]}, {advice['units'][objective]}, per unit"
    rows = [
        [
            name,
            f"{one['present']:.5g}",
            f"{one['advised']:.5g}",
            f"{one['move']:+z.3g}",
            "" if one["held"] else f"{one['sensitivities']['objective']:+.3g}",
            f"held: {one['held']}" if one["held"] else "",
        ]
        for name, one in advice["handles"].items()
    ]
    print_table(["Manipulated", "Present", "Advised", "Move", sensitivity, ""], rows, range(1, 5))
    say()
    rows = []
    for name, one in ({production["tag"]: production} | advice["constraints"]).items():
        ends = zip(("at least", "at most"), one.get("limits", ()), strict=False)
        rule = ", ".join(f"{words} {end:g}" for words, end in ends if end is not None) or "production"
        rows.append(
            [name, f"{one['present']:.4g}", f"{one['advised']:.4g}", f"{one['lower']:.4g} to {one['upper']:.4g}", rule]
        )
        if one.get("meter_disputed"):
            rows.append(
                ["  by the model", *(f"{one['by_model'][when]:.4g}" for when in ("present", "advised")), "", ""]
            )
    print_table(["Once settled", "Present", "Advised", "Interval", ""], rows, range(1, 4))


def _print_savings(advice: AdviceResult) -> None:
    """Print the savings of each block and of the whole plant, with their intervals."""
    from lablag.evaluation.metrics import format_score

    def with_interval(one: AdvisedSaving) -> str:
        """Format a saving with its interval, or as nothing if that part uses none."""
        saving, lower, upper = map(format_score, (one["saving"], one["lower"], one["upper"]))
        return f"{saving} ({lower} to {upper})" if one["present"] else ""

    parts = [*advice["blocks"].items(), ("Whole plant", advice["saving"])]
    header = ["Saving", *(f"{title}, {advice['units'][name]}" for name, title in _TITLES.items())]
    say()
    print_figures(header, *([part, *(with_interval(one[name]) for name in _TITLES)] for part, one in parts))
    say("Emission factors: " + "; ".join(f"{fuel}: {source}" for fuel, source in advice["factors"].items()) + ".")
