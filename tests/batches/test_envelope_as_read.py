"""A tag that leaps out of its range is replaced for the models, but the envelope shows it as it was read."""

import pandas as pd
import pytest
from batch_kettle import OPTIONS, kettle, start_of_batch

import lablag

HOT = slice(start_of_batch(5) + pd.Timedelta("200min"), start_of_batch(5) + pd.Timedelta("260min"))


def hot_kettle():
    process, lab = kettle()
    process = process.copy()
    process.loc[HOT, "jacket"] += 40
    return process, lab, OPTIONS | {"valid_range": {"jacket": (50, 90)}}


def test_in_training():
    process, lab, options = hot_kettle()
    [envelope] = lablag.fit(process, lab, **options).fitted.envelopes
    found = envelope.departures(envelope.courses[5])[0]
    assert (found["tag"], found["from_age_s"]) == ("jacket", 200 * 60)
    assert found["value"] - found["usual"] == pytest.approx(40, abs=3)


def test_after_training():
    process, lab, options = hot_kettle()
    sensor = lablag.fit(process[: start_of_batch(5)][:-1], lab[: start_of_batch(5)], **options)
    [found] = sensor.explanations(process, lab, at=HOT.stop)
    assert found.reason.startswith("out of range: jacket")
    assert found.outside[0]["tag"] == "jacket"
    assert found.outside[0]["value"] - found.outside[0]["usual"] == pytest.approx(40, abs=3)
