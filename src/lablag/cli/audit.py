"""The command that judges sensors on their service: audit."""

from pathlib import Path
from typing import Any

import lablag
from lablag.cli.common import places
from lablag.cli.common.arguments import typed_options
from lablag.cli.common.output import note_data, print_json, print_scores, say
from lablag.cli.common.parameters import (
    JSON,
    OPTIONAL_EXPORTS,
    READING,
    TRUST,
    Paths,
    argument,
    command,
    declared,
    option,
    output_file,
)


@command(
    argument(
        "source", "JOURNAL|SENSOR", "A service's journal, JOURNAL#NAME for one of its sensors, or a saved sensor."
    ),
    OPTIONAL_EXPORTS,
    "lab",
    option("--since", "TIME", "The start of the period.", "the first estimate"),
    option("--until", "TIME", "The end of the period, which is not itself included.", "the last estimate"),
    declared("specification", "The product's specification, in place of that of the service or the fit."),
    option("--price", "TARGET=AMOUNT", "What one unit nearer the limit earns in a day.", multiple=True),
    option("--shifts", "HOURS", "When the shifts begin.", default="6,14,22"),
    option("--sampling-results", "N", "How many results to replay with fewer samples; 0 for none.", default=100),
    output_file("The page.", default="audit.html"),
    TRUST,
    "lab_delay batch_table",
    JSON,
    READING,
)
def audit(source: Path, files: Paths, lab: Paths, output: Path, as_json: bool, **arguments: Any) -> None:
    """Say how sensors did in service, what they are worth, and whether to keep them."""
    from lablag.evaluation.verdict import row_titles
    from lablag.report.audit.wording import key_facts

    options = typed_options(arguments, "specification", "price")
    places.check_outputs([output], [source, *files, *lab])
    found = lablag.audit(source, files or None, lab or None, **options)
    lablag.write_audit(found, output)
    several = len(found["targets"]) > 1
    own = [f"{name}: " * several + note for name, one in found["targets"].items() for note in one["notes"]]
    note_data(found["notes"] + own, {})
    if as_json:
        print_json(found | {"page": str(output)})
        return
    if several:
        say(f"{found['recommendation']['headline']}\n")
    for name, one in found["targets"].items():
        say(f"{name}: {' '.join([one['recommendation']['headline'], *one['recommendation']['reasons']])}\n")
        if one["scores"]:
            print_scores(f"On {one['results_scored']:,} results", one, row_titles(one["scores"]).__getitem__)
        say("".join(f"{fact.label}: {fact.figure}. {fact.remark}\n" for fact in key_facts(one)))
    say(f"Wrote {output}")
