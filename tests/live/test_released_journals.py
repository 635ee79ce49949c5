"""A journal that a released version wrote still opens, and its sensor carries on from its checkpoint."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

import lablag
from helpers import assert_same_estimates
from lablag.journal.store import ALWAYS, Journal
from lablag.live import views
from lablag.live.config import PlantConfig
from lablag.live.upkeep import running
from plant_site import NEW, NEW_LAB, predicted, published, results, rows, write_site


@pytest.mark.parametrize(
    "saved", sorted((Path(__file__).parent / "saved").glob("format-*")), ids=lambda path: path.name
)
def test_an_old_journal_opens_whole(saved, tmp_path):
    """It holds the first 40 rows, and their results, of which the last is not yet due."""
    folder = shutil.copytree(saved, tmp_path / "site")
    with running(PlantConfig.read(folder / "plant.toml")) as service:
        assert service.lab.post("y", results(), "test")["accepted"] == len(NEW_LAB) - len(NEW_LAB[: NEW.index[39]])
        service.post_rows(rows(NEW[40:100]))
        assert_same_estimates(published(service), predicted(folder, NEW[:100]), 1e-6)


@pytest.mark.parametrize("name", ["format-1/auto", "format-2/auto", "format-3/auto", "format-3-energy/locgnn"])
def test_an_old_sensor_starts_and_lists_the_results_of_its_fit(name, tmp_path):
    sensor = (Path(__file__).parents[1] / f"sensor/saved/{name}.lablag").read_bytes()
    with running(write_site(tmp_path, sensor)) as service:
        target = next(iter(service.runners["y"].targets))
        listed = views.results(service, "y", target, 3, fit=True)
    assert [one["source"] for one in listed] == ["fit"] * 3 * ("energy" not in name)


def test_an_old_journal_is_read_and_backed_up_without_being_changed(tmp_path):
    journal = shutil.copytree(Path(__file__).parent / "saved/format-1", tmp_path / "site") / "journal.sqlite"
    content = journal.read_bytes()
    with closing(Journal(journal, read_only=True)) as old:
        assert old.adaptation("y") == ("y", None, 0) and not old.has_file_row("y", "file a.csv", "y", 0)
        assert len(old.estimates("y", "y", 0, ALWAYS, -1)) == 40
    assert len(lablag.read(journal)) == lablag.backup(journal, tmp_path / "copy.sqlite")["steps"] == 40
    assert journal.read_bytes() == content
