"""Time `lablag pull` beside `pandas.read_sql`, on a long table without an index in a PostgreSQL of its own.

It runs on Linux. Each command is timed whole, with its imports.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.arguments import command_line
from benchmarks.timing import run_python

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from postgres_server import running_postgres

TAGS = 100
FILL = f"""
create table readings as
select timestamptz '2024-01-01 00:00Z' + n / {TAGS} * interval '1 minute' as time, 'TI-' || 100 + n % {TAGS} as tag,
       round((300 + 50 * random())::numeric, 4)::float8 as value, 192 as quality
from generate_series(0, {{}}) as n
"""
READ_SQL = (
    "import sys, pandas, sqlalchemy; pandas.read_sql('select * from readings', sqlalchemy.create_engine(sys.argv[1]))"
)


def server_seconds(server):
    """The processor time of all the server's connections that have ended."""
    time.sleep(0.5)
    folder = server.run("show data_directory")[0][0]
    used = psutil.Process(int(Path(folder, "postmaster.pid").read_text().split()[0])).cpu_times()
    return used.children_user + used.children_system


def measure(name, server, *words):
    """Run Python with these words, print what it cost, and give its time."""
    served = server_seconds(server)
    cost = run_python(*words)
    served = server_seconds(server) - served
    print(f"| {name} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {served:.1f} | {cost.gigabytes:.2f} |", flush=True)
    return cost.seconds


def main(rows):
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        server.run(FILL.format(rows - 1))
        server.run("vacuum analyze readings")
        server.run("checkpoint")
        pull = ("-m", "lablag", "pull", server.url, "--table", "readings", "-o", folder)
        print(f"| {rows:,} rows | Seconds | CPU, own | CPU, server | Peak GB |\n|---|---|---|---|---|")
        ours = measure("lablag pull", server, *pull)
        measure("again, with nothing new", server, *pull)
        theirs = measure("pandas.read_sql", server, "-c", READ_SQL, server.url.replace(":", "+psycopg:", 1))
        print(f"\nlablag pull is {theirs / ours:.1f} times as fast.")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=20_000_000)
    main(parser.parse_args().rows)
