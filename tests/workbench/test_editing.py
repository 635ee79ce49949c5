"""Edits keep a hand-written file as it was written, and every one can be undone."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lablag import InputError
from lablag.workbench.editing import SettingsChange, SettingsHistory, changed

BY_HAND = """# The debutanizer
files = "process.csv"  # from the historian
lab-delay = "2h"
exclude = "spare"

[signs]
steam = "-"  # more steam strips more
"""


def change(action, option, value=None, entry=None):
    return SettingsChange(action=action, option=option, value=value, entry=entry)


def test_an_edit_keeps_comments_and_spellings():
    changes = [
        change("set", "lab_delay", "3h"),
        change("add", "exclude", "level"),
        change("set", "signs", "+", "feed"),
        change("set", "folds", 2),
    ]
    text = changed(BY_HAND, changes)
    assert all(words in text for words in ("# The debutanizer", "# from the historian", "# more steam strips more"))
    assert tomllib.loads(text) == {
        "files": "process.csv",
        "lab-delay": "3h",
        "exclude": ["spare", "level"],
        "folds": 2,
        "signs": {"steam": "-", "feed": "+"},
    }


def test_a_list_or_table_that_is_emptied_goes():
    text = changed(BY_HAND, [change("remove", "exclude", "spare"), change("set", "signs", None, "steam")])
    assert tomllib.loads(text) == {"files": "process.csv", "lab-delay": "2h"}


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_any_name_stays_text(names):
    changes = [one for name in names for one in (change("add", "exclude", name), change("set", "gains", "0:1", name))]
    text = ""
    for one in changes:
        text = changed(text, [one])
    assert tomllib.loads(text) == {"exclude": names, "gains": dict.fromkeys(names, "0:1")}


def test_undo_and_redo_outlast_a_restart_and_take_in_edits_by_hand(tmp_path):
    def opened():
        return SettingsHistory(tmp_path / "c4.toml", tmp_path / "history" / "c4.json")

    opened().edit("First", lambda _: "folds = 1\n")
    (tmp_path / "c4.toml").write_text("folds = 2\n")
    opened().edit("Third", lambda _: "folds = 3\n")
    seen = []
    for steps in (-1, -1, -1, -1, 1, 1, 1, 1):
        opened().move(steps)
        seen.append(tomllib.loads(opened().text()).get("folds"))
    assert seen == [2, 1, None, None, 1, 2, 3, 3]
    assert opened().state()["undo"] == "Third" and opened().state()["redo"] is None


def test_a_file_that_is_not_toml_is_left_alone():
    with pytest.raises(InputError, match="text editor"):
        changed("files = [", [change("set", "folds", 2)])
