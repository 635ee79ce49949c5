"""How good a sensor is: forward backtests through the engine, and their scores."""
