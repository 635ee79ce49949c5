import time

import pandas as pd
import pytest

import lablag
from helpers import HOUR
from lablag.live.lab.folder import LabFolder
from lablag.live.lab.results import NewResult
from lablag.live.upkeep import Upkeep, running
from lablag.storage.archive import pack
from plant_site import CUT, LAB, PROCESS, saved_sensor, write_site

NOW = pd.Timestamp.now("UTC").tz_localize(None).floor("min")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(Upkeep, "round", lambda self: None)
    (tmp_path / "lab").mkdir()
    return lambda sensor=None: running(write_site(tmp_path, sensor, {"lab_folder": "lab"}, clock="wall"))


def drop(service, text):
    """Gives every entry that the journal then holds."""
    (service.config.sensors["y"].lab_folder / "export.csv").write_text(text)
    folder = LabFolder(service.config.sensors["y"].lab_folder, "y", service.lab, service.links)
    folder.look()
    folder.look()
    return list(service.journal.results("y").values())


def fitted_on(text, folder):
    (folder / "fit.csv").write_text(text)
    return pack(lablag.SoftSensor("y", "1h", "lasso", folds=1).fit(PROCESS[:CUT], folder / "fit.csv").fitted)


@pytest.mark.parametrize(("heading", "stamped_at"), [("time", "report"), ("reported", "sample")])
def test_a_report_stamp_is_filed_under_its_sample_time(site, heading, stamped_at):
    with site(saved_sensor(stamped_at=stamped_at)) as service:
        [one] = drop(service, f"{heading},y\n{NOW},1.2\n")
    assert (one.sampled, one.reported) == ((NOW - HOUR).value, NOW.value)


def test_a_result_that_beats_the_usual_delay_counts_at_once_and_can_be_corrected(site):
    with site() as service:
        assert drop(service, f"time,y\n{NOW},1.2\n")[0].effective <= time.time_ns()
        service.lab.post("y", [NewResult((NOW - 3 * HOUR).value, 5.0)], "test")
        assert drop(service, f"time,y\n{NOW - 3 * HOUR},6\n")[-1].effective
        service.lab.reject("y", NOW.value, None, "Ann")
        assert drop(service, f"time,y\n{NOW},1.2\n")[-1].value is None


def test_a_short_file_is_read_as_those_of_the_fit(site, tmp_path):
    shifted = LAB.set_axis(LAB.index.strftime("%d/%m/%Y %H:%M")).rename_axis("time")
    with site(fitted_on(shifted.to_csv(), tmp_path)) as service:
        [one] = drop(service, "time,y\n03/04/2025 06:00,1.2\n")
    assert one.sampled == pd.Timestamp("2025-04-03 06:00").value


def test_another_sample_point_is_not_taken_for_the_target(site, tmp_path):
    head = "time,sample point,analysis,value\n"
    lines = "".join(f"{at},Top,y,{value}\n{at},Bottom,z,1\n" for at, value in LAB.y.items())
    with site(fitted_on(head + lines, tmp_path)) as service:
        assert not drop(service, f"{head}{NOW},Bottom,y,7.5\n")
        assert drop(service, f"{head}{NOW},Top,y,1.5\n")[0].value == 1.5


def test_a_report_dated_today_counts_at_once_and_never_undoes_a_rejection(site, monkeypatch):
    text = f"sampled,reported,y\n{NOW:%Y-%m-%d %H:%M}:07,{NOW.date()},1.2\n"
    with site() as service:
        [one] = drop(service, text)
        assert one.sampled <= one.reported <= max(time.time_ns(), one.sampled)
        service.lab.reject("y", one.sampled, None, "Ann")
        assert drop(service, text)[-1].value is None
        later = time.time_ns() + 48 * HOUR.value
        monkeypatch.setattr(time, "time_ns", lambda: later)
        assert drop(service, text)[-1].value is None
        assert drop(service, text.replace(f",{NOW.date()},", f",{(NOW + 24 * HOUR).date()},"))[-1].value is None


def test_a_sample_in_the_future_is_left_with_a_notice(site):
    with site() as service:
        assert len(drop(service, f"time,y\n{NOW},1.2\n{NOW + HOUR},1.3\n")) == 1
        assert "1 result(s) lie in the future" in service.journal.notices("y", 1)[0].text


def standing(service):
    samples = {one.sampled for one in service.journal.results("y").values()}
    return [service.journal.sample_history("y", "y", sampled)[-1].value for sampled in sorted(samples)]


@pytest.mark.parametrize(("heading", "report"), [("", ""), ("reported,", f"{NOW - 3 * HOUR},")])
def test_a_row_marked_rejected_withdraws_its_result_and_no_retest(site, heading, report):
    def export(value, status):
        return f"time,{heading}y,Status\n{NOW - 5 * HOUR},{report}{value},{status}\n"

    steps = [(12, "OK", 12), (12, "Rejected", None), (12, "OK", None), (1.2, "OK", 1.2), (12, "Rejected", 1.2)]
    with site() as service:
        for value, status, stands in [*steps, (1.2, "Cancelled", None)]:
            drop(service, export(value, status))
            assert standing(service) == [stands]


def test_a_result_and_its_rejection_may_come_in_one_file_again_and_again(site):
    text = f"time,reported,y,Status\n{NOW - 5 * HOUR},{NOW - 3 * HOUR},12,OK\n{NOW - 5 * HOUR},{NOW - HOUR},12,Void\n"
    with site() as service:
        assert [one.value for one in drop(service, text)] == [one.value for one in drop(service, text)] == [12, None]


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    "bad", [f"{NOW - 9 * HOUR},1.2x", "yesterday,1.2", "2025-13-45 06:00,1.2", ",1.2", f"{NOW - 9 * HOUR},1,2", ",<0.5"]
)
def test_a_bad_row_is_told_and_the_others_are_used(site, bad, place):
    rows = [f"{NOW - hours * HOUR},{hours}.5" for hours in (4, 3, 2)]
    with site() as service:
        drop(service, "\n".join(["time,y", *rows[:place], bad, *rows[place:]]))
        assert standing(service) == [4.5, 3.5, 2.5]
        assert f"line {place + 2}" in service.journal.notices("y", 1)[0].text


def test_one_date_in_the_other_order_costs_only_its_row(site, tmp_path):
    shifted = LAB.set_axis(LAB.index.strftime("%m/%d/%Y %H:%M")).rename_axis("time")
    with site(fitted_on(shifted.to_csv(), tmp_path)) as service:
        words = drop(service, "time,y\n03/04/2025 06:00,1.2\n03/14/2025 06:00,1.3\n15/03/2025 06:00,1.4\n")
    assert [pd.Timestamp(one.sampled).day for one in words] == [4, 14]
