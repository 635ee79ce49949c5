"""Every way to say where batches are, and which batch a result is of, gives the same steps and results."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from kettle import CUT, ENDS_BY_NAME, HOUR, LAB, PROCESS, STEP, TABLE, TIMED, kettle, sensor, two_units
from lablag import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.timeline.batches import batch_starts

BARE, SPANS = PROCESS.drop(columns="batch"), TABLE.drop(columns="charge")


def prepared(process=PROCESS, lab=TIMED, **options):
    settings = Settings.checked({"target": "titre", "lab_delay": "1h"} | (options or {"batch": "batch"}))
    return prepare(read_sources(process, lab, settings), settings)


def starts(data):
    return pd.to_datetime(batch_starts(data.steps, "batch", STEP.value)).tolist()


def sampled(data):
    return pd.to_datetime(data.results["titre"].sampled).tolist()


@cache
def by_column():
    return sensor(batch="batch").fit(PROCESS[:CUT], TIMED).predict(PROCESS[CUT + STEP :], TIMED)


@pytest.mark.parametrize("options", [{"batch_table": SPANS}, {"batch_when": "level > 5"}])
def test_a_table_and_a_condition_give_the_estimates_of_a_column(options, tmp_path):
    sensor(**options).fit(BARE[:CUT], TIMED).save(tmp_path / "s.lablag")
    loaded, new = lablag.load(tmp_path / "s.lablag"), BARE[CUT + STEP :]
    found = pd.concat([loaded.update(new[at : at + 31], TIMED) for at in range(0, len(new), 31)])
    runs = PROCESS.batch.notna()[found.index]
    pd.testing.assert_frame_equal(found[runs], by_column()[runs], atol=0.01)  # the column helps to fill in a failed tag


@pytest.mark.parametrize("word", ["idle", "None", "-", "0", "OFF"])
def test_a_word_for_no_batch_is_no_batch(word):
    assert starts(prepared(PROCESS.fillna({"batch": word}))) == TABLE.start.tolist()


def test_a_word_ends_a_batch_whose_name_is_stored_on_change():
    names = PROCESS.batch.fillna("idle")
    data = prepared(PROCESS.assign(batch=names.where(names != names.shift())), ENDS_BY_NAME)
    assert (starts(data), sampled(data)) == (TABLE.start.tolist(), LAB.time.tolist())


@pytest.mark.parametrize("beside", [["time"], ["time", "batch"]])
def test_a_long_table_has_batches_as_a_tag_or_in_each_row(beside):
    long = PROCESS.reset_index().melt(beside, var_name="tag").dropna(subset="value")
    data = prepared(long, ENDS_BY_NAME)
    assert (starts(data), sampled(data)) == (TABLE.start.tolist(), LAB.time.tolist()[: len(sampled(data))])
    assert len(sampled(data)) >= len(LAB) - 1


def test_long_numbers_and_a_word_among_numbers_are_names(tmp_path, monkeypatch):
    monkeypatch.setattr("lablag.readers.reading.SINGLE_PRECISION_ABOVE", 0)
    names = {f"B{number}": str(202603010000 + number) for number in range(1, 15)} | {"B3": "3A"}
    PROCESS.replace(names).to_csv(tmp_path / "p.csv")
    ENDS_BY_NAME.replace(names).to_csv(tmp_path / "l.csv", index=False)
    data = prepared(tmp_path / "p.csv", tmp_path / "l.csv")
    assert (starts(data), sampled(data)) == (TABLE.start.tolist(), LAB.time.tolist())
    with pytest.raises(InputError, match="at most 15 digits"):
        prepared(PROCESS.assign(batch=PROCESS.batch.str[1:].astype(float) + 1e17))


def test_a_settings_file_names_a_table_whose_last_batch_still_runs(tmp_path):
    table = TABLE.assign(end=TABLE.end.mask(TABLE.index == 13), recipe=["a", "b"] * 7).rename(columns={"batch": "Name"})
    table.to_csv(tmp_path / "batches.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    (tmp_path / "s.toml").write_text('batch_table = "batches.csv"')
    data = prepared(BARE, ENDS_BY_NAME, **lablag.read_settings(tmp_path / "s.toml").options)
    assert (starts(data), sampled(data)) == (TABLE.start.tolist(), LAB.time.tolist()[:-1])
    assert any("have not ended: 'B14'" in note for note in data.notes)
    first_rows = data.steps.times.searchsorted(TABLE.start.dt.as_unit("ns").astype(int))
    assert data.steps.only(["charge"]).values[first_rows, 0].tolist() == TABLE.charge.tolist()
    assert "recipe" in data.steps.names


def test_initial_conditions_have_no_total_and_those_from_the_end_are_dropped():
    finals = LAB.groupby("batch", sort=False).titre.last().to_numpy()
    table = TABLE[["batch", "charge"]].assign(
        kg=3 * finals, length=(TABLE.end - TABLE.start) / HOUR, Outcome=["ok", "off"] * 7
    )
    assert prepared(batch_table=table).dropped.keys() == {"kg", "length", "Outcome"}
    names = [tag.name for tag in sensor(batch_table=table).fit(PROCESS, TIMED).fitted.engine.inputs.tags]
    assert names == ["feed", "level", "batch", "charge", "batch age", "total of feed", "total of level"]


@pytest.mark.parametrize("timed", [True, False])
def test_each_file_is_a_batch(timed, tmp_path):
    for name, rows in PROCESS.groupby("batch"):
        own = rows.drop(columns="batch")
        (own if timed else own.set_axis(pd.Index(10 * np.arange(len(own)), name="time"))).to_csv(
            tmp_path / f"{name}.csv"
        )
    lab = pd.DataFrame({"batch": [f"B{number}" for number in range(1, 15)], "titre": np.arange(14.0) ** 2 % 5})
    settings = Settings.checked({"target": "titre", "lab_delay": "1h", "batch_per_file": True, "period": "10min"})
    sources = read_sources(tmp_path, lab, settings)
    last_rows = sources.readings.times.searchsorted(sources.results["titre"].sampled)
    assert sources.readings.only(["feed"]).values[last_rows, 0] == pytest.approx(PROCESS.feed[TABLE.end[:-1]].tolist())


@pytest.mark.parametrize("form", ["numbers in the index", "report times", "both times"])
def test_a_result_without_a_sample_time_describes_its_batchs_end(form):
    process, lab, table = kettle(batches=30)
    finals, process = lab[lab.time.isin(table.end)], process.assign(batch=process.batch.str[1:].astype(float))
    finals = finals.assign(batch=np.arange(1, 31), reported=finals.time + 3 * HOUR)
    given = {
        "numbers in the index": finals.set_index("batch").titre,
        "report times": finals.drop(columns="time"),
        "both times": finals.assign(time=pd.NaT),
    }[form]
    results = prepared(process, given).results["titre"]
    assert pd.to_datetime(results.sampled).tolist() == table.end.tolist()
    assert set(results.reported - results.sampled) == {(HOUR if form.startswith("numbers") else 3 * HOUR).value}


def test_a_late_sample_belongs_to_the_batch_that_it_names_and_is_known_no_sooner():
    late = LAB.time.mask(LAB.time.isin(TABLE.end), LAB.time + 7 * STEP)
    results = prepared(lab=LAB.assign(time=late)).results["titre"]
    assert pd.to_datetime(results.sampled).tolist() == LAB.time.tolist()
    assert pd.to_datetime(results.reported).tolist() == (late + HOUR).tolist()


def test_an_unknown_name_is_told_of():
    data = prepared(lab=ENDS_BY_NAME.replace({"B4": "X4"}))
    assert len(sampled(data)) == len(LAB) - 4
    assert any("4 result(s) are not used" in note and "'X4'" in note for note in data.notes)
    with pytest.raises(InputError, match="none of them"):
        prepared(lab=ENDS_BY_NAME.assign(batch="X" + LAB.batch))


def test_a_sensor_remembers_the_batches_of_earlier_tables():
    fitted, new = sensor(batch="batch").fit(PROCESS[:CUT], ENDS_BY_NAME), PROCESS[CUT + STEP :]
    pieces = [new[at : at + 9] for at in range(0, len(new), 9)]
    known = [ENDS_BY_NAME[LAB.time + HOUR <= one.index[-1]].tail(3) for one in pieces]
    found = pd.concat(fitted.update(one, lab) for one, lab in zip(pieces, known, strict=True))
    pd.testing.assert_frame_equal(found, by_column())


def test_one_of_several_units_can_be_chosen():
    process, lab, _ = two_units(pd.Timedelta("3min"))
    data = prepared(process, lab, batch="batch", unit="reactor=R1")
    assert (starts(data), sampled(data)) == (TABLE.start.tolist(), LAB.time.tolist())
    assert data.steps.names == ["batch", "feed", "level"]


def test_overlaps_in_a_table_are_refused_if_the_rows_name_no_batch():
    process, lab, table = two_units(STEP)
    with pytest.raises(InputError, match=r"'B1' and 'C1' overlap"):
        prepared(BARE, lab, batch_table=table)
    assert starts(prepared(BARE, lab, batch_table=table, unit="reactor=R1")) == TABLE.start.tolist()
    with pytest.raises(InputError, match="never 'R3'"):
        prepared(process, lab, batch="batch", unit="reactor=R3")


def test_the_rows_of_an_idle_unit_are_not_averaged_in():
    with pytest.raises(InputError, match="take turns with rows of no batch"):
        prepared(pd.concat([PROCESS, BARE * 0]).sort_index(), batch="batch", repeats="mean")


def test_a_step_has_the_readings_of_one_batch():
    process, lab, table = kettle(pause=0)
    charges = process.batch.map(table.set_index("batch").charge)
    data = prepared(process.assign(charge=charges), lab, batch="batch", period="30min")
    assert set(data.steps.only(["charge"]).values[:, 0]) == set(table.charge)


def test_a_recipe_is_no_leak_but_a_copy_of_the_results_is():
    process, lab, _ = kettle(batches=40)
    results = lab.set_index("time").titre.reindex(process.index)
    process = process.assign(
        held=results.ffill(), joined=results.interpolate(), air=process.level.round(-1) + process.feed / 9
    )
    assert prepared(process, lab).dropped.keys() == {"held", "joined"}


def test_the_start_of_a_batch_is_no_spike():
    assert not by_column().reason[TABLE.start[11:]].str.contains("spik").any()


def test_a_batch_whose_start_is_skipped_is_left_out():
    data = prepared(batch="batch", skip=f"{TABLE.start[2] - STEP}..{TABLE.start[2] + HOUR}")
    assert (starts(data), sampled(data)) == (TABLE.start.drop(2).tolist(), LAB.time[LAB.batch != "B3"].tolist())


def test_a_condition_in_mid_batch_leaves_totals_as_in_training():
    process = PROCESS.assign(valve=(np.arange(len(PROCESS)) % 11 < 8) * 1.0)
    fitted = sensor(batch="batch", keep_when="valve > 0").fit(process[:CUT], TIMED)
    fitted.update(process[CUT + STEP : TABLE.end[13]], TIMED)
    shorter = sensor(batch="batch", keep_when="valve > 0").fit(process[: TABLE.end[13]], TIMED)
    totals = [
        {key: one.values.tolist() for key, one in each.fitted.engine.inputs.formula_memory.items()}
        for each in (fitted, shorter)
    ]
    assert totals[0] == totals[1] != {}
