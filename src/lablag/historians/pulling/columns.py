"""Lay recorded values out so that the ordinary reader takes them as it would a long export."""

from collections.abc import Iterable

import pyarrow as pa

from lablag.historians.source import SourceTag
from lablag.readers.sources.pulled import ColumnChoices, PulledDetails, TagDetails

_COLUMNS = ColumnChoices(
    time_column="time", tag_column="tag", value_column="value", quality_column="good", good_quality=[]
)


def as_export(rows: pa.Table) -> pa.Table:
    """Give the column of states the name under which historians export their texts."""
    return rows.rename_columns({"state": "string_value"})


def export_details(tags: Iterable[SourceTag]) -> PulledDetails:
    """Make the metadata of a file of these tags' recorded values."""
    details = {tag.name: TagDetails(unit=tag.unit, description=tag.description, states=tag.states) for tag in tags}
    return PulledDetails(tags=details, columns=_COLUMNS)
