"""LOCGNN: a network whose wiring is the flowsheet."""
