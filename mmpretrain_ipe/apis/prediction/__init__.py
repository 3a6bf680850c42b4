"""The stages of prediction: inputs, their features, the cache of those, and the table."""
