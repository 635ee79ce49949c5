"""Feed a sensor one reading at a time, as a live system would, with a restart and a mistyped lab result."""

import pandas as pd

import lablag
from lablag.plants import simulate_column

plant = simulate_column(days=16, faults=False)
past, last_day = plant.process.iloc[:-288], plant.process.iloc[-288:]
lab = plant.lab.copy()
mistyped = lab.index[-4]
lab.loc[mistyped] *= 10

sensor = lablag.SoftSensor("C4", "2h", method="gp").fit(past, lab[: past.index[-1]])
sensor.update(lab=lab)  # results may be given early, since each waits for its report time

rows = []
for time in last_day.index:
    rows.append(sensor.update(last_day.loc[[time]]))
    if time == mistyped + pd.Timedelta("3h"):  # someone has seen the warning
        print(f"{time}: {rows[-1]['status'].item()}, {rows[-1]['reason'].item()}")
        sensor.withdraw(mistyped)
        sensor.save("c4.lablag")  # the file holds the state too, so a restart loses nothing
        sensor = lablag.load("c4.lablag")

print(pd.concat(rows).tail(3).to_string())
