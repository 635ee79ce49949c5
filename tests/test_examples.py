"""The scripts in examples/ run as they are."""

import runpy
from pathlib import Path

import pytest

from helpers import slow_if

FOLDER = Path(__file__).parents[1] / "examples"
PRINTS = {
    "first_sensor": "This sensor beats every baseline",
    "own_model": "HuberRegressor",
    "row_by_row": "uncertain, last lab result distrusted",
}
FULL_SIZE = ("first_sensor", "own_model")


@pytest.mark.parametrize(
    "script",
    [slow_if(path.stem in FULL_SIZE, path) for path in sorted(FOLDER.glob("*.py"))],
    ids=lambda path: path.stem,
)
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert PRINTS[script.stem] in capsys.readouterr().out
