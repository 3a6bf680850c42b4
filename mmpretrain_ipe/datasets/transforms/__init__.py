"""Transforms of single images, and of whole batches on the device."""
