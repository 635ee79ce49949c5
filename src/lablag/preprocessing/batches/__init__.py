"""What the inputs of a batch process need beyond those of a continuous one."""
