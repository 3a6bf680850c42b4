"""The Python interface: training, prediction and export."""
