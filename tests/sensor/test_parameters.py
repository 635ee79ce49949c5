"""A sensor holds its options as scikit-learn's estimators do, and settings files work from Python."""

import copy
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant
from lablag import InputError, SoftSensor
from lablag.options.settings import Settings

PROCESS, LAB, _ = linear_plant(steps=600)
SAVED = Path(__file__).parent / "saved"
SETTINGS = 'files = "process.csv"\nlab = "lab.csv"\ntarget = "y"\nlab-delay = "1h"\nmethod = "pls"\nfolds = 1\n'


@pytest.fixture(scope="module")
def sensor():
    return fit_until(450, PROCESS, LAB, signs={"b": "-"}, limits={"y": (0, None)}, select=False)


def test_the_signature_and_the_help_show_every_option():
    parameters = inspect.signature(SoftSensor).parameters
    assert parameters.keys() == Settings.model_fields.keys() == SoftSensor("y").get_params().keys()
    positional = [name for name, one in parameters.items() if one.kind is not one.KEYWORD_ONLY]
    assert positional == ["target", "lab_delay", "method"]
    assert all(f"\n{name} : " in inspect.getdoc(SoftSensor) for name in parameters)
    assert SoftSensor("y", "2h", "pls").settings == Settings.checked(
        {"target": "y", "lab_delay": "2h", "method": "pls"}
    )


def test_options_are_kept_as_given():
    tags = ["a", "b"]
    sensor = SoftSensor("y", "2h", tags=tags)
    assert sensor.get_params()["tags"] is tags and sensor.lab_delay == "2h"
    assert clone(sensor).get_params() == sensor.get_params()
    grid = ParameterGrid({"method": ["pls", "gp"]})
    assert [clone(sensor).set_params(**one).settings.method for one in grid] == ["pls", "gp"]


def test_a_subclass_may_take_arguments_of_its_own():
    class Named(SoftSensor):
        def __init__(self, owner, **options):
            super().__init__(**options)
            self.owner = owner

    assert Named(owner="unit 3", target="y", folds=2).settings.folds == 2


def test_an_iterator_of_names_outlasts_a_change_of_options():
    assert SoftSensor("y", exclude=iter(["c"])).set_params(folds=2).settings.exclude == ["c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 2}, "no option 'fold'. Did you mean 'folds'"),
        ({"folds": 0}, "'folds'"),
        ({"method": "laso"}, "Did you mean 'lasso'"),
        ({"model": {"alpha": 1}}, "is a blend"),
    ],
)
def test_a_bad_option_is_refused_at_once_and_changes_nothing(options, message):
    with pytest.raises(InputError, match=message):
        SoftSensor("y", **options)
    sensor = SoftSensor("y")
    with pytest.raises(InputError, match=message):
        sensor.set_params(seed=1, **options)
    assert sensor.get_params() == SoftSensor("y").get_params()


def test_a_fitted_sensor_takes_new_options_at_its_next_fit(sensor):
    changed = copy.deepcopy(sensor).set_params(lab_delay="3h")
    changed.method = "pls"
    assert_same_estimates(changed.predict(PROCESS, LAB), sensor.predict(PROCESS, LAB), 0)
    assert changed.summary()["method"] == "lasso"
    assert changed.fit(PROCESS, LAB).summary()["method"] == "pls" and changed.settings.lab_delay == pd.Timedelta("3h")


def test_a_clone_of_a_loaded_sensor_is_unfitted_and_fits_alike(sensor, tmp_path):
    sensor.save(tmp_path / "y.lablag")
    fresh = clone(lablag.load(tmp_path / "y.lablag"))
    with pytest.raises(InputError, match="not fitted"):
        fresh.summary()
    assert fresh.settings.model_dump() == sensor.settings.model_dump()
    assert fresh.fit(PROCESS[:450], LAB[:74]).summary()["targets"] == sensor.summary()["targets"]
    assert pickle.loads(pickle.dumps(sensor)).summary() == sensor.summary()


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.lablag")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_sensors_clone(path):
    loaded = lablag.load(path)
    assert clone(loaded).settings.model_dump() == loaded.settings.model_dump()


def test_a_saved_flowsheet_keeps_a_unit_that_a_new_one_may_not_have(tmp_path):
    loaded = lablag.load(SAVED / "format-3-energy/locgnn.lablag")
    sheet = loaded.fitted.settings["flowsheet"]
    duty = next(iter(sheet["blocks"].values()))["duties"][0]
    duty["unit"] = "MBtu/h"
    loaded.save(tmp_path / "old.lablag")
    opened = clone(lablag.load(tmp_path / "old.lablag", decimal="point"))
    assert opened.settings.flowsheet.duties[duty["tag"]].unit == "MBtu/h"
    with pytest.raises(InputError, match="MBtu/h"):
        SoftSensor(flowsheet=sheet)


def test_loading_a_sensor_and_reading_its_options_need_no_scikit_learn(sensor, tmp_path):
    sensor.save(tmp_path / "y.lablag")
    code = "import sys, lablag; lablag.load('y.lablag').set_params(folds=2); sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_settings_file_fits_the_same_sensor_in_python(run):
    Path("site").mkdir()
    PROCESS[:450].to_csv("site/process.csv")
    LAB.to_csv("site/lab.csv")
    Path("site/y.toml").write_text(SETTINGS + 'output = "y.lablag"\nsigns = {a = "+"}')
    filed = lablag.read_settings("site/y.toml")
    assert (filed.files, filed.output) == ([Path("site/process.csv")], Path("site/y.lablag"))
    assert SoftSensor(**filed.options).lab_delay == "1h"

    sensor = lablag.fit(settings="site/y.toml", method="lasso", signs={"b": "-"})
    assert sensor.settings.signs == {"a": "+", "b": "-"} and not filed.output.exists()
    assert run("fit", "--settings", "site/y.toml", "--method", "lasso", "--sign", "b=-").code == 0
    assert lablag.load(filed.output).summary() == sensor.summary()
    assert lablag.inspect(filed.files) == json.loads(run("inspect", "--settings", "site/y.toml", "--json").out)


def test_a_fleet_from_python(tmp_path):
    PROCESS.to_csv(tmp_path / "process.csv")
    LAB.to_csv(tmp_path / "lab.csv")
    (tmp_path / "good.toml").write_text(SETTINGS + "select = false")
    (tmp_path / "broken.toml").write_text("target = ")
    broken, good = lablag.fleet(str(tmp_path), jobs=1)["sensors"]
    assert broken["outcome"] == "failed" and "not valid TOML" in broken["error"]
    assert good["verdict"] == lablag.load(good["sensor"]).summary()["targets"]["y"]["verdict"]
    with pytest.raises(InputError, match="jobs"):
        lablag.fleet(tmp_path, jobs=0)
