"""Print what `serve --check` has found."""

from typing import TYPE_CHECKING

from lablag.cli.common.output import print_table, say

if TYPE_CHECKING:
    from lablag.results import CheckedTag, ServiceCheck


def print_check(found: "ServiceCheck") -> None:
    """Print the tags, the outputs, any notes and faults, and last the verdict."""
    if found["tags"]:
        header = ["Sensor", "Tag", "From", "Value", "Training range", "Unit", "Stamped", "Finding"]
        print_table(header, [_tag_row(one) for one in found["tags"]], (3, 4))
        say("")
    if found["outputs"]:
        words = {True: "yes", False: "no", None: "unknown"}
        rows = [[one["connection"], one["address"], words[one["writable"]], one["remark"]] for one in found["outputs"]]
        print_table(["Connection", "Output", "Writable", ""], rows)
        say("")
    for line in (*found["notes"], *found["faults"], found["verdict"]):
        say(line)


def _tag_row(tag: "CheckedTag") -> list[str]:
    """Give one tag's cells."""
    seen = tag["training_range"] or []
    between = ", " if any(isinstance(one, str) for one in seen) else " to "
    value, *ends = (f"{one:.5g}" if isinstance(one, int | float) else one or "" for one in (tag["value"], *seen))
    stamped, finding = (tag["time"] or "")[:19].replace("T", " "), f"{tag['outcome'].capitalize()}. {tag['remark']}"
    return [
        tag["sensor"],
        tag["tag"],
        tag["connection"] or "",
        value,
        between.join(ends),
        tag["unit"],
        stamped,
        finding,
    ]
