"""Fit a sensor to a simulated column, read its verdict, and check it against the truth on later days."""

import lablag
from lablag.plants import simulate_column

plant = simulate_column(days=24)  # or your own tables, with times in the index or in a column
past, later = plant.process[:"2026-01-19"], plant.process["2026-01-20":]

sensor = lablag.SoftSensor(target="C4", lab_delay="2h").fit(past, plant.lab)
backtest = sensor.summary()["targets"]["C4"]
print(backtest["verdict"])

# Each estimate uses only the readings and the lab results that were known by its time.
estimates = sensor.predict(later, plant.lab)
errors = estimates["estimate"] - plant.truth["C4"].loc[estimates.index]
print(f"RMSE in the backtest {backtest['scores']['sensor']['rmse']:.3f}, and later {errors.pow(2).mean() ** 0.5:.3f}")
print(estimates["status"].value_counts().to_string())

[why] = sensor.explanations(later, plant.lab)
print("The last estimate leans most on", max(why.tags, key=lambda tag: abs(why.tags[tag])))
lablag.write_report(sensor, "c4.html")
