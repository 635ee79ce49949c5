"""What a pulled folder tells the reader: whether it is whole, and what its source said of the tags."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from lablag._utils.errors import InputError
from lablag.timeline.readings import Tag

UNFINISHED = ".lablag-pull-unfinished"
_KEY = b"lablag"


class TagDetails(BaseModel):
    """What a source says of a tag. One that has `states` is a category."""

    unit: str = ""
    description: str = ""
    states: tuple[str, ...] = ()

    def describing(self, tag: Tag) -> Tag:
        """Give a tag this unit and description."""
        return replace(tag, unit=self.unit, description=self.description)


class ColumnChoices(BaseModel):
    """The reading options that hold for one file, whatever the command's are."""

    time_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    good_quality: list[str] | None = None


class PulledDetails(BaseModel):
    """The metadata of a pulled Parquet file."""

    tags: dict[str, TagDetails] = Field(default_factory=dict)
    columns: ColumnChoices = Field(default_factory=ColumnChoices)

    @classmethod
    def of(cls, schema: pa.Schema, source: str) -> PulledDetails | None:
        """Read a file's metadata, if it was pulled."""
        try:
            return cls.model_validate_json(text) if (text := (schema.metadata or {}).get(_KEY)) else None
        except ValidationError:
            raise InputError(f"{source}: its metadata are damaged. Delete it, and pull again.") from None

    def metadata(self) -> dict[bytes, str]:
        """Give these details as a Parquet file keeps them."""
        return {_KEY: self.model_dump_json(exclude_defaults=True)}

    def applied_to[Options: BaseModel](self, options: Options) -> Options:
        """Give the reading options for this file."""
        return options.model_copy(update=self.columns.model_dump(exclude_none=True))


def check_finished(folder: Path) -> None:
    """Refuse a folder whose pull is running or broke off, since rows may be missing from it."""
    if (folder / UNFINISHED).exists():
        raise InputError(
            f"{folder}: its pull is unfinished, so rows may be missing. Let it end, or run the same `lablag pull` "
            "again, which resumes."
        )
