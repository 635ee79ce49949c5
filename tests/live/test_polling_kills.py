"""Poll and write in real time while connections are cut at random and the service is killed."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from cutting_proxy import CuttingProxy
from helpers import assert_same_estimates, linear_plant
from lablag import SoftSensor
from lablag.live.upkeep import running
from lablag.storage.archive import pack
from pi_stand_in import PiStandIn
from plant_site import predicted, published, wait_until
from polled_site import CREATE_TABLE, CUT, long_rows, wall_site

SECONDS = 70


@pytest.mark.slow
@pytest.mark.parametrize("historian", ["wide", "long", "pi"])
def test_nothing_is_lost_or_doubled(tmp_path, database, historian):
    process, lab, _ = linear_plant(steps=CUT + SECONDS)
    start = pd.Timestamp.now("UTC").tz_localize(None).ceil("s") - pd.Timedelta(seconds=CUT)
    clock = pd.Series(pd.date_range(start, periods=len(process), freq="s"), process.index)
    process, lab = (one.set_axis(pd.DatetimeIndex(clock[one.index], name="time")) for one in (process, lab))
    sensor = SoftSensor("y", "6s", "lasso", folds=1).fit(process[:CUT], lab[: process.index[CUT - 7]])
    process, lab = process[CUT:], lab[process.index[CUT - 6] :]
    database.run(CREATE_TABLE)
    database.store("history", long_rows(process) if historian == "long" else process.reset_index())
    database.store("lims", lab.reset_index())
    with (
        PiStandIn() as pi,
        CuttingProxy(database.port, (200, 12_000)) as to_sql,
        CuttingProxy(pi.port, (200, 8000)) as to_pi,
    ):
        pi.add_frame(process)
        pi.add_point("y.EST")
        in_sql = {"url": database.url_at(to_sql.port), "every": "0.3s"}
        in_pi = pi.settings | {"url": f"http://127.0.0.1:{to_pi.port}/piwebapi", "every": "0.3s"}
        poll = (in_pi if historian == "pi" else in_sql | {"table": "history"}) | {"every": "2.5s", "delay": "1s"}
        outputs = [in_sql | {"table": "estimates"}, in_pi | {"name": "pi", "sensor": "y", "estimate": "y.EST"}]
        tables = {"lims": [in_sql | {"table": "lims"}], "poll": [poll], "write": outputs}
        config = wall_site(tmp_path, pack(sensor.fitted), http={"port": 0}, **tables)
        end, random = process.index[-1], np.random.default_rng(0)
        command, is_last = [sys.executable, "-m", "lablag", "serve", str(config.source)], False
        while not is_last:
            is_last = time.time_ns() > end.value
            to_sql.cutting = to_pi.cutting = not is_last
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
                try:
                    assert child.stdout.readline()
                    for pause in random.uniform(0.3, 2.5, 1 if is_last else random.integers(3, 9)):
                        time.sleep(pause)
                        to_sql.cut_all(), to_pi.cut_all()
                    if is_last:
                        query = "select 1 from estimates where time = %s"
                        wait_until(lambda query=query: database.run(query, (end.tz_localize("UTC"),)))
                        wait_until(lambda: any(one[0] == end.value for one in pi.values("y.EST")))
                        time.sleep(2)
                finally:
                    child.kill()
        in_points = {pd.Timestamp(stamp): value for stamp, value, _ in pi.values("y.EST")}
    with running(config) as service:
        found, results = published(service)[:end], list(service.journal.results("y").values())
    assert [(pd.Timestamp(one.sampled), one.value) for one in results] == list(lab.y.items())
    heard = lab.assign(reported=[pd.Timestamp(one.effective) for one in results])
    assert_same_estimates(found, predicted(tmp_path, process, heard))
    in_table = database.run("select time at time zone 'UTC', estimate from estimates order by time")
    assert in_table[: len(found)] == list(found.estimate.items())
    since = found.estimate[min(in_points) :]  # points that are new get no estimates of the past
    assert len(since) > SECONDS / 2 and [in_points[stamp] for stamp in since.index] == list(since)
