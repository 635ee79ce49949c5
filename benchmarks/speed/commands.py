"""Whole commands on the simulated column, cold and warm, beside a released version and a short peer script."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from benchmarks.speed.versions import PEER, PRESENT, Version, compared, comparing_command_line
from benchmarks.timing import Figures, caches_in, duration, in_turns, print_header, print_row, time_and_memory

DATA = "../process.csv --lab ../lab.csv --target C4"
USUAL = {
    "help": "--help",
    "inspect": "inspect ../process.csv",
    "convert": "convert ../process.csv -o tidy.csv",
    "select": f"select {DATA}",
    "fit": f"fit {DATA} --lab-delay 2h -o sensor.lablag",
    "compare": f"compare {DATA} --lab-delay 2h --method pls,lasso",
    "predict": "predict sensor.lablag ../process.csv --lab ../lab.csv -o estimates.csv",
    "explain": "explain sensor.lablag",
}
METHODS = ("gp", "pls", "lasso", "xgboost", "forest", "ssci-xgboost", "vsl-stgcn", "vmstmr")
COMMANDS = USUAL | {name: f"fit {DATA} --lab-delay 2h --method {name} -o {name}.lablag" for name in METHODS}
WITH_PEERS = ("inspect", "convert", "select", "fit", "predict", "explain", "pls", "lasso", "xgboost")


def measure(name: str, versions: list[Version], folder: Path, options: Namespace) -> list[str]:
    """Give the cells of one command's row."""
    has_peer = name in WITH_PEERS and name not in options.no_peer
    if name in ("predict", "explain"):
        for version in versions:
            if not (folder / version.name / "sensor.lablag").exists():
                version.command(COMMANDS["fit"], folder / version.name)
        if has_peer and not (folder / "peer.pickle").exists():
            PRESENT.run("peers.pls", folder=folder)

    def run(version: Version) -> Figures:
        caches = (folder.parent if options.cold_once else folder) / version.name / "compiled" / name
        return version.command(COMMANDS[name], folder / version.name, caches_in(caches)).figures()

    is_cold = not options.cold_once or folder.name == str(options.days[0])
    cold = [duration(run(version)["seconds"]) if is_cold else "" for version in versions]
    trials = {version.name: partial(run, version) for version in versions}
    if has_peer:
        trials[PEER] = lambda: PRESENT.run(f"peers.{name}", folder=folder).figures()
    found = in_turns(trials, options.repeats, options.budget)
    warm = [found[version.name] for version in versions]
    speed_ups = [f"{other['seconds'] / warm[0]['seconds']:.1f}" for other in warm[1:]]
    return [*map(time_and_memory, warm), *speed_ups, time_and_memory(found.get(PEER)), *cold]


def main() -> None:
    parser = comparing_command_line(__doc__, budget=10)
    names = {"nargs": "+", "choices": COMMANDS, "metavar": "NAME"}
    known = f"any of {', '.join(COMMANDS)}; a method's name means `fit` with it"
    parser.add_argument("--commands", default=list(USUAL), help=known, **names)
    parser.add_argument("--days", type=int, nargs="+", default=[30, 365], help="the lengths of the records")
    parser.add_argument("--no-peer", default=[], help="leave out these peers; that of `fit` takes minutes", **names)
    parser.add_argument("--cold-once", action="store_true", help="make cold runs only on the first record")
    options = parser.parse_args()
    with compared(options) as (versions, scratch):
        for days in options.days:
            PRESENT.command(f"simulate column --days {days} --seed 77 -o {days}", scratch)
            folder, titles = scratch / str(days), [version.name for version in versions]
            for title in titles:
                (folder / title).mkdir()
            speed_up = ["Speed-up" for _ in titles[1:]]
            print_header(f"{days} days", *titles, *speed_up, PEER, *(f"{title}, cold" for title in titles))
            for name in options.commands:
                label = f"fit --method {name}" if name in METHODS else COMMANDS[name].split()[0]
                print_row([f"`{label}`", *measure(name, versions, folder, options)])


if __name__ == "__main__":
    main()
