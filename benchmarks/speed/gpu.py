"""The three networks on a GPU beside the same machine's processor: whole fits, and whether their estimates agree."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.arguments import command_line
from benchmarks.timing import run_python

LAB = "shift/{}.csv --lab shift/lab.csv"
FITS = {
    "ssci-xgboost": (LAB, "--target CO --lab-delay 1h --method ssci-xgboost"),
    "vsl-stgcn": (LAB, "--target CO --lab-delay 1h --method vsl-stgcn"),
    "locgnn": ("vcm/{}.csv", "--flowsheet vcm/flowsheet.toml"),
}
PLATFORMS = {"GPU": "cuda,cpu", "CPU": "cpu"}
STEP = """
import time, numpy as np
from lablag.models import VSLSTGCN
x, y = np.random.default_rng(0).normal(size=(3000, 16, 26)), np.random.default_rng(1).normal(size=3000)
VSLSTGCN("paper-hlt", epochs=1).fit(x, y)
start = time.perf_counter()
VSLSTGCN("paper-hlt", patience=200).fit(x, y)
print(f"{time.perf_counter() - start:.1f} s")
"""


def run(folder: str, place: str, *arguments: str) -> tuple[float, str]:
    """Run Python with JAX on one platform, and give its time and its output."""
    variables = {"JAX_PLATFORMS": PLATFORMS[place], "XDG_CACHE_HOME": f"{folder}/cache-{place}"}
    cost = run_python(*arguments, folder=folder, variables=variables)
    return cost.seconds, cost.output.strip()


def lablag(folder: str, place: str, command: str) -> float:
    return run(folder, place, "-m", "lablag", *command.split(), "--json")[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(run(folder, "GPU", "-c", "import jax; print(jax.__version__, jax.devices('gpu')[0].device_kind)")[1])
        lablag(folder, "CPU", "simulate shift --days 30 -o shift")
        lablag(folder, "CPU", "simulate vcm -o vcm")
        for plant in ("shift", "vcm"):
            process = pd.read_csv(Path(folder, plant, "process.csv"))
            process[: len(process) * 4 // 5].to_csv(Path(folder, plant, "earlier.csv"), index=False)
        for method, (files, options) in FITS.items():
            estimates = []
            for place in PLATFORMS:
                fit = f"fit {files.format('earlier')} {options} -o {place}.lablag"
                cold, warm = (lablag(folder, place, fit) for _ in range(2))
                seconds = lablag(folder, place, f"predict GPU.lablag {files.format('process')} -o estimates.csv")
                estimates.append(pd.read_csv(Path(folder, "estimates.csv")).filter(like="estimate"))
                print(f"{method} on the {place}: fit {cold:.0f} s cold, {warm:.0f} s warm; predict {seconds:.1f} s")
            gap = ((estimates[0] - estimates[1]).abs().max() / estimates[1].std()).max()
            print(f"The GPU's sensor on both: estimates differ by at most {gap:.2g} deviations", flush=True)
        for place in PLATFORMS:
            print(f"200 epochs of Table 2 on the {place}:", run(folder, place, "-c", STEP)[1], flush=True)


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    main()
