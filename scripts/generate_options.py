"""Write the declared options into the manual's tables, and into `SoftSensor`'s signature and docstring.

Run it after changing a declaration in src/lablag/options/. A test fails until then.
"""

import textwrap
from pathlib import Path
from typing import Any

from lablag import options_schema
from lablag.options.declaration import DeclaredOption, OptionGroup, declared_options
from lablag.options.files import SettingsFile
from lablag.options.settings import Settings

ROOT = Path(__file__).parents[1]
MANUAL, SOFT_SENSOR = ROOT / "docs/reference/options.md", ROOT / "src/lablag/sensor/soft_sensor.py"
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


def manual_row(option: DeclaredOption) -> str:
    about = option.about
    typed = "FILE..." if option.name == "files" else f"{option.flag} {about.example or about.metavar}".strip()
    default = f"Default: {option.default_in_words}." if option.default_in_words else ""
    meaning = " ".join(filter(None, [*option.docstring.split(), default, "May repeat." * option.may_repeat]))
    cells = ["`" + typed.replace("/--", "`, `--") + "`", f"`{option.name}`", meaning.replace("<0.5", "`<0.5`")]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def replace_between(text: str, start: str, end: str, content: str) -> str:
    first = text.index(start) + len(start)
    return text[:first] + content + text[text.index(end, first) :]


def generated() -> dict[Path, str]:
    """Give each file as it should be."""
    options, schema = declared_options(Settings), options_schema()["properties"]
    manual = MANUAL.read_text(encoding="utf-8")
    for group in OptionGroup:
        rows = [one for one in (declared_options(SettingsFile) | options).values() if one.about.group is group]
        table = "\n| Option | Name | Meaning |\n|---|---|---|\n" + "".join(map(manual_row, rows)) + "\n"
        manual = replace_between(manual, f"<!-- generated: {group} -->\n", "<!-- end -->", table)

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
    return {MANUAL: manual, SOFT_SENSOR: code}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
