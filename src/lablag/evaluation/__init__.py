"""How good a sensor is: backtests, baselines, the one rule for "better", and tuning."""
