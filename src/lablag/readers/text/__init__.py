"""What the text of a cell means: a number, a category, a limit of detection or no value."""
