"""How close the estimates, forecasts and probabilities come to the truth."""
