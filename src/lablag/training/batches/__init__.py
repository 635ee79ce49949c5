"""Train the blend of a batch process."""
