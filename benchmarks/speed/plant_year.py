"""Reading and fitting a year of minutes for 500 tags, beside a released version, PyArrow and a lasso script."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from benchmarks.speed.versions import PEER, PRESENT, Version, compared, comparing_command_line
from benchmarks.timing import Figures, in_turns, print_header, print_row, time_and_memory

FIT = "fit process.csv --lab lab.csv --target quality --lab-delay 2h -o {0}.lablag"
PREDICT = "predict {0}.lablag later.csv --lab lab.csv -o {0}.csv"
WARM_UP_DAYS = 8  # enough results to fit, and enough cells to be fitted as a large table is


def read(version: Version, function: str, folder: Path) -> Figures:
    """The time of the call alone, without imports, and the peak memory of its process."""
    cost = version.run(function, folder / "process.csv")
    return cost.figures() | {"seconds": float(cost.output)}


def command(version: Version, line: str, folder: Path) -> Figures:
    return version.command(line.format(version.name), folder).figures()


def measure(days: float, versions: list[Version], folder: Path, options: Namespace) -> None:
    PRESENT.run("wide_plant.write", folder, days)
    turns = partial(in_turns, repeats=options.repeats, budget=options.budget)
    reads = {one.name: partial(read, one, "workloads.read", folder) for one in versions}
    fits = {one.name: partial(command, one, FIT, folder) for one in versions}
    reading = turns(reads | {PEER: partial(read, PRESENT, "workloads.peer_read", folder)})
    fitting = turns(fits | {PEER: lambda: PRESENT.run("peers.fit_wide", folder=folder).figures()})
    predicting = turns({one.name: partial(command, one, PREDICT, folder) for one in versions})
    errors = [PRESENT.call("wide_plant.later_error", f"{name}.csv", "lab.csv", folder=folder) for name in fits]

    print_header(f"{days:g} days, {(folder / 'process.csv').stat().st_size / 1e9:.2f} GB", *reading)
    for title, found in {"Reading": reading, "`fit`": fitting, "`predict`, of 30 later days": predicting}.items():
        print_row([title, *(time_and_memory(found.get(name)) for name in reading)])
    ratios = (f"{fitting[name]['seconds'] / reading[name]['seconds']:.1f}" for name in fits)
    print_row(["Time to fit, over time to read", *ratios, ""])
    print_row(["Later RMSE, over the lab's noise", *(f"{error:.2f}" for error in errors), ""])


def main() -> None:
    parser = comparing_command_line(__doc__, budget=15)
    parser.add_argument("--days", type=float, nargs="+", default=[365], help="the lengths of the records")
    options = parser.parse_args()
    with compared(options) as (versions, scratch):
        PRESENT.run("wide_plant.write", folder := scratch / "plant", WARM_UP_DAYS)
        for version in versions:  # so that no timed run has to compile
            command(version, FIT, folder)
            command(version, PREDICT, folder)
        for days in options.days:
            measure(days, versions, folder, options)


if __name__ == "__main__":
    main()
