"""Time the reader beside PyArrow's own, on the file that plant_year.py writes."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOBS = ("PyArrow read_csv", "read", "read and prepare")


def measure(job: str, folder: Path) -> None:
    from pyarrow import csv

    from lablag.options.settings import Settings
    from lablag.preprocessing.preparation import prepare
    from lablag.preprocessing.sources import read_sources
    from lablag.readers import read_process

    process, lab = folder / "process.csv", folder / "lab.csv"
    start, cpu = time.perf_counter(), time.process_time()
    if job == JOBS[0]:
        csv.read_csv(process)
    elif job == JOBS[1]:
        read_process(process)
    else:
        settings = Settings.checked({"target": csv.read_csv(lab).column_names[-1], "lab_delay": "2h"})
        prepare(read_sources(process, lab, settings), settings)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{job:<18}{wall:6.1f} s {cpu:6.1f} s of CPU {peak:5.2f} GB")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(sys.argv[2], Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, Path(__file__).with_name("plant_year.py"), "write", folder], check=True)
            for name in JOBS:  # each in a process of its own, so that the peaks are its own
                subprocess.run([sys.executable, __file__, folder, name], check=True)
