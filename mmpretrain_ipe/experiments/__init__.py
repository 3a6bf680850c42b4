"""Tools for experiments: benchmarks, and tables of results over seeds."""
