"""The measurements behind the manual's figures. `python -m benchmarks` lists them."""
