"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lablag.models.registry import LISTED

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Exports, or folders of them.")]
OptionalFiles = Annotated[list[Path] | None, Argument(metavar="FILE...", help="Exports, or folders of them.")]
Entries = list[str] | None
Target = Annotated[Entries, Option(metavar="NAME", help="The quality to estimate. May repeat.")]
Method = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(LISTED)}.  [default: auto]")]
SettingsFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of these options. The command line wins.")
]
Tag = Annotated[Entries, Option(metavar="NAME", help="Use only the tags so named. May repeat.")]
Exclude = Annotated[Entries, Option(metavar="NAME", help="Leave a tag out. May repeat.")]
Include = Annotated[Entries, Option(metavar="NAME", help="Keep a tag, whatever selection says. May repeat.")]
DeadTime = Annotated[Entries, Option(metavar="TAG=LOW:HIGH", help="Bounds on a tag's dead time.")]
MaxDeadTime = Annotated[
    str | None, Option(metavar="DURATION", help="How far back selection looks.  [default: 60 steps or 4h, if longer]")
]
MaxTags = Annotated[int | None, Option(metavar="N", help="The most tags that selection picks.  [default: 30]")]
FalseDiscoveryRate = Annotated[
    float | None, Option(metavar="SHARE", help="Of selected tags, that may be there by chance.  [default: 0.01]")
]
Derive = Annotated[Entries, Option(metavar="NAME=FORMULA", help="A derived tag, such as ratio=steam/feed.")]
Period = Annotated[
    str | None,
    Option(metavar="DURATION", help="Gather readings into one step each period, or space rows that have no times."),
]
RowPeriod = Annotated[str | None, Option(metavar="DURATION", help="The time between rows, in a table without times.")]
SampleWindow = Annotated[
    str | None, Option(metavar="DURATION", help="A composite sample's span, which ends at its stamp.")
]
StampedAt = Annotated[
    str | None, Option(metavar="sample|report", help="What a result's only stamp marks.  [default: sample]")
]
Grades = Annotated[
    Entries, Option(metavar="[TARGET=]A,B,C", help="The target is a grade. These are its grades, lowest first.")
]
Flowsheet = Annotated[
    Path | None, Option(metavar="FILE", help="Blocks, streams and handles, for locgnn. Its duties are the targets.")
]
Skip = Annotated[Entries, Option(metavar="START..END", help="Leave a period out. May repeat.")]
KeepWhen = Annotated[
    Entries, Option(metavar="CONDITION", help="Use only rows where it holds, such as 'feed > 80'. May repeat.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster to work on.  [default: none]")]
Folds = Annotated[int | None, Option(metavar="N", help="Of the backtest.  [default: 3]")]
Seed = Annotated[int | None, Option(metavar="N", help="For methods that draw at random.  [default: 0]")]
Sensor = Annotated[Path, Argument(metavar="SENSOR", help="A file that `lablag fit` wrote.")]
Lab = Annotated[list[Path] | None, Option("--lab", metavar="FILE", help="Lab results, by sample time. May repeat.")]
LabDelay = Annotated[str | None, Option(metavar="DURATION", help="From sample to report, such as 2h.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]

Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]
