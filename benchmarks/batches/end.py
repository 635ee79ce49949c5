"""The forecast of a batch's end beside multiway PLS, on the simulated fermenter, after the end of training."""

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold

from benchmarks.arguments import command_line
from lablag import SoftSensor
from lablag.plants import Simulation, simulate_fermenter

SEEDS = range(101, 107)  # the method was chosen on seeds below 100
TRAINING, TESTED = 25, 25  # batches
SHARES = (0.25, 0.5, 0.75, 0.9, 1.0)
MOST_COMPONENTS, FOLDS = 6, 5


class MultiwayPLS:
    """Batch-wise unfolded PLS, with one model for each elapsed time, on the trajectory and the assays known by then."""

    def __init__(self, plant: Simulation, lab: pd.Series) -> None:
        self.tags, self.assays, self.finals = [], [], []
        for _, rows in plant.process.groupby("batch"):
            tags = rows.drop(columns=["batch", "phase"]).assign(feeding=1.0 * (rows["phase"] == "feeding")).ffill()
            self.tags.append(tags.rolling(3, min_periods=1).median().to_numpy())  # which takes out the spikes
            own = lab[rows.index[0] : rows.index[-1]]
            self.assays.append(own.shift(freq=plant.lab_delay).reindex(rows.index).ffill().to_numpy()[:, None])
            self.finals.append(own.iloc[-1])

    def forecast(self, batch: int, step: int, known: int) -> float:
        """Forecast a batch from one step, with a model of the first `known` batches.

        Cross-validation chooses the components, and whether the assays weigh as one tag or as all tags together.
        """
        batches, finals = [*range(known), batch], np.array(self.finals[:known])
        tags, assays = (self._unfolded([block[one] for one in batches], step) for block in (self.tags, self.assays))
        weights = (1, np.sqrt(self.tags[0].shape[1])) if assays.size else (1,)
        candidates = [np.hstack([tags, weight * assays]) for weight in weights]
        # Rotating the rows into their own span changes no PLS forecast, and saves much time.
        candidates = [np.linalg.qr(one.T, mode="r").T for one in candidates]
        errors = np.zeros((len(candidates), MOST_COMPONENTS + 1))
        for squares, inputs in zip(errors, candidates, strict=True):
            for train, test in KFold(FOLDS).split(finals):
                forecasts = self._by_components(inputs[train], finals[train], inputs[test])
                squares += ((forecasts - finals[test, None]) ** 2).sum(axis=0)
        best, components = np.unravel_index(errors.argmin(), errors.shape)
        return self._by_components(candidates[best][:-1], finals, candidates[best][-1:])[0, components]

    @staticmethod
    def _unfolded(batches: list[np.ndarray], step: int) -> np.ndarray:
        """Lay each trajectory out in a row, scaled by all but the last. A batch that has ended holds its last row."""
        rows = pd.DataFrame([one[np.minimum(np.arange(step + 1), len(one) - 1)].ravel() for one in batches])
        known = rows.iloc[:-1]
        return ((rows - known.mean()) / known.std()).loc[:, known.std() > 1e-9].fillna(0).clip(-4, 4).to_numpy()

    @staticmethod
    def _by_components(inputs: np.ndarray, finals: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Give forecasts (new rows, components), from no component up to the most."""
        model = PLSRegression(MOST_COMPONENTS, scale=False).fit(inputs, finals)
        parts = model.transform(new) * model.y_loadings_[0]
        return finals.mean() + np.column_stack([np.zeros(len(new)), parts.cumsum(axis=1)])


def measure(seed: int, assays: bool) -> list[dict[str, object]]:
    """Give the errors about the true final titre. Every method learns from each batch that has ended before."""
    plant = simulate_fermenter(TRAINING + TESTED, seed)
    times = [rows.index for _, rows in plant.process.groupby("batch")]
    lab = plant.lab if assays else plant.lab.loc[[one[-1] for one in times]]
    is_earlier = plant.process.index < times[TRAINING][0]
    sensor = SoftSensor("titre", plant.lab_delay, batch="batch", phase="phase", folds=1)
    sensor.fit(plant.process[is_earlier], lab[: times[TRAINING][0]])
    given, peer, rows = sensor.predict(plant.process[~is_earlier], lab), MultiwayPLS(plant, lab["titre"]), []
    for batch in range(TRAINING, TRAINING + TESTED):
        truth = plant.truth.loc[times[batch][-1], "final_titre"]
        for share in SHARES:
            step = int(share * (len(times[batch]) - 1))
            own = given.loc[times[batch][step]]
            forecasts = {
                "lablag": own["forecast"],
                "multiway PLS": peer.forecast(batch, step, batch),
                "estimate": own["estimate"],
                "usual value": np.mean(peer.finals[:batch]),
            }
            rows.append(
                {"results": "assays" if assays else "one a batch", "progress": share, "seed": seed}
                | {name: (value - truth) ** 2 for name, value in forecasts.items()}
                | {"coverage": own["forecast_lower"] <= peer.finals[batch] <= own["forecast_upper"]}
            )
    return rows


def main(seeds: list[int]) -> None:
    """Print each method's RMSE over all seeds, and on how many seeds lablag's is the lower."""
    rows = pd.DataFrame(row for seed in seeds for assays in (True, False) for row in measure(seed, assays))
    by_seed = rows.groupby(["results", "progress", "seed"]).mean()
    table = by_seed.groupby(["results", "progress"]).mean()
    table[["lablag", "multiway PLS", "estimate", "usual value"]] **= 0.5
    table["ratio"] = table["lablag"] / table["multiway PLS"]
    table["seeds won"] = (by_seed["lablag"] < by_seed["multiway PLS"]).groupby(["results", "progress"]).sum()
    print(table.round(3).to_string())


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=SEEDS)
    main(parser.parse_args().seeds)
