"""Sensors saved by a released version still open, and give the estimates that they gave then."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import NUMBERS

FOLDERS = sorted((Path(__file__).parent / "saved").glob("format-*"))


@pytest.mark.parametrize(
    "path",
    [path for folder in FOLDERS for path in sorted(folder.glob("*.lablag"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_an_old_sensor_opens_whole(path, tmp_path):
    sensor, files = lablag.load(path), [*path.parent.glob("process.csv"), *path.parent.glob("lab.csv")]
    estimates = sensor.predict(*files)
    expected = pd.read_csv(path.with_suffix(".csv"))
    # Another processor rounds single precision differently, which may move a row across one tree's split.
    np.testing.assert_allclose(estimates[NUMBERS].astype(float), expected[NUMBERS], rtol=2e-3)
    assert estimates.status.tolist() == expected.status.tolist()
    explained = sensor.explanations(*files, target=sensor.settings.target[-1])[0]
    assert explained.estimate == pytest.approx(estimates.get("value", estimates.estimate).iloc[-1])
    lablag.write_report(sensor, tmp_path / "report.html")
    assert ("ridge" if sensor.settings.flowsheet else "This sensor") in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


def test_an_old_sensor_still_advises():
    folder = FOLDERS[0].with_name("format-3-energy")
    advice = lablag.load(folder / "locgnn.lablag").optimize(folder / "process.csv")
    assert advice["outcome"] == "no saving" and advice["saving"]["energy"]["present"] > 0
