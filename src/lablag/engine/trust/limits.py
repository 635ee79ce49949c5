"""How much doubt an estimate can bear and still be good."""

# How far each cause may move the estimate before it is no longer good, in the estimate's own deviations.
FAILED_LIMIT, SUSPECT_LIMIT, UNFAMILIAR_LIMIT = 0.3, 1.0, 0.5
GAP_LIMIT = 0.5
HELD_LIMIT = 1.0  # before it is bad
WIDE = 2.0  # times the usual deviation
IMPLAUSIBLE = 0.25  # of the range of the trusted results, beyond that range
