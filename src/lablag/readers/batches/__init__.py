"""Where batches lie in the files, and which batch a lab result belongs to."""
