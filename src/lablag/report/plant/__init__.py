"""The pages of a plant with a flowsheet: the report of its fit, and its advice."""
