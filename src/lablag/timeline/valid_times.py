"""The range of times that lablag accepts. It stands apart so that the clock can be imported without pandas."""

import pandas as pd

# Any two times in this range differ by less than a 64-bit count of nanoseconds can hold.
EARLIEST, LATEST = pd.Timestamp("1900-01-01"), pd.Timestamp("2150-01-01")
