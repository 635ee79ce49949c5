"""The compiled parts of the input pipeline. A live step and a year of steps run through the same ones."""
