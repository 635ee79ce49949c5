"""Work on each tag's readings across files: settle its kind, blank its missing codes, and join the tags on time."""
