"""Features beyond the usual lags of the strongest tags: long dead times, and compressed tags."""
