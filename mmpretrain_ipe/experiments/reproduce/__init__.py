"""Rerunning the tables over seeds, and keeping the docs in step with the results file."""
