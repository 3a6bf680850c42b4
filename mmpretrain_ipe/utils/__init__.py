"""The machine and its processes, and class names."""
