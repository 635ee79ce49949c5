"""How well gains and dead times are identified."""
