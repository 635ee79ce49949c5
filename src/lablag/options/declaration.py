"""What an option's declaration says besides its type and default, and how to list a model's declarations."""

from dataclasses import dataclass
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


class OptionGroup(StrEnum):
    """A heading under which the manual and a form list options."""

    FILES = "Files"
    SENSOR = "Sensor"
    DATA = "Data"
    SELECTION = "Selection"
    KNOWLEDGE = "The engineer's knowledge"
    MEASUREMENT = "Labs, analyzers and spectra"
    READING = "Reading"


@dataclass(frozen=True)
class Option:
    """The mark, in a field's annotation, that declares it an option.

    The first paragraph of the field's docstring is the option's help. A second, in Markdown, is for the manual alone.
    """

    group: OptionGroup
    metavar: str = ""  # what stands for the value in the command line's help
    unset: str = ""  # what happens without the option, where its default value does not say
    example: str = ""  # a value, as typed on the command line
    in_python: str = ""  # a value, as written in Python, if it is a table
    flag: str = ""  # its spelling on the command line, if that does not follow from its name
    by_target: bool = False  # it is a table by target, and one value alone serves every target
    accepts: str = ""  # its annotation in Python, if that does not follow from its type


@dataclass(frozen=True)
class DeclaredOption:
    """An option's name, type and default, together with its description."""

    name: str
    kind: Any  # such as int, list or dict
    default: Any  # None if it is unset or empty by default
    about: Option
    docstring: str

    @property
    def help(self) -> str:
        """The sentence or two that the command line and a form show."""
        return self.docstring.partition("\n\n")[0]

    @property
    def flag(self) -> str:
        """The option's spelling on the command line."""
        flag = self.about.flag or f"--{self.name.replace('_', '-')}"
        return f"{flag}/--no-{flag[2:]}" if self.kind is bool else flag

    @property
    def may_repeat(self) -> bool:
        """Whether the command line takes the option several times."""
        return self.kind in (list, dict)

    @property
    def default_in_words(self) -> str:
        """The default as help shows it, which is empty if there is nothing to say."""
        return self.about.unset or ("" if self.default is None else str(self.default))


def declared_options(model: type[BaseModel]) -> dict[str, DeclaredOption]:
    """Give the options that a model's fields declare, by name."""
    return {
        name: DeclaredOption(
            name,
            _plain_type(field.annotation),
            None if field.is_required() or field.default in ([], {}) else field.default,
            about,
            field.description or "",
        )
        for name, field in model.model_fields.items()
        for about in field.metadata
        if isinstance(about, Option)
    }


def _plain_type(annotation: Any) -> Any:
    """Strip a type of its validators, its parameters and `| None`."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return _plain_type(next(part for part in get_args(annotation) if part is not NoneType))
    return origin or annotation
