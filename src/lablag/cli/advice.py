"""The command that advises set points: optimize."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lablag
from lablag.cli.common import places
from lablag.cli.common.arguments import load_sensor
from lablag.cli.common.output import note, print_figures, print_json, print_table, say
from lablag.cli.common.parameters import EXPORTS, JSON, READING, SENSOR, Paths, command, option, output_file
lazy from lablag.results import AdviceResult, AdvisedSaving


@command(
    SENSOR,
    EXPORTS,
    option("--objective", "energy|cost|co2e", "What to minimise.", default="energy"),
    option("--at", "TIME", "The time that counts as the present.", "the last row"),
    option("--after", "TIME", "The time of an earlier stage of this move, which is checked.", multiple=True),
    option("--flowsheet", "FILE", "The fit's flowsheet, with other limits, steps, prices or factors."),
    output_file("Also write a page."),
    JSON,
    READING,
)
def optimize(
    sensor: Path,
    files: Paths,
    objective: str,
    at: str | None,
    after: tuple[str, ...],
    flowsheet: Path | None,
    output: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Advise set points that make the same product with less energy."""
    from lablag.energy.advice import MOVING

    places.check_outputs([output], [sensor, *files, *filter(None, [flowsheet])])
    advice = load_sensor(sensor, reading).optimize(files, objective=objective, at=at, after=after, flowsheet=flowsheet)
    for remark in advice["notes"]:
        note(remark)
    if output:
        lablag.write_advice(advice, output)
    if as_json:
        print_json(advice)
        return
    say(f"At {advice['time']}. {advice['verdict']}\n")
    _print_checks(advice)
    _print_moves(advice)
    if advice["binding"]:
        say(f"\nMore is prevented by {', '.join(advice['binding'])}.")
    if advice["outcome"] in MOVING:
        _print_savings(advice)
        whole = f"{advice['stage']['heading_saving']:.3g} {advice['units'][objective]}"
        say(f"\nIf the plant does as predicted, the whole move will save about {whole}.")
    if advice["stage"]["wait_s"]:
        say("Next time, give the same options and " + " ".join(f"--after {time}" for time in advice["stage"]["times"]))
    if output:
        say(f"Wrote {output}")


def _print_checks(advice: AdviceResult) -> None:
    """Print what the production and the constrained tags have done since the first stage."""
    rows = [
        [
            name,
            *(f"{value:.4g}" for value in (one["before"], one["predicted"], one["found"])),
            "as predicted" if one["as_predicted"] else "not as predicted",
        ]
        for name, one in advice["stage"]["checks"].items()
    ]
    if rows:
        print_table(["Since stage 1", "Without it", "Predicted", "Found", ""], rows, range(1, 4))
        say()


def _print_moves(advice: Mapping[str, Any]) -> None:
    """Print the advised moves, and where the production and the constrained tags will settle."""
    from lablag.energy.advice import TITLES, rule_in_words

    objective, production = advice["objective"], advice["production"]
    sensitivity = f"{TITLES[objective]}, {advice['units'][objective]}, per unit"
    rows = [
        [
            name,
            f"{one['present']:.5g}",
            f"{one['advised']:.5g}",
            f"{one['move']:+z.3g}",
            f"{advice['stage']['heading'][name]:.5g}",
            "" if one["held"] else f"{one['sensitivities']['objective']:+.3g}",
            f"held: {one['held']}" if one["held"] else "",
        ]
        for name, one in advice["handles"].items()
    ]
    print_table(["Manipulated", "Present", "Advised", "Move", "Heading for", sensitivity, ""], rows, range(1, 6))
    say()
    rows = []
    for name, one in ({production["tag"]: production} | advice["constraints"]).items():
        rule = rule_in_words(one)
        rows.append(
            [name, f"{one['present']:.4g}", f"{one['advised']:.4g}", f"{one['lower']:.4g} to {one['upper']:.4g}", rule]
        )
        if one.get("meter_disputed"):
            rows.append(
                ["  by the model", *(f"{one['by_model'][when]:.4g}" for when in ("present", "advised")), "", ""]
            )
    print_table(["Once settled", "Present", "Advised", "Interval", ""], rows, range(1, 4))


def _print_savings(advice: AdviceResult) -> None:
    """Print the savings of each block, each priced stream and the whole plant, with their intervals."""
    from lablag.energy.advice import TITLES
    from lablag.evaluation.metrics import format_score

    def with_interval(one: AdvisedSaving) -> str:
        """Format a saving with its interval, or as nothing if that part uses none."""
        saving, lower, upper = map(format_score, (one["saving"], one["lower"], one["upper"]))
        return f"{saving} ({lower} to {upper})" if one["present"] else ""

    streams = [(f"Stream {name}", part) for name, part in advice["streams"].items()]
    parts = [*advice["blocks"].items(), *streams, ("Whole plant", advice["saving"])]
    header = ["Saving", *(f"{title}, {advice['units'][name]}" for name, title in TITLES.items())]
    say()
    print_figures(
        header, *([part, *(with_interval(one[name]) if name in one else "" for name in TITLES)] for part, one in parts)
    )
    say("Emission factors: " + "; ".join(f"{fuel}: {source}" for fuel, source in advice["factors"].items()) + ".")
