"""lablag optimize"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options
from lablag.cli.output import note, print_json, print_table, say
from lablag.cli.reading import reads_files

_TITLES = {"energy": "Fuel", "cost": "Cost", "co2e": "CO2e"}


@reads_files
def optimize(
    sensor: options.Sensor,
    files: options.Files,
    objective: Annotated[str, Option(metavar="energy|cost|co2e", help="What to minimise.")] = "energy",
    at: Annotated[str | None, Option(metavar="TIME", help="The present.  [default: the last row]")] = None,
    flowsheet: Annotated[
        Path | None, Option(metavar="FILE", help="The fit's flowsheet, with other limits, steps, prices or factors.")
    ] = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Advise set points that make the same product with less energy."""
    advice = arguments.load_sensor(locals()).optimize(files, objective=objective, at=at, flowsheet=flowsheet)
    for remark in advice["notes"]:
        note(remark)
    if as_json:
        print_json(advice)
        return
    say(f"At {advice['time']}. {advice['verdict']}\n")
    _print_tags(advice)
    if advice["binding"]:
        say(f"\nMore is prevented by {', '.join(advice['binding'])}.")
    if advice["outcome"] in ("saves", "restores"):
        _print_savings(advice)


def _print_tags(advice: dict[str, Any]) -> None:
    objective, production = advice["objective"], advice["production"]
    header = [
        "Manipulated",
        "Present",
        "Advised",
        "Move",
        f"{_TITLES[objective]}, {advice['units'][objective]}, per unit",
        "",
    ]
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
    print_table(header, rows, range(1, 5))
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


def _print_savings(advice: dict[str, Any]) -> None:
    from lablag.evaluation.metrics import format_score

    def figures(one: dict[str, float]) -> str:
        saving, lower, upper = (format_score(one[key]) for key in ("saving", "lower", "upper"))
        return f"{saving} ({lower} to {upper})" if one["present"] else ""

    parts = [*advice["blocks"].items(), ("Whole plant", advice["saving"])]
    header = ["Saving", *(f"{title}, {advice['units'][name]}" for name, title in _TITLES.items())]
    say()
    print_table(header, [[part, *(figures(one[name]) for name in _TITLES)] for part, one in parts], range(1, 4))
    say("\nEmission factors: " + "; ".join(f"{fuel}: {source}" for fuel, source in advice["factors"].items()) + ".")
