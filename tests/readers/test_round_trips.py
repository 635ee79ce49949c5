"""Random tables in random forms read back the same or are refused with the cause, and damage gives no traceback."""

import csv
import gzip
import io
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lablag

MONTHS = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
STAMPS = {
    "iso": lambda time: time.isoformat(),
    "slashes": lambda time: f"{time:%Y/%m/%d %H:%M:%S}",
    "day first": lambda time: f"{time:%d/%m/%Y %H:%M:%S}",
    "dots": lambda time: f"{time:%d.%m.%y %H:%M:%S}",
    "month first": lambda time: f"{time.month}/{time.day}/{time.year} {time:%I:%M:%S %p}",
    "pi": lambda time: f"{time:%d-%b-%y %H:%M:%S}",
    "german": lambda time: f"{time.day}.{MONTHS[time.month - 1]}.{time.year} {time:%H:%M:%S}",
    "serial": lambda time: (time - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    "epoch": lambda time: time.value // 10**9,
    "epoch ms": lambda time: time.value // 10**6,
}
NAMES = ["TI-101", "FI 102", "Druck Kopf", "température", "PLANT.PC_7.PV", "=A1", "level, top"]


def random_table(rng):
    count = rng.randint(3, 60)
    start = pd.Timestamp("2019-01-01") + pd.Timedelta(minutes=rng.randrange(3_000_000))
    index = pd.date_range(start, periods=count, freq=rng.choice(["10s", "15min", "1h", "8h", "1D"]), name="time")
    columns = {}
    for name in rng.sample(NAMES, rng.randint(1, 4)):
        size, decimals = rng.choice([1, 80, 5000, 2e6]), rng.choice([0, 1, 2, 3, 5])
        columns[name] = [round(rng.gauss(size, size / 2), decimals) if rng.random() > 0.1 else np.nan for _ in index]
        columns[name][rng.randrange(count)] = round(size + 0.25, decimals)
    return pd.DataFrame(columns, index.as_unit("ns"), dtype=float)


def random_rows(table, rng):
    """The table as cells, in some layout and with some trimmings."""
    form, layout = rng.choice(list(STAMPS)), rng.choice(["wide", "long", "side by side"])
    apart = " " in str(STAMPS[form](table.index[0])) and rng.random() < 0.3
    clock = ["Date", "Time"] if apart else [rng.choice(["Timestamp", "Zeit", "DateTime"])]
    lacking = rng.choice(["", "Bad", "I/O Timeout", "#N/A", -9999])
    table = table[:: rng.choice([1, -1])]

    def stamp(time):
        return STAMPS[form](time).split(" ", 1) if apart else [STAMPS[form](time)]

    if layout == "wide":
        head = [[*clock, *table]] + [[""] * len(clock) + ["bar"] * table.shape[1]] * rng.randint(0, 1)
        rows = [
            [*stamp(time), *(lacking if np.isnan(one) else one for one in row)] for time, *row in table.itertuples()
        ]
    elif layout == "long":
        good, bad = rng.choice([(192, 0), ("Good", "Bad"), (0, 2147483648)])
        order = rng.sample(range(4), 4)
        cells = [(time, name, value) for name in table for time, value in table[name].items()]
        cells = cells if rng.random() < 0.5 else sorted(cells, key=lambda cell: cell[0])
        parts = [[clock, ["TagName"], ["Value"], ["Quality"]]]
        parts += [
            [stamp(at), [name], [np.nan_to_num(one)], [bad if np.isnan(one) else good]] for at, name, one in cells
        ]
        first, *rows = [[cell for place in order for cell in row[place]] for row in parts]
        head = [first]
    else:
        own = [[[*stamp(time), value] for time, value in table[name].dropna().items()] for name in table]
        head, blank = [[cell for name in table for cell in (*clock, name)]], [""] * (len(clock) + 1)
        rows = [
            [cell for one in own for cell in (one[at] if at < len(one) else blank)] for at in range(max(map(len, own)))
        ]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(len(rows)), [])
    title = rng.choice([[], [["Unit 7 export"], []], [["Plant:", "North"], ["Exported", "2024-05-17 10:00"], []]])
    return title + head + rows + rng.choice([[], [[], ["End of report"]], [[""] * len(head[0])]])


def random_file(table, rng, folder):
    rows, kind = random_rows(table, rng), rng.choice(["csv"] * 5 + ["csv.gz", "xlsx"])
    path = Path(folder, f"export.{kind}")
    if kind == "xlsx":
        book, top, left = openpyxl.Workbook(), rng.randint(1, 4), rng.randint(1, 3)
        for row, cells in enumerate(rows, top):
            for column, cell in enumerate(cells, left):
                written = book.active.cell(row, column, None if cell == "" else cell)
                written.data_type = "s" if isinstance(written.value, str) else written.data_type
        book.save(path)
        return path
    separator, comma, grouped = rng.choice(",;\t|"), rng.random() < 0.5, rng.random() < 0.3

    def spelled(cell):
        """Nothing groups the digits of an Excel serial."""
        if not isinstance(cell, float):
            return cell
        text = f"{cell:,}" if grouped and not 4e4 < cell < 5e4 else str(cell)
        return text.removesuffix(".0").translate(str.maketrans(",.", ".,") if comma else {})

    text = io.StringIO()
    text.write(f"sep={separator}\n" * (rng.random() < 0.1))
    writer = csv.writer(
        text, delimiter=separator, lineterminator=rng.choice(["\n", "\r\n"]), quoting=rng.choice([0, 1])
    )
    writer.writerows(map(spelled, row) for row in rows)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)
    return path


def check_round_trip(seed, folder):
    rng = random.Random(seed)
    table = random_table(rng)
    try:
        found = lablag.read(random_file(table, rng, folder))
    except lablag.InputError as error:
        assert "--date-order" in str(error) or "--decimal" in str(error)
        return
    found, table = (one.dropna(how="all").sort_index(axis=1) for one in (found, table))
    pd.testing.assert_frame_equal(found, table, check_exact=True, check_freq=False)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32))
def test_a_table_reads_back_the_same_or_is_refused(tmp_path, seed):
    check_round_trip(seed, tmp_path)


@pytest.mark.slow
def test_thousands_of_tables_read_back(tmp_path):
    for seed in range(3000):
        check_round_trip(seed, tmp_path)


SPLINTERS = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b" ",
    b"\xff",
    b"1900-01-01",
    b"9" * 30,
    b"1e999",
    b"Bad",
    b"-",
    b":",
]
SPLINTERS += [b"Time", b"Value", b"Quality", b"<", b"24:00", b"+01:00", b"," * 500, b"\n" * 500, "٣²".encode()]


def fuzz(seeds, folder):
    for seed in seeds:
        rng = random.Random(seed)
        path = random_file(random_table(rng), rng, folder)
        content = bytearray(path.read_bytes())
        for _ in range(rng.choice([1, 2, 5, 20])):
            at = rng.randrange(min(len(content), rng.choice([100, 10**6])) + 1)
            cut = rng.choice([0, 0, 1, 5, 40, 10**6])
            content[at : at + cut] = rng.choice([*SPLINTERS, b"", content[at // 2 : at]])
        path.write_bytes(content)
        print(seed, flush=True)
        options = rng.choice([{}, {}, {"period": "1min"}, {"timezone": "Europe/Berlin"}, {"header": rng.randrange(4)}])
        with suppress(lablag.InputError):
            lablag.read(path, **options, date_order=rng.choice([None, "dmy"]))
        with suppress(lablag.InputError):
            lablag.readers.read_lab(path, {"TI-101": ()}, 0, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize(("count", "seconds"), [(150, 120), pytest.param(4000, 900, marks=pytest.mark.slow)])
def test_damaged_files_give_no_traceback_or_hang(tmp_path, count, seconds):
    script = (
        "import resource, runpy, sys; resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30));"
        "runpy.run_path(sys.argv[1])['fuzz'](range(int(sys.argv[2])), sys.argv[3])"
    )
    words = [sys.executable, "-W", "error", "-c", script, __file__, str(count), tmp_path]
    done = subprocess.run(words, capture_output=True, text=True, timeout=seconds)
    assert done.returncode == 0, f"seed {done.stdout.split()[-1:]}: {done.stderr}"


def test_a_workbook_with_a_damaged_directory_is_refused(tmp_path):
    pd.DataFrame({"a": [1.0, 2.0]}, pd.date_range("2024-01-01", periods=2)).to_excel(path := tmp_path / "a.xlsx")
    content = path.read_bytes()
    cut = content.rindex(b"PK\x05\x06") + 19  # the top byte of where its directory starts
    path.write_bytes(content[:cut] + b"+" + content[cut + 1 :])
    with pytest.raises(lablag.InputError, match="out of place"):
        lablag.read(path)
