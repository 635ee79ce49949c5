"""A settings file that names a source in place of files."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import lablag
from helpers import assert_same_estimates, linear_plant

PROCESS, LAB, _ = linear_plant(steps=900)
SETTINGS = """
target = "y"
lab_delay = "1h"
method = "pls"
select = false
folds = 1

[source]
url = "sqlite:///plant.db"
table = "readings"

[lab_source]
url = "sqlite:///plant.db"
table = "results"
folder = "lab"
"""


def store(folder, process, lab):
    with closing(sqlite3.connect(folder / "plant.db")) as database:
        process.to_sql("readings", database, index_label="time", if_exists="append")
        lab.to_sql("results", database, index_label="time", if_exists="append")


def test_fit_pulls_what_is_new_and_gives_the_sensor_of_the_same_tables(run, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "y.toml").write_text(SETTINGS)
    store(site, PROCESS[:500], LAB[:80])
    early = json.loads(run("fit", "--settings", site / "y.toml", "--json").out)
    assert early["trained_until"] == PROCESS.index[499].isoformat()
    assert list((site / "pulled" / "y-process").glob("*.parquet")) and list((site / "lab").glob("*.parquet"))

    store(site, PROCESS[500:700], LAB[80:])
    pulled, given = lablag.fit(settings=site / "y.toml"), lablag.fit(PROCESS[:700], LAB, settings=site / "y.toml")
    assert_same_estimates(pulled.predict(PROCESS[700:], LAB), given.predict(PROCESS[700:], LAB))


def test_a_folder_of_exports_is_found_from_a_settings_file_in_another_folder(tmp_path, monkeypatch):
    (exports := tmp_path / "site" / "exports").mkdir(parents=True)
    PROCESS.to_csv(exports / "process.csv")
    LAB.to_csv(tmp_path / "site" / "lab.csv")
    options = SETTINGS.partition("[source]")[0]
    (tmp_path / "site" / "y.toml").write_text(f'{options}lab = "lab.csv"\n[source]\nurl = "exports"\n')
    monkeypatch.chdir(tmp_path)
    assert lablag.fit(settings="site/y.toml").summary()["trained_until"] == PROCESS.index[-1].isoformat()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('source = "sqlite:///plant.db"', "write source as one table"),
        ('[source]\nurl = "sqlite:///plant.db"\ntabel = "readings"', "y.toml, tabel: there is no such setting"),
        ('[source]\nurl = "postgresql://127.0.0.1/plant"\ntable = "a"\npassword = "hunter2"', "must not stand"),
    ],
)
def test_a_wrong_source_is_refused(run, text, words):
    Path("y.toml").write_text(f'target = "y"\n{text}')
    outcome = run("fit", "--settings", "y.toml")
    assert outcome.code == 2 and words in outcome.err and "hunter2" not in outcome.err
