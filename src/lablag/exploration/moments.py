"""The times that a caller gives, as nanoseconds on the data's clock."""

from datetime import datetime, tzinfo

import numpy as np
import pandas as pd

from lablag._utils.errors import InputError
from lablag.timeline.valid_times import EARLIEST, LATEST

MILLISECOND = 10**6

type Moment = datetime | str | int
"""A time, its ISO 8601 text, or milliseconds since 1970."""


def to_nanoseconds(moment: Moment | None, zone: str | tzinfo | None) -> int | None:
    """Convert a time to the data's clock. One without a zone is in the data's, and data without one counts as UTC."""
    if moment is None:
        return None
    try:
        if isinstance(moment, int | float | np.number):
            return min(max(round(float(moment)) * MILLISECOND, EARLIEST.value), LATEST.value)
        time = pd.Timestamp(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
        if zone and not time.tz:
            time = time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return time.as_unit("ns").value
    except ValueError, TypeError, OverflowError:
        raise InputError(f"{str(moment)[:60]!r} is not a time. Write, for example, 2024-03-01 06:00.") from None
