"""lablag explain"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lablag.cli import arguments, options
from lablag.cli.output import note_data, print_json, print_table, say
from lablag.cli.reading import reads_files

if TYPE_CHECKING:
    from lablag.sensor.explanation import Explanation

_MOST_LISTED = 12


@reads_files
def explain(
    sensor: options.Sensor,
    files: options.OptionalFiles = None,
    lab: options.Lab = None,
    at: Annotated[str | None, Option(metavar="TIME", help="The estimate to explain.  [default: the last]")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Explain its change since then.")] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="One of the sensor's targets.  [default: all]")] = None,
    lab_delay: options.LabDelay = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Say why an estimate is what it is, or why it moved."""
    loaded = arguments.load_sensor(locals())
    names = [target] if target else loaded.settings.target
    found = [loaded.explanations(files or None, lab, at=at, since=since, target=name)[0] for name in names]
    note_data(loaded.reading_notes, {})
    if as_json:
        print_json(asdict(found[0]) if len(found) == 1 else {"targets": {one.target: asdict(one) for one in found}})
        return
    for one in found:
        _print(one, graded=one.target in loaded.settings.grades)


def _print(found: "Explanation", *, graded: bool) -> None:
    import math

    sizes = [abs(found.estimate) / 1000, *map(abs, (found.tags | found.others).values())]
    digits = min(max(2 - math.floor(math.log10(max(sizes) or 1)), 0), 15)
    scale = " on the scale where the first grade is 1" * graded
    say(f"{found.target} at {found.time} is {found.estimate:.{digits}f}{scale}.\n")
    if found.reason:
        say(f"Its status is {found.status} ({found.reason}). A failed tag's reading is what the others implied.\n")
    tags = sorted(filter(found.tags.get, found.tags), key=lambda tag: -abs(found.tags[tag]))
    terms = [(tag, str(found.readings[tag]), found.tags[tag]) for tag in tags[:_MOST_LISTED]]
    if rest := tags[_MOST_LISTED:]:
        terms.append((f"{len(rest)} other tag(s)", "", sum(found.tags[tag] for tag in rest)))
    terms += [(name, "", share) for name, share in found.others.items()]
    rows = [[name, reading, f"{share:+z.{digits}f}"] for name, reading, share in terms]
    start = f"Estimate at {found.since}" if found.since else "With every tag at its usual level"
    rows = [[start, "", f"{found.base:.{digits}f}"], *rows, ["Estimate", "", f"{found.estimate:.{digits}f}"]]
    print_table(["", "Reading", found.target], rows, [1, 2])
    say()
