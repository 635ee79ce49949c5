"""Write the manual's tables of options and methods, and `SoftSensor`'s signature and docstring.

Run it after changing src/lablag/options/ or src/lablag/models/registry.py. A test fails until then.
"""

import re
import textwrap
from pathlib import Path
from typing import Any

from lablag import options_schema
from lablag.models.registry import LISTED, METHODS, SearchRange
from lablag.options.declaration import DeclaredOption, OptionGroup, declared_options
from lablag.options.files import SettingsFile
from lablag.options.settings import Settings

ROOT = Path(__file__).parents[1]
REFERENCE, SOFT_SENSOR = ROOT / "docs/reference", ROOT / "src/lablag/sensor/soft_sensor.py"
POSITIONAL = ("target", "lab_delay", "method")  # these are written by hand
TABLES = {"flowsheet": "path or dict", "batch_table": "path or DataFrame"}
PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def python_type(schema: dict[str, Any]) -> str:
    """Give the annotation of the Python values that a JSON schema describes."""
    if "enum" in schema:
        return f"Literal[{', '.join(map(source, schema['enum']))}]"
    if schema.get("x-format") == "duration":
        return "str | timedelta"
    kinds = schema.get("type", [])
    parts = []
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if kind == "array":
            parts.append(f"Sequence[{python_type(schema['items'])}]")
        elif kind == "object":
            parts.append(f"Mapping[str, {python_type(schema['additionalProperties'])}]")
        else:
            parts.append(PYTHON_TYPES[kind])
    return " | ".join(parts) or "Any"


def type_in_words(option: DeclaredOption, schema: dict[str, Any]) -> str:
    """Give an option's type and default as numpydoc writes them."""
    if "enum" in schema:
        kind = f"{{{', '.join(map(source, schema['enum']))}}}"
    elif option.kind is dict:
        kind = "dict"
    elif option.kind is list:
        kind = "str or list"
    else:
        kind = TABLES.get(option.name) or python_type(schema).replace("|", "or")
    return f"{kind}, {'optional' if option.default is None else f'default {source(option.default)}'}"


def source(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def linked_page(link: re.Match[str]) -> str:
    """Give the path of the reference page that a declaration names by its file name alone."""
    [page] = (path for path in REFERENCE.rglob(link[0]) if path.parent.name != "python")
    return page.relative_to(REFERENCE).as_posix()


def option_row(option: DeclaredOption) -> list[str]:
    about = option.about
    typed = "FILE..." if option.name == "files" else f"{option.flag} {about.example or about.metavar}".strip()
    default = f"Default: {option.default_in_words}." if option.default_in_words else ""
    meaning = " ".join(filter(None, [*option.docstring.split(), default, "May repeat." * option.may_repeat]))
    meaning = re.sub(r"(?<=\]\()[\w-]+\.md", linked_page, meaning).replace("<0.5", "`<0.5`")
    return ["`" + typed.replace("/--", "`, `--") + "`", f"`{option.name}`", meaning]


def method_row(name: str) -> list[str]:
    method = METHODS[name]
    model = method.model.rpartition(".")[2]
    most_tags = "" if method.feedback in ("none", "kalman filter") else str(method.most_tags)  # these choose their own
    return [f"`{name}`", method.summary[0].upper() + method.summary[1:], model and f"`{model}`", most_tags]


def search_row(name: str) -> list[str]:
    settings = [
        f"`{setting}` ({space.low:g} to {space.high:g})" if isinstance(space, SearchRange) else f"`{setting}`"
        for setting, space in METHODS[name].search.items()
    ]
    return [f"`{name}`", ", ".join(settings)]


def with_table(page: str, name: str, titles: list[str], rows: list[list[str]]) -> str:
    """Give a page with its generated table of that name written afresh."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n" for cells in [titles, *rows]]
    lines.insert(1, "|---" * len(titles) + "|\n")
    return replace_between(page, f"<!-- generated: {name} -->\n", "<!-- end -->", "\n" + "".join(lines) + "\n")


def replace_between(text: str, start: str, end: str, content: str) -> str:
    first = text.index(start) + len(start)
    return text[:first] + content + text[text.index(end, first) :]


def reference_pages() -> dict[Path, str]:
    """Give each page that has generated tables, as it should be."""
    options, methods, tuning = (REFERENCE / name for name in ("options.md", "methods/methods.md", "tuning.md"))
    pages = {path: path.read_text(encoding="utf-8") for path in (options, methods, tuning)}
    declared = declared_options(SettingsFile) | declared_options(Settings)
    for group in OptionGroup:
        rows = [option_row(one) for one in declared.values() if one.about.group is group]
        pages[options] = with_table(pages[options], str(group), ["Option", "Name", "Meaning"], rows)
    titles = ["Method", "What it is", "Class", "Most tags"]
    pages[methods] = with_table(pages[methods], "Methods", titles, [method_row(name) for name in LISTED])
    titles = ["Method", "What is searched"]
    pages[tuning] = with_table(pages[tuning], "Search spaces", titles, [search_row(name) for name in LISTED])
    return pages


def generated() -> dict[Path, str]:
    """Give each file as it should be."""
    options, schema = declared_options(Settings), options_schema()["properties"]
    fields, entries = "", ""
    for option in (options[name] for name in schema if name in options and name not in POSITIONAL):
        about, own = option.about, schema[option.name]
        annotation = (about.accepts or python_type(own)) + " | None" * (option.default is None)
        fields += f"    {option.name}: {annotation} = {source(option.default)}\n"
        text = option.help + f" Default: {about.unset}." * bool(about.unset)
        text += f" For example: {about.in_python}." * bool(about.in_python)
        entries += f"    {option.name} : {type_in_words(option, own)}\n"
        entries += textwrap.fill(text, 120, initial_indent=" " * 8, subsequent_indent=" " * 8) + "\n"
    code = SOFT_SENSOR.read_text(encoding="utf-8")
    code = replace_between(code, "    Other Parameters\n    ----------------\n", "\n    Attributes\n", entries)
    code = replace_between(code, "from options/settings.py.\n", "\n    def __post_init__", fields)
    return reference_pages() | {SOFT_SENSOR: code}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
