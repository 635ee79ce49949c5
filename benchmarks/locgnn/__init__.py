"""The LOCGNN paper, on modelling and saving a plant's energy."""
