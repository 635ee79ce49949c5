"""In service, a result may name its batch in place of a sample time."""

from functools import cache

import pandas as pd
import pytest
from pydantic import ValidationError

import lablag
from kettle import CUT, HOUR, PROCESS, STEP, TABLE, TIMED, sensor
from lablag import InputError
from lablag.live.lab.folder import LabFolder
from lablag.live.messages import ResultMessage
from lablag.live.upkeep import Upkeep, running
from lablag.storage.archive import pack
from plant_site import rows, write_site


@cache
def saved():
    return pack(sensor(batch="batch").fit(PROCESS[:CUT], TIMED[TIMED.time < TABLE.end[9]]).fitted)


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)
    (tmp_path / "lab").mkdir()
    with running(write_site(tmp_path, saved(), {"lab_folder": "lab"})) as service:
        yield service


def feed(service, first, last):
    service.post(rows(PROCESS[first:last].astype(object).where(PROCESS.notna(), None)), [])


def post(service, **message):
    return service.lab.post("y", [ResultMessage(value=9.0, **message).parse(service.clock)], "test")


def samples(service):
    return [pd.Timestamp(one.sampled) for one in service.journal.results("y").values()]


def test_a_message_names_a_batch_that_has_ended(service):
    feed(service, CUT + STEP, TABLE.start[12] + HOUR)
    post(service, batch="B10")  # which ended before the service began
    post(service, batch="B11")
    post(service, batch="B12", sampled=str(TABLE.start[12] + STEP))
    assert samples(service) == TABLE.end[9:12].tolist()
    for name, why in {"B13": "has not ended", "B99": "no readings of the batch"}.items():
        with pytest.raises(InputError, match=why):
            post(service, batch=name)
    with pytest.raises(ValidationError, match="needs 'sampled'"):
        post(service)


def test_a_row_with_a_wrong_name_does_not_split_a_batch(service):
    process = PROCESS[CUT + STEP : TABLE.start[11] + HOUR].astype(object).where(PROCESS.notna(), None)
    process.loc[TABLE.end[10] - 4 * STEP, "batch"] = "B1l"
    service.post(rows(process), [])
    post(service, batch="B11")
    assert samples(service) == [TABLE.end[10]]
    with pytest.raises(InputError, match="no readings of the batch"):
        post(service, batch="B1l")


def test_a_file_waits_for_its_batch_to_end(service, tmp_path):
    (tmp_path / "lab" / "export.csv").write_text("batch,titre\nB11,9.5\n")
    folder = LabFolder(tmp_path / "lab", "y", service.lab, service.links)
    for _ in range(3):
        folder.look()
    assert samples(service) == []
    feed(service, CUT + STEP, TABLE.start[11] + HOUR)
    folder.look()
    assert samples(service) == [TABLE.end[10]]


@pytest.mark.parametrize("exports", [[], [PROCESS[: TABLE.start[12]]]])
def test_a_journal_keeps_its_batches(service, tmp_path, exports):
    feed(service, CUT + STEP, None)
    service.journal.flush()
    loaded = lablag.load(tmp_path / "y.lablag")
    pd.testing.assert_frame_equal(
        loaded.predict([*exports, service.journal.path])[CUT + STEP :],
        loaded.predict(PROCESS[CUT + STEP :]),
        check_freq=False,
        check_index_type=False,
    )
