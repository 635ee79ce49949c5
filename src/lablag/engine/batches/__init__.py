"""What the engine does for a process that runs in batches."""
