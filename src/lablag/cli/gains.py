"""The command that identifies a plant's responses for a controller: gains."""

from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import InputError
from lablag.cli.common import places
from lablag.cli.common.arguments import read_arguments
from lablag.cli.common.output import note_data, print_figures, print_json, say
from lablag.cli.common.parameters import JSON, OPTIONAL_EXPORTS, READING, SETTINGS, command, option, output_file


@command(
    OPTIONAL_EXPORTS,
    "target lab lab_delay",
    option("--manipulated", "TAG", "A tag that the controller will move.", multiple=True),
    option("--disturbance", "TAG", "A tag that moves the target too, and is only measured.", multiple=True),
    output_file("The page. Two CSV files are written beside it.", default="gains.html"),
    SETTINGS,
    "dead_times max_dead_time derived skip train_until keep_when period",
    "sample_window sample_time_error stamped_at seed",
    JSON,
    READING,
)
def gains(
    manipulated: tuple[str, ...], disturbance: tuple[str, ...], output: Path, as_json: bool, **arguments: Any
) -> None:
    """Estimate gains, dead times and time constants for a controller."""
    from lablag.control.identification.sheets import doubts_in_words, gain_rows
    from lablag.report.gains_page import sheets_beside

    chosen, inputs = read_arguments(arguments)
    if output in (sheets := sheets_beside(output)):
        raise InputError(f"{output}: the output is a page, and CSV files are written beside it. Name it .html.")
    places.check_outputs([output, *sheets], inputs)
    found = lablag.gains(chosen.files, chosen.lab, manipulated=manipulated, disturbance=disturbance, **chosen.options)
    note_data(found["notes"], found["dropped"])
    lablag.write_gains(found, output)
    if as_json:
        print_json(found | {"page": str(output)})
        return
    for name in dict.fromkeys(one["target"] for one in found["gains"]):
        own = [one for one in found["gains"] if one["target"] == name]
        say(f"{name}:\n")
        print_figures(*gain_rows(own))
        for doubt in doubts_in_words(own):
            say(f"* {doubt}")
    say(f"Wrote {output}, {sheets[0]} and {sheets[1]}")
