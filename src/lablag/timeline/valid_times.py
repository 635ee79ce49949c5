"""The range of times that lablag accepts, as pandas' stamps. It stands apart so that the clock needs no pandas."""

import pandas as pd

from lablag.timeline.clock import END_OF_VALID, FIRST_VALID

EARLIEST, LATEST = pd.Timestamp(FIRST_VALID).as_unit("s"), pd.Timestamp(END_OF_VALID).as_unit("s")
