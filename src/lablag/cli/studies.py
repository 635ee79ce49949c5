"""The commands that study data before a fit: select, compare and tune."""

from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import some
from lablag.cli.common import places
from lablag.cli.common.arguments import read_arguments
from lablag.cli.common.output import note_data, print_figures, print_json, print_table, progress, say
from lablag.cli.common.parameters import BACKTEST, BATCHES, SETTINGS, declared, option, output_file, study_command
from lablag.models.registry import LAB_METHODS
lazy from lablag.compiling.ahead import compiling_ahead
lazy from lablag.results import SelectionSummary

_MOST_NAMED = 12


@study_command(
    "target lab",
    output_file("Also write a page."),
    SETTINGS,
    "include exclude tags dead_times max_dead_time max_tags false_discovery_rate derived",
    BATCHES,
    "grades skip train_until keep_when period lab_delay stamped_at",
)
def select(output: Path | None, scheduler: str | None, as_json: bool, **arguments: Any) -> None:
    """Find the few tags that matter, and their dead times."""
    chosen, inputs = read_arguments(arguments)
    places.check_outputs([output], inputs)
    with compiling_ahead("selecting"), lablag.cluster(scheduler):
        selections = lablag.select(chosen.files, chosen.lab, **chosen.options)
    summaries = {name: selection.summary() for name, selection in selections.items()}
    first = next(iter(selections.values()))
    note_data(list({note: None for one in selections.values() for note in one.notes}), first.dropped)
    if output:
        lablag.write_selection(selections, output)
    if as_json:
        print_json(summaries[first.target] if len(summaries) == 1 else {"targets": summaries})
        return
    for name, summary in summaries.items():
        _print_selection(name, summary)
    if output:
        say(f"Wrote {output}")


def _print_selection(target: str, summary: SelectionSummary) -> None:
    """Print one target's selected tags and candidates, and name those that were left out."""
    from lablag.results.display import EVIDENCE_TITLES, chance_in_words, evidence_cells

    classes, stand_ins = dict(summary["classes"]), summary["stand_ins"]
    selected, candidates = summary["selected"], summary["candidates"]
    if not (selected or candidates):
        say(f"{target}: none of the {len(classes):,} tags tells more of it than chance would.")
        return
    if selected:
        say(f"{target}: {len(selected)} of {len(classes):,} tags selected.\n")
        rows = [
            [
                one["tag"],
                classes.pop(one["tag"]),
                *evidence_cells(one),
                some([tag for tag, stand_in in stand_ins.items() if stand_in == one["tag"]], 4),
            ]
            for one in selected
        ]
        print_table(["Tag", "Class", *EVIDENCE_TITLES, "Stands in for"], rows, range(2, 6))
    else:
        say(f"{target}: none of the {len(classes):,} tags is certain enough to be selected.")
    if candidates:
        say("\nCandidates, which may be chance. More results would tell.\n")
        print_table(["Tag", *EVIDENCE_TITLES], [[one["tag"], *evidence_cells(one)] for one in candidates], range(1, 5))
        say(f"\n{chance_in_words(len(summary['classes']))}")
    say(f"\nWorth is a tag's share of the variance of {target}.")
    for one in candidates:
        del classes[one["tag"]]
    if spare := [tag for tag, kind in classes.items() if kind != "irrelevant" and tag not in stand_ins]:
        say(f"\nLeft out only for want of room: {some(spare, _MOST_NAMED)}")
    irrelevant = [tag for tag, kind in classes.items() if kind == "irrelevant"]
    say(f"\nNo association found: {some(irrelevant, _MOST_NAMED)}\n" if irrelevant else "")


@study_command(
    "target lab lab_delay",
    option("--method", "NAME", f"Any of {', '.join(LAB_METHODS)}.", "auto, gp, pls, lasso, xgboost", multiple=True),
    output_file("The page.", default="comparison.html"),
    SETTINGS,
    BACKTEST,
)
def compare(output: Path, scheduler: str | None, as_json: bool, **arguments: Any) -> None:
    """Backtest several methods on the same folds."""
    from lablag.report.comparison_page import comparison_rows

    chosen, inputs = read_arguments(arguments)
    places.check_outputs([output], inputs)
    with compiling_ahead("estimating"), lablag.cluster(scheduler), progress() as advance:
        found = lablag.compare(chosen.files, chosen.lab, progress=advance, **chosen.options)
    note_data(found["notes"], found["dropped"])
    lablag.write_comparison(found, output)
    if as_json:
        print_json(found | {"page": str(output)})
        return
    for name, one in found["targets"].items():
        say(f"{name}, on {one['results_scored']:,} unseen results:\n")
        print_figures(*comparison_rows(one))
    say(f"Wrote {output}")


@study_command(
    "target lab lab_delay method",
    option("--budget", "DURATION", "The time for this run.", "5min, or no limit with --trials"),
    option("--trials", "N", "Stop at so many trials, counting those of earlier runs.", type=int),
    option("--sampler", "tpe|ei", "Choose trials by Parzen estimators, or by expected improvement.", "tpe"),
    output_file("Settings for fit. The page and the journal go beside it.", default="tuned.toml"),
    SETTINGS,
    declared("model", "Fix a setting, which is then not searched."),
    "flowsheet",
    BACKTEST,
)
def tune(output: Path, scheduler: str | None, as_json: bool, **arguments: Any) -> None:
    """Search a method's settings, and check the best on results that the search never saw."""
    from lablag.report.tuning_page import format_setting, held_out_rows, search_in_words

    chosen, inputs = read_arguments(arguments)
    page, journal = (output.parent / f"{output.stem}.{suffix}" for suffix in ("html", "journal"))
    places.check_outputs([output, page, journal], inputs)
    with compiling_ahead("estimating"), lablag.cluster(scheduler), progress() as advance:
        found = lablag.tune(chosen.files, chosen.lab, study=journal, progress=advance, **chosen.options)
    note_data(found["notes"], found["dropped"])
    chosen.model_copy(update={"options": found["options"]}).write(output)
    lablag.write_tuning(found, page)
    if as_json:
        printed = {key: value for key, value in found.items() if key != "options"}  # those are in the file
        print_json(printed | {"settings": str(output), "page": str(page), "journal": str(journal)})
        return
    for name, one in found["targets"].items():
        say(f"{name}: {one['verdict']}\n")
        print_figures(*held_out_rows(one))
    say(search_in_words(found))
    if found["best"]:
        say(f"Its settings: {', '.join(f'{name}={format_setting(value)}' for name, value in found['best'].items())}")
    say(f"Wrote {output} and {page}")
