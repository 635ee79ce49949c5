"""Kill the real service at random moments under load. Nothing acknowledged may be lost, or applied twice."""

import subprocess
import sys
from contextlib import suppress
from threading import Timer

import httpx
import numpy as np
import pandas as pd
import pytest

from helpers import HOUR, assert_same_estimates, linear_plant
from lablag.live.upkeep import running
from plant_site import CUT, PROCESS, predicted, published, write_site


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_kills(kills, tmp_path):
    config, random = write_site(tmp_path, http={"port": 0}), np.random.default_rng(0)
    process, lab, _ = linear_plant(steps=1000 * kills + CUT, seed=1)
    process, lab = process[CUT:], lab[PROCESS.index[CUT] :]
    sent, acknowledged, shown = 0, set(), {}  # a request that got no answer is sent again, as a client would
    for _ in range(kills):
        command = [sys.executable, "-m", "lablag", "serve", str(config.source)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
            client, killer = (
                httpx.Client(base_url=child.stdout.readline().split()[-1], trust_env=False),
                Timer(random.uniform(0.1, 1.3), child.kill),
            )
            killer.start()
            with client, suppress(httpx.TransportError):
                while True:
                    block = process[sent : sent + 4]
                    for stamp, value in lab.y[block.index[0] : block.index[-1]].items():
                        result = {"sampled": stamp.isoformat(), "reported": (stamp + HOUR).isoformat(), "value": value}
                        answer = client.post("/api/sensors/y/results", json=[result]).raise_for_status().json()
                        assert not (answer["accepted"] and stamp in acknowledged), "an acknowledged result was lost"
                        acknowledged.add(stamp)
                    rows = [
                        {"time": stamp.isoformat(), "values": values}
                        for stamp, values in block.to_dict("index").items()
                    ]
                    client.post("/api/readings", json={"rows": rows}).raise_for_status()
                    sent += 4
                    shown |= {one["time"]: one["estimate"] for one in client.get("/api/estimates").json()}
            killer.join()
    with running(config) as service:
        found, results = (
            published(service),
            [pd.Timestamp(one.sampled) for one in service.journal.results("y").values()],
        )
    assert len(found) >= sent > 0 and len(set(results)) == len(results) and acknowledged <= set(results)
    assert_same_estimates(found, predicted(tmp_path, process[: len(found)], lab.loc[results]))
    assert all(found.estimate[pd.Timestamp(time).tz_localize(None)] == value for time, value in shown.items())
