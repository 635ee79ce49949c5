"""A plant whose history ends about now, in a database or in PI, for tests of the service's polls and outputs."""

from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pandas as pd

from helpers import fit_until, linear_plant
from lablag.live.polling.feed import ReadingFeed
from lablag.live.polling.lims import LimsPoll
from lablag.live.polling.settings import lims_tables, poll_tables
from lablag.live.polling.tag_source import TagSource
from lablag.live.upkeep import running
from lablag.storage.archive import pack
from plant_site import wait_until, write_site

CUT, PERIOD = 600, pd.Timedelta("10min")
MANUAL = (Path(__file__).parents[1] / "docs/reference/live/databases.md").read_text(encoding="utf-8")
CREATE_TABLE = MANUAL.split("```sql\n")[1].partition("```")[0]


@cache
def recent_plant(**options):
    """A saved sensor, and the readings and results since its fit, which end in the period before last."""
    process, lab, _ = linear_plant(steps=CUT + 60)
    shift = pd.Timestamp.now("UTC").tz_localize(None).floor(PERIOD) - PERIOD - process.index[-1]
    process, lab = process.shift(freq=shift), lab.shift(freq=shift)
    return pack(fit_until(CUT, process, lab, **options).fitted), process[CUT:], lab[process.index[CUT] :]


def wall_site(folder, sensor=None, **settings):
    return write_site(folder, sensor or recent_plant()[0], **{"clock": "wall", "lateness": "0.05s"} | settings)


def long_rows(table):
    return table.reset_index().melt("time", var_name="tag").sort_values("time", kind="stable")


@contextmanager
def polled(config):
    """A running service and its feed, which polls only when the test says so."""
    with running(config) as service:
        [table] = poll_tables(config)
        with closing(ReadingFeed(service, table.name, table.own, TagSource(table))) as feed:
            service.links.awaits_feeds = False
            yield service, feed


@contextmanager
def with_lims(config):
    with running(config) as service, closing(LimsPoll(service, *lims_tables(config))) as lims:
        yield service, lims


def stepped_to(service, stamp):
    wait_until(lambda: service.current()[0].published and service.runners["y"].clock >= stamp.value)


def standing_results(service):
    samples = service.journal.samples("y", "y")
    return {pd.Timestamp(one[-1].sampled): one[-1].value for one in samples if one[-1].value is not None}
