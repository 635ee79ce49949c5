"""One stateful object that turns events into estimates: input checks, lab feedback, blending and intervals."""
