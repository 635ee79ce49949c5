"""How a file was read, in a few sentences."""

from typing import Any

from lablag._utils.errors import listed


def in_words(how: dict[str, Any]) -> str:
    row = "line" if how["form"].startswith("text") else "row"
    header = "".join(f"{role} in {row} {line}, " for role, line in how["header"].items())
    roles = "".join(f", {role} in {name!r}" for role, name in how.get("columns", {}).items())
    times = [how.get("stamps"), how.get("date_order"), how.get("newest_first") and "newest first"]
    where = f" in {listed(how['times'])}" if any(how["times"]) else ""
    sentences = [
        how["form"] + (f", with a decimal {how['decimal']}" if "decimal" in how else ""),
        f"{header}{how['rows']:,} rows from {row} {how['first_row']}",
        "footer_from" in how and f"a footer from {row} {how['footer_from']}",
        f"layout: {how['layout']}{roles}",
        f"times{where}: {', '.join(filter(None, times))}",
        "bad_quality" in how and f"{how['bad_quality']:,} reading(s) of bad quality are left out",
    ]
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in sentences if text)
