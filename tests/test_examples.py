"""The scripts in examples/ run as they are."""

import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "examples"
PRINTS = {
    "first_sensor": "This sensor beats every baseline",
    "own_model": "HuberRegressor",
    "row_by_row": "uncertain, last lab result distrusted",
}


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert PRINTS[script.stem] in capsys.readouterr().out
