"""Read the text of a cell: as a number, a limit of detection, a quality, a known name or no value."""
