"""The fermenter's record must satisfy the balances that an engineer would draw up from its instruments."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from lablag import InputError
from lablag.cli.simulation import simulate
from lablag.plants import simulate_fermenter


@pytest.fixture(scope="module")
def plant():
    return simulate_fermenter(12, seed=1, faults=False)


def test_the_carbon_and_the_volume_balance_in_every_batch(plant):
    for _, rows in plant.process.groupby("batch"):
        truth, later = plant.truth.loc[rows.index], rows.iloc[1:]
        carbon = 0.48 * truth.biomass + 0.4 * truth.substrate + 0.57 * truth.titre + truth.residue_carbon
        held = (carbon * truth.volume).to_numpy()
        fed = 0.5 * later.feed_rate.sum()
        vented = 0.5 * (later.air_flow * (later.offgas_co2 - 0.04) / 100).sum() * 12.011 / 22.414
        # The instruments' noise leaves a few parts in a thousand.
        assert held[-1] - held[0] + vented == pytest.approx(0.4 * fed * truth.feed_strength.iloc[0], rel=0.005)
        assert truth.volume.iloc[-1] - truth.volume.iloc[0] == pytest.approx(fed - 0.01 * len(later), abs=0.1)


def test_batches_differ_and_each_ends_with_an_assay(plant):
    batches = plant.process.reset_index().groupby("batch")
    ends = batches["time"].last()
    assert batches.size().nunique() > 6
    assert all(list(phases) == ["growth", "feeding"] for phases in batches["phase"].unique())
    assert plant.truth.loc[ends, "titre"].equals(plant.truth.loc[ends, "final_titre"])
    np.testing.assert_allclose(plant.lab.loc[ends, "titre"], plant.truth.loc[ends, "titre"], rtol=0.06)
    assert plant.truth["titre"].isna().equals(plant.process["batch"].isna())
    assert plant.process["batch"].isna().sum() >= 12 * 16


def test_a_process_fault_costs_titre_and_leaves_other_batches_alone():
    runs = [simulate_fermenter(30, faults=faults) for faults in (False, True)]
    sound, spoiled = (run.truth.groupby(run.process["batch"])["final_titre"].last() for run in runs)
    upsets = pd.crosstab(runs[1].process["batch"], runs[1].truth["fault"])[["aeration", "contamination"]] > 0
    assert upsets.any().all()
    assert (spoiled != sound).equals(upsets.any(axis=1))
    assert (spoiled - sound)[upsets["aeration"]].max() < 0


def test_no_batches_are_refused():
    with pytest.raises(InputError, match="from 1 to 1,000 batches"):
        simulate_fermenter(0)


def test_the_command_prints_how_to_fit_its_batches(tmp_path):
    done = CliRunner().invoke(simulate, ["fermenter", "--batches", "2", "-o", str(tmp_path)])
    assert done.output.strip().endswith("--target titre --lab-delay 4h --batch batch --phase phase")
    assert pd.read_csv(tmp_path / "process.csv")["batch"].nunique() == 2
    refused = CliRunner().invoke(simulate, ["fermenter", "--days", "2", "-o", str(tmp_path)])
    assert "Give its length with --batches" in str(refused.exception)
