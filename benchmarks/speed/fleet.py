"""A service of 1,000 sensors at a row a second: its load, lag, memory, restart and journal, beside a released version.

It drives `lablag serve` through HTTP. Each sensor also gets lab results, by default six a day.
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.speed.serving import Server, fit_sensors, sensor_file, serving, write_settings
from benchmarks.speed.versions import Version, compared, comparing_command_line
from benchmarks.timing import Figures, duration, in_turns, print_header, print_row

ROWS_A_CHECKPOINT, SECONDS_A_DAY = 500, 86_400
SHOWN = {
    "Sensors": "{:,.0f}".format,
    "Busy share of the time": "{:.0%}".format,
    "Share of one core": "{:.0%}".format,
    "Lag from a row to all its estimates, median": duration,
    "The same, at worst": duration,
    "Memory for each sensor": lambda size: f"{size / 1e6:.1f} MB",
    "Memory in all": lambda size: f"{size / 1e9:.2f} GB",
    "Restart, until every sensor answers": duration,
    "Journal for each sensor and row": "{:.0f} bytes".format,
    "Journal for each sensor and day": lambda size: f"{size / 1e6:.1f} MB",
}


def journal_bytes(site: Path) -> int:
    """The space in use, less the checkpoints, which replace each other and so do not add up."""
    with closing(sqlite3.connect(f"{(site / 'journal.sqlite').as_uri()}?mode=ro", uri=True)) as journal:
        query = "SELECT sum(pgsize) FROM dbstat('main', 1) WHERE name NOT LIKE '%checkpoint%'"
        return journal.execute(query).fetchone()[0]


def feed(server: Server, count: int, rows: list, results: list, period: float, every: int) -> tuple[list[float], float]:
    """Post a row each period, and each sensor a result `every` so many. Give each row's lag, and the busy share."""
    lags, busy, start = [], 0.0, time.perf_counter()
    for turn, (row, result) in enumerate(zip(rows, results, strict=True)):
        due = start + turn * period
        time.sleep(max(due - time.perf_counter(), 0))
        begun = time.perf_counter()
        for number in range(turn % every, count, every):
            server.post(f"sensors/s{number}/results", [result | {"reported": row["time"]}])
        server.post_rows([row])
        busy += time.perf_counter() - begun
        lags.append(time.perf_counter() - due)
    time.sleep(max(start + len(rows) * period - time.perf_counter(), 0))
    return lags, busy / (time.perf_counter() - start)


def check_answers(server: Server, count: int, row: dict) -> None:
    fresh = [one for one in server.get("estimates") if (one["time"] or "").startswith(row["time"])]
    if (answered := sum(one["estimate"] is not None for one in fresh)) != count:
        sys.exit(f"Only {answered} of {count} sensors gave an estimate for the latest row.")


def empty_service_bytes(version: Version, sensor: Path, rows: list, results: list) -> int:
    """The memory of a service that has done the same kinds of work. It has one sensor, since none starts without."""
    with tempfile.TemporaryDirectory() as site, serving(version, write_settings(Path(site), sensor, 1)) as server:
        server.post_rows(rows[:10])
        feed(server, 1, rows[10:20], results[10:20], period=0, every=10)
        return psutil.Process(server.pid).memory_info().rss


def measure(version: Version, sensor: Path, count: int, seconds: int, every: int, rows: list, results: list) -> Figures:
    empty = empty_service_bytes(version, sensor, rows, results)
    first = max(ROWS_A_CHECKPOINT - seconds // 2, 1)  # so that every sensor's checkpoint falls due in mid-run
    last = first + seconds
    with tempfile.TemporaryDirectory() as name:
        settings = write_settings(site := Path(name), sensor, count)
        with serving(version, settings) as server:
            process = psutil.Process(server.pid)
            for start in range(0, first, 100):  # a long request would leave its own memory in the figure
                server.post_rows(rows[start : min(start + 100, first)])
            size_before = journal_bytes(site)
            process.cpu_percent()
            lags, busy = feed(server, count, rows[first:last], results[first:last], period=1, every=every)
            cpu, memory = process.cpu_percent() / 100, process.memory_info().rss
            growth = (journal_bytes(site) - size_before) / seconds / count
            check_answers(server, count, rows[last - 1])
        start = time.perf_counter()
        with serving(version, settings) as server:
            server.post_rows([rows[last]])
            check_answers(server, count, rows[last])
            restart = time.perf_counter() - start
    each = (memory - empty) / (count - 1)
    figures = count, busy, cpu, median(lags), max(lags), each, memory, restart, growth, growth * SECONDS_A_DAY
    return dict(zip(SHOWN, figures, strict=True))


def main() -> None:
    parser = comparing_command_line(__doc__, budget=60)
    parser.add_argument("--sensors", type=int, default=1000, help="the size of the fleet")
    fewer = "the most sensors that the other version runs; 0.3.0 needs 30 MB for each"
    parser.add_argument("--sensors-beside", type=int, default=200, help=fewer)
    parser.add_argument("--days", type=int, default=200, help="the length of the training record")
    parser.add_argument("--seconds", type=int, default=48, help="how long a row is sent each second")
    parser.add_argument(
        "--rows-a-result", type=int, default=SECONDS_A_DAY // 6, help="how seldom a sensor gets a result"
    )
    options = parser.parse_args()
    if min(options.sensors, options.sensors_beside) < 2 or not 1 <= options.seconds <= 3600:
        parser.error("Give at least 2 sensors, and from 1 to 3,600 seconds.")
    with compared(options) as (versions, scratch):
        messages = fit_sensors(versions, folder := scratch / "column", options.days)
        counts = options.sensors, min(options.sensors, options.sensors_beside)
        pace = options.seconds, options.rows_a_result
        trials = {
            version.name: partial(measure, version, sensor_file(version, folder), count, *pace, **messages)
            for version, count in zip(versions, counts, strict=False)
        }
        found = in_turns(trials, options.repeats, options.budget)
    print_header(f"Sensors of {options.days} days", *found)
    for title, shown in SHOWN.items():
        print_row([title, *(shown(figures[title]) for figures in found.values())])


if __name__ == "__main__":
    main()
