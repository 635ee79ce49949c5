"""lablag inspect"""

from typing import Any

from lablag.cli import options
from lablag.cli.output import note, print_json, print_table, say


def inspect(
    files: options.Files,
    timezone: options.Timezone = None,
    time_column: options.TimeColumn = None,
    as_json: options.AsJson = False,
) -> None:
    """List tags, period, gaps and suspect readings."""
    from lablag.evaluation import inspection
    from lablag.readers import read_process
    from lablag.settings import check_zone

    found = inspection.inspect(read_process(files, timezone=timezone and check_zone(timezone), time_name=time_column))
    for remark in found["notes"]:
        note(remark)
    if as_json:
        print_json(found)
        return
    say(f"{found['source']}: {found['rows']:,} rows from {found['start']} to {found['end']}")
    pace = "regular" if found["regular"] else "irregular"
    say(f"Period: {found['period']}, {pace}. Time zone: {found['timezone'] or 'none'}.\n")
    print_table(
        ["Tag", "Kind", "Readings", "Min", "Median", "Max", "Suspect"],
        [_row(tag) for tag in found["tags"]],
        range(2, 6),
    )
    some = f", of which the {len(found['gaps'])} longest:" if found["gap_count"] > len(found["gaps"]) else ""
    say(f"\nGaps: {found['gap_count'] or 'none'}{some}")
    for gap in found["gaps"]:
        say(f"  {gap['start']} to {gap['end']} ({gap['length']})")


def _row(tag: dict[str, Any]) -> list[str]:
    figures = ("" if tag[name] is None else f"{tag[name]:.5g}" for name in ("min", "median", "max"))
    suspect = tag["unusable"] or ", ".join(f"{count:,} {fault}" for fault, count in tag["suspect"].items())
    return [tag["name"], tag["kind"], f"{tag['readings']:,}", *figures, suspect]
