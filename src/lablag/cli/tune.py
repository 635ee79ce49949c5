"""lablag tune"""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_table, progress, say
from lablag.cli.reading import reads_files


@reads_files
def tune(
    files: options.OptionalFiles = None,
    target: options.Target = None,
    lab: options.Lab = None,
    lab_delay: options.LabDelay = None,
    method: options.Method = None,
    budget: Annotated[
        str | None, Option(metavar="DURATION", help="For this run.  [default: 5min, or no limit with --trials]")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Stop at so many, counting earlier runs'.")] = None,
    sampler: Annotated[
        str | None, Option(metavar="tpe|ei", help="Parzen estimators, or expected improvement.  [default: tpe]")
    ] = None,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="Settings for fit. The page and the journal go beside it.")
    ] = Path("tuned.toml"),
    settings: options.SettingsFile = None,
    model: Annotated[
        options.Entries, Option(metavar="NAME=VALUE", help="Fix a setting, which is then not searched. May repeat.")
    ] = None,
    flowsheet: options.Flowsheet = None,
    tag: options.Tag = None,
    exclude: options.Exclude = None,
    grades: options.Grades = None,
    skip: options.Skip = None,
    keep_when: options.KeepWhen = None,
    period: options.Period = None,
    sample_window: options.SampleWindow = None,
    stamped_at: options.StampedAt = None,
    folds: options.Folds = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Search a method's settings, and check the best on results that the search never saw."""
    # Without -o, so that the sensor's name in a settings file passes on to the tuned one.
    files, lab, sensor, chosen = arguments.sensor_options(locals() | {"output": None})

    from lablag._utils.workers import cluster
    from lablag.report.tuning_page import format_setting, held_out_rows, search_in_words, write_tuning
    from lablag.sensor.tuning import tune

    page, journal = (output.parent / f"{output.stem}.{suffix}" for suffix in ("html", "journal"))
    places.check_outputs([output, page, journal], places.inputs_of(locals()))
    with cluster(scheduler), progress() as advance:
        found = tune(files, lab, study=journal, progress=advance, **chosen)
    note_data(found["notes"], found["dropped"])
    _write_settings({"files": files, "lab": lab, "output": sensor, **found.pop("options")}, output)
    write_tuning(found, page)
    if as_json:
        print_json(found | {"settings": str(output), "page": str(page), "journal": str(journal)})
        return
    for name, one in found["targets"].items():
        header, *rows = held_out_rows(one)
        say(f"{name}: {one['verdict']}\n")
        print_table(header, rows, range(1, len(header)))
        say()
    say(search_in_words(found))
    if found["best"]:
        say(f"Its settings: {', '.join(f'{name}={format_setting(value)}' for name, value in found['best'].items())}")
    say(f"Wrote {output} and {page}")


def _write_settings(settings: dict[str, Any], path: Path) -> None:
    import tomli_w

    from lablag._utils.files import replacing

    def plain(value: Any) -> Any:
        """TOML has no null, and a settings file's paths start from its own folder."""
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return list(map(plain, value))
        if not isinstance(value, Path):
            return value
        place, folder = value.resolve(), path.parent.resolve()
        return (Path(os.path.relpath(place, folder)) if place.drive == folder.drive else place).as_posix()

    with replacing(path) as file:
        tomli_w.dump(plain(settings), file)
