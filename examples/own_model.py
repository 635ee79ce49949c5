"""Put a scikit-learn pipeline through lablag's backtest, save it, and look at the features that it is given."""

from sklearn.decomposition import PCA
from sklearn.linear_model import HuberRegressor
from sklearn.pipeline import make_pipeline

import lablag
from lablag.plants import simulate_column

plant = simulate_column(days=30)
options = {"target": "C4", "lab_delay": "2h"}
pipeline = make_pipeline(PCA(15), HuberRegressor(max_iter=1000))

# Every method runs through the same forward folds, beside the baselines.
found = lablag.compare(plant.process, plant.lab, method=["lasso", pipeline], **options)
for row in found["targets"]["C4"]["methods"]:
    print(f"{row['method']:<25} RMSE {row['rmse']:.3f}")

# It is saved without pickle, and opens like any other sensor.
lablag.SoftSensor(method=pipeline, **options).fit(plant.process, plant.lab).save("c4.lablag")
print(lablag.load("c4.lablag").summary()["targets"]["C4"]["verdict"])

features = lablag.lag_features(plant.process, plant.lab, **options)
strongest = features.drop(columns=["C4", "reported"]).corrwith(features["C4"], method="spearman").abs().idxmax()
print("The feature that follows C4 most closely is", strongest)
