"""Refine a target's estimate by other measurements: its analyzer, and the lab's results for other targets."""
