"""The parts of pages that show batches."""
