"""Do LOCGNN's LSTMs help? The default beside its linear start alone and its LSTMs always on, over two ranges."""

import pandas as pd

from benchmarks.arguments import command_line
from benchmarks.locgnn.paper import PAPER, TESTED, record, scored
from lablag._utils.threads import one_blas_thread
from lablag.models import LOCGNN

SEEDS = range(20, 25)
FORMS = {"default": {}, "linear start": {"epochs": 0}, "always": {"lstms": "always"}, "paper's": PAPER}
SPREADS = {"ordinary": 1.0, "wide": 2.0}


def trial(plant: str, moves: str, seed: int) -> tuple[dict, dict[str, bool]]:
    """Each form's RMSE on the last rows, and which blocks keep their LSTM by default."""
    sheet, windows, duties, truth = record(plant, seed, spread=SPREADS[moves])
    cut = round((1 - TESTED) * len(duties))
    fits = {
        form: LOCGNN(sheet, random_state=seed, **settings).fit(windows[:cut], duties[:cut])
        for form, settings in FORMS.items()
    }
    estimates = {"noise": truth[cut:]} | {form: fit.predict(windows[cut:]) for form, fit in fits.items()}
    size = duties[:cut].std(axis=0)
    errors = {form: scored(duties[cut:], estimate, size)["RMSE"].mean() for form, estimate in estimates.items()}
    return errors, {block: one["kept"] for block, one in fits["default"].diagnostics_["lstms"].items()}


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    for plant in ("vcm", "dryer", "curved"):
        for moves in SPREADS:
            with one_blas_thread():
                errors, kept = map(pd.DataFrame, zip(*(trial(plant, moves, seed) for seed in SEEDS), strict=True))
            worst = (errors["default"] / errors["linear start"]).max()
            print(f"{plant}, {moves}: RMSE {errors.mean().round(2).to_dict()}")
            print(f"  default over linear start, at worst: {worst:.3f}; LSTMs kept: {kept.sum().to_dict()}", flush=True)
