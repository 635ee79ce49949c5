"""The limits on how much is read before input is refused. docs/reference/formats.md lists them."""

from lablag._utils.errors import InputError

MOST_FILES = 20_000
MOST_COLUMNS = 20_000
MOST_ROWS = 200_000_000
MOST_CELLS = 1_000_000_000
MOST_SHEET_CELLS = 50_000_000
LONGEST_LINE = 4 << 20  # bytes
_MOST_UNPACKED = 64 << 30
_FREELY_UNPACKED = 64 << 20
_BEST_PACKING = 200  # exports pack 3 to 30 times


def check_size(source: str, rows: int, columns: int, most_cells: int = MOST_CELLS) -> None:
    """Refuse a table with more rows, columns or cells than the limits allow."""
    for count, most, what in ((columns, MOST_COLUMNS, "columns"), (rows, MOST_ROWS, "rows")):
        if count > most:
            raise InputError(f"{source}: {count:,} {what} are past the limit of {most:,}. Export fewer at a time.")
    if rows * columns > most_cells:
        raise InputError(
            f"{source}: {rows:,} rows of {columns:,} columns are past the limit of {most_cells:,} cells. "
            "Look for a stray cell far from the table, or export fewer tags or a shorter time."
        )


def check_unpacked(source: str, unpacked: int, packed: int) -> None:
    """Refuse a packed file that unpacks to far more bytes than a real export does."""
    most = min(_MOST_UNPACKED, max(_FREELY_UNPACKED, _BEST_PACKING * packed))
    if unpacked > most:
        raise InputError(
            f"{source}: it unpacks to more than {most >> 20:,} MiB, the limit for a file of its size. "
            "If it is a real export, unpack it first, or save it as CSV."
        )
