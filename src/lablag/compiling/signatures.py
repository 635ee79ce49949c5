"""The types with which each kernel is called, so that it can be compiled before there is anything to call it with.

A word is a NumPy type, with an array's number of axes after a colon. A wrong entry only wastes time, and a test finds
it. The input checks and the monitor are not listed, since every command begins by compiling those itself.
"""

_GP, _SHAPING = "models.gp.compiled:", "(f8:2, f8:2, f8:2, f8:1, f8, f8)"
_INPUTS = [
    ("preprocessing.compiled.scaling:scale_channels", "f8:2, i8:1, f8:1, f8:1, f8:1, f8, f8:2"),
    (
        "preprocessing.compiled.scaling:fade_to_stand_ins",
        "i8:1, i8:2, (i8:1, f8:2, f8:2), (i8:1, f8:1, b1), (f8:2, f8:2, f8:2)",
    ),
    (
        "preprocessing.compiled.states:follow_states",
        "i8:1, f8:2, i1:2, b1:1, (b1:1, b1:1), (i1:1, i8:1, i8, i8, i8, i8), (i8:2, b1:1, b1:1)",
    ),
    ("timeline.band_means:fill_windows", "(i8:1, f4:2, f8:2, i8, i8), (i8:1, i8:2), i8:1, i8:1, i8:1, f4:3"),
]


def _covariance_in(real: str) -> list[tuple[str, str]]:
    """List the kernels that give a Gaussian process's covariance in one precision."""
    parts = f"(f4:3, f4:3, {real}:2, {real}:3)"
    return [
        (_GP + "sum_terms", f"{real}:2, b1:2, {real}:1, (f8:1, f8:1, f8:1, f8:1), f4:2, {parts}"),
        (_GP + "fill_exponents", f"{real}:2, ({real}:1, f8:1), ({real}:1, f8:1), {real}:1, f4:2, {parts}"),
        (_GP + "fill_features", f"f8:3, {_SHAPING}, {real}:2, {real}:1"),
    ]


# Each list begins with what every method needs. The rest is in the reverse order of use, so that two processes meet
# in the middle and do not compile the same kernels side by side.
KERNELS = {
    "estimating": [
        *_INPUTS,
        (
            "engine.trust.compiled:judge",
            "(f8:1, f8:1, i8:1, f8:2, f8:2),"
            "(i8:1, f4:3, f8:2, f8:2, f8:2, i1:2, i8:2, b1:1, b1:1, b1:2, b1:1, b1:1, i8:1),"
            "(f8:2, f8:1, f8:1, i8:1, i8:1, b1:1, f8:1, f8:1, f8:1, f8:1, f8:1, f4:3, f4:3),"
            "(f8:2, f8:1, i8, f8, f8), (f8:2, i8:2, i1:2, f8:2)",
        ),
        ("engine.trust.compiled:fill_blend", "(f8:2, f8:1, f8:1), i8:1, f8:2, f8:2, b1, f8:2"),
        (
            _GP + "fill_collapsed_means",
            "f8:3, f8:1, i8:1, (f8:2, f8:2, f8:1, f8:1, f8:3, f8:3, f8:1, f8:1), f8:1, f8:2",
        ),
        (_GP + "fill_posterior", "f8:2, f8:1, i8:1, (f8:1, f8:1, f8), f8:1, f8:2"),
        *_covariance_in("f8"),
        (_GP + "sum_feature_gradients", f"f8:3, {_SHAPING}, f4:2, f4:2, f8:2"),
        *_covariance_in("f4"),
    ],
    "selecting": [
        *_INPUTS,
        ("information.counting:_count_in_rectangles", "i8:1, i8:1, u4:1, u4:1, u4:1, u4:1, u4:1"),
        ("information.kraskov:_mean_of_terms", "f8:1, i8, u4:1, u4:1, u4:1, u4:1"),
        ("information.axis:_search", "f8:1, i8:1, f8:1, u4:2"),
        ("information.nearest:_sweep", "f8:2, i8:1, i8:1, f8:3, i8:2, f8:2, i8, f8:1"),
        ("information.nearest:_lay_out", "f8:1, i8:1, f8:2, i2:1, i8:1, f8:2, i8:1"),
        ("information.ties:_standardise", "f8:1, f8:1, f8:1"),
        ("information.ties:_is_crowded", "f8:1,"),
        ("selection.samples:_fill_first_order", "f4:1, i8:1, f8, f8:1"),
        ("selection.scan:_sum_powers", "f4:2, i8:1, f4:1, i8:1"),
    ],
}
