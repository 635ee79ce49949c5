"""Describe how a file was read, in a few sentences."""

from typing import Any

from lablag._utils.errors import listed


def in_words(account: dict[str, Any]) -> str:
    """Turn the account of how a file was read into sentences for the user."""
    row = "line" if account["form"].startswith("text") else "row"
    header = "".join(f"{role} in {row} {line}, " for role, line in account["header"].items())
    roles = "".join(f", {role} in {name!r}" for role, name in account.get("columns", {}).items())
    times = [account.get("stamps"), account.get("date_order"), account.get("newest_first") and "newest first"]
    where = f" in {listed(account['times'])}" if any(account["times"]) else ""
    sentences = [
        account["form"] + (f", with a decimal {account['decimal']}" if "decimal" in account else ""),
        f"{header}{account['rows']:,} rows from {row} {account['first_row']}",
        "footer_from" in account and f"a footer from {row} {account['footer_from']}",
        f"layout: {account['layout']}{roles}",
        f"times{where}: {', '.join(filter(None, times))}",
        "bad_quality" in account and f"{account['bad_quality']:,} reading(s) of bad quality are left out",
    ]
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in sentences if text)
