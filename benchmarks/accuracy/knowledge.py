"""What an analyzer, long dead times, spectra, lab errors, sister results and new levels gain on simulated plants."""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.cross_decomposition import PLSRegression

from benchmarks.accuracy import knowledge_plants as plants
from benchmarks.arguments import command_line

ANALYZER_FAULTS = ("jump", "small jump", "drift", "fast drift", "freeze", "sticking")


def analyzer(seed: int) -> dict[str, float]:
    column = plants.column(seed)
    plant, without = plants.with_analyzer(column, seed), column.error(folds=1)
    sensor = plant.fit(analyzer="AI")
    sound, found = plant.run(sensor), sensor.summary()["targets"]["C4"]["analyzer"]
    results = plant.lab["C4"][sound.index[0] :]
    figures = {
        "sound, of the error without it": plant.rmse(sound) / without,
        "as an ordinary tag": plant.error(folds=1) / without,
        "sound, good": (sound["status"] == "good").mean(),
        "sound, coverage": results.between(*(sound[end][results.index] for end in ("lower", "upper"))).mean(),
        "delay, min": found["delay_s"] / 60,
        "bias": found["bias"],
        "noise": found["noise"],
    }
    for fault in ANALYZER_FAULTS:
        run = plants.with_analyzer(column, seed, fault).run(sensor)
        is_misled = (run["status"] == "good") & ~run["estimate"].between(sound["lower"], sound["upper"])
        figures |= {
            f"{fault}, of the error without it": plant.rmse(run) / without,
            f"{fault}, misled": is_misled.mean(),
        }
    return figures


def dead_time(seed: int) -> dict[str, float]:
    plant = plants.pipeline(seed)
    return {
        "310 steps, RMSE": plant.error(folds=1),
        "310 steps, RMSE with no search": plant.error(folds=1, max_dead_time="0s"),
        "1,200 steps and a slow response, RMSE": plants.pipeline(seed, 1200, 200).error(folds=1),
    }


def spectrum(seed: int) -> dict[str, float]:
    figures = {}
    for title, plant in (("steady", plants.spectrometer(seed)), ("drifting", plants.spectrometer(seed, drifts=True))):
        known, later = plant.lab[: plant.cut], plant.process[plant.cut :]
        fits = (
            PLSRegression(rank, scale=scale).fit(plant.process.loc[known.index], known["y"])
            for rank in range(1, 14)
            for scale in (False, True)
        )
        best = min(plant.rmse(pd.DataFrame({"estimate": one.predict(later)}, later.index)) for one in fits)
        figures[f"{title}, of PLS at its best rank"] = plant.error(folds=1) / best
    return figures


def lab_error(seed: int) -> dict[str, float]:
    figures = {}
    for days in (60, 365):
        plant = plants.with_lab_noise(plants.column(seed, days), seed, 0.167)
        sensor = plant.fit(lab_error=0.167)
        found, later = sensor.summary()["targets"]["C4"]["lab"], plant.run(sensor)
        true = plant.rmse(sensor.predict(plant.process[: plant.cut]).dropna(subset="estimate"))
        low, high = found["own_error_range"]
        figures |= {
            f"{days} days, stated over true": found["own_error"] / true,
            f"{days} days, in its range": float(low <= true <= high),
            f"{days} days, true coverage": plant.truth[later.index]
            .between(later["true_lower"], later["true_upper"])
            .mean(),
        }
    return figures


def sample_times(seed: int) -> dict[str, float]:
    column = plants.column(seed, 120)
    early = plants.with_early_samples(column, seed)
    sensors = column.fit(), early.fit()
    exact, unaware = column.rmse(column.run(sensors[0])), early.rmse(early.run(sensors[1]))
    suspected = [bool(one.summary()["targets"]["C4"]["lab"]["suspected_sample_time_error_s"]) for one in sensors]
    allowed = early.error(folds=1, sample_time_error="90min")
    figures = {"RMSE, exact": exact, "RMSE, early": unaware, "RMSE, allowed for": allowed}
    return figures | {
        "won back": (unaware - allowed) / (unaware - exact),
        "detected": suspected[1],
        "false alarm": suspected[0],
    }


def sisters(seed: int) -> dict[str, float]:
    alone = plants.crude_unit(seed, 0).error(folds=1)
    return {
        f"correlation {shared}, of the error alone": plants.crude_unit(seed, shared).error(
            folds=1, target=["y", "density"]
        )
        / alone
        for shared in (0.9, 0.5, 0)
    }


def grades(seed: int) -> dict[str, float]:
    plant, new = plants.polymer(seed), plants.polymer(seed, new_grade=True)
    runs = [
        plant.run(plant.fit(folds=1, **options))
        for options in ({}, {"target_transform": "none"}, {"target_transform": "log"})
    ]
    learned, plain, logged = ((run["estimate"] - plant.truth).abs().mean() for run in runs)
    unnamed = replace(new, process=new.process.assign(catalyst=new.process["catalyst"].replace("D", None)))
    sensor = new.fit(folds=1)
    named, missing = ((one.run(sensor)["estimate"] / new.truth - 1).abs().mean() for one in (new, unnamed))
    return {
        "MAE, of that with no transform": learned / plain,
        "MAE, of that with the logarithm by hand": learned / logged,
        "relative error with a new level, of that with it missing": named / missing,
    }


SUBJECTS = {one.__name__: one for one in (analyzer, dead_time, spectrum, lab_error, sample_times, sisters, grades)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("subjects", nargs="*", choices=list(SUBJECTS))
    parser.add_argument("--seeds", nargs=2, type=int, default=(200, 203))
    parser.add_argument("--out", help="also write the table as CSV")
    arguments, tables = parser.parse_args(), {}
    seeds = range(arguments.seeds[0], arguments.seeds[1] + 1)
    with Parallel(n_jobs=-1) as parallel:
        for name in arguments.subjects or SUBJECTS:
            runs = pd.DataFrame(parallel(delayed(SUBJECTS[name])(seed) for seed in seeds), dtype=np.float64)
            tables[name] = runs.agg(["mean", "min", "max"]).T
            print(f"\n{name}\n{tables[name].to_string(float_format='%.4f')}", flush=True)
    if arguments.out:
        pd.concat(tables, names=["subject", "figure"]).to_csv(arguments.out)


if __name__ == "__main__":
    main()
