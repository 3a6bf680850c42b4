"""Backbones, heads, losses, and the classifier that joins them."""
