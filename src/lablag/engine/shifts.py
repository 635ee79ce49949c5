"""Doubt a shift that takes the results beyond all that the plant has done, for no reason in the tags.

Two mistyped results in a row look just like a real shift, and the models follow both. So the estimate is not good until
more results or an operator confirm the shift, or until it agrees with the lab again inside the known range.
"""

from lablag.engine.feedback import FeedbackState
from lablag.engine.outliers import CONFIRMING_RESULTS

_MARGIN = 0.1  # of the known range
_UNEXPLAINED, _AGREES = 6.0, 4.0  # deviations of the estimate


def absorb(feedback: FeedbackState, rows: slice) -> None:
    """Follow the known range of the results, and whether the models have followed them out of it unconfirmed."""
    columns = feedback.lowest, feedback.highest, feedback.run_outside, feedback.deviation_before, feedback.unconfirmed
    lowest, highest, run, deviation_before, unconfirmed = (column[rows.start - 1].item() for column in columns)
    values, errors = feedback.value[rows] + feedback.signed_effect[rows], feedback.value[rows] - feedback.estimate[rows]
    flags = feedback.outlier[rows], feedback.confirmed[rows]
    results = (one.tolist() for one in (values, errors, feedback.deviations(rows), *flags))
    states = []
    for value, error, deviation, outlier, confirmed in zip(*results, strict=True):
        margin = _MARGIN * max(highest - lowest, 0)
        outside = not lowest - margin <= value <= highest + margin
        if outside and not (run or unconfirmed):
            deviation_before = deviation
        run = run + 1 if outside and (run or unconfirmed or abs(error) > _UNEXPLAINED * deviation) else 0
        if not outlier:
            if confirmed or run >= CONFIRMING_RESULTS:
                run, unconfirmed = 0, False
            elif run or abs(error) < _AGREES * deviation_before:
                unconfirmed = run > 0
            if not run:
                lowest, highest = min(lowest, value), max(highest, value)
        states.append((lowest, highest, run, deviation_before, unconfirmed))
    for column, series in zip(columns, zip(*states, strict=True), strict=True):
        column[rows] = series
