"""One row through `SoftSensor.update`, and the engine's steps, beside a released version and PLS in scikit-learn."""

from functools import partial

from benchmarks.speed.serving import fit_sensors, sensor_file
from benchmarks.speed.versions import PEER, PRESENT, compared, comparing_command_line, print_times
from benchmarks.timing import in_turns


def main() -> None:
    parser = comparing_command_line(__doc__)
    parser.add_argument("--days", type=int, nargs="+", default=[30, 200], help="the lengths of the training records")
    options = parser.parse_args()
    with compared(options) as (versions, scratch):
        for days in options.days:
            fit_sensors(versions, folder := scratch / str(days), days)
            trials = {
                one.name: partial(one.call, "workloads.steps", sensor_file(one, folder), folder=folder)
                for one in versions
            }
            trials[PEER] = partial(PRESENT.call, "workloads.peer_steps", folder=folder)
            print_times(f"A sensor of {days} days", versions, in_turns(trials, options.repeats, options.budget))


if __name__ == "__main__":
    main()
