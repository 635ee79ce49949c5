"""Edit a settings file in place, keeping its comments, with a history on disk from which any edit can be undone."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import BaseModel, Field, JsonValue
from tomlkit.exceptions import TOMLKitError

from lablag._utils.errors import InputError
from lablag._utils.files import write_bytes

_MOST_UNDONE = 500
_BY_HAND = "Edit the file by hand"


class SettingsChange(BaseModel):
    """One change to an option, or to the `entry` of an option that is a table.

    A change names only what it touches, so that two tabs do not overwrite each other's work.
    """

    action: Literal["set", "add", "remove"]  # "set" with no value goes back to the default; the others edit a list
    option: Annotated[str, Field(max_length=100)]
    entry: str | None = None
    value: JsonValue = None

    def apply(self, document: tomlkit.TOMLDocument) -> None:
        """Make the change. A list or a table that it empties goes too."""
        key = next((key for key in document if key.replace("-", "_") == self.option), self.option)
        present, value = document.get(key), self.value
        if self.entry is not None:
            table = present if isinstance(present, dict) else tomlkit.inline_table()
            _put(table, self.entry, value)
            _put(document, key, table or None)
        elif self.action == "set":
            _put(document, key, value)
        else:
            items: Any = present if isinstance(present, list) else tomlkit.item([] if present is None else [present])
            if self.action == "add" and value not in items:
                items.append(value)
            elif self.action == "remove" and value in items:
                del items[items.index(value)]
            _put(document, key, items.multiline(len(items) > 1) if items else None)


def _put(table: Any, key: str, value: Any) -> None:
    """Set a key of a table, or take it out if the value is None."""
    if value is None:
        table.pop(key, None)
    elif table.get(key) is not value:
        table[key] = value


def changed(text: str, changes: Sequence[SettingsChange]) -> str:
    """Give a settings file's text after some changes."""
    try:
        document = tomlkit.parse(text)
        for change in changes:
            change.apply(document)
    except TOMLKitError as error:
        raise InputError(f"The settings cannot be changed so ({error}). Mend the file in a text editor.") from None
    return tomlkit.dumps(document)


@dataclass
class SettingsHistory:
    """The texts that a settings file has had, each with the label of the edit that made it."""

    path: Path
    record: Path

    def text(self) -> str:
        """Read the settings file. One that is not there yet is empty."""
        try:
            return self.path.read_text("utf-8-sig") if self.path.exists() else ""
        except OSError, UnicodeError:
            raise InputError(f"{self.path.name} cannot be read. Check that it is a text file in UTF-8.") from None

    def _versions(self) -> tuple[list[list[str]], int]:
        """Give the label and text of each version, and the place of the present one."""
        text = self.text()
        versions, place = json.loads(self.record.read_bytes()) if self.record.exists() else ([["", text]], 0)
        if versions[place][1] == text:
            return versions, place
        return [*versions[: place + 1], [_BY_HAND, text]], place + 1

    def state(self) -> dict[str, Any]:
        """Name the edits that `move` would undo and redo, and tell whether to keep a final period back unasked."""
        versions, place = self._versions()
        redo = versions[place + 1][0] if place + 1 < len(versions) else None
        is_undecided = not versions[0][1] and not any("train_until" in text for _, text in versions)
        return {"undo": versions[place][0] if place else None, "redo": redo, "wants_final_period": is_undecided}

    def edit(self, label: str, rewrite: Callable[[str], str]) -> None:
        """Give the file the text that `rewrite` makes of its present one."""
        versions, place = self._versions()
        if (text := rewrite(versions[place][1])) != versions[place][1]:
            versions = [*versions[: place + 1], [label, text]][-_MOST_UNDONE:]
            self._go_to(versions, len(versions) - 1)

    def move(self, steps: int) -> None:
        """Undo an edit with -1, or redo one with 1."""
        versions, place = self._versions()
        if 0 <= place + steps < len(versions):
            self._go_to(versions, place + steps)

    def _go_to(self, versions: list[list[str]], place: int) -> None:
        """Write the history and then the file, so that no text is lost if the server dies between the two."""
        self.record.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self.record, json.dumps([versions, place]).encode())
        write_bytes(self.path, versions[place][1].encode())
