"""SCINet as an autoencoder of windows: the network, its trained form, and the transformer that trains it."""
