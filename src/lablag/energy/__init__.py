"""Energy advice: how a plant follows its handles, and the set points that save most."""
